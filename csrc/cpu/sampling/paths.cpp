// Costs are relative times, with the general path of each step at 1.
#include "cpu/sampling/paths.h"

#include "cpu/narrower.h"
#include "cpu/parallel.h"
#include "cpu/sampling/box_plan.h"
#include "cpu/sampling/channels_last_copy.h"
#include "cpu/sampling/linear_taps.h"

namespace torch_phi::PHI_TARGET {
namespace {

int sum_lanes(const Sampling& job) {
  return job.image.dtype == Dtype::Double ? kLanes<double> : kLanes<float>;
}

bool has_dense_pixels(const View& view) {
  return has_adjacent_channels(view) && view.stride[0] == view.channels;
}

bool is_affine_image(const Sampling& job) {
  return job.rule.has_matrix() && job.rank == 2 && !job.double_precision &&
         job.out_size[0] >= kLanes<float>;
}

// In floating point, since an expanded image can have more than an integer holds.
double taps_per_pixel(const Sampling& job) {
  return 1.0 * job.values.size[0] * job.values.batch / job.image.batch * taps_per_point(job) /
         job.image.pixels();
}

}  // namespace

bool samples_narrower(const Sampling& job) {
  const int64_t channels = job.image.channels;
  const bool leaves_lanes_empty = channels >= 2 * kBlockLanes && channels < kLanes<float>;
  const bool is_tiny = job.values.size[0] < 2 * kLanes<float>;
  return takes_narrower("sample.width", isa::can_look_up_bytes(),
                        leaves_lanes_empty || is_tiny ? -1 : 1);
}

bool scatters_narrower(const Sampling& job) {
  return takes_narrower("scatter.width", true, job.values.size[0] < 2 * kLanes<float> ? -1 : 1);
}

bool sums_narrower(const SampleSums& job) {
  return takes_narrower("sums.width", true, job.group_channels() < kLanes<float> ? -1 : 1);
}

bool samples_a_channels_last_copy(const Sampling& job) {
  const View& image = job.image;
  const bool applies = image.channel_stride != 1 && image.channels >= kFewestCopiedChannels &&
                       most_copied_channels(image) >= kFewestCopiedChannels;
  const Path<bool> paths[] = {
      {"in_place", false, true, 1},
      {"channels_last_copy", true, applies, 0.4 + 0.9 / taps_per_pixel(job)}};
  return choose("sample.layout", paths);
}

Planner choose_planner(const Sampling& job) {
  const bool has_windows = job.image.plane_reach() <= INT32_MAX && !job.rule.is_differentiated();
  const bool is_linear = has_windows && has_linear_taps(job);
  const Path<Planner> paths[] = {
      {"tap_list", Planner::TapList, true, 1},
      {"windows", Planner::Windows, has_windows, 0.5},
      {"linear", Planner::Linear, is_linear, 0.4},
      {"affine", Planner::Affine, is_linear && is_affine_image(job), 0.3},
  };
  return choose("sample.plan", paths);
}

Vectorized choose_vectors(const Sampling& job) {
  const View &image = job.image, &out = job.values;
  const bool interleaved = image.channel_stride == 1;
  const bool whole_rows = image.size[0] >= job.rule.taps() && image.stride[0] >= image.channels;
  const bool by_pixels = interleaved && whole_rows && image.dtype != Dtype::Double &&
                         image.channels < 2 * kBlockLanes && image.channels <= kLanes<float>;
  const bool is_planar = image.stride[0] == 1 && out.stride[0] == 1;
  const bool is_photo = image.channels <= 4 && has_dense_pixels(image) && has_dense_pixels(out);
  // A load may run two bytes past a row's taps, which must then be towards the other row.
  const bool by_bytes = image.dtype == Dtype::Byte && job.rank == 2 && image.stride[1] >= 2 &&
                        job.rule.filter == Filter::Linear && (is_planar || is_photo);
  const Path<Vectorized> paths[] = {
      {"points", Vectorized::Points, true, 1},
      {"pixels", Vectorized::Pixels, by_pixels, 0.6},
      {"channels", Vectorized::Channels, interleaved && image.channels >= sum_lanes(job), 0.4},
      {"bytes", Vectorized::Bytes, by_bytes, 0.3},
  };
  return choose("sample.vectors", paths);
}

bool takes_boxes_directly(const SampleSums& job) {
  const Dtype type = job.image.dtype;
  const bool applies = job.sums.dtype == type && (type == Dtype::Float || type == Dtype::Double);
  const View& image = job.image;
  double samples = 0, copied = 0;
  for (int64_t box = 0; box < job.places.batch; ++box) {
    const BoxSide<float> across = side_of<float>(job, box, 0), down = side_of<float>(job, box, 1);
    samples += 1.0 * job.rows() * across.count * down.count;
    const double rows = job.bins[1] * clamp<float>(down.bin_length(), 1, 2 * down.count + 1);
    copied += rows * clamp<float>(job.bins[0] * across.bin_length(), 16, image.size[0]);
  }
  // In cycles. A slab's task also looks through all rows of its image for what is read.
  const double images = smaller(job.places.batch, image.batch);
  const double slabs = ceil_div(image.channels, kScatterChannels);
  copied = smaller(copied, images * image.pixels());
  const double planned = 1000.0 * job.places.batch + slabs * samples * 8 +
                         copied * (0.5 * image.channels + 2) +
                         slabs * images * image.size[1] * (40 + image.size[0] / 16);
  const double direct = samples * (30 + 8 * image.channels);
  const Path<bool> paths[] = {{"slabs", false, true, planned}, {"direct", true, applies, direct}};
  return choose("roi_align.method", paths);
}

bool copies_for_antialiasing(const Sampling& job) {
  const View& image = job.image;
  const bool has_many_channels = image.channels >= sum_lanes(job);
  // In rows that are short beside a footprint, many points would go tap by tap.
  const double footprint = 1.0 * job.rule.taps() * image.size[0] / job.out_size[0];
  const bool has_long_rows = image.size[0] >= footprint + sum_lanes(job);
  const bool has_vectors = image.stride[0] == 1 ? has_long_rows || !has_many_channels
                           : has_many_channels  ? image.channel_stride == 1
                                                : has_dense_pixels(image);
  const Path<bool> paths[] = {{"in_place", false, true, 1},
                              {"channels_last_copy", true, true, has_vectors ? 2 : 0.3}};
  return choose("antialias.layout", paths);
}

WideVectors choose_wide_vectors(const Sampling& job) {
  const View& image = job.image;
  const bool has_own_precision = job.double_precision == (image.dtype == Dtype::Double);
  const bool is_planar = image.stride[0] == 1;
  const bool has_few_channels = has_dense_pixels(image) && image.channels <= sum_lanes(job);
  const bool by_rows = is_planar || has_few_channels;
  const bool by_channels = image.channel_stride == 1 && image.channels >= sum_lanes(job);
  const Path<WideVectors> paths[] = {
      {"none", WideVectors::None, true, 1},
      {"rows", WideVectors::Rows, has_own_precision && by_rows, 0.2},
      {"channels", WideVectors::Channels, has_own_precision && by_channels,
       image.channels > 4 ? 0.1 : 0.3}};
  return choose("antialias.vectors", paths);
}

bool plans_nearest_from_theta(const Sampling& job) {
  const Path<bool> paths[] = {{"points", false, true, 1},
                              {"affine", true, is_affine_image(job), 0.7}};
  return choose("sample_nearest.plan", paths);
}

NearestCopy choose_nearest_copy(const Sampling& job) {
  const View &image = job.image, &out = job.values;
  const bool whole_pixels = image.channel_stride == 1 && out.channel_stride == 1;
  const int64_t together = whole_pixels ? image.channels : 1;
  const bool by_words =
      together * image.element_bytes <= 4 && out.stride[0] == together && !job.double_precision;
  const Path<NearestCopy> paths[] = {{"elements", NearestCopy::Elements, true, 1},
                                     {"pixels", NearestCopy::Pixels, whole_pixels, 0.6},
                                     {"words", NearestCopy::Words, by_words, 0.5}};
  return choose("sample_nearest.copy", paths);
}

ScatterPaths choose_scatter(const Sampling& job) {
  const View& image = job.image;
  const bool channels_last = image.channel_stride == 1;
  // Vectors of channels need sums of their own layout, which few writes do not repay.
  const bool is_dense = taps_per_pixel(job) >= 1;
  const bool repays =
      channels_last ? is_dense || image.channels >= 8 : is_dense && image.channels > 2;
  const Path<bool> sums[] = {{"planar", false, true, 1},
                             {"interleaved", true, true, repays ? 0.5 : 2}};
  const bool interleaved = choose("scatter.sums", sums);

  const Path<bool> plans[] = {
      {"tap_list", false, true, 1},
      {"linear", true, has_linear_taps(job) && image.pixels() <= INT32_MAX, 0.6}};
  const bool by_windows = job.rule.filter != Filter::Nearest && choose("scatter.plan", plans);

  // Threads take images, then channels, and only then bands, which plan some tiles twice.
  const int threads = thread_count();
  const bool has_enough = image.batch * ceil_div(image.channels, kScatterChannels) >= threads;
  const int channels = has_enough                     ? kScatterChannels
                       : interleaved || channels_last ? kScatterChannels / 2
                                                      : 1;
  const int64_t tasks = image.batch * ceil_div(image.channels, channels);
  const double work = 1.0 * job.values.batch * job.values.size[0] * point_cost(job) +
                      0.25 * image.batch * image.channels * image.pixels();
  constexpr double kWorkToRepayThread = 200'000;
  const auto bands =
      static_cast<int64_t>(smaller<double>(threads, work / kWorkToRepayThread)) / tasks;
  const Path<int64_t> splits[] = {
      {"whole_images", 1, true, 1},
      {"bands", larger<int64_t>(bands, 2), image.pixels() > 1, 1.3 / larger<int64_t>(bands, 1)}};
  return {interleaved, by_windows, channels, choose("scatter.split", splits)};
}

bool takes_linear_gradient(const Sampling& job) {
  const View& image = job.image;
  const bool mixes_precisions = job.double_precision != (image.dtype == Dtype::Double);
  const bool has_wide_pixels = image.channel_stride == 1 && image.channels >= sum_lanes(job);
  const Path<bool> paths[] = {
      {"tap_list", false, true, 1},
      {"linear", true, has_linear_taps(job) && !mixes_precisions, has_wide_pixels ? 2 : 0.5}};
  return choose("coords_gradient.plan", paths);
}

}  // namespace torch_phi::PHI_TARGET
