// The general way: one axis, with every weight worked out where it is used. A few lanes share each
// sum. A long one is cut into parts, which a further pass adds up.
#include "cuda/resizing/band.h"
#include "cuda/resizing/paths.h"
#include "cuda/resizing/positions.h"
#include "cuda/together.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int kAxes = kMaxRank + 2;  // with the batch and the channels

template <class Real>
struct SumAlong {
  using Index = OffsetFor<Real>;

  Band<Real> band;
  Pointer<AnyBlendable> input, output;
  const Real* totals;         // of each row's weights, or null if they are not to be divided
  Radix<Index> sizes[kAxes];  // the output's, from the innermost
  Index strides[kAxes];       // the input's
  int resized;                // which of those
  Radix<Index> parts;
  Index part_length, count;
  int lanes, lane_bits;
  bool has_tent;  // a transposed linear filter, whose weights need no rows
  Positions<Real> positions;

  PHI_DEVICE void operator()() const {
    const Index thread = thread_number<Index>(), target = smaller(thread >> lane_bits, count - 1);
    const int lane = thread & (lanes - 1);
    Index rest = target, o = 0, offset = 0, step = 0;
    PHI_UNROLL
    for (int i = 0; i < kAxes; ++i) {
      const Index place = i + 1 < kAxes ? sizes[i].take(rest) : rest;
      if (i == resized) {
        o = place, step = strides[i];
      } else {
        offset += place * strides[i];
      }
    }
    const Index skipped = parts.take(o) * part_length;
    const auto sum_part = [&](auto in_flight, SpanOf<Index> span, auto weight_of) {
      const Index end = span.first + smaller(skipped + part_length, span.count);
      return sum(in_flight, offset, step, span.first + skipped + lane, end, weight_of);
    };
    constexpr std::integral_constant<int, 8> kMany;
    constexpr std::integral_constant<int, 4> kFew;
    constexpr std::integral_constant<int, 1> kOne;
    const ResizeAxis& axis = band.axis;
    Real result;
    if (has_tent) {
      result = sum_part(kFew, tent_span(o), [&](Index j) { return tent_weight(o, j); });
    } else if (axis.filter == (band.transposed ? ResizeFilter::Nearest : ResizeFilter::Area)) {
      const SpanOf<Index> span = band.span(o);
      const Real weight = band.transposed ? 1 : 1 / Real(span.count);
      result = sum_part(kMany, span, [&](Index) { return weight; });
    } else if (band.transposed) {
      result = sum_part(kOne, band.span(o), [&](Index j) {
        return divided(visit_row<Real>(axis, j, [&](const auto& row) { return row.weight(o); }), j);
      });
    } else {
      result = divided(visit_row<Real>(axis, o,
                                       [&](const auto& row) {
                                         return sum_part(kFew, row.span,
                                                         [&](Index i) { return row.weight(i); });
                                       }),
                       o);
    }
    result = sum_over_lanes(result, lanes);
    if (lane > 0 || thread >> lane_bits >= count) return;
    output.visit([&](auto* data) {
      using T = Pointee<decltype(data)>;
      data[target] = to_resized<T>(result);
    });
  }

  PHI_DEVICE Real divided(Real value, Index row) const {
    return totals != nullptr && totals[row] != 0 ? quotient(value, totals[row]) : value;
  }

  // A little more than the pixel's readers.
  PHI_DEVICE SpanOf<Index> tent_span(Index o) const {
    const Index rows = band.axis.out, last = band.axis.in - 1;
    const Index first = o == 0 ? 0 : larger<Index>(band.guess(o, 0) - 1, 0);
    return {first, (o == last ? rows : smaller(band.guess(o, 1) + 1, rows)) - first};
  }

  PHI_DEVICE Real tent_weight(Index o, Index j) const {
    const auto cell = positions.template cell<2>(j);
    return (positions.inside(cell.first) == o ? cell.weight[0] : 0) +
           (positions.inside(cell.first + 1) == o ? cell.weight[1] : 0);
  }

  // An input without data is all ones.
  template <int InFlight, class WeightOf>
  PHI_DEVICE Real sum(std::integral_constant<int, InFlight>, Index offset, Index step, Index first,
                      Index end, WeightOf weight_of) const {
    Real total = 0;
    PHI_UNROLL_BY(1)
    for (; first < end; first += InFlight * lanes) {
      Real values[InFlight], few = 0;
      PHI_UNROLL
      for (Real& value : values) value = 1;
      if (input.address != nullptr) {
        input.visit([&](const auto* data) {
          PHI_UNROLL
          for (int i = 0; i < InFlight; ++i) {
            values[i] =
                to_real<Real>(*at(data, offset + smaller(first + i * lanes, end - 1) * step));
          }
        });
      }
      PHI_UNROLL
      for (int i = 0; i < InFlight; ++i) {
        if (first + i * lanes < end) add_weighted(few, weight_of(first + i * lanes), values[i]);
      }
      total += few;
    }
    return total;
  }
};

