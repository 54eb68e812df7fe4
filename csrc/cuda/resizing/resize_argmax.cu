// Resizing into an argmax. A thread takes one output pixel through all channels.
#include "cuda/channels.h"
#include "cuda/resizing/positions.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class T, class Real, int Rank>
struct BestChannel {
  using Index = OffsetFor<Real>;
  static constexpr int kTaps = 1 << Rank;

  Array<T, Index> input;
  int64_t* labels;
  Index count;
  Radix<Index> lengths[Rank];
  Positions<Real> positions[Rank];
  bool is_copied[Rank];

  PHI_DEVICE void operator()() const {
    const Index pixel = thread_number<Index>();
    if (pixel >= count) return;
    Index n = pixel, offsets[kTaps] = {};
    Real weights[Rank][2];
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) {
      const int j = lengths[a].take(n);
      const Cell<Real, 2> cell = positions[a].template cell<2>(j);
      const int low = is_copied[a] ? j : positions[a].inside(cell.first);
      const int high = is_copied[a] ? j : positions[a].inside(cell.first + 1);
      // Two halves of one pixel are that pixel, even if it is infinite.
      PHI_UNROLL
      for (int k = 0; k < 2; ++k) weights[a][k] = low == high ? Real(0.5) : cell.weight[k];
      PHI_UNROLL
      for (int t = 0; t < kTaps; ++t) offsets[t] += (t >> a & 1 ? high : low) * input.stride[a];
    }
    input.visit([&](const auto* data) { labels[pixel] = search(data, n, offsets, weights); });
  }

  // As in torch, the first of equals wins, and NaN beats every number.
  template <class Element>
  PHI_DEVICE int search(const Element* data, Index n, const Index (&offsets)[kTaps],
                        const Real (&weights)[Rank][2]) const {
    Real best = -INFINITY;
    int label = 0;
    PHI_UNROLL_BY(sizeof(Real) == 4 ? 4 : 1)
    for (int c = 0; c < input.channels; ++c) {
      const Element* plane = at(data, input.plane(n, c));
      Real values[kTaps];
      PHI_UNROLL
      for (int t = 0; t < kTaps; ++t) values[t] = widen<Real>(*at(plane, offsets[t]));
      PHI_UNROLL
      for (int a = 0; a < Rank; ++a) {
        PHI_UNROLL
        for (int t = 0; t < kTaps >> (a + 1); ++t) {
          values[t] = weights[a][0] * values[2 * t] + weights[a][1] * values[2 * t + 1];
        }
      }
      const Real score = widen<Real>(narrow<Element>(values[0]));
      if (!(score <= best) && best == best) best = score, label = c;
    }
    return label;
  }
};

template <class T, class Real, int Rank>
void launch_search(const Resize& job, Runtime& runtime) {
  const int64_t count = job.output.elements();
  BestChannel<T, Real, Rank> body{
      job.input, static_cast<int64_t*>(job.output.data), OffsetFor<Real>(count), {}, {}, {}};
  for (int a = 0; a < Rank; ++a) {
    body.lengths[a] = Radix<OffsetFor<Real>>(job.axis[a].out);
    body.positions[a] = Positions<Real>(job.axis[a]);
    body.is_copied[a] = job.axis[a].filter == ResizeFilter::Nearest;
  }
  launch(threads_for(count), body, runtime);
}

}  // namespace

void resize_argmax(const Resize& job, Runtime& runtime) {
  if (job.input.dtype == Dtype::Double || !suits_32_bits(job.input) || !suits_32_bits(job.output)) {
    return launch_search<AnyFloating, double, 3>(job, runtime);
  }
  const bool is_volume = job.axis[2].in > 1 || job.axis[2].out > 1;
  visit_if_among<float, Half, BFloat16>(job.input.dtype, [&](auto* type) {
    using T = Pointee<decltype(type)>;
    is_volume ? launch_search<T, float, 3>(job, runtime) : launch_search<T, float, 2>(job, runtime);
  });
}

}  // namespace torch_phi::PHI_TARGET
