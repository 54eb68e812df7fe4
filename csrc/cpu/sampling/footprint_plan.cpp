#include "cpu/sampling/footprint_plan.h"

namespace torch_phi::PHI_TARGET {

template <class Real>
FootprintPlan<Real>::FootprintPlan(const Sampling& job, const Geometry<Real>& geometry)
    : job_(job),
      geometry_(geometry),
      limit_(job.rule.padding, job.rank, job.image.pixels(), job.values.size[0]),
      centres_(new Points<Real>),
      widths_(new Points<Real>) {
  along_[1].resize(1);  // a signal's only row
  store(along_[1].weights.data(), splat<V>(1));
}

template <class Real>
void FootprintPlan<Real>::read_tile(int64_t n, int64_t begin, int count) {
  Points<Real>&centres = *centres_, &widths = *widths_;
  read_points(job_, geometry_, n, begin, count, centres);
  if (!job_.rule.has_matrix()) {
    Sampling of_widths = job_;
    of_widths.coords.data = job_.coords.at(0, job_.rank);
    return read_points(of_widths, geometry_, n, begin, count, widths);
  }
  const bool divides = job_.rule.source == Source::Projective;
  next_row_offset = 0;
  for (int d = 0; d < job_.rank; ++d) {
    const Real step = centres.maps[d].step[1] / (divides ? centres.divisors[0] : 1);
    if (std::abs(step) < 1000) next_row_offset += std::lrint(step) * job_.image.stride[d];
    V width{};
    for (int p = 0; p < count; p += kLanes<Real>) {
      if (divides || p == 0) {
        width =
            footprint_width(geometry_, centres.maps[d], centres.maps[kDivisor], d,
                            load(centres.along[d] + p), divides ? load(centres.divisors + p) : V{});
      }
      store(widths.along[d] + p, lane_numbers<Real>() < Real(count - p) ? width : V{});
    }
  }
}

template <class Real>
template <class Number>
PHI_INLINE Vec<Real> FootprintPlan<Real>::list_taps(int a, MaskOf<V>& reads_fill, bool may_skip) {
  const ImageAxis<Real> axis = geometry_.image[a];
  const V first = spans[a].first;
  const WideFilter<V, Number> filter(spans[a], geometry_.rule, a);
  const int64_t count = largest_lane(spans[a].count);
  along_[a].resize(count);
  Real* weights = along_[a].weights.data();
  OffsetFor<Real>* offsets = along_[a].offsets.data();
  constexpr bool kIsPlain = std::is_same_v<Number, V>;

  Number total{};
  for (int64_t k = 0; k < count; ++k) {
    const Number weight = filter.weight(first + Real(k));
    if (kIsPlain) store(weights + k * kLanes<Real>, value_of(weight));
    total = total + weight;
  }
  const Number scale = reciprocal(total);
  if (a == 0) column_scale = value_of(scale);
  const bool is_interior = !any((first < 0) | (first + Real(count) > axis.size));
  if (a == 0) has_columns_ = !(may_skip && is_interior);
  if (may_skip && is_interior) return splat<V>(1);
  V inside{};
  for (int64_t k = 0; k < count; ++k, weights += kLanes<Real>, offsets += kLanes<Real>) {
    V pixel = first + Real(k);
    V weight =
        kIsPlain ? load(weights) * value_of(scale) : filter.result(filter.weight(pixel) * scale);
    if (!is_interior) {
      const AxisTaps<V, 1> tap = locate<1>(pixel, axis, geometry_.rule.padding);
      reads_fill |= ~tap.inside[0] & (weight != 0);
      weight = tap.inside[0] ? weight : V{};
      pixel = tap.index[0];
    }
    inside += weight;
    store(weights, weight);
    store_bits(offsets, axis.offset(pixel));
  }
  return inside;
}

template <class Real>
void FootprintPlan<Real>::combine_rows() {
  const WideTaps<Real>&down = along_[1], &deep = along_[2];
  rows_.resize(down.count * deep.count);
  int64_t row = 0;
  for (int64_t z = 0; z < deep.count * kLanes<Real>; z += kLanes<Real>) {
    for (int64_t y = 0; y < down.count * kLanes<Real>; y += kLanes<Real>, row += kLanes<Real>) {
      store(&rows_.weights[row], load(&deep.weights[z]) * load(&down.weights[y]));
      store_bits(&rows_.offsets[row], load_bits<OffsetOf<V>>(&deep.offsets[z]) +
                                          load_bits<OffsetOf<V>>(&down.offsets[y]));
    }
  }
}

template <class Real>
template <int Rank, class Number>
bool FootprintPlan<Real>::plan_as(int p) {
  constexpr bool kIsPlain = std::is_same_v<Number, V>;
  V centres[Rank], widths[Rank];
  for (int a = 0; a < Rank; ++a) {
    centres[a] = load(centres_->along[a] + p), widths[a] = load(widths_->along[a] + p);
  }
  find_spans(geometry_, Rank, limit_, centres, widths, spans);
  fill_weight = splat<V>(kIsPlain);
  if (job_.rule.padding == Padding::Constant) {
    MaskOf<V> outside{};
    for (int a = 0; a < Rank; ++a) {
      outside |=
          (spans[a].first > geometry_.image[a].last) | (spans[a].first + spans[a].count <= 0);
    }
    if (!any(~outside)) return false;
  }
  MaskOf<V> reads_fill{};
  V inside = splat<V>(1);
  PHI_UNROLL
  for (int a = 0; a < Rank; ++a) inside *= list_taps<Number>(a, reads_fill, kIsPlain && a == 0);
  fill_weight = reads_fill ? fill_weight - inside : V{};
  if (Rank == 3) combine_rows();
  return true;
}

template <class Real>
bool FootprintPlan<Real>::plan(int p) {
  return visit_constant<1, 2, 3>(job_.rank, [&](auto rank) {
    constexpr int kRank = decltype(rank)::value;
    return job_.rule.is_differentiated() ? plan_as<kRank, Jet<V>>(p) : plan_as<kRank, V>(p);
  });
}

template <class Real>
void FootprintPlan<Real>::list_columns() {
  MaskOf<V> reads_fill{};
  if (!has_columns_) list_taps<V>(0, reads_fill);
}

template class FootprintPlan<float>;
template class FootprintPlan<double>;

}  // namespace torch_phi::PHI_TARGET