template <class Real>
void sum_along(const Resize& job, int a, const Real* totals, Runtime& runtime) {
  using Index = OffsetFor<Real>;
  constexpr int64_t kFewestTerms = 4, kMostTerms = 64;  // of one thread
  const View& input = job.input;
  const ResizeAxis& axis = job.axis[a];
  const bool has_tent = job.transposed && axis.filter == ResizeFilter::Linear && !axis.antialias &&
                        axis.ratio > 0 && larger(axis.in, axis.out) <= kLongestGuessed;
  const int64_t taps = longest_span(axis, job.transposed) + (has_tent ? 4 : 0);
  // Lanes lie along the axis where that is in the order of memory, or where threads are few.
  const int64_t spare = kEnoughThreads / job.output.elements();
  const int64_t wanted =
      input.stride[a] < 8 ? larger(spare, taps / 16) : smaller<int64_t>(spare, 4);
  const int lanes = power_of_two_from(smaller(wanted, taps / kFewestTerms), kWarpThreads);
  int64_t parts = ceil_div(taps, lanes * kMostTerms);
  if (parts > 1) parts = larger(parts, smaller(spare / lanes, taps / (lanes * 16)));

  View target = job.output;
  if (parts > 1) {
    target.size[a] *= parts;
    target = allocate_like(target, kDtypeOf<Real>, job.channels_last, runtime);
  }
  SumAlong<Real> body{};
  body.band = {job.axis[a], job.transposed};
  body.input = input;
  body.output = target;
  body.totals = totals;
  body.has_tent = has_tent;
  if (has_tent) body.positions = Positions<Real>(axis);
  int axes = 0;
  const auto add_axis = [&](int64_t size, int64_t stride) {
    body.sizes[axes] = Radix<Index>(size);
    body.strides[axes++] = stride;
  };
  if (job.channels_last) add_axis(target.channels, input.channel_stride);
  body.resized = axes + a;
  for (int i = 0; i < kMaxRank; ++i) add_axis(target.size[i], input.stride[i]);
  if (!job.channels_last) add_axis(target.channels, input.channel_stride);
  add_axis(target.batch, input.batch_stride);
  body.parts = Radix<Index>(parts);
  body.part_length = round_up(ceil_div(taps, parts), lanes);
  body.count = target.elements();
  body.lanes = lanes;
  body.lane_bits = std::ilogb(lanes);
  launch(threads_for(target.elements() * lanes), body, runtime);
  if (parts == 1) return;

  Resize adding = job;
  adding.transposed = true;
  adding.input = target;
  adding.axis[a] = repeated_axis(job.output.size[a], parts);
  sum_along<Real>(adding, a, nullptr, runtime);
}

// The sums of an antialiasing filter's rows are its resize of a line of ones.
template <class Real>
const Real* row_totals(const ResizeAxis& axis, Runtime& runtime) {
  Resize job{{axis, copied_axis(1), copied_axis(1)}, false, false, {}, {}};
  job.input = {nullptr, kDtypeOf<Real>, sizeof(Real), 1, 0, 1, 0, {axis.in, 1, 1}, {}};
  job.output = job.input;
  job.output.size[0] = axis.out;
  job.output = allocate_like(job.output, kDtypeOf<Real>, false, runtime);
  sum_along<Real>(job, 0, nullptr, runtime);
  return static_cast<const Real*>(job.output.data);
}

template <class Real>
void resize_as(const Resize& job, int a, Runtime& runtime) {
  const ResizeAxis& axis = job.axis[a];
  sum_along(job, a, axis.antialias ? row_totals<Real>(axis, runtime) : nullptr, runtime);
}

}  // namespace

void resize_one_axis(const Resize& job, int a, Runtime& runtime) {
  const double terms = 1.0 * job.output.elements() * longest_span(job.axis[a], job.transposed);
  const bool is_wide = job.input.dtype == Dtype::Double || !fits_32_bits(job) || terms > kMost32Bit;
  is_wide ? resize_as<double>(job, a, runtime) : resize_as<float>(job, a, runtime);
}

}  // namespace torch_phi::PHI_TARGET
