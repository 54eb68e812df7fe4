// Nearest sampling copies bits, so it serves every type exactly.
#include <vector>

#include "cpu/parallel.h"
#include "cpu/pixel_copy.h"
#include "cpu/sampling/picks.h"
#include "cpu/shuffles.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real, class Bits>
void copy_channel(const Picks<Real>& picks, const Bits* plane, Bits fill, Bits* target,
                  int64_t stride, int64_t upcoming) {
  int p = 0;
  const int count = picks.count;
  if constexpr (sizeof(Bits) == 4 && sizeof(Real) == 4) {
    const float* floats = reinterpret_cast<const float*>(plane);
    for (; stride == 1 && p + kLanes<float> <= count; p += kLanes<float>) {
      prefetch(plane + picks.offset[p], upcoming);
      prefetch(target + p, kTile);
      Floats values;
      gather<1, float>([&](int i) { return floats + picks.offset[p + i]; }, &values);
      const auto inside = load_bits<Words>(picks.inside + p);
      store_bits(target + p, (Words(values) & inside) | (fill & ~inside));
    }
  }
  if (picks.all_inside) {
#pragma GCC unroll 4
    for (; p < count; ++p) target[p * stride] = plane[picks.offset[p]];
  }
#pragma GCC unroll 4
  for (; p < count; ++p) {
    const auto inside = static_cast<Bits>(picks.inside[p]);
    target[p * stride] = (plane[picks.offset[p]] & inside) | (fill & ~inside);
  }
}

template <class Real>
void sample_tiles(const Sampling& job, int64_t first, int64_t last) {
  const View &image = job.image, &out = job.values;
  const Geometry<Real> geometry = geometry_of<Real>(job);
  const bool whole_pixels = image.channel_stride == 1 && out.channel_stride == 1;
  const int64_t bytes = image.element_bytes;
  std::vector<char> fill_pixel(whole_pixels ? image.channels * bytes : 0);
  for (size_t i = 0; i < fill_pixel.size(); i += bytes) {
    std::memcpy(&fill_pixel[i], &job.fill_bits, bytes);
  }

  Points<Real> points;
  Picks<Real> picks(job, geometry);
  const int64_t upcoming = upcoming_offset(job, geometry);
  for_each_tile(out.size[0], first, last, [&](int64_t n, int64_t begin, int count) {
    read_points(job, geometry, n, begin, count, points);
    picks.plan(points);
    if (whole_pixels) {
      const char *source = static_cast<char*>(image.at(n, 0)), *fill = fill_pixel.data();
      return copy_pixels(static_cast<char*>(out.at(n, 0, begin * out.stride[0])), fill_pixel.size(),
                         count, [&picks, source, fill, bytes, upcoming](int64_t p) {
                           prefetch(source, (picks.offset[p] + upcoming) * bytes);
                           return picks.inside[p] ? source + picks.offset[p] * bytes : fill;
                         });
    }
    visit_bits(bytes, [&](auto* type) {
      using Bits = Pointee<decltype(type)>;
      for (int64_t c = 0; c < image.channels; ++c) {
        copy_channel(
            picks, static_cast<const Bits*>(image.at(n, c)), load_bits<Bits>(&job.fill_bits),
            static_cast<Bits*>(out.at(n, c, begin * out.stride[0])), out.stride[0], upcoming);
      }
    });
  });
}

}  // namespace

void sample_nearest(const Sampling& job, Runtime&) {
  const int64_t points = job.values.size[0];
  parallel_for(job.values.batch * ceil_div(points, kTile),
               smaller<int64_t>(points, kTile) * point_cost(job), [&](int64_t first, int64_t last) {
                 job.double_precision ? sample_tiles<double>(job, first, last)
                                      : sample_tiles<float>(job, first, last);
               });
}

}  // namespace torch_phi::PHI_TARGET
