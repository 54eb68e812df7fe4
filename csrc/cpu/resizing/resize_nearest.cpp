// Nearest resizing copies bytes, so it serves every type exactly.
#include "cpu/narrower.h"
#include "cpu/pixel_copy.h"
#include "cpu/resizing/nearest_shuffler.h"
#include "cpu/resizing/paths.h"
#include "cpu/resizing/segments.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

// Of the sources of output pixels [first, last), which lie `step` bytes apart.
std::vector<int64_t> offsets_along(const ResizeAxis axis, int64_t first, int64_t last,
                                   int64_t step) {
  std::vector<int64_t> offsets(last - first);
  for (int64_t j = first; j < last; ++j) offsets[j - first] = nearest_pixel(axis, j) * step;
  return offsets;
}

class RowCopier {
 public:
  // For `rows` rows, each of whose pixels lies at an offset in bytes.
  RowCopier(std::vector<int64_t> offsets, const Volumes& volumes, int64_t rows)
      : count_(offsets.size()),
        pixel_bytes_(volumes.pixel * volumes.input.element_bytes),
        offsets_(std::move(offsets)),
        shuffler_(may_shuffle_nearest(rows) ? NearestShuffler(offsets_.data(), count_, pixel_bytes_)
                                            : NearestShuffler()),
        is_shuffled_(shuffles_nearest_rows(!shuffler_.empty())) {}

  // Writes `repeats` rows, one after another. The next source lies `ahead` bytes on.
  PHI_INLINE void copy(const char* source, char* target, int64_t repeats, int64_t ahead) const {
    const int64_t row_bytes = count_ * pixel_bytes_;
    const int64_t at_once = is_shuffled_ ? smaller<int64_t>(repeats, 2) : 1;
    // With a single row, both stores go to it.
    char* second = target + (at_once - 1) * row_bytes;
    if (is_shuffled_) {
      shuffler_.copy(source, target, second, ahead);
    } else {
      copy_pixels(target, pixel_bytes_, count_,
                  [source, offsets = offsets_.data(), ahead](int64_t j) {
                    prefetch(source + offsets[j], ahead);
                    return source + offsets[j];
                  });
    }
    for (int64_t r = at_once; r < repeats; ++r)
      std::memcpy(target + r * row_bytes, target, row_bytes);
  }

 private:
  const int64_t count_, pixel_bytes_;
  const std::vector<int64_t> offsets_;
  const NearestShuffler shuffler_;
  const bool is_shuffled_;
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
  const Resize& job = segment.job;
  const int64_t step = segment.volumes.step * job.input.element_bytes;
  const RowCopier copier(offsets_along(job.axis[0], segment.first, segment.last, step),
                         segment.volumes, segment.rows);
  for (int64_t row = 0; row < segment.rows; ++row) {
    copier.copy(segment.source<char>(row, 0), segment.target<char>(row), 1, kAhead);
  }
}

void copy_planes_as_rows(const Resize& job, const std::vector<int64_t>& along_x) {
  const Volumes volumes(job);
  const int64_t bytes = job.input.element_bytes, depth = job.output.size[2];
  std::vector<int64_t> offsets;
  for (const int64_t row :
       offsets_along(job.axis[1], 0, job.output.size[1], job.input.stride[1] * bytes)) {
    for (const int64_t column : along_x) offsets.push_back(row + column);
  }
  const int64_t plane_bytes = offsets.size() * volumes.pixel * bytes;
  const RowCopier copier(std::move(offsets), volumes, volumes.count * depth);
  parallel_for(volumes.count * depth, plane_bytes / 4 + 16, [&](int64_t first, int64_t last) {
    for (int64_t plane = first; plane < last; ++plane) {
      const void* source = volumes.slice(plane / depth, nearest_pixel(job.axis[2], plane % depth));
      copier.copy(static_cast<const char*>(source),
                  static_cast<char*>(job.output.data) + plane * plane_bytes, 1, kAhead);
    }
  });
}

}  // namespace

void resize_nearest(const Resize& given, Runtime& runtime) {
  const Resize job = without_unit_axes(given);
  if (resizes_narrower(job)) return narrower::kKernels.resize_nearest(job, runtime);
  if (choose_signal(job, /*can_scatter=*/false) == Signal::Segments)
    return for_each_segment(job, &copy_segment);
  const Volumes volumes(job);
  const int64_t width = job.output.size[0], height = job.output.size[1], depth = job.output.size[2];
  const int64_t rows = volumes.count * depth * height;
  const int64_t row_bytes = width * volumes.pixel * job.input.element_bytes;
  auto along_x = offsets_along(job.axis[0], 0, width, volumes.step * job.input.element_bytes);
  if (takes_planes_as_rows(job)) return copy_planes_as_rows(job, along_x);
  const RowCopier copier(std::move(along_x), volumes, rows);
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
