// The few channels of a pixel that a thread works on at once. Their loads are in flight together,
// and share the work of finding the pixel.
#pragma once

#include "cuda/access.h"

namespace torch_phi::PHI_TARGET {

// A thread takes `Width` channels: as one aligned pack, or else apart, with a load for each.
template <class T, class R, int Width, bool IsPacked>
struct Access {
  using Element = T;
  using Real = R;
  using Index = OffsetFor<Real>;
  static constexpr int kWidth = Width;
  static constexpr bool kIsPacked = IsPacked, kIsTyped = !kIsAnyType<T>;
};

constexpr int kChannelsApart = 4;

template <class T>
using Single = Access<T, SumFor<T>, 1, false>;
template <class T, int Width = kChannelsApart>
using Apart = Access<T, SumFor<T>, Width, false>;
template <class T>
using Packed = Access<T, SumFor<T>, kPackWidth<T>, true>;

// Serves every type. With Real = double it also serves every size.
template <class Real, class Types = AnyBlendable>
using Untyped = Access<Types, Real, 1, false>;

// Calls `visitor` with a null pointer to the type, if it is one of those listed.
template <class... Types, class Visitor>
bool visit_if_among(Dtype dtype, Visitor visitor) {
  return ((dtype == kDtypeOf<Types> && (visitor(static_cast<Types*>(nullptr)), true)) || ...);
}

// Calls `visitor` with the best access to `view`, if it is float32, float16 or bfloat16.
template <bool AllowPacks, class Visitor>
bool visit_common_access(const View& view, Visitor visitor) {
  return visit_if_among<float, Half, BFloat16>(view.dtype, [&](auto* type) {
    using T = Pointee<decltype(type)>;
    if constexpr (AllowPacks) {
      if (is_packed(view)) return visitor(Packed<T>{});
    }
    view.channels > 2 ? visitor(Apart<T>{}) : visitor(Single<T>{});
  });
}

// Channels first, first + step and so on, of one batch item. Only the last of them may lie past the
// tensor's channels. It is then the last of those again, which spares every access a test.
template <class A>
class Channels {
 public:
  using Real = typename A::Real;
  using Index = typename A::Index;
  static constexpr int kWidth = A::kWidth;

  PHI_DEVICE Channels(const Array<typename A::Element, Index>& array, Index n, Index first,
                      int step)
      : data_(array) {
    const Index last = array.channels - (A::kIsPacked ? kWidth : 1);
    PHI_UNROLL
    for (int i = 0; i < kPlanes; ++i) {
      const Index channel = first + i * step;
      planes_[i] = array.plane(n, i + 1 < kPlanes ? channel : smaller(channel, last));
    }
  }

  PHI_DEVICE Index plane(int i) const { return planes_[i]; }

  template <int N>
  PHI_DEVICE void load(const Index (&offsets)[N], Real (&values)[N][kWidth]) const {
    data_.visit([&](const auto* data) {
      PHI_UNROLL
      for (int j = 0; j < N * kPlanes; ++j) {
        const int k = j / kPlanes, i = j % kPlanes;
        const auto* address = at(data, planes_[i] + offsets[k]);
        if constexpr (A::kIsPacked) {
          load_reals(address, values[k]);
        } else {
          values[k][i] = to_real<Real>(*address);
        }
      }
    });
  }

  PHI_DEVICE void load(Index offset, Real (&values)[kWidth]) const {
    Real loaded[1][kWidth];
    load({offset}, loaded);
    PHI_UNROLL
    for (int i = 0; i < kWidth; ++i) values[i] = loaded[0][i];
  }

  PHI_DEVICE void store(Index offset, const Real (&values)[kWidth]) const {
    if constexpr (A::kIsPacked) {
      data_.visit([&](auto* data) { store_reals(at(data, planes_[0] + offset), values); });
    } else {
      PHI_UNROLL
      for (int i = 0; i < kWidth; ++i) data_.write(planes_[i] + offset, values[i]);
    }
  }

 private:
  static constexpr int kPlanes = A::kIsPacked ? 1 : kWidth;

  Pointer<typename A::Element> data_;
  Index planes_[kPlanes];
};

// Calls take(access, first) for a lane's channels in one round. Lanes lie side by side in memory.
// A last round that is short takes a narrower access, the same in all lanes.
template <class A, class Index, class Take>
PHI_DEVICE void take_round(Index round, Index channels, int lane, int lanes, Take take) {
  const Index start = round * lanes * A::kWidth, left = channels - start;
  if constexpr (A::kIsPacked) {
    take(A{}, start + lane * A::kWidth);
  } else if constexpr (A::kWidth == 1) {
    take(A{}, start + lane);
  } else if (left > 3 * lanes) {
    take(A{}, start + lane);
  } else if (left > 2 * lanes) {
    take(Apart<typename A::Element, 3>{}, start + lane);
  } else {
    PHI_UNROLL_BY(1)
    for (Index first = start; first < channels; first += lanes) {
      take(Single<typename A::Element>{}, first + lane);
    }
  }
}

// How many neighbouring threads share a point. Where channels are adjacent, enough to fill a cache
// line, or only a sector if the points are adjacent in `other`.
inline int lanes_for(const View& image, const View& other, int width) {
  if (image.channel_stride != 1) return 1;
  const int most = other.channel_stride != 1 ? 4 : width * image.element_bytes == 16 ? 8 : 16;
  return power_of_two_from(ceil_div(image.channels, width), most);
}

}  // namespace torch_phi::PHI_TARGET
