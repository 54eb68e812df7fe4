// The ways in which a thread reads and writes its channels.
#pragma once

#include "cuda/indexing.h"

namespace torch_phi::PHI_TARGET {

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

// The same for channels that are not in packs. Their loads are all in flight together, and share
// the work of finding the pixel. Channels past the last read as zero.
template <class T>
struct Apart {
  using Real = float;
  static constexpr int kWidth = 4;
  static constexpr bool kAnyType = false;

  static PHI_INLINE void load(const View& view, int64_t n, int64_t channel, int32_t offset,
                              Real (&values)[kWidth]) {
    PHI_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      values[i] =
          channel + i < view.channels ? widen<Real>(element<T>(view, n, channel + i)[offset]) : 0;
    }
  }

  static PHI_INLINE void store(const View& view, int64_t n, int64_t channel, int64_t offset,
                               const Real (&values)[kWidth]) {
    PHI_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      if (channel + i < view.channels)
        element<T>(view, n, channel + i)[offset] = narrow<T>(values[i]);
    }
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
template <bool AllowPacks, bool AllowApart = false, class Visitor>
void visit_access(const View& a, const View& b, bool double_precision, Visitor visitor) {
  if (double_precision) return visitor(Untyped<double>{});
  const auto typed = [&](auto* type) {
    using T = Pointee<decltype(type)>;
    if constexpr (AllowPacks) {
      if (is_packed(a) && is_packed(b)) return visitor(Typed<T, kPackBytes / sizeof(T)>{});
    }
    if constexpr (AllowApart) {
      if (a.channels > 2) return visitor(Apart<T>{});
    }
    visitor(Typed<T, 1>{});
  };
  if (a.dtype == Dtype::Float) return typed(static_cast<float*>(nullptr));
  if (a.dtype == Dtype::Half) return typed(static_cast<Half*>(nullptr));
  if (a.dtype == Dtype::BFloat16) return typed(static_cast<BFloat16*>(nullptr));
  visitor(Untyped<float>{});
}

// Calls `visitor` with a null pointer to the widest type in which channels can be copied.
template <class Visitor>
void visit_copy_unit(const View& a, const View& b, Visitor visitor) {
  if (is_packed(a) && is_packed(b)) return visitor(static_cast<Pack<uint64_t, 2>*>(nullptr));
  visit_bits(a.element_bytes, visitor);
}

// Copies a thread's share of a pixel's channels, or writes `fill` if there is no source. A step is
// a channel's stride, which for packs is 1 either way.
template <class Unit, class Index>
PHI_INLINE void copy_channels(const PointThreads<Index>& threads, int64_t first_unit,
                              const void* source, int64_t source_step, void* target,
                              int64_t target_step, Unit fill) {
  constexpr int kInFlight = 4;
  const int64_t groups = threads.groups.base();
  for (int64_t first = first_unit; first < threads.units; first += kInFlight * groups) {
    Unit values[kInFlight];
    PHI_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int64_t unit = first + i * groups;
      values[i] = fill;
      if (source && unit < threads.units)
        values[i] = static_cast<const Unit*>(source)[unit * source_step];
    }
    PHI_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int64_t unit = first + i * groups;
      if (unit < threads.units) static_cast<Unit*>(target)[unit * target_step] = values[i];
    }
  }
}

}  // namespace torch_phi::PHI_TARGET
