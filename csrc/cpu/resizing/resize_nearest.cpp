// Nearest resizing copies bytes, so it serves every type exactly.
#include "cpu/matrix_copy.h"
#include "cpu/pixel_copy.h"
#include "cpu/resizing/byte_shuffler.h"
#include "cpu/resizing/segments.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

class RowCopier {
 public:
  // For the output pixels [first, last) of `rows` rows.
  RowCopier(const ResizeAxis axis, int64_t first, int64_t last, const Volumes& volumes,
            int64_t rows)
      : count_(last - first),
        pixel_bytes_(volumes.pixel * volumes.input.element_bytes),
        offsets_(count_) {
    int64_t* offsets = offsets_.get();
    const int64_t step = volumes.step * volumes.input.element_bytes;
    for (int64_t j = first; j < last; ++j) offsets[j - first] = nearest_pixel(axis, j) * step;
    if (rows >= kRowsToRepayPlan / 2) shuffler_ = {offsets, count_, pixel_bytes_};
  }

  // Writes `repeats` rows, one after another. The next source lies `ahead` bytes on.
  PHI_INLINE void copy(const char* source, char* target, int64_t repeats, int64_t ahead) const {
    const int64_t row_bytes = count_ * pixel_bytes_;
    const int64_t at_once =
        shuffler_.empty() && pixel_bytes_ < kWide ? 1 : smaller<int64_t>(repeats, 2);
    // With a single row, both stores go to it.
    char* twin = target + (at_once - 1) * row_bytes;
    if (pixel_bytes_ >= kWide) {
      copy_wide_pixels(source, target, twin);
    } else if (!shuffler_.empty()) {
      shuffler_.copy(source, target, twin, ahead);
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
  static constexpr int kWide = 64;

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

  const int64_t count_, pixel_bytes_;
  const Scratch<int64_t> offsets_;  // of each output pixel's source, in bytes
  ByteShuffler shuffler_;
};

// The output rows up to `end` are copies of the input's row at `offset`.
struct Repeat {
  int64_t offset, end;
};

// An extra entry at the end stands for the next plane's first row.
std::vector<Repeat> repeats_along(const ResizeAxis& axis, int64_t row_bytes, int64_t plane_bytes) {
  std::vector<Repeat> repeats;
  repeats.reserve(smaller(axis.in, axis.out) + 1);
  for (int64_t j = 0; j < axis.out; ++j) {
    const int64_t offset = nearest_pixel(axis, j) * row_bytes;
    if (repeats.empty() || repeats.back().offset != offset) repeats.push_back({offset, 0});
    repeats.back().end = j + 1;
  }
  repeats.push_back({plane_bytes + repeats[0].offset, axis.out});
  return repeats;
}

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
  if (is_long_signal(job)) return for_each_segment(job, &copy_segment);
  const Volumes volumes(job);
  const int64_t width = job.output.size[0], height = job.output.size[1], depth = job.output.size[2];
  const int64_t rows = volumes.count * depth * height;
  const int64_t row_bytes = width * volumes.pixel * job.input.element_bytes;
  const RowCopier copier(job.axis[0], 0, width, volumes, rows);
  const View& input = job.input;
  const int64_t next_plane = input.size[2] > 1      ? input.stride[2]
                             : volumes.per_item > 1 ? input.channel_stride
                                                    : input.batch_stride;
  const std::vector<Repeat> repeats = repeats_along(
      job.axis[1], input.stride[1] * input.element_bytes, next_plane * input.element_bytes);

  parallel_for(rows, row_bytes / 4 + 16, [&](int64_t first, int64_t last) {
    char* target = static_cast<char*>(job.output.data) + first * row_bytes;
    for (int64_t plane = first / height; plane * height < last; ++plane) {
      const int64_t z = nearest_pixel(job.axis[2], plane % depth);
      const auto* slice = static_cast<const char*>(volumes.slice(plane / depth, z));
      const int64_t end = smaller(last - plane * height, height);
      int64_t j = larger<int64_t>(first - plane * height, 0);
      for (const Repeat* row = repeats.data(); j < end; ++row) {
        const int64_t count = smaller(row->end, end) - j;
        if (count <= 0) continue;
        copier.copy(slice + row->offset, target, count, row[1].offset - row->offset);
        j += count, target += count * row_bytes;
      }
    }
  });
}

}  // namespace torch_phi::PHI_TARGET
