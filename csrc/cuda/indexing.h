// From a thread's number to its elements, and wide loads and stores of them.
#pragma once

#include "cuda/launch.h"

namespace torch_phi::PHI_TARGET {

// Takes digits off a non-negative number. GPUs have no integer divider, so the 32-bit form
// multiplies by a reciprocal.
template <class Index>
class Radix {
 public:
  Radix() = default;
  explicit Radix(int64_t base) : base_(static_cast<Index>(base)) {
    if constexpr (sizeof(Index) == 4) {
      while ((int64_t{1} << shift_) < base) ++shift_;
      magic_ = (uint64_t{1} << 32) * ((int64_t{1} << shift_) - base) / base + 1;
    }
  }

  PHI_INLINE Index base() const { return base_; }

  // Returns number % base, and leaves number / base.
  PHI_INLINE Index take(Index& number) const {
    const Index whole = number;
    if constexpr (sizeof(Index) == 4) {
      const auto bits = static_cast<uint32_t>(whole);
      number = (static_cast<uint32_t>(uint64_t{bits} * magic_ >> 32) + bits) >> shift_;
    } else {
      number = whole / base_;
    }
    return whole - number * base_;
  }

 private:
  Index base_ = 1;
  uint32_t magic_ = 1, shift_ = 0;
};

// Turns a flat index into x, y and z.
template <class Index>
struct Raster {
  Radix<Index> width, height;

  explicit Raster(const int64_t* size) : width(size[0]), height(size[1]) {}

  PHI_INLINE void split(Index flat, Index (&place)[kMaxRank]) const {
    place[0] = width.take(flat);
    place[1] = height.take(flat);
    place[2] = flat;
  }
};

// Shares [batch, units of channels, points] among threads. A thread takes one point, and every
// groups-th unit, so that the work of locating the point is shared. Neighbouring threads touch
// neighbouring memory in both layouts.
template <class Index>
struct PointThreads {
  struct Share {
    Index n, point, first_unit;
  };

  bool channels_last;
  int64_t units, count;
  Radix<Index> points, groups;

  PointThreads(int64_t batch, int64_t channel_units, int64_t point_count, bool interleaved)
      : channels_last(interleaved), units(channel_units), points(point_count) {
    const int64_t most = units <= 4 || !channels_last ? 8 : 2;
    const int64_t spare = batch * point_count * units / kEnoughThreads;
    groups = Radix<Index>(ceil_div(units, larger<int64_t>(smaller(most, spare), 1)));
    count = batch * point_count * groups.base();
  }

  PHI_INLINE Share share(int64_t thread) const {
    Share mine;
    mine.n = static_cast<Index>(thread);
    if (channels_last) mine.first_unit = groups.take(mine.n);
    mine.point = points.take(mine.n);
    if (!channels_last) mine.first_unit = groups.take(mine.n);
    return mine;
  }
};

template <class T, int Width>
struct alignas(sizeof(T) * Width) Pack {
  T element[Width];
};

constexpr int kPackBytes = 16;

// Whether every pixel of the view is a whole number of aligned packs.
inline bool is_packed(const View& view) {
  const int width = kPackBytes / view.element_bytes;
  const int64_t strides = view.batch_stride | view.stride[0] | view.stride[1] | view.stride[2];
  return view.channel_stride == 1 && (view.channels | strides) % width == 0 &&
         reinterpret_cast<uintptr_t>(view.data) % kPackBytes == 0;
}

// View::at for device code, with the element type known.
template <class T>
PHI_INLINE T* element(const View& view, int64_t n, int64_t channel) {
  return static_cast<T*>(view.data) + n * view.batch_stride + channel * view.channel_stride;
}

// How a body reads and writes Width channels at once. This is the fast way, in single precision
// with 32-bit indices.
template <class T, int Width>
struct Typed {
  using Real = float;
  static constexpr int kWidth = Width;
  static constexpr bool kAnyType = false;

  static PHI_INLINE void load(const View& view, int64_t n, int64_t channel, int32_t offset,
                              Real (&values)[Width]) {
    const auto pack =
        *reinterpret_cast<const Pack<T, Width>*>(element<T>(view, n, channel) + offset);
    PHI_UNROLL
    for (int i = 0; i < Width; ++i) values[i] = widen<Real>(pack.element[i]);
  }

  static PHI_INLINE void store(const View& view, int64_t n, int64_t channel, int64_t offset,
                               const Real (&values)[Width]) {
    Pack<T, Width> pack;
    PHI_UNROLL
    for (int i = 0; i < Width; ++i) pack.element[i] = narrow<T>(values[i]);
    *reinterpret_cast<Pack<T, Width>*>(element<T>(view, n, channel) + offset) = pack;
  }
};

// The way that serves every type. With Real = double it also serves every size.
template <class R>
struct Untyped {
  using Real = R;
  static constexpr int kWidth = 1;
  static constexpr bool kAnyType = true;

  static PHI_INLINE void load(const View& view, int64_t n, int64_t channel, int64_t offset,
                              Real (&values)[1]) {
    values[0] = read(view, n, channel, offset);
  }

  static PHI_INLINE Real read(const View& view, int64_t n, int64_t channel, int64_t offset) {
    return load_any<Real>(view.data, view.dtype,
                          n * view.batch_stride + channel * view.channel_stride + offset);
  }

  static PHI_INLINE void store(const View& view, int64_t n, int64_t channel, int64_t offset,
                               const Real (&values)[1]) {
    store_any(view.data, view.dtype, n * view.batch_stride + channel * view.channel_stride + offset,
              values[0]);
  }
};

// Calls `visitor` with the fastest access that suits two views of one type.
template <bool AllowPacks, class Visitor>
void visit_access(const View& a, const View& b, bool double_precision, Visitor visitor) {
  if (double_precision) return visitor(Untyped<double>{});
  const auto typed = [&](auto* type) {
    using T = Pointee<decltype(type)>;
    if constexpr (AllowPacks) {
      if (is_packed(a) && is_packed(b)) return visitor(Typed<T, kPackBytes / sizeof(T)>{});
    }
    visitor(Typed<T, 1>{});
  };
  if (a.dtype == Dtype::Float) return typed(static_cast<float*>(nullptr));
  if (a.dtype == Dtype::Half) return typed(static_cast<Half*>(nullptr));
  if (a.dtype == Dtype::BFloat16) return typed(static_cast<BFloat16*>(nullptr));
  visitor(Untyped<float>{});
}

// Copies one aligned element of 1, 2, 4, 8 or 16 bytes.
PHI_INLINE void copy_bits(void* target, const void* source, int bytes) {
  const auto copy = [&](auto* type) {
    using Bits = Pointee<decltype(type)>;
    *static_cast<Bits*>(target) = *static_cast<const Bits*>(source);
  };
  if (bytes == 4) return copy(static_cast<uint32_t*>(nullptr));
  if (bytes == 2) return copy(static_cast<uint16_t*>(nullptr));
  if (bytes == 1) return copy(static_cast<uint8_t*>(nullptr));
  if (bytes == 8) return copy(static_cast<uint64_t*>(nullptr));
  copy(static_cast<Pack<uint64_t, 2>*>(nullptr));
}

// How many channels a copying kernel moves at once.
inline int copy_width(const View& a, const View& b) {
  return is_packed(a) && is_packed(b) ? kPackBytes / a.element_bytes : 1;
}

}  // namespace torch_phi::PHI_TARGET
