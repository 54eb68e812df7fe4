// Nearest sampling copies bits, so it serves every type exactly.
#include <vector>

#include "cpu/narrower.h"
#include "cpu/off_stack.h"
#include "cpu/parallel.h"
#include "cpu/pixel_copy.h"
#include "cpu/sampling/nearest_taps.h"
#include "cpu/sampling/paths.h"
#include "cpu/simd/shuffles.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real, class Bits>
void copy_elements(const NearestTaps<Real>& taps, const Bits* plane, Bits fill, Bits* target,
                   int64_t stride, int64_t upcoming) {
#pragma GCC unroll 4
  for (int p = 0, count = taps.count; p < count; ++p) {
    if (p % 2 == 0) prefetch(plane + taps.offset[p], upcoming);
    const auto inside = static_cast<Bits>(taps.inside[p]);
    target[p * stride] = (plane[taps.offset[p]] & inside) | (fill & ~inside);
  }
}

// Copies `Size` bytes for each point, but reads four.
template <int Size, class Bits>
void copy_words(const NearestTaps<float>& taps, const Bits* plane, uint32_t fill, uint8_t* target,
                Lookahead lookahead) {
  for (int p = 0, count = taps.count; p < count; p += kLanes<float>) {
    const auto* offset = reinterpret_cast<const uint32_t*>(taps.offset) + p;
    const auto inside = load_bits<Words>(taps.inside + p);
    lookahead.fetch(plane, offset);
    Floats read;
    gather_words<1>([&](int i) PHI_LAMBDA { return plane + offset[i]; }, &read);
    const Words words = (Words(read) & inside) | (fill & ~inside);
    store_points<Size>(target, p, count, [&](uint8_t* place) PHI_LAMBDA {
      if constexpr (Size == 4) {
        prefetch(place, kTile * Size);
        store_bits(place, words);
      } else {
        store_from_blocks<kBlockLanes * Size>(
            place, Bytes(words), [](int i) PHI_LAMBDA { return i / Size * 4 + i % Size; });
      }
    });
  }
}

template <class Real>
class NearestSampler {
 public:
  NearestSampler(const Sampling& job, NearestCopy copy, bool is_affine)
      : job_(job),
        geometry_(geometry_of<Real>(job)),
        lookahead_(job, geometry_),
        copy_(copy),
        is_affine_(is_affine),
        together_(job.image.channel_stride == 1 && job.values.channel_stride == 1
                      ? job.image.channels
                      : 1),
        fill_(copy == NearestCopy::Pixels ? together_ * job.image.element_bytes : 0),
        taps_(job, geometry_) {
    const int bytes = job.image.element_bytes;
    for (size_t i = 0; i < fill_.size(); i += bytes) {
      const uint64_t bits = job.fill_bits_of(i / bytes);
      std::memcpy(&fill_[i], &bits, bytes);
    }
  }

  void sample(int64_t n, int64_t begin, int count) {
    if (is_affine_) {
      if constexpr (std::is_same_v<Real, float>) read_theta(job_, geometry_, n, points_);
      taps_.plan_affine(job_, points_, begin, count);
    } else {
      read_points(job_, geometry_, n, begin, count, points_);
      taps_.plan(points_);
    }
    if (copy_ == NearestCopy::Pixels) return by_pixels(n, begin);
    visit_bits(job_.image.element_bytes, [&](auto* type) {
      using Bits = Pointee<decltype(type)>;
      if constexpr (std::is_same_v<Real, float> && sizeof(Bits) <= 4) {
        const int64_t room = (job_.image.plane_reach() - taps_.farthest + together_) * sizeof(Bits);
        if (copy_ == NearestCopy::Words && room >= 4) return by_words<Bits>(n, begin);
      }
      by_elements<Bits>(n, begin);
    });
  }

 private:
  void* target(int64_t n, int64_t channel, int64_t begin) const {
    return job_.values.at(n, channel, begin * job_.values.stride[0]);
  }

  template <class Bits>
  void by_elements(int64_t n, int64_t begin) const {
    for (int64_t c = 0; c < job_.image.channels; ++c) {
      copy_elements(taps_, static_cast<const Bits*>(job_.image.at(n, c)),
                    static_cast<Bits>(job_.fill_bits_of(c)),
                    static_cast<Bits*>(target(n, c, begin)), job_.values.stride[0],
                    c + 1 < job_.image.channels ? job_.image.channel_stride : lookahead_.upcoming);
    }
  }

  void by_pixels(int64_t n, int64_t begin) const {
    const char *source = static_cast<char*>(job_.image.at(n, 0)), *fill = fill_.data();
    const int64_t bytes = job_.image.element_bytes;
    copy_pixels(static_cast<char*>(target(n, 0, begin)), fill_.size(), taps_.count,
                [&taps = taps_, source, fill, bytes, upcoming = lookahead_.upcoming](int64_t p) {
                  prefetch(source, (taps.offset[p] + upcoming) * bytes);
                  return taps.inside[p] ? source + taps.offset[p] * bytes : fill;
                });
  }

  template <class Bits>
  void by_words(int64_t n, int64_t begin) const {
    const auto copy = visit_constant<1, 2, 3, 4>(together_ * sizeof(Bits), [](auto size) {
      return &copy_words<decltype(size)::value, Bits>;
    });
    for (int64_t c = 0; c < job_.image.channels; c += together_) {
      uint32_t fill = 0;
      for (int i = 0; i < together_; ++i) {
        fill |= uint32_t{static_cast<Bits>(job_.fill_bits_of(c + i))} << 8 * sizeof(Bits) * i;
      }
      copy(taps_, static_cast<const Bits*>(job_.image.at(n, c)), fill,
           static_cast<uint8_t*>(target(n, c, begin)), lookahead_);
    }
  }

  const Sampling& job_;
  const Geometry<Real> geometry_;
  const Lookahead lookahead_;
  const NearestCopy copy_;
  const bool is_affine_;
  const int64_t together_;  // channels that lie side by side, in the image and in the output
  std::vector<char> fill_;  // a whole pixel of it
  Points<Real>& points_ = off_stack<Points<Real>>();
  NearestTaps<Real> taps_;
};

template <class Real>
void sample_tiles(const Sampling& job) {
  const NearestCopy copy = choose_nearest_copy(job);
  const bool is_affine = plans_nearest_from_theta(job);
  const int64_t points = job.values.size[0];
  parallel_for(job.values.batch * ceil_div(points, kTile),
               smaller<int64_t>(points, kTile) * point_cost(job), [&](int64_t first, int64_t last) {
                 NearestSampler<Real> sampler(job, copy, is_affine);
                 for_each_tile(points, first, last, [&](int64_t n, int64_t begin, int count) {
                   sampler.sample(n, begin, count);
                 });
               });
}

}  // namespace

void sample_nearest(const Sampling& job, Runtime& runtime) {
  if (samples_narrower(job)) return narrower::kKernels.sample_nearest(job, runtime);
  job.double_precision ? sample_tiles<double>(job) : sample_tiles<float>(job);
}

}  // namespace torch_phi::PHI_TARGET
