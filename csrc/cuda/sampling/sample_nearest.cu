// The sampler's nearest filter, which copies words of any type.
#include "cuda/sampling/point_source.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real, int Rank>
struct Pick {
  using Index = OffsetFor<Real>;

  PointSource<Real> source;
  PointThreads<Index> threads;
  Array<void, Index> image, out;
  int word_bytes;
  uint4 fill;

  PHI_DEVICE void operator()() const {
    const auto mine = threads.mine();
    if (mine.is_idle) return;
    const auto point = source.template locate_point<Rank, 1>(mine.n, mine.point);
    const Index offset = point.own_offset(image.stride);
    visit_word(word_bytes, [&](auto* type) {
      using W = Pointee<decltype(type)>;
      copy_channels(
          mine, point.outside == 0,
          at(static_cast<const W*>(image.address), image.plane(mine.n, 0) + offset),
          at(static_cast<W*>(out.address), out.plane(mine.n, 0) + mine.point * out.stride[0]));
    });
  }

  template <class W>
  PHI_DEVICE void copy_channels(const typename PointThreads<Index>::Share& mine, bool inside,
                                const W* from, W* to) const {
    PHI_UNROLL_BY(1)
    for (Index round = mine.first_round; round < threads.rounds; round += threads.groups.base()) {
      const Index first = round * threads.lanes * kChannelsApart + mine.lane;
      W words[kChannelsApart];
      PHI_UNROLL
      for (int i = 0; i < kChannelsApart; ++i) {
        const Index channel = first + i * threads.lanes;
        memcpy(&words[i], &fill, sizeof(W));
        if (inside && channel < image.channels)
          words[i] = *at(from, channel * image.channel_stride);
      }
      PHI_UNROLL
      for (int i = 0; i < kChannelsApart; ++i) {
        const Index channel = first + i * threads.lanes;
        if (channel < image.channels) __stwb(at(to, channel * out.channel_stride), words[i]);
      }
    }
  }
};

uint4 repeated_fill(const Sampling& job) {
  uint4 fill;
  const int bytes = job.image.element_bytes;
  for (int i = 0; i < kPackBytes; i += bytes) {
    memcpy(reinterpret_cast<char*>(&fill) + i, &job.fill_bits, bytes);
  }
  return fill;
}

template <class Real>
void launch_pick(const Sampling& job, Runtime& runtime) {
  const bool packs = is_packed(job.image) && is_packed(job.values);
  const View image = packs ? as_packs(job.image) : job.image;
  const View out = packs ? as_packs(job.values) : job.values;
  const int lanes =
      packs ? power_of_two_from(out.channels, 8) : lanes_for(image, out, kChannelsApart);
  const PointThreads<OffsetFor<Real>> threads(out.batch, out.channels, out.size[0],
                                              {kChannelsApart, lanes});
  visit_constant<1, 2, 3>(job.rank, [&](auto rank) {
    const Pick<Real, decltype(rank)::value> body{
        PointSource<Real>(job), threads, image, out, image.element_bytes, repeated_fill(job)};
    launch(threads_for(threads.count), body, runtime);
  });
}

}  // namespace

void sample_nearest(const Sampling& job, Runtime& runtime) {
  if (job.has_colour) return for_each_channel(job, runtime, sample_nearest);
  needs_double(job) ? launch_pick<double>(job, runtime) : launch_pick<float>(job, runtime);
}

}  // namespace torch_phi::PHI_TARGET
