// The pass along D, before or after those along W and H.
#pragma once

#include "cpu/resizing/plane_resizer.h"

namespace torch_phi::PHI_TARGET {

// Some rows of slices [first, last), which are numbered through all volumes.
struct Slab {
  int64_t first, last, first_row, last_row;
};

// Writes a slab from a ring of slices that are resized along W and H.
template <class T, class Work, class To>
void planes_then_depth(const ResizePlan<Work>& plan, PlaneResizer<Work>& planes, Slab slab, To* out,
                       int64_t slice_stride) {
  const TableFor<Work>& z = *plan.z;
  const int64_t area = (slab.last_row - slab.first_row) * plan.out_length;
  const Scratch<Work> ring(z.longest * area);
  std::vector<const Work*> slices(z.longest);
  int64_t made = 0;
  for (int64_t slice = slab.first; slice < slab.last; ++slice) {
    const int64_t volume = slice / z.rows(), j = slice % z.rows();
    const Span span = z.spans[j];
    if (j == 0) made = 0;
    for (int64_t i = span.first; i < span.end(); ++i) {
      Work* resized = ring.get() + i % z.longest * area;
      slices[i - span.first] = resized;
      if (i < made) continue;
      planes.template resize<T>([&](int64_t) { return plan.volumes.slice(volume, i); },
                                slab.first_row, slab.last_row, resized);
      made = i + 1;
    }
    blend_rows<Work>(z, j, slices.data(), area, out + (slice - slab.first) * slice_stride);
  }
}

// The same, blending the input's slices first.
template <class T, class Work, class To>
void depth_then_planes(const ResizePlan<Work>& plan, PlaneResizer<Work>& planes, Slab slab, To* out,
                       int64_t slice_stride) {
  const TableFor<Work>& z = *plan.z;
  const View& input = plan.volumes.input;
  const int64_t top = plan.y->spans[slab.first_row].first;
  const int64_t bottom = plan.y->spans[slab.last_row - 1].end();
  const Scratch<Work> blended(input.size[1] * plan.in_length);
  std::vector<const T*> rows(z.longest);
  // Rows that follow one another in memory are blended as one.
  const int64_t step = input.stride[1] == plan.in_length ? bottom - top : 1;
  for (int64_t slice = slab.first; slice < slab.last; ++slice) {
    const int64_t j = slice % z.rows();
    const T* start = static_cast<const T*>(plan.volumes.slice(slice / z.rows(), z.spans[j].first));
    for (int64_t y = top; y < bottom; y += step) {
      for (int64_t k = 0; k < z.spans[j].count; ++k)
        rows[k] = start + k * input.stride[2] + y * input.stride[1];
      blend_rows<Work>(z, j, rows.data(), step * plan.in_length,
                       blended.get() + y * plan.in_length);
    }
    planes.template resize<Work>([&](int64_t) -> const void* { return blended.get(); },
                                 slab.first_row, slab.last_row,
                                 out + (slice - slab.first) * slice_stride);
  }
}

// T is the input's type. `out` gets the slab's first row.
template <class T, class Work, class To>
void resize_slab(const ResizePlan<Work>& plan, PlaneResizer<Work>& planes, Slab slab, To* out,
                 int64_t slice_stride) {
  plan.paths.slices_first ? depth_then_planes<T>(plan, planes, slab, out, slice_stride)
                          : planes_then_depth<T>(plan, planes, slab, out, slice_stride);
}

}  // namespace torch_phi::PHI_TARGET
