// Separable resizing, with no intermediate of the full size. This file has the pass along D, and
// shares the work among threads.
#include "cpu/narrower.h"
#include "cpu/resizing/plane_resizer.h"
#include "cpu/resizing/signal.h"
#include "cpu/resizing/whole_planes.h"
#include "kernels/entry_points.h"
#include "kernels/resize_order.h"

namespace torch_phi::PHI_TARGET {
namespace {

// Some rows of slices [first, last), which are numbered through all volumes.
struct Slab {
  int64_t first, last, first_row, last_row;
};

// Writes a slab from a ring of slices that are resized along W and H.
template <class Work, class T>
void planes_then_depth(const ResizePlan<Work>& plan, Slab slab, T* out) {
  const TableFor<Work>& z = *plan.z;
  const int64_t area = (slab.last_row - slab.first_row) * plan.out_length;
  PlaneResizer<Work> planes(plan);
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
    blend_rows<Work>(z, j, slices.data(), area, out + plan.offset_of(slice, slab.first_row));
  }
}

// The same, blending the input's slices first.
template <class Work, class T>
void depth_then_planes(const ResizePlan<Work>& plan, Slab slab, T* out) {
  const TableFor<Work>& z = *plan.z;
  const View& input = plan.volumes.input;
  const int64_t top = plan.y->spans[slab.first_row].first;
  const int64_t bottom = plan.y->spans[slab.last_row - 1].end();
  PlaneResizer<Work> planes(plan);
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
                                 out + plan.offset_of(slice, slab.first_row));
  }
}

// Few large slices are cut into bands of rows. The cuts do not depend on the thread count, and so
// neither do the bits of the result.
template <class Work, class T>
void resize_volumes(const ResizePlan<Work>& plan, T* out) {
  constexpr int64_t kEnoughTasks = 64, kFewestRows = 32, kLeastCost = 100'000;
  const int64_t slices = plan.volumes.count * plan.z->rows(), height = plan.y->rows();
  const int64_t most = smaller(height / kFewestRows, plan.paths.slice_cost / kLeastCost);
  const int64_t bands = larger<int64_t>(smaller(ceil_div(kEnoughTasks, slices), most), 1);
  const auto run =
      plan.paths.slices_first ? depth_then_planes<Work, T> : planes_then_depth<Work, T>;
  parallel_for(bands * slices, plan.paths.slice_cost / bands, [&](int64_t first, int64_t last) {
    for (int64_t band = first / slices; band * slices < last; ++band) {
      const Slab slab{larger<int64_t>(first - band * slices, 0),
                      smaller(last - band * slices, slices), band * height / bands,
                      (band + 1) * height / bands};
      run(plan, slab, out);
    }
  });
}

// For too few output rows to share: threads take columns of the pass along H, which is most of the
// work.
template <class Work, class T>
void share_columns(const ResizePlan<Work>& plan, T* out) {
  constexpr int64_t kElements = 256;
  const TableFor<Work>& y = *plan.y;
  const int64_t depth = plan.z->rows(), rows = plan.volumes.count * depth * y.rows();
  const int64_t length = plan.in_length, parts = ceil_div(length, kElements);
  const Scratch<Work> blended(rows * length);
  parallel_for(rows * parts, y.longest * kElements / 4, [&](int64_t first, int64_t last) {
    std::vector<const T*> taps(y.longest);
    for (int64_t task = first; task < last; ++task) {
      const int64_t row = task / parts, plane = row / y.rows(), j = row % y.rows();
      const int64_t x = task % parts * kElements;
      const T* start = static_cast<const T*>(plan.volumes.slice(plane / depth, plane % depth)) + x;
      for (int64_t k = 0; k < y.spans[j].count; ++k) {
        taps[k] = start + (y.spans[j].first + k) * plan.row_stride;
      }
      blend_rows<Work>(y, j, taps.data(), smaller(kElements, length - x),
                       blended.get() + row * length + x);
    }
  });
  RowResizer<Work> along_x(plan.along_x);
  along_x.template resize_all<Work, T>(
      rows, [&](int64_t row) { return blended.get() + row * length; },
      [&](int64_t row) { return out + row * plan.out_length; });
}

template <class Work, class T>
void resize_as(const Resize& job) {
  if (resize_signal<Work, T>(job)) return;
  const ResizePlan<Work> plan(job);
  T* out = static_cast<T*>(job.output.data);
  if constexpr (std::is_floating_point_v<Work>) {
    if (plan.paths.planes == Planes::Direct) return sum_directly(plan, out);
    if (plan.paths.planes == Planes::SharedColumns) return share_columns(plan, out);
  }
  if constexpr (std::is_same_v<Work, float>) {
    if (plan.paths.planes == Planes::Shuffled) return shuffle_planes(plan, out);
  }
  const int64_t depth = plan.z->rows(), height = plan.y->rows();
  const int64_t planes = plan.volumes.count * depth;
  if (!plan.z->is_identity) return resize_volumes(plan, out);
  const auto plane_at = [&](int64_t plane) {
    return plan.volumes.slice(plane / depth, plane % depth);
  };
  parallel_for(planes * height, plan.paths.plane_cost / height, [&](int64_t first, int64_t last) {
    PlaneResizer<Work>(plan).template resize<T>(plane_at, first, last,
                                                out + first * plan.out_length);
  });
}

// Fixed point takes the pass along W first, whatever that costs. And with very many taps, 16-bit
// weights are too coarse.
bool suits_fixed_point(const Resize& job) {
  constexpr int64_t kMostTaps = 4096;
  constexpr double kMostSwelling = 8, kFewPixels = 1 << 24;
  for (const ResizeAxis& axis : job.axis) {
    if (table_width(axis) > kMostTaps) return false;
  }
  return pixels_after_first_pass(job) * Volumes(job).pixel <= kFewPixels ||
         first_pass_swelling(job) <= kMostSwelling;
}

}  // namespace

void resize(const Resize& given, Runtime& runtime) {
  const Resize job = without_unit_axes(given);
  if (resizes_narrower(job)) return narrower::kKernels.resize(job, runtime);
  if (job.input.dtype == Dtype::Byte && suits_fixed_point(job)) {
    return resize_as<uint8_t, uint8_t>(job);
  }
  visit_blendable(job.input.dtype, [&](auto* type) {
    using T = Pointee<decltype(type)>;
    resize_as<SumFor<T>, T>(job);
  });
}

}  // namespace torch_phi::PHI_TARGET
