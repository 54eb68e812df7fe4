#include "cpu/sampling/linear_taps.h"

#include "core/stencil.h"
#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class T, int Rank, bool Adjacent, class Real>
bool add_gradients(const Sampling& job, Geometry<Real> geometry, const Points<Real>& points,
                   const T* image, int channels, const Real* upstream, Points<Real>& gradient) {
  using V = Vec<Real>;
  constexpr int kTaps = kTapCount<Rank, 2>;
  const Padding padding = job.rule.padding;
  const int64_t channel_stride = job.image.channel_stride;
  const Lookahead lookahead(job, geometry);
  const int64_t step[] = {job.image.stride[0], job.image.stride[1], job.image.stride[2]};
  MaskOf<V> nan{};
  for (int p = 0, count = points.count; p < count; p += kLanes<Real>) {
    LinearTaps<V> taps[Rank];
    V coordinate[Rank];
    OffsetOf<V> offset{};
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) {
      coordinate[a] = load(points.along[a] + p);
      taps[a] = {coordinate[a], geometry.image[a], padding};
      offset += taps[a].offset;
    }
    OffsetFor<Real> start[kLanes<Real>];
    store_bits(start, offset);

    // Neighbours are subtracted before anything is rounded, so an offset in the image costs no
    // digits.
    V rises[Rank][kTaps / 2] = {};
    const T* plane = image;
    for (int c = 0; c < channels; ++c, plane += channel_stride) {
      lookahead.fetch(plane, start);
      const V given = load(upstream + c * kTile + p);
      V pixels[kTaps];
      PHI_UNROLL
      for (int t = 0; t < kTaps; t += 2) {
        const T* row = plane + tap_along<2>(1, t) * step[1] + tap_along<2>(2, t) * step[2];
        const auto* offsets = read_anew(start);
        gather<Adjacent ? 2 : 1, T>([&](int i) PHI_LAMBDA { return row + offsets[i]; }, pixels + t);
        if (!Adjacent)
          gather<1, T>([&](int i) PHI_LAMBDA { return row + step[0] + offsets[i]; },
                       pixels + t + 1);
      }
      PHI_UNROLL
      for (int d = 0; d < Rank; ++d) {
        PHI_UNROLL
        for (int pair = 0; pair < kTaps / 2; ++pair) {
          const int apart = 1 << d, low = pair / apart * 2 * apart + pair % apart;
          const V* slope = taps[d].slope;
          rises[d][pair] += given * (slope[0] * pixels[low] + slope[1] * pixels[low + apart]);
        }
      }
    }

    const MaskOf<V> finite = is_finite_point<Rank>(coordinate);
    PHI_UNROLL
    for (int d = 0; d < Rank; ++d) {
      V* sums = rises[d];
      PHI_UNROLL
      for (int other = 0; other < Rank - 1; ++other) {
        const V* weight = taps[other < d ? other : other + 1].weight;
        PHI_UNROLL
        for (int i = 0; i < kTaps >> (other + 2); ++i) {
          sums[i] = weight[0] * sums[2 * i] + weight[1] * sums[2 * i + 1];
        }
      }
      const V slope = sums[0] * (finite ? taps[d].gain : V{});
      nan |= slope != slope;
      store(gradient.along[d] + p, load(gradient.along[d] + p) + slope);
    }
  }
  return any(nan);
}

}  // namespace

template <class Real>
bool add_linear_gradients(const Sampling& job, const Geometry<Real>& geometry,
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
    return true;
  });
}

template bool add_linear_gradients(const Sampling&, const Geometry<float>&, const Points<float>&,
                                   const void*, int, const float*, Points<float>&);
template bool add_linear_gradients(const Sampling&, const Geometry<double>&, const Points<double>&,
                                   const void*, int, const double*, Points<double>&);

}  // namespace torch_phi::PHI_TARGET
