#include "cpu/resizing/paths.h"

#include "cpu/narrower.h"
#include "cpu/resizing/segments.h"
#include "cpu/simd/simd.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int64_t kRowsToRepayPlan = 32, kPlanesToRepayPlan = 128;  // of a shuffler

}  // namespace

bool resizes_narrower(const Resize& job) {
  const Volumes volumes(job);
  const int lanes = job.input.dtype == Dtype::Byte ? kLanes<uint8_t> : kLanes<float>;
  const int64_t length = smaller(job.input.size[0], job.output.size[0]) * volumes.pixel;
  const bool has_short_pixels = volumes.pixel > kBlockLanes && volumes.pixel < 2 * lanes;
  // A row that is shorter than a vector is summed element by element, unless its plane is one row.
  const bool has_many_planes = is_copy(job.axis[2]) && volumes.count >= kPlanesToRepayPlan &&
                               job.output.pixels() >= lanes && job.output.pixels() <= 1024 &&
                               job.input.pixels() >= lanes &&
                               job.input.pixels() <= job.output.pixels();
  const bool has_short_rows =
      volumes.count < kRowsToRepayPlan ? length < 2 * lanes : length < lanes && !has_many_planes;
  // These are blended a pixel at a time, if both axes shrink enough.
  const bool skips_pixels = volumes.pixel > 2 && volumes.pixel <= kBlockLanes &&
                            lanes == kLanes<float> && table_width(job.axis[0]) == 2 &&
                            !job.transposed && job.axis[0].ratio >= 1.5;
  const bool has_few_rows = is_signal(job) && volumes.rows() < lanes && volumes.pixel < lanes;
  return takes_narrower(
      "resize.width", isa::can_look_up_bytes(),
      has_few_rows || skips_pixels || has_short_pixels || has_short_rows ? -1 : 1);
}

