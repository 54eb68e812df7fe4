#include "cpu/matrix_copy.h"

#include <utility>

#include "cpu/narrower.h"
#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class From, class To>
class Copy {
 public:
  Copy(Matrix from, Matrix to, int64_t rows, int64_t columns)
      : from_(from), to_(to), rows_(rows), columns_(columns) {}

  void run() {
    // Turn the job so that the target's rows are contiguous, or else long.
    const bool rows_contiguous = to_.column_stride == 1 && columns_ >= kCount;
    const bool columns_contiguous = to_.row_stride == 1 && rows_ >= kCount;
    if (!rows_contiguous && (columns_contiguous || rows_ > columns_)) transpose_job();
    if (is_one_run()) {
      columns_ *= std::exchange(rows_, 1);
      from_.column_stride = to_.column_stride = 1;
    }
    if constexpr (std::is_same_v<SumFor<From>, SumFor<To>>) {
      if (columns_ >= kCount) return by_vectors();
    }
    one_by_one(0);
  }

 private:
  using V = Vec<SumFor<From>>;
  static constexpr int kCount = kLanes<SumFor<From>>;

  const From* source(int64_t r, int64_t c) const {
    return static_cast<const From*>(from_.data) + r * from_.row_stride + c * from_.column_stride;
  }

  To* target(int64_t r, int64_t c) const {
    return static_cast<To*>(to_.data) + r * to_.row_stride + c * to_.column_stride;
  }

  PHI_INLINE void one_by_one(int64_t first_column) const {
    for (int64_t r = 0; r < rows_; ++r) {
      for (int64_t c = first_column; c < columns_; ++c) {
        *target(r, c) = narrow<To>(widen<SumFor<From>>(*source(r, c)));
      }
    }
  }

  void transpose_job() {
    std::swap(from_.row_stride, from_.column_stride);
    std::swap(to_.row_stride, to_.column_stride);
    std::swap(rows_, columns_);
  }

  bool is_one_run() const {
    return from_.row_stride == to_.row_stride && from_.column_stride == to_.column_stride &&
           ((to_.column_stride == 1 && to_.row_stride == columns_) ||
            (to_.row_stride == 1 && to_.column_stride == rows_));
  }

  bool holds_pairs(const Matrix& m) const {
    return rows_ == 2 && m.row_stride == 1 && m.column_stride == 2;
  }

  // Columns of three or four elements, side by side or padded to four.
  bool holds_pixels(const Matrix& m) const {
    return (rows_ == 3 || rows_ == 4) && m.row_stride == 1 && m.column_stride >= rows_ &&
           m.column_stride <= 4 && columns_ > kCount;
  }

  // A copy of the job, so that the compiler knows that stores leave its strides alone.
  void by_vectors() const {
    const Copy job = *this;
    if constexpr (std::is_same_v<V, Floats>) {
      // The target's pixels must be dense, since padding may be another tensor's data.
      if (from_.column_stride == 1 && holds_pixels(to_) && to_.column_stride == rows_) {
        return job.join_pixels();
      }
      if (to_.column_stride == 1 && holds_pixels(from_)) return job.split_pixels();
    }
    if (rows_ > 2 && rows_ < kCount && columns_ > kCount + overrun()) {
      const bool reads_pixels = from_.row_stride == 1 && from_.column_stride >= rows_;
      const bool writes_pixels = to_.row_stride == 1 && to_.column_stride == rows_;
      if (writes_pixels && reads_pixels) return job.pack_pixels();
      if (writes_pixels && from_.column_stride == 1) return job.join_wide_pixels();
      if (reads_pixels && to_.column_stride == 1) return job.split_wide_pixels();
    }
    if (to_.column_stride != 1) {
      return holds_pairs(to_) && from_.column_stride == 1 ? job.join_pairs() : job.to_strided();
    }
    if (from_.column_stride == 1) return job.row_by_row();
    if (from_.row_stride == 1 && rows_ >= kCount) return job.transposed();
    return holds_pairs(from_) ? job.split_pairs() : job.from_strided();
  }

  PHI_INLINE V load_columns(int64_t r, int64_t c) const {
    if (from_.column_stride == 1) return load(source(r, c));
    if (from_.column_stride == 0) return splat<V>(widen<SumFor<From>>(*source(r, c)));
    V values;
    gather<1, From>([&](int i) { return source(r, c + i); }, &values);
    return values;
  }

  PHI_INLINE void row_by_row() const {
    for (int64_t r = 0; r < rows_; ++r) {
      const From* from = source(r, 0);
      To* to = target(r, 0);
      for_each_vector<kCount>(columns_,
                              [&](int64_t c) PHI_LAMBDA { store(to + c, load(from + c)); });
    }
  }

  PHI_INLINE void transposed() const {
    const auto block = [&](int64_t r, int64_t c) PHI_LAMBDA {
      V rows[kCount];
      const From* from = source(r, c);
      load_transposed<From>([&](int i) { return from + i * from_.column_stride; }, rows);
      To* to = target(r, c);
      PHI_UNROLL
      for (int i = 0; i < kCount; ++i) store(to + i * to_.row_stride, rows[i]);
    };
    // Walk along the longer side, so that only a few streams of cache lines are open at once.
    const bool tall = rows_ > columns_;
    for_each_vector<kCount>(tall ? columns_ : rows_, [&](int64_t across) PHI_LAMBDA {
      if (tall) {
        for_each_vector<kCount>(rows_, [&](int64_t r) PHI_LAMBDA { block(r, across); });
      } else {
        for_each_vector<kCount>(columns_, [&](int64_t c) PHI_LAMBDA { block(across, c); });
      }
    });
  }

