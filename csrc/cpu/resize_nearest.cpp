// Nearest resizing copies bytes, so it serves every type exactly.
#include <vector>

#include "cpu/matrix_copy.h"
#include "cpu/pixel_copy.h"
#include "cpu/resize_segments.h"
#include "cpu/shuffles.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

// Copies a row. Where every 16 bytes of the output come from 16 neighbouring bytes of the input,
// as when small pixels are repeated, that is one load and one shuffle.
class RowCopier {
 public:
  // For the output pixels [first, last) of `rows` rows.
  RowCopier(const ResizeAxis axis, int64_t first, int64_t last, const Volumes& volumes,
            [[maybe_unused]] int64_t rows)
      : count_(last - first),
        pixel_bytes_(volumes.pixel * volumes.input.element_bytes),
        offsets_(count_) {
    int64_t* offsets = offsets_.get();
    const int64_t step = volumes.step * volumes.input.element_bytes;
    for (int64_t j = first; j < last; ++j) offsets[j - first] = nearest_pixel(axis, j) * step;
#ifdef __AVX2__
    constexpr int64_t kRowsToRepayPlan = 32;
    if (pixel_bytes_ < kBlock && rows >= kRowsToRepayPlan) plan_shuffles();
#endif
  }

  // Writes `repeats` rows, one after another. The next source lies `ahead` bytes on.
  void copy(const char* source, char* target, int64_t repeats, int64_t ahead) const {
    const int64_t row_bytes = count_ * pixel_bytes_;
    const int64_t at_once =
        shuffles_.empty() && pixel_bytes_ < kWide ? 1 : smaller<int64_t>(repeats, 2);
    // With a single row, both stores go to it.
    char* twin = target + (at_once - 1) * row_bytes;
    if (pixel_bytes_ >= kWide) {
      copy_wide_pixels(source, target, twin);
    } else if (!shuffles_.empty()) {
      shuffle(source, target, twin);
    } else {
      copy_pixels(target, pixel_bytes_, count_,
                  [source, offsets = offsets_.get(), ahead](int64_t j) {
                    prefetch(source + offsets[j], ahead);
                    return source + offsets[j];
                  });
    }
    for (int64_t r = at_once; r < repeats; ++r)
      std::memcpy(target + r * row_bytes, target, row_bytes);
  }

 private:
  static constexpr int kBlock = 16, kWide = 64;

  struct Shuffle {
    int32_t from, from_high, to;
    uint8_t pick[2 * kBlock];
  };

  void copy_wide_pixels(const char* source, char* target, char* twin) const {
    const int64_t bytes = pixel_bytes_;
    const int64_t* offsets = offsets_.get();
    for (int64_t j = 0, count = count_; j < count; ++j) {
      const char* pixel = source + offsets[j];
      for_each_vector<kWide>(bytes, [=](int64_t i) PHI_LAMBDA {
        const auto low = load_bits<Bytes>(pixel + i), high = load_bits<Bytes>(pixel + i + 32);
        for (char* row : {target + i, twin + i}) {
          prefetch(row, kAhead);
          store_bits(row, low);
          store_bits(row + 32, high);
        }
      });
      target += bytes, twin += bytes;
    }
  }

  void shuffle([[maybe_unused]] const char* source, [[maybe_unused]] char* target,
               [[maybe_unused]] char* twin) const {
#ifdef __AVX2__
    for (const Shuffle& block : shuffles_) {
      const char* window = source + block.from;
      const int64_t to = block.to;
      const __m256i bytes = _mm256_shuffle_epi8(
          __m256i(load_halves(window, source + block.from_high)), load_bits<__m256i>(block.pick));
      prefetch(window, kAhead);
      for (char* row : {target + to, twin + to}) prefetch(row, kAhead), store_bits(row, bytes);
    }
#endif
  }

  void plan_shuffles() {
    const int64_t in_bytes = offsets_.get()[count_ - 1] + pixel_bytes_;
    const int64_t out_bytes = count_ * pixel_bytes_;
    if (in_bytes < kBlock || out_bytes < 2 * kBlock || larger(in_bytes, out_bytes) > INT32_MAX)
      return;
    bool fits = true;
    for_each_vector<2 * kBlock>(out_bytes, [&](int64_t to) {
      if (!fits) return;
      Shuffle block{0, 0, static_cast<int32_t>(to), {}};
      int64_t j = to / pixel_bytes_, byte = to % pixel_bytes_;
      for (int i = 0; i < 2 * kBlock; ++i) {
        const int64_t pixel = offsets_.get()[j];
        int32_t& window = i < kBlock ? block.from : block.from_high;
        if (i % kBlock == 0) window = smaller(pixel, in_bytes - kBlock);
        fits &= pixel + byte - window < kBlock;
        block.pick[i] = pixel + byte - window;
        if (++byte == pixel_bytes_) byte = 0, ++j;
      }
      shuffles_.push_back(block);
    });
    if (!fits) shuffles_.clear();
  }

  const int64_t count_, pixel_bytes_;
  const Scratch<int64_t> offsets_;  // of each output pixel's source, in bytes
  std::vector<Shuffle> shuffles_;
};

void copy_segment(const Segment& segment) {
  const RowCopier copier(segment.job.axis[0], segment.first, segment.last, segment.volumes,
                         segment.rows);
  for (int64_t row = 0; row < segment.rows; ++row) {
    copier.copy(segment.source<char>(row, 0), segment.target<char>(row), 1, kAhead);
  }
}

}  // namespace

void resize_nearest(const Resize& given, Runtime&) {
  const Resize job = without_unit_axes(given);
  if (is_long_signal(job)) return for_each_segment(job, copy_segment);
  const Volumes volumes(job);
  const int64_t width = job.output.size[0], height = job.output.size[1], depth = job.output.size[2];
  const int64_t rows = volumes.count * depth * height;
  const int64_t row_bytes = width * volumes.pixel * job.input.element_bytes;
  const RowCopier copier(job.axis[0], 0, width, volumes, rows);
  const int64_t row_stride = job.input.stride[1] * job.input.element_bytes;
  const auto row_offset = [&](int64_t j) { return nearest_pixel(job.axis[1], j) * row_stride; };

  parallel_for(rows, row_bytes / 4 + 16, [&](int64_t first, int64_t last) {
    char* target = static_cast<char*>(job.output.data) + first * row_bytes;
    for (int64_t plane = first / height; plane * height < last; ++plane) {
      const int64_t z = nearest_pixel(job.axis[2], plane % depth);
      const auto* slice = static_cast<const char*>(volumes.slice(plane / depth, z));
      const int64_t end = smaller(last - plane * height, height);
      int64_t j = larger<int64_t>(first - plane * height, 0), upcoming = row_offset(j);
      while (j < end) {
        const int64_t offset = upcoming, start = j;
        while (++j < end && (upcoming = row_offset(j)) == offset) {
        }
        copier.copy(slice + offset, target, j - start, upcoming - offset);
        target += (j - start) * row_bytes;
      }
    }
  });
}

}  // namespace torch_phi::PHI_TARGET