Signal choose_signal(const Resize& job, bool can_scatter) {
  if (!is_signal(job)) return Signal::Whole;
  const ResizeAxis& axis = job.axis[0];
  const Volumes volumes(job);
  const double taps = static_cast<double>(axis.out) * table_width(axis), rows = volumes.rows();
  // A whole table can be kept for the next call, which matters when making it is most of the work.
  const bool is_copied = axis.filter == ResizeFilter::Nearest && !job.transposed;
  const bool keeps_table = !is_long_signal(job) || (!is_copied && rows * volumes.pixel < 16 &&
                                                    table_entries(job) <= 800'000);
  // A gather takes a vector of rows at a time, however few there are.
  const double lanes = larger(rows * smaller<int64_t>(volumes.pixel, kBlockLanes), 12.0);
  const double gather = 0.3 * lanes * axis.in;
  const double table = 6.0 * axis.in + 2.0 * axis.out + 3 * taps;
  const bool is_running_sum = axis.filter == ResizeFilter::Nearest && volumes.pixel == 1;
  const bool scatters = can_scatter && job.transposed &&
                        (is_running_sum || transposed_table_width(axis) <= kLongestPlainSum);
  const Path<Signal> paths[] = {
      {"whole", Signal::Whole, true, keeps_table ? gather : gather + 2 * table},
      {"segments", Signal::Segments, true, gather + table},
      {"scattered", Signal::Scattered, scatters,
       rows * (2.0 * axis.out + taps * volumes.pixel + 100)},
  };
  return choose("resize.signal", paths);
}

bool may_shuffle_rows(const TableSpans& x, const Volumes& volumes, int64_t rows, WorkType work) {
  // Where a vector is several tables, each pair of 8-bit taps costs a load and a blend for each.
  const bool loads_in_parts = work.is_fixed_point && kTables > 1;
  const int most_taps = loads_in_parts ? 2 : work.is_fixed_point ? 16 : 6;
  return rows >= kRowsToRepayPlan && !x.is_identity && x.shortest > 0 && x.longest <= most_taps &&
         x.reach <= 4 * x.rows() && volumes.pixel <= 2 * kBlockLanes &&
         larger(x.reach, x.rows()) * volumes.pixel <= INT32_MAX;
}

bool may_shuffle_planes(const TableSpans& x, const TableSpans& y, const TableSpans& z,
                        const Volumes& volumes) {
  constexpr double kMostTaps = 4096;  // so that the plan stays in L1
  const View& input = volumes.input;
  const double outputs = 1.0 * x.rows() * y.rows() * volumes.pixel;
  return z.is_identity && volumes.count * z.rows() >= kPlanesToRepayPlan && x.shortest > 0 &&
         y.shortest > 0 && volumes.has_dense_planes() &&
         outputs * x.longest * y.longest <= kMostTaps && input.size[0] * input.size[1] <= kMostTaps;
}

bool may_shuffle_nearest(int64_t rows) {
  return rows >= kRowsToRepayPlan / 2;
}

RowChoice choose_rows(const TableSpans& x, const Volumes& volumes, int64_t rows, WorkType work,
                      bool can_shuffle) {
  // In elements of the pass along H, of which a vector takes about a cycle.
  const int64_t pixel = volumes.pixel, slower = work.is_fixed_point ? 3 : 1;
  const int64_t moved = (x.reach * (volumes.has_gaps() ? 3 : 1) + x.rows()) * pixel;
  const int64_t by_vectors = moved + x.taps * pixel;
  // The widest vectors move rows no faster than those of two blocks, since memory sets the pace.
  const int64_t per_cycle = work.lanes * smaller(kBlocks, 2) / kBlocks;
  const int64_t by_pixels =
      pixel >= work.lanes ? by_vectors : (3 * x.rows() + 3 * x.taps / 2) * per_cycle * slower;
  const int64_t transposed = (by_vectors + 3 * moved) * round_up(rows, work.lanes) / rows;
  const int64_t shuffled = by_vectors + 1;
  if (x.is_identity && !volumes.has_gaps()) return {Rows::Pixels, by_vectors};
  const Path<RowChoice> paths[] = {
      {"pixels", {Rows::Pixels, by_pixels}, true, 1.0 * by_pixels},
      {"transposed", {Rows::Transposed, transposed}, pixel < work.lanes, 1.0 * transposed},
      {"shuffled", {Rows::Shuffled, shuffled}, can_shuffle, 1.0 * shuffled},
  };
  return choose("resize.rows", paths);
}

PlaneChoice choose_planes(const TableSpans& x, const TableSpans& y, const TableSpans& z,
                          const Volumes& volumes, WorkType work, int64_t row_cost, bool can_shuffle,
                          bool by_tiles) {
  const int64_t pixel = volumes.pixel;
  const int64_t in_length = volumes.input.size[0] * pixel, out_length = x.rows() * pixel;
  // uint8 is rounded between the passes, so their order is part of its result. And only the pass
  // along W can read pixels that lie apart.
  const bool any_order = !work.is_fixed_point && !volumes.has_gaps();
  const double rows_first = 1.0 * y.used.size() * row_cost + 1.0 * y.taps * out_length;
  const double columns_first = 1.0 * y.rows() * row_cost + 1.0 * y.taps * in_length;
  const double separable = any_order ? smaller(rows_first, columns_first) : rows_first;

  const bool is_wide = pixel >= 2 * work.lanes, is_narrow = pixel > 1 && pixel < work.lanes;
  const bool is_bilinear = any_order && (is_wide || is_narrow) && x.shortest > 0 &&
                           x.longest == 2 && y.shortest > 0 && y.longest == 2;
  const bool shrinks = pixel > 2 && 2 * x.reach >= 3 * x.rows() && 2 * y.reach >= 3 * y.rows();

  const bool is_halved =
      work.is_fixed_point && x.is_halving && y.is_halving && pixel <= 4 && !volumes.has_gaps();

  constexpr int64_t kFewRows = 16, kManyTaps = 32;
  const bool has_few_rows = volumes.count * z.rows() * y.rows() < kFewRows &&
                            y.shortest >= kManyTaps && 1.0 * y.taps * in_length > 500'000;

  // `shuffled` and `direct` save only what each row costs to start, and are compared with that, in
  // cycles.
  const double starting_rows = 40.0 * (y.used.size() + y.rows()) * z.used.size();
  const double taps = 1.0 * x.taps * y.taps * z.taps,
               outputs = 1.0 * out_length * y.rows() * z.rows();
  const bool has_short_sums = 1.0 * x.longest * y.longest * z.longest <= kLongestPlainSum;
  const double direct = 1.5 * taps * pixel + 3 * outputs + 6 * taps / volumes.count;
  const double shuffled = outputs * x.longest * y.longest / work.lanes;

  const Path<Planes> paths[] = {
      {"rows_first", Planes::RowsFirst, true, any_order ? rows_first / separable : 1},
      {"columns_first", Planes::ColumnsFirst, any_order, columns_first / separable},
      {"shared_columns", Planes::SharedColumns, any_order && z.is_identity && !by_tiles,
       has_few_rows ? 0.5 : 3},
      {"bilinear", Planes::Bilinear, is_bilinear, is_wide || shrinks ? 0.7 : 2},
      {"halved", Planes::Halved, is_halved, 0.4},
      {"shuffled", Planes::Shuffled, can_shuffle && !by_tiles, shuffled / starting_rows},
      {"direct", Planes::Direct,
       !work.is_fixed_point && !by_tiles && has_short_sums && taps + outputs <= 8192,
       direct / starting_rows},
  };
  const Planes planes = choose("resize.planes", paths);

  const double plane_cost = separable / 4;
  const double slices_first =
      z.taps * (volumes.input.size[1] * in_length / 4.0) + z.rows() * plane_cost;
  const double planes_first = z.taps * (y.rows() * out_length / 4.0) + z.used.size() * plane_cost;
  const Path<bool> depths[] = {{"planes_first", false, true, planes_first},
                               {"slices_first", true, any_order, slices_first}};
  const bool takes_slices = !z.is_identity && choose("resize.depth", depths);
  return {planes, takes_slices, static_cast<int64_t>(plane_cost),
          static_cast<int64_t>((takes_slices ? slices_first : planes_first) / z.rows())};
}

bool shuffles_nearest_rows(bool can_shuffle) {
  const Path<bool> paths[] = {{"pixels", false, true, 1}, {"shuffled", true, can_shuffle, 0.4}};
  return choose("resize_nearest.rows", paths);
}

bool labels_by_channels(const Resize& job) {
  const View &input = job.input, &out = job.output;
  const int lanes = input.dtype == Dtype::Double ? kLanes<double> : kLanes<float>;
  const auto read = [&](int a) { return 1.0 * smaller(input.size[a], 2 * out.size[a]); };
  const double vectors = ceil_div(input.channels, lanes), out_rows = out.size[1] * out.size[2];
  const bool is_interleaved = input.channel_stride == 1;
  // In cycles for one image. A row's pixels are slow to collect if they lie apart.
  const double row = 60 + input.size[0] * (input.stride[0] == 1 ? 0.4 : 5);
  const double by_pixels =
      input.channels * (read(1) * read(2) * row + out_rows * (4 + 2.5 * out.size[0] / lanes));
  const double by_channels = out_rows * (read(0) * 2 * vectors + out.size[0] * (15 + 2 * vectors)) +
                             (is_interleaved ? 0 : 0.5 * input.channels * input.pixels());
  const Path<bool> paths[] = {{"pixels", false, true, by_pixels},
                              {"channels", true, input.channels >= lanes, by_channels}};
  return choose("resize_argmax.vectors", paths);
}

bool takes_planes_as_rows(const Resize& job) {
  constexpr int64_t kMostBytes = 4096;  // so that the plan stays in L1
  const Volumes volumes(job);
  const int64_t row_bytes = job.output.size[0] * volumes.pixel * job.input.element_bytes;
  const bool applies = volumes.has_dense_planes() && row_bytes <= kMostBytes / job.output.size[1];
  const bool repays = row_bytes < 2 * kTableBytes && volumes.count >= kPlanesToRepayPlan;
  const Path<bool> paths[] = {{"by_rows", false, true, 1},
                              {"as_one_row", true, applies, repays ? 0.5 : 2}};
  return choose("resize_nearest.planes", paths);
}

}  // namespace torch_phi::PHI_TARGET
