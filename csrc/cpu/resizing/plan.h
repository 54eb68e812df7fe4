// The order of a resize's passes: the one that leaves less work for the others goes first.
#pragma once

#include "cpu/resizing/row_resizer.h"

namespace torch_phi::PHI_TARGET {

template <class Work>
struct ResizePlan {
  explicit ResizePlan(const Resize& job)
      : volumes(job),
        x(table(job, 0)),
        y(table(job, 1)),
        z(table(job, 2)),
        along_x(*x, volumes, volumes.count * larger(job.input.size[1], y->rows()) * z->rows()),
        in_length(job.input.size[0] * volumes.pixel),
        out_length(job.output.size[0] * volumes.pixel) {
    // uint8 is rounded between the passes, so their order is part of its result. And only the pass
    // along W can read pixels that lie apart.
    const bool any_order = std::is_floating_point_v<Work> && !along_x.has_gaps();
    const bool is_wide = volumes.pixel >= 2 * kLanes<Work>;
    const bool shrinks_narrow = volumes.pixel > 2 && volumes.pixel < kLanes<Work> &&
                                2 * x->reach >= 3 * x->rows() && 2 * y->reach >= 3 * y->rows();
    in_one_pass = any_order && (is_wide || shrinks_narrow) && x->shortest > 0 && x->longest == 2 &&
                  y->shortest > 0 && y->longest == 2;
    const int64_t x_first =
        static_cast<int64_t>(y->used.size()) * along_x.cost + y->taps * out_length;
    const int64_t y_first = y->rows() * along_x.cost + y->taps * in_length;
    rows_first = !any_order || x_first < y_first;
    plane_cost = (rows_first ? x_first : y_first) / 4;

    const int64_t in_area = job.input.size[1] * in_length, out_area = y->rows() * out_length;
    const double z_first = z->taps * (in_area / 4.0) + 1.0 * z->rows() * plane_cost;
    const double z_last = z->taps * (out_area / 4.0) + 1.0 * z->used.size() * plane_cost;
    slices_first = any_order && !z->is_identity && z_first < z_last;
    slice_cost = (slices_first ? z_first : z_last) / z->rows();
    row_stride = slices_first ? in_length : job.input.stride[1];
  }

  static auto table(const Resize& job, int a) {
    return host_table<WeightFor<Work>>(job.axis[a], job.transposed);
  }

  const Volumes volumes;
  const std::shared_ptr<const TableFor<Work>> x, y, z;
  const RowPlan<Work> along_x;
  const int64_t in_length, out_length;
  int64_t row_stride;  // of the planes that the passes along W and H read
  bool in_one_pass, rows_first, slices_first;
  int64_t plane_cost, slice_cost;
};

}  // namespace torch_phi::PHI_TARGET
