// Brings a resize to its simplest form, and chooses its kernel. No table is copied from the host,
// so a CUDA graph can replay the call.
#include <algorithm>

#include "cuda/resizing/paths.h"
#include "kernels/entry_points.h"
#include "kernels/paths.h"

namespace torch_phi::PHI_TARGET {
namespace {

bool is_absent(const ResizeAxis& axis) {
  return axis.in == 1 && axis.out == 1;
}

void remove_axis(Resize& job, int a) {
  std::rotate(job.axis + a, job.axis + a + 1, job.axis + kMaxRank);
  job.axis[kMaxRank - 1] = copied_axis(1);
  for (View* view : {&job.input, &job.output}) {
    view->size[a] = 1, view->stride[a] = 0;
    std::rotate(view->size + a, view->size + a + 1, view->size + kMaxRank);
    std::rotate(view->stride + a, view->stride + a + 1, view->stride + kMaxRank);
  }
}

// Whether the axis comes down to one pixel with equal weights.
bool sums_all(const ResizeAxis& axis, bool transposed) {
  return transposed ? axis.in == 1 : axis.out == 1 && axis.filter == ResizeFilter::Area;
}

// A global mean, or the gradient of a single pixel, is one sum however many axes it has.
void merge_summed_axes(Resize& job) {
  View& input = job.input;
  while (!is_absent(job.axis[1]) && sums_all(job.axis[0], job.transposed) &&
         sums_all(job.axis[1], job.transposed) &&
         input.stride[1] == input.size[0] * input.stride[0]) {
    ResizeAxis& axis = job.axis[0];
    (job.transposed ? axis.out : axis.in) = input.size[0] *= input.size[1];
    axis.ratio = 1.0 * axis.in / axis.out;
    remove_axis(job, 1);
  }
}

void merge_batch_into_channels(Resize& job) {
  const auto is_even = [](const View& view) {
    return view.channels == 1 || view.batch_stride == view.channels * view.channel_stride;
  };
  if (job.channels_last || !is_even(job.input) || !is_even(job.output)) return;
  for (View* view : {&job.input, &job.output}) {
    if (view->channels == 1) view->channel_stride = view->batch_stride;
    view->channels *= std::exchange(view->batch, 1);
    view->batch_stride = 0;
  }
}

// Kernels share the work of a column among its rows, so signals become the rows of an image.
void stack_signals(Resize& job) {
  if (!is_absent(job.axis[1])) return;
  for (View* view : {&job.input, &job.output}) {
    view->size[1] = std::exchange(job.channels_last ? view->batch : view->channels, 1);
    view->stride[1] =
        std::exchange(job.channels_last ? view->batch_stride : view->channel_stride, 0);
  }
  job.axis[1] = copied_axis(job.output.size[1]);
}

// Where only z moves, all the pixels of a slice are as the channels of one.
void flatten_copied_slices(Resize& job) {
  if (!is_copy(job.axis[0]) || !is_copy(job.axis[1]) || is_copy(job.axis[2])) return;
  if (!job.channels_last && job.input.batch > 1) return;
  const int64_t pixel = job.channels_last ? job.input.channels : 1;
  if (job.input.stride[0] != pixel || job.input.stride[1] != pixel * job.input.size[0]) return;
  for (View* view : {&job.input, &job.output}) {
    if (!job.channels_last) view->batch = view->channels, view->batch_stride = view->channel_stride;
    view->channels = pixel * view->size[0] * view->size[1];
    view->channel_stride = 1;
    view->size[1] = 1, view->stride[1] = 0;
  }
  job.channels_last = true;
  job.axis[1] = copied_axis(1);
  remove_axis(job, 0);
}

Resize simplified(Resize job) {
  if (job.output.channels == 1) job.channels_last = false;
  for (int a = kMaxRank - 1; a >= 0; --a) {
    if (is_absent(job.axis[a])) remove_axis(job, a);
  }
  // A single pixel has the weight 1 under every filter. The interpolating kernel gets by without
  // knowing that, unless there is nothing else to do.
  const bool is_one_pixel = job.axis[0].in * job.axis[1].in * job.axis[2].in == 1;
  for (ResizeAxis& axis : job.axis) {
    if (axis.in > 1 || !(job.transposed || is_one_pixel)) continue;
    axis = repeated_axis(1, axis.out);
  }
  merge_summed_axes(job);
  merge_batch_into_channels(job);
  stack_signals(job);
  flatten_copied_slices(job);
  return job;
}

void run(const Resize& job, Runtime& runtime);

// Two resizes, of the axes below `cut` and of the rest. The one that leaves less goes first. uint8
// keeps its order, on which its rounding depends, unless that would take a great deal of memory.
void split(const Resize& job, int cut, Runtime& runtime) {
  View inner_first = job.input, outer_first = job.input;
  for (int a = 0; a < kMaxRank; ++a)
    (a < cut ? inner_first : outer_first).size[a] = job.output.size[a];
  const auto size_of = [](const View& view) {
    return 1.0 * view.batch * view.channels * view.size[0] * view.size[1] * view.size[2];
  };
  constexpr double kMostSwelling = 8, kFewBytes = 1 << 24;
  const double allowed =
      larger(kFewBytes, kMostSwelling * (size_of(job.input) + size_of(job.output)));
  const bool is_rounded = job.input.dtype == Dtype::Byte && size_of(inner_first) <= allowed;
  const bool in_order = is_rounded || size_of(inner_first) <= size_of(outer_first);
  const Dtype real = job.input.dtype == Dtype::Double ? Dtype::Double : Dtype::Float;
  Resize first = job, second = job;
  second.input = first.output =
      allocate_like(in_order ? inner_first : outer_first, is_rounded ? Dtype::Byte : real,
                    job.channels_last, runtime);
  for (int a = 0; a < kMaxRank; ++a) {
    ((a < cut) == in_order ? second : first).axis[a] = copied_axis(first.output.size[a]);
  }
  run(first, runtime);
  run(second, runtime);
}

enum class Kernel { Copies, Interpolating, Boxes, Tiles, OneAxis, Split };

void run(const Resize& given, Runtime& runtime) {
  const Resize job = simplified(given);
  int moving = 0, outermost = 0;
  bool is_nearest = true;
  for (int a = 0; a < kMaxRank; ++a) {
    if (!is_copy(job.axis[a])) ++moving, outermost = a;
    is_nearest &= job.axis[a].filter == ResizeFilter::Nearest;
  }
  const bool copies =
      is_nearest && (!job.transposed || moving == 0) && job.input.dtype == job.output.dtype;
  constexpr int64_t kLargestSmallBox = 64;
  const Path<Kernel> paths[] = {
      {"copies", Kernel::Copies, copies, 0},
      {"interpolating", Kernel::Interpolating, interpolating_applies(job), 1},
      {"boxes", Kernel::Boxes, boxes_apply(job), box_size(job) <= kLargestSmallBox ? 1.0 : 4.0},
      {"tiles", Kernel::Tiles, tiles_apply(job), tiles_pay(job) ? 2.0 : 4.0},
      {"one_axis", Kernel::OneAxis, moving <= 1, 3},
      {"split", Kernel::Split, moving > 1, 3}};
  switch (choose("cuda.resize", paths)) {
    case Kernel::Copies:
      return resize_by_copying(job, runtime);
    case Kernel::Interpolating:
      return resize_interpolating(job, runtime);
    case Kernel::Boxes:
      return resize_boxes(job, runtime);
    case Kernel::Tiles:
      return resize_tiles(job, runtime);
    case Kernel::OneAxis:
      return resize_one_axis(job, outermost, runtime);
    case Kernel::Split:
      return split(job, outermost, runtime);
  }
}

// Calls run_part for stretches of the batch that 32-bit offsets can reach, or else for each item.
template <class Run>
void in_parts(const Resize& job, Run run_part) {
  Resize part = job;
  int64_t items = job.output.batch;
  while (items > 1 && !fits_32_bits(part))
    part.input.batch = part.output.batch = items = ceil_div(items, 2);
  for (int64_t n = 0; n < job.output.batch; n += items) {
    part.input.batch = part.output.batch = smaller(items, job.output.batch - n);
    part.input.data = job.input.at(n, 0);
    part.output.data = job.output.at(n, 0);
    run_part(part);
  }
}

}  // namespace

void resize(const Resize& job, Runtime& runtime) {
  in_parts(job, [&](const Resize& part) { run(part, runtime); });
}

void resize_nearest(const Resize& job, Runtime& runtime) {
  in_parts(job, [&](const Resize& part) { resize_by_copying(simplified(part), runtime); });
}

}  // namespace torch_phi::PHI_TARGET