  PHI_INLINE void split_pairs() const {
    const From* from = source(0, 0);
    To *first = target(0, 0), *second = target(1, 0);
    for_each_vector<kCount>(columns_, [&](int64_t c) PHI_LAMBDA {
      V even, odd;
      // Grids are read one tile after another.
      prefetch_bytes<2 * kCount * sizeof(From)>(from + 2 * c, 2 * columns_);
      deinterleave(load(from + 2 * c), load(from + 2 * c + kCount), even, odd);
      store(first + c, even);
      store(second + c, odd);
    });
  }

  PHI_INLINE void join_pairs() const {
    for_each_vector<kCount>(columns_, [&](int64_t c) PHI_LAMBDA {
      V a, b;
      interleave(load(source(0, c)), load(source(1, c)), a, b);
      store(target(0, c), a);
      store(target(0, c) + kCount, b);
    });
  }

  // These two move four elements of each column. The last column, where that could overrun, is
  // moved apart.
  PHI_INLINE void split_pixels() const {
    for_each_vector<kCount>(columns_ - 1, [&](int64_t c) PHI_LAMBDA {
      V rows[kBlockLanes];
      PHI_UNROLL
      for (int i = 0; i < kBlockLanes; ++i) {
        rows[i] =
            load_pixels<From>([&](int b) PHI_LAMBDA { return source(0, c + b * kBlockLanes + i); });
      }
      transpose_blocks(rows);
      PHI_UNROLL
      for (int r = 0; r < 4; ++r) {
        if (r < 3 || rows_ == 4) store(target(r, c), rows[r]);
      }
    });
    one_by_one(columns_ - 1);
  }

  PHI_INLINE void join_pixels() const {
    for_each_vector<kCount>(columns_ - 1, [&](int64_t c) PHI_LAMBDA {
      V pixels[] = {load(source(0, c)), load(source(1, c)), load(source(2, c)),
                    rows_ == 4 ? load(source(3, c)) : V{}};
      transpose_blocks(pixels);
      store_pixels<To>([&](int i) PHI_LAMBDA { return target(0, c + i); }, pixels);
    });
    one_by_one(columns_ - 1);
  }

  // The next three move a whole vector of each column, and so leave this many to move apart.
  PHI_INLINE int64_t overrun() const { return (kCount - 1) / rows_; }

  PHI_INLINE void pack_pixels() const {
    for (int64_t c = 0; c < columns_ - overrun(); ++c) store(target(0, c), load(source(0, c)));
    one_by_one(columns_ - overrun());
  }

  PHI_INLINE void join_wide_pixels() const {
    for_each_vector<kCount>(columns_ - overrun(), [&](int64_t c) PHI_LAMBDA {
      V pixels[kCount];
      load_transposed<From>([&](int r) { return source(smaller<int64_t>(r, rows_ - 1), c); },
                            pixels);
      PHI_UNROLL
      for (int i = 0; i < kCount; ++i) store(target(0, c + i), pixels[i]);
    });
    one_by_one(columns_ - overrun());
  }

  PHI_INLINE void split_wide_pixels() const {
    for_each_vector<kCount>(columns_ - overrun(), [&](int64_t c) PHI_LAMBDA {
      V rows[kCount];
      load_transposed<From>([&](int i) { return source(0, c + i); }, rows);
      PHI_UNROLL
      for (int r = 0; r < kCount - 1; ++r) {
        if (r < rows_) store(target(r, c), rows[r]);
      }
    });
    one_by_one(columns_ - overrun());
  }

  PHI_INLINE void from_strided() const {
    for_each_vector<kCount>(columns_, [&](int64_t c) PHI_LAMBDA {
      for (int64_t r = 0; r < rows_; ++r) store(target(r, c), load_columns(r, c));
    });
  }

  PHI_INLINE void to_strided() const {
    for_each_vector<kCount>(columns_, [&](int64_t c) PHI_LAMBDA {
      for (int64_t r = 0; r < rows_; ++r) {
        To narrowed[kCount];
        store(narrowed, load_columns(r, c));
        PHI_UNROLL
        for (int i = 0; i < kCount; ++i) *target(r, c + i) = narrowed[i];
      }
    });
  }

  Matrix from_, to_;
  int64_t rows_, columns_;
};

template <class Real>
bool copy_if_one_is(const Matrix& from, const Matrix& to, int64_t rows, int64_t columns) {
  const bool reads_real = from.dtype == kDtypeOf<Real>;
  if (!reads_real && to.dtype != kDtypeOf<Real>) return false;
  visit_blendable(reads_real ? to.dtype : from.dtype, [&](auto* other) {
    using T = Pointee<decltype(other)>;
    reads_real ? Copy<Real, T>(from, to, rows, columns).run()
               : Copy<T, Real>(from, to, rows, columns).run();
  });
  return true;
}

}  // namespace

void copy_matrix(Matrix from, Matrix to, int64_t rows, int64_t columns) {
  if constexpr (kHasNarrower) {
    const int64_t shorter = smaller(rows, columns);
    const bool fills_vectors = (shorter <= kBlockLanes || shorter >= kLanes<float>) &&
                               larger(rows, columns) >= 2 * kLanes<float>;
    if (!fills_vectors) return narrower::copy_matrix(from, to, rows, columns);
  }
  if (!copy_if_one_is<float>(from, to, rows, columns)) {
    copy_if_one_is<double>(from, to, rows, columns);
  }
}

}  // namespace torch_phi::PHI_TARGET
