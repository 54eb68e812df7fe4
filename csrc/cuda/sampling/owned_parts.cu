// The gradient of planar images that few points read. A block sums a run of one image's elements in
// shared memory, from all its points. That writes the gradient once, where global atomics need it
// cleared first and, for 16-bit types, kept in float32 and then rounded.
#include <algorithm>

#include "cuda/sampling/backward_kernel.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int kLongestPart = 8192;

template <int K>
struct OwnedParts {
  PointSource<float> source;
  Array<AnyFloating, int> upstream, image;
  Radix<int> parts, pixels, points;
  int length, groups;  // of a part, and of the threads that share a point's channels
  bool stores_quads;

  PHI_DEVICE void operator()() const {
    constexpr int kPlain[kMaxRank] = {};
    float* const sums = shared_memory<float>();
    const int threads = blockDim.x;
    int n = blockIdx.x;
    const int begin = parts.take(n) * length;
    const int count = smaller(length, image.channels * pixels.base() - begin);
    for (int i = threadIdx.x; i < length / 4; i += threads) shared_words[i] = uint4{};
    __syncthreads();
    int first_channel = begin, last_channel = begin + count - 1;
    pixels.take(first_channel), pixels.take(last_channel);
    for (int share = threadIdx.x; share < points.base() * groups; share += threads) {
      int group = share;
      const int number = points.take(group);
      const auto point = source.locate_point<2, K>(n, number);
      const TapShares<float, 2, K, false> shares(point, kPlain, image.stride, 0);
      for (int c = first_channel + group; c <= last_channel; c += groups) {
        const int offset = upstream.plane(n, c) + number * upstream.stride[0];
        shares.add({upstream.read<float>(offset)}, [&](int, int pixel, float amount) {
          const int place = c * pixels.base() + pixel - begin;
          if (place >= 0 && place < count) atomicAdd(sums + place, amount);
        });
      }
    }
    __syncthreads();
    image.visit([&](auto* elements) {
      auto* const data = at(elements, image.plane(n, 0) + begin);
      const int packed = stores_quads ? count : 0;
      PHI_UNROLL_BY(2)
      for (int i = threadIdx.x * 4; i < packed; i += threads * 4) {
        store_reals(at(data, i), load_shared<4>(sums + i).element);
      }
      for (int i = packed + threadIdx.x; i < count; i += threads) {
        *at(data, i) = narrow<Pointee<decltype(data)>>(sums[i]);
      }
    });
  }
};

// Short enough to leave a block for each multiprocessor, and few channels for each block.
int64_t part_length(const View& image) {
  constexpr int64_t kEnoughBlocks = 256, kShortestPart = 256;
  const int64_t item = image.channels * image.pixels();
  const int64_t most =
      larger(smaller<int64_t>(image.elements() / kEnoughBlocks, kLongestPart), kShortestPart);
  return round_up(ceil_div(item, ceil_div(item, most)), kWarpThreads);
}

}  // namespace

bool owned_parts_apply(const Sampling& job) {
  return job.rank == 2 && !job.rule.is_differentiated() && job.image.batch == job.values.batch &&
         job.image.channel_stride != 1;
}

// The costs are in bytes of memory traffic, which a GPU trades for about 8 instructions.
bool owned_parts_pay(const Sampling& job, bool wants_coords) {
  constexpr double kLaunch = 6e6, kLocating = 25, kOneWait = 3e6;
  const View& image = job.image;
  const double points = job.values.size[0], length = part_length(image);
  const double blocks = image.elements() / length,
               channels = std::max(std::round(length / image.pixels()), 1.0);
  const double taps = job.rule.taps() * job.rule.taps();
  const double work = blocks * points * (kLocating + channels * taps * 3);
  const double waits = std::ceil(points * channels / kMostBlockThreads + 1) * kOneWait;
  const double second_pass = wants_coords ? kLaunch : 0;
  const double rounding = image.dtype == Dtype::Float ? 0 : kLaunch + 8.0 * image.elements();
  return larger(work, waits) + second_pass < kLaunch + rounding + 2.0 * image.elements();
}

void scatter_into_owned_parts(const Sampling& job, Runtime& runtime) {
  const View& image = job.image;
  const int length = part_length(image);
  const int64_t points = job.values.size[0];
  const int groups =
      std::clamp<int64_t>(kMostBlockThreads / points, 1, ceil_div(length, image.pixels()));
  constexpr int kElementsPerThread = 32;
  const int threads = block_size_for(larger<int64_t>(points * groups, length / kElementsPerThread));
  const Radix<int> parts(ceil_div(image.channels * image.pixels(), length));
  visit_constant<1, 2, 4>(job.rule.taps(), [&](auto k) {
    const OwnedParts<decltype(k)::value> body{
        PointSource<float>(job),
        job.values,
        image,
        parts,
        Radix<int>(image.pixels()),
        Radix<int>(points),
        length,
        groups,
        is_aligned(image, 4, image.channels * image.pixels())};
    launch({image.batch * parts.base(), threads, length * sizeof(float)}, body, runtime);
  });
}

}  // namespace torch_phi::PHI_TARGET
