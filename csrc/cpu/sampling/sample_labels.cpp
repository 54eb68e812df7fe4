// The sampler's vote among labels. It works in float64, whose lanes also hold any label.
#include "core/labels.h"
#include "cpu/off_stack.h"
#include "cpu/parallel.h"
#include "cpu/sampling/tap_list.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Bits, int Taps>
void vote(const TapList<double>& list, int count, const Bits* plane, uint64_t mask, Bits fill,
          Bits* target, int64_t stride) {
  using Labels = Vec<int64_t>;
  for (int p = 0; p < count; p += kLanes<double>) {
    Labels labels[Taps + 1];
    Doubles weights[Taps + 1];
    PHI_UNROLL
    for (int t = 0; t < Taps; ++t) {
      const int64_t* offsets = list.offset + t * list.room + p;
      labels[t] = from_lanes<int64_t>([&](int i) PHI_LAMBDA { return plane[offsets[i]]; });
      labels[t] ^= static_cast<int64_t>(mask);
      weights[t] = load(list.weight[0] + t * list.room + p);
    }
    labels[Taps] = static_cast<int64_t>(fill ^ mask) + Labels{};
    weights[Taps] = load(list.fill_weight[0] + p);
    const Labels winners = heaviest_label(labels, weights) ^ static_cast<int64_t>(mask);
    for (int i = 0; i < smaller(kLanes<double>, count - p); ++i)
      target[(p + i) * stride] = winners[i];
  }
}

template <class Bits, int Taps>
void vote_in_tiles(const Sampling& job) {
  const View &image = job.image, &out = job.values;
  const Geometry<double> geometry = geometry_of<double>(job);
  const uint64_t mask = label_order_mask(sizeof(Bits), is_signed_label(image.dtype));
  const int64_t points = out.size[0], cost = smaller<int64_t>(points, kTile) * 4 * point_cost(job);
  parallel_for(out.batch * ceil_div(points, kTile), cost, [&](int64_t first, int64_t last) {
    auto& places = off_stack<Points<double>>();
    auto& list = off_stack<TapList<double>>(job, geometry, false);
    for_each_tile(points, first, last, [&](int64_t n, int64_t begin, int count) {
      read_points(job, geometry, n, begin, count, places);
      for (int p = 0; p < count; p += list.room) {
        const int length = smaller(list.room, count - p);
        list.plan(places, p, length);
        for (int64_t c = 0; c < image.channels; ++c) {
          vote<Bits, Taps>(
              list, length, static_cast<Bits*>(image.at(n, c)), mask, job.fill_bits_of(c),
              static_cast<Bits*>(out.at(n, c, (begin + p) * out.stride[0])), out.stride[0]);
        }
      }
    });
  });
}

}  // namespace

void sample_labels(const Sampling& job, Runtime&) {
  visit_bits(job.image.element_bytes, [&](auto* type) {
    visit_constant<2, 4, 8>(taps_per_point(job), [&](auto taps) {
      vote_in_tiles<Pointee<decltype(type)>, decltype(taps)::value>(job);
    });
  });
}

}  // namespace torch_phi::PHI_TARGET
