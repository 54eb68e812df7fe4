#include "cpu/sampling/tents.h"

#include "core/stencil.h"
#include "cpu/shuffles.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class T, int Rank, bool Adjacent, class Real>
bool add_gradients(const Sampling& job, Geometry<Real> geometry, const Points<Real>& points,
                   const T* image, int channels, const Real* upstream, Points<Real>& gradient) {
  using V = Vec<Real>;
  constexpr int kTaps = kTapCount<Rank, 2>;
  const Padding padding = job.rule.padding;
  const int64_t channel_stride = job.image.channel_stride,
                upcoming = upcoming_offset(job, geometry);
  const int64_t step[] = {job.image.stride[0], job.image.stride[1], job.image.stride[2]};
  MaskOf<V> nan{};
  for (int p = 0, count = points.count; p < count; p += kLanes<Real>) {
    Tent<V> tents[Rank];
    OffsetOf<V> offset{};
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) {
      tents[a] = {load(points.along[a] + p), geometry.image[a], padding};
      offset += tents[a].offset;
    }
    OffsetFor<Real> start[kLanes<Real>];
    store_bits(start, offset);

    V dots[kTaps] = {};
    const T* plane = image;
    for (int c = 0; c < channels; ++c, plane += channel_stride) {
      prefetch(plane + start[0], upcoming);
      const V given = load(upstream + c * kTile + p);
      PHI_UNROLL
      for (int t = 0; t < kTaps; t += 2) {
        const T* row = plane + tap_along<2>(1, t) * step[1] + tap_along<2>(2, t) * step[2];
        V pair[2];
        gather<Adjacent ? 2 : 1, T>([&](int i) { return row + start[i]; }, pair);
        if (!Adjacent) gather<1, T>([&](int i) { return row + step[0] + start[i]; }, pair + 1);
        dots[t] += given * pair[0];
        dots[t + 1] += given * pair[1];
      }
    }

    PHI_UNROLL
    for (int d = 0; d < Rank; ++d) {
      V sums[kTaps];
      PHI_UNROLL
      for (int a = 0; a < Rank; ++a) {
        const V *factor = a == d ? tents[a].slope : tents[a].weight, *terms = a == 0 ? dots : sums;
        const int pairs = kTaps >> (a + 1);
        PHI_UNROLL
        for (int i = 0; i < pairs; ++i)
          sums[i] = factor[0] * terms[2 * i] + factor[1] * terms[2 * i + 1];
      }
      nan |= sums[0] != sums[0];
      store(gradient.along[d] + p, load(gradient.along[d] + p) + sums[0]);
    }
  }
  return any(nan);
}

}  // namespace

template <class Real>
bool add_tent_gradients(const Sampling& job, const Geometry<Real>& geometry,
                        const Points<Real>& points, const void* image, int channels,
                        const Real* upstream, Points<Real>& gradient) {
  return visit_floating(job.image.dtype, [&](auto* type) {
    using T = Pointee<decltype(type)>;
    if constexpr (std::is_same_v<SumFor<T>, Real>) {
      return visit_constant<1, 2, 3>(job.rank, [&](auto rank) {
        constexpr int kRank = decltype(rank)::value;
        const auto add = job.image.stride[0] == 1 ? add_gradients<T, kRank, true, Real>
                                                  : add_gradients<T, kRank, false, Real>;
        return add(job, geometry, points, static_cast<const T*>(image), channels, upstream,
                   gradient);
      });
    }
    return true;  // mixed precisions go the general way
  });
}

template bool add_tent_gradients(const Sampling&, const Geometry<float>&, const Points<float>&,
                                 const void*, int, const float*, Points<float>&);
template bool add_tent_gradients(const Sampling&, const Geometry<double>&, const Points<double>&,
                                 const void*, int, const double*, Points<double>&);

}  // namespace torch_phi::PHI_TARGET
