// The sampler's vote among labels. A thread locates a point, and takes it through some channels.
#include "core/labels.h"
#include "cuda/sampling/point_source.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <int Rank>
struct Vote {
  using Located = Point<double, Rank, 2>;
  static constexpr int kTaps = Located::kTaps;

  PointSource<double> source;
  PointThreads<int64_t> threads;
  Array<void, int64_t> image, out;
  int bytes;
  uint64_t mask, fill;

  PHI_DEVICE void operator()() const {
    const auto mine = threads.mine();
    if (mine.is_idle) return;
    constexpr int kPlain[kMaxRank] = {};
    const Located point = source.locate_point<Rank, 2>(mine.n, mine.point);
    const auto stencil = point.stencil(kPlain);
    int64_t offsets[kTaps], labels[kTaps + 1];
    double weights[kTaps + 1];
    point.offsets(image.stride, 0, offsets);
    PHI_UNROLL
    for (int t = 0; t < kTaps; ++t) weights[t] = Located::weight(stencil, 0, t);
    labels[kTaps] = fill ^ mask, weights[kTaps] = stencil.fill_weight;
    PHI_UNROLL_BY(1)
    for (int64_t c = mine.first_round; c < threads.rounds; c += threads.groups.base()) {
      visit_bits(bytes, [&](auto* type) {
        const auto* plane = static_cast<decltype(type)>(image.address) + image.plane(mine.n, c);
        PHI_UNROLL
        for (int t = 0; t < kTaps; ++t) labels[t] = plane[offsets[t]] ^ mask;
      });
      const uint64_t winner = heaviest_label(labels, weights) ^ mask;
      visit_bits(bytes, [&](auto* type) {
        static_cast<decltype(type)>(
            out.address)[out.plane(mine.n, c) + mine.point * out.stride[0]] = winner;
      });
    }
  }
};

}  // namespace

void sample_labels(const Sampling& job, Runtime& runtime) {
  if (job.has_colour) return for_each_channel(job, runtime, sample_labels);
  const View& out = job.values;
  const int bytes = out.element_bytes;
  const PointThreads<int64_t> threads(out.batch, out.channels, out.size[0], {/*width=*/1});
  visit_constant<1, 2, 3>(job.rank, [&](auto rank) {
    const Vote<decltype(rank)::value> body{PointSource<double>(job),
                                           threads,
                                           job.image,
                                           out,
                                           bytes,
                                           label_order_mask(bytes, is_signed_label(out.dtype)),
                                           job.fill_bits & ~uint64_t{0} >> (64 - 8 * bytes)};
    launch(threads_for(threads.count), body, runtime);
  });
}

}  // namespace torch_phi::PHI_TARGET
