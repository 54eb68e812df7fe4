// Resizing into an argmax with vectors over the channels, one output pixel after another.
#pragma once

#include "cpu/matrix_copy.h"
#include "cpu/parallel.h"
#include "cpu/resizing/tables.h"
#include "cpu/simd/simd.h"
#include "kernels/kernels.h"

namespace torch_phi::PHI_TARGET {

// As if the scores had been stored as T.
template <class T>
PHI_INLINE Vec<SumFor<T>> rounded_scores(Vec<SumFor<T>> scores) {
  T stored[kLanes<SumFor<T>>];
  store(stored, scores);
  return load(stored);
}

// The input's channels are adjacent, fill a vector, and have the type `Source`.
template <class T, class Source>
class PixelLabeller {
 public:
  using Real = SumFor<T>;
  using Tables = std::shared_ptr<const HostTable<Real>>[kMaxRank];

  PixelLabeller(const View& input, const Tables& tables)
      : input_(input), tables_(tables), columns_(2 * input.channels) {}

  // For pixels [first, last) of an output row.
  void label(int64_t n, int64_t z, int64_t y, int64_t first, int64_t last, int64_t* row) {
    list_rows(n, z, y);
    const HostTable<Real>& across = *tables_[0];
    int64_t blended = -1;  // the last column
    for (int64_t x = first; x < last; ++x) {
      const Span span = across.spans[x];
      for (int64_t i = larger(span.first, blended + 1); i < span.end(); ++i) blend(blended = i);
      // Two halves of one column are that column, even where it is infinite.
      const Real halves[] = {0.5, 0.5}, *weights = span.count == 2 ? across.row(x) : halves;
      row[x] = leader(column(span.first), column(span.end() - 1), weights[0], weights[1]);
    }
  }

 private:
  using V = Vec<Real>;
  using Labels = Vec<OffsetFor<Real>>;

  Real* column(int64_t x) const { return columns_.get() + x % 2 * input_.channels; }

  void list_rows(int64_t n, int64_t z, int64_t y) {
    const HostTable<Real>&down = *tables_[1], &deep = *tables_[2];
    row_count_ = 0;
    for (int64_t k = 0; k < deep.spans[z].count; ++k) {
      for (int64_t j = 0; j < down.spans[y].count; ++j) {
        const int64_t offset = (deep.spans[z].first + k) * input_.stride[2] +
                               (down.spans[y].first + j) * input_.stride[1];
        rows_[row_count_] = static_cast<const Source*>(input_.at(n, 0, offset));
        row_weights_[row_count_++] = deep.row(z)[k] * down.row(y)[j];
      }
    }
  }

  void blend(int64_t x) const {
    Real* target = column(x);
    const int64_t offset = x * input_.stride[0];
    visit_constant<1, 2, 4>(row_count_, [&](auto count) {
      for_each_vector<kLanes<Real>>(input_.channels, [&](int64_t c) PHI_LAMBDA {
        V sum{};
        for (int r = 0; r < count; ++r) sum += row_weights_[r] * load(rows_[r] + offset + c);
        store(target + c, sum);
      });
    });
  }

  // As in torch, the first of equals wins, and NaN beats every number.
  PHI_INLINE int64_t leader(const Real* left, const Real* right, Real left_weight,
                            Real right_weight) const {
    const Labels lanes = lane_numbers<OffsetFor<Real>>(), none = Labels{} + INT32_MAX;
    const auto for_each_score = [&](auto body) PHI_LAMBDA {
      for_each_vector<kLanes<Real>>(input_.channels, [&](int64_t c) PHI_LAMBDA {
        body(rounded_scores<T>(left_weight * load(left + c) + right_weight * load(right + c)),
             lanes + static_cast<OffsetFor<Real>>(c));
      });
    };
    V best = splat<V>(-INFINITY), total{};
    Labels labels = lanes;
    for_each_score([&](V scores, Labels own) PHI_LAMBDA {
      labels = scores > best ? own : labels;
      best = larger(best, scores);
      total += scores;
    });
    if (__builtin_expect(any(total != total), false)) {
      Labels nans = none;
      for_each_score([&](V scores, Labels own)
                         PHI_LAMBDA { nans = smaller(nans, scores != scores ? own : none); });
      if (any(nans != none)) return smallest_lane(nans);
    }
    return smallest_lane(best == largest_lane(best) ? labels : none);
  }

  const View& input_;
  const Tables& tables_;
  const Scratch<Real> columns_;  // the last two, blended along H and D
  const Source* rows_[4];
  Real row_weights_[4];
  int row_count_ = 0;
};

// `input` holds the job's batch items from `first_item` on.
template <class T, class Source>
void label_pixels(const Resize& job, const View& input, int64_t first_item) {
  constexpr int64_t kStretch = 1024;
  typename PixelLabeller<T, Source>::Tables tables;
  for (int a = 0; a < kMaxRank; ++a) tables[a] = host_table<SumFor<T>>(job.axis[a], false);
  const int64_t* size = job.output.size;
  const int64_t stretches = ceil_div(size[0], kStretch), rows = size[1] * size[2];
  const int64_t cost = smaller(size[0], kStretch) * (input.channels + 64);
  parallel_for(input.batch * rows * stretches, cost, [&](int64_t first, int64_t last) {
    PixelLabeller<T, Source> labeller(input, tables);
    for (int64_t task = first; task < last; ++task) {
      const int64_t x = task % stretches * kStretch, row = task / stretches % rows;
      const int64_t n = task / stretches / rows;
      labeller.label(n, row / size[1], row % size[1], x, smaller(x + kStretch, size[0]),
                     static_cast<int64_t*>(job.output.at(first_item + n, 0, row * size[0])));
    }
  });
}

}  // namespace torch_phi::PHI_TARGET
