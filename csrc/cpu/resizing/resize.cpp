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

// Writes slices [first, last) of all volumes, from a ring of slices resized along W and H.
template <class Work, class T>
void planes_then_depth(const ResizePlan<Work>& plan, int64_t first, int64_t last, T* out) {
  const TableFor<Work>& z = *plan.z;
  const int64_t height = plan.y->rows(), area = height * plan.out_length;
  PlaneResizer<Work> planes(plan);
  const Scratch<Work> ring(z.longest * area);
  std::vector<const Work*> slices(z.longest);
  int64_t made = 0;
  for (int64_t slice = first; slice < last; ++slice) {
    const int64_t volume = slice / z.rows(), j = slice % z.rows();
    const Span span = z.spans[j];
    if (j == 0) made = 0;
    for (int64_t i = span.first; i < span.end(); ++i) {
      Work* resized = ring.get() + i % z.longest * area;
      slices[i - span.first] = resized;
      if (i < made) continue;
      planes.template resize<T>([&](int64_t) { return plan.volumes.slice(volume, i); }, 0, height,
                                resized);
      made = i + 1;
    }
    blend_rows<Work>(z, j, slices.data(), area, out + slice * area);
  }
}

// The same, blending the input's slices first.
template <class Work, class T>
void depth_then_planes(const ResizePlan<Work>& plan, int64_t first, int64_t last, T* out) {
  const TableFor<Work>& z = *plan.z;
  const View& input = plan.volumes.input;
  const int64_t height = plan.y->rows();
  PlaneResizer<Work> planes(plan);
  const Scratch<Work> blended(input.size[1] * plan.in_length);
  std::vector<const T*> rows(z.longest);
  // Rows that follow one another in memory are blended as one.
  const int64_t step = input.stride[1] == plan.in_length ? input.size[1] : 1;
  for (int64_t slice = first; slice < last; ++slice) {
    const int64_t j = slice % z.rows();
    const T* start = static_cast<const T*>(plan.volumes.slice(slice / z.rows(), z.spans[j].first));
    for (int64_t y = 0; y < input.size[1]; y += step) {
      for (int64_t k = 0; k < z.spans[j].count; ++k)
        rows[k] = start + k * input.stride[2] + y * input.stride[1];
      blend_rows<Work>(z, j, rows.data(), step * plan.in_length,
                       blended.get() + y * plan.in_length);
    }
    planes.template resize<Work>([&](int64_t) -> const void* { return blended.get(); }, 0, height,
                                 out + slice * height * plan.out_length);
  }
}

template <class Work, class T>
void resize_as(const Resize& job) {
  if (resize_signal<Work, T>(job)) return;
  const ResizePlan<Work> plan(job);
  T* out = static_cast<T*>(job.output.data);
  if constexpr (std::is_floating_point_v<Work>) {
    if (plan.paths.planes == Planes::Direct) return sum_directly(plan, out);
  }
  if constexpr (std::is_same_v<Work, float>) {
    if (plan.paths.planes == Planes::Shuffled) return shuffle_planes(plan, out);
  }
  const int64_t depth = plan.z->rows(), height = plan.y->rows();
  const int64_t planes = plan.volumes.count * depth;
  if (!plan.z->is_identity) {
    const auto run =
        plan.paths.slices_first ? depth_then_planes<Work, T> : planes_then_depth<Work, T>;
    return parallel_for(planes, plan.paths.slice_cost,
                        [&](int64_t first, int64_t last) { run(plan, first, last, out); });
  }
  const auto plane_at = [&](int64_t plane) {
    return plan.volumes.slice(plane / depth, plane % depth);
  };
  parallel_for(planes * height, plan.paths.plane_cost / height, [&](int64_t first, int64_t last) {
    PlaneResizer<Work>(plan).template resize<T>(plane_at, first, last, out);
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
