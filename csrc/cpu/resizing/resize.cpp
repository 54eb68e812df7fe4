// Separable resizing, with no intermediate of the full size. This file shares the work among
// threads.
#include "cpu/narrower.h"
#include "cpu/resizing/depth_passes.h"
#include "cpu/resizing/signal.h"
#include "cpu/resizing/whole_planes.h"
#include "kernels/entry_points.h"
#include "kernels/resize_order.h"

namespace torch_phi::PHI_TARGET {
namespace {

// Few large slices are cut into bands of rows. The cuts do not depend on the thread count, and so
// neither do the bits of the result.
template <class Work, class T>
void resize_volumes(const ResizePlan<Work>& plan, T* out) {
  constexpr int64_t kEnoughTasks = 64, kFewestRows = 32, kLeastCost = 100'000;
  const int64_t slices = plan.volumes.count * plan.z->rows(), height = plan.y->rows();
  const int64_t most = smaller(height / kFewestRows, plan.paths.slice_cost / kLeastCost);
  const int64_t bands = larger<int64_t>(smaller(ceil_div(kEnoughTasks, slices), most), 1);
  parallel_for(bands * slices, plan.paths.slice_cost / bands, [&](int64_t first, int64_t last) {
    PlaneResizer<Work> planes(plan);
    for (int64_t band = first / slices; band * slices < last; ++band) {
      const Slab slab{larger<int64_t>(first - band * slices, 0),
                      smaller(last - band * slices, slices), band * height / bands,
                      (band + 1) * height / bands};
      resize_slab<T>(plan, planes, slab, out + plan.offset_of(slab.first, slab.first_row),
                     height * plan.out_length);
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
