#include "core/coordinates.h"
#include "cuda/channels.h"
#include "cuda/sampling/image_sums.h"
#include "cuda/sampling/layouts.h"
#include "cuda/together.h"

namespace torch_phi::PHI_TARGET {
namespace {

struct FindExponents {
  static constexpr int kPointsPerThread = 16;

  PointThreads<int64_t> threads;  // its points are the first of each thread's
  Array<AnyFloating, int64_t> values;
  int64_t points;
  FixedPoint fixed;

  PHI_DEVICE void operator()() const {
    const auto mine = threads.mine();
    for (int64_t round = mine.first_round; round < threads.rounds; round += threads.groups.base()) {
      const int64_t channel = round * threads.lanes + mine.lane;
      if (mine.is_idle || channel >= values.channels) return;
      double largest = 0;
      values.visit([&](const auto* data) {
        const auto* plane = data + values.plane(mine.n, channel);
        using Real = SumFor<std::decay_t<decltype(*plane)>>;
        Real most = 0;
        for (int64_t p = mine.point; p < points; p += threads.points) {
          const Real value = std::abs(widen<Real>(plane[p * values.stride[0]]));
          most = is_finite(value) ? larger(most, value) : most;
        }
        largest = most;
      });
      if (largest == 0) continue;
      atomic_max(fixed.exponents + fixed.plane_of(mine.n, channel),
                 std::ilogb(largest) + FixedPoint::kBias);
    }
  }
};

// Adds the two kinds of sum, and rounds them to the image's type.
template <class Real>
struct Combine {
  View image;
  const Real* sums;
  FixedPoint fixed;
  int64_t pixels, count;

  PHI_DEVICE void operator()() const {
    const int64_t i = thread_number<int64_t>(), channels = image.channels;
    if (i >= count) return;
    Real sum = sums[i];
    const auto exact = fixed.sums != nullptr ? static_cast<long long>(fixed.sums[i]) : 0;
    if (exact != 0) {
      const int64_t plane = image.channel_stride == 1
                                ? i / (pixels * channels) * channels + i % channels
                                : i / pixels;
      sum += std::ldexp(static_cast<Real>(exact), -fixed.shift(plane));
    }
    visit_floating(image.dtype, [&](auto* type) {
      static_cast<decltype(type)>(image.data)[i] = narrow<Pointee<decltype(type)>>(sum);
    });
  }
};

// Rounds float32 sums to a 16-bit type, a pack to a thread.
template <class T>
struct Round {
  static constexpr int kWidth = kPackWidth<T>;

  const float* sums;
  T* image;
  int64_t count;

  PHI_DEVICE void operator()() const {
    const int64_t first = thread_number<int64_t>() * kWidth;
    if (first + kWidth > count) {
      for (int64_t i = first; i < count; ++i) image[i] = narrow<T>(sums[i]);
      return;
    }
    float values[kWidth];
    load_reals(sums + first, values);
    store_reals(image + first, values);
  }
};

FixedPoint prepare_fixed_point(const Sampling& job, Runtime& runtime) {
  const View &image = job.image, &values = job.values;
  double growth = static_cast<double>(values.batch / image.batch) * values.size[0];
  for (int a = 0; a < job.rank; ++a) {
    // Bounds on the sum of the magnitudes of a filter's weights, and of any of its derivatives'.
    const int order = smaller(job.rule.order[a] + job.rule.width_order[a], 3);
    const double gain = ImageAxis<double>(image.size[a], 1, job.rule).gain;
    growth *= order == 0 ? 2 : 32 * std::pow(larger(gain, 1.0), order);
  }
  const FixedPoint fixed{allocate_zeros<unsigned long long>(image.elements(), runtime),
                         allocate_zeros<int>(image.batch * image.channels, runtime),
                         std::ilogb(growth) + 1, image.batch > 1 ? image.channels : 0};
  const PointThreads<int64_t> threads(
      values.batch, values.channels, ceil_div(values.size[0], FindExponents::kPointsPerThread),
      {/*width=*/1, lanes_for(values, values, 1), /*most_rounds=*/1});
  launch(threads_for(threads.count), FindExponents{threads, values, values.size[0], fixed},
         runtime);
  return fixed;
}

}  // namespace

bool needs_fixed_point(const Sampling& job, const Runtime& runtime) {
  // It also keeps the digits of a pixel that very many points add to.
  constexpr int64_t kMostPointsPerPixel = 4096;
  const int64_t points = job.values.batch / job.image.batch * job.values.size[0];
  return runtime.deterministic() || points / job.image.pixels() > kMostPointsPerPixel;
}

ImageSums start_sums(const Sampling& job, Dtype real, bool interleaved, Runtime& runtime) {
  const View& image = job.image;
  const bool channels_last = interleaved || image.channel_stride == 1;
  const View reals = image.dtype == real && !interleaved
                         ? image
                         : allocate_like(image, real, channels_last, runtime);
  clear(reals.data, reals.elements() * reals.element_bytes, runtime);
  return {reals,
          needs_fixed_point(job, runtime) ? prepare_fixed_point(job, runtime) : FixedPoint{}};
}

void finish_sums(const ImageSums& sums, const View& image, Runtime& runtime) {
  const View& reals = sums.reals;
  const int64_t count = image.elements();
  if (reals.channel_stride != image.channel_stride) return copy_to_planar(reals, image, runtime);
  if (sums.fixed.sums == nullptr && reals.data == image.data) return;
  if (sums.fixed.sums == nullptr && reals.dtype == Dtype::Float) {
    visit_if_among<Half, BFloat16>(image.dtype, [&](auto* type) {
      using Body = Round<Pointee<decltype(type)>>;
      launch(threads_for(ceil_div(count, Body::kWidth)),
             Body{static_cast<float*>(reals.data), static_cast<decltype(type)>(image.data), count},
             runtime);
    });
    return;
  }
  visit_if_among<float, double>(reals.dtype, [&](auto* type) {
    const Combine<Pointee<decltype(type)>> body{image, static_cast<decltype(type)>(reals.data),
                                                sums.fixed, image.pixels(), count};
    launch(threads_for(count), body, runtime);
  });
}

}  // namespace torch_phi::PHI_TARGET
