// A resize's tables, and the paths that were chosen for it.
#pragma once

#include "cpu/resizing/row_resizer.h"

namespace torch_phi::PHI_TARGET {

template <class Work>
struct ResizePlan {
  // With `by_tiles`, it takes only paths that can make any few rows of a plane.
  explicit ResizePlan(const Resize& job, bool by_tiles = false)
      : volumes(job),
        x(table(job, 0)),
        y(table(job, 1)),
        z(table(job, 2)),
        along_x(*x, volumes, volumes.count * larger(job.input.size[1], y->rows()) * z->rows()),
        whole_plane(plane_shuffler()),
        paths(choose_planes(*x, *y, *z, volumes, kWorkType<Work>, along_x.path.cost,
                            !whole_plane.empty(), by_tiles)),
        in_length(job.input.size[0] * volumes.pixel),
        out_length(job.output.size[0] * volumes.pixel),
        row_stride(paths.slices_first ? in_length : job.input.stride[1]) {}

  // In the output, of a row of a slice that is numbered through all volumes.
  int64_t offset_of(int64_t slice, int64_t row) const {
    return (slice * y->rows() + row) * out_length;
  }

  const Volumes volumes;
  const std::shared_ptr<const TableFor<Work>> x, y, z;
  const RowPlan<Work> along_x;
  const RowShuffler<Work> whole_plane;
  const PlaneChoice paths;
  const int64_t in_length, out_length;
  const int64_t row_stride;  // of the planes that the passes along W and H read

 private:
  static auto table(const Resize& job, int a) {
    return host_table<WeightFor<Work>>(job.axis[a], job.transposed);
  }

  RowShuffler<Work> plane_shuffler() const {
    if constexpr (std::is_same_v<Work, float>) {
      if (may_shuffle_planes(*x, *y, *z, volumes)) {
        const ElementTaps<float> along(*x, volumes.pixel, x->longest), down(*y, 1, y->longest);
        return RowShuffler<float>({along, down});
      }
    }
    return {};
  }
};

}  // namespace torch_phi::PHI_TARGET
