// The matrix product that most methods end in. Elements of `left` are broadcast, and multiply
// vectors of `right`.
#pragma once

#include <algorithm>

#include "cpu/simd/simd.h"

namespace torch_phi::PHI_TARGET {

// One of several products that are summed, as offsets into the two operands.
struct Term {
  int64_t left, right;

  PHI_INLINE Term operator+(Term other) const { return {left + other.left, right + other.right}; }
};

inline constexpr Term kOnlyTerm{0, 0};

template <class Real>
struct Product {
  const Real* left;
  int64_t left_row, left_step;  // strides: to the next row, and through the depth
  const Real* right;
  int64_t right_step;
  Real* sums;
  int64_t sums_row;
  int64_t depth;

  bool adds = false;  // to what `sums` holds
  const Term* terms = &kOnlyTerm;
  int64_t term_count = 1;
  const Real *row_bias = nullptr, *column_bias = nullptr;
  const int64_t* row_places = nullptr;  // the offset of each row of sums, in place of `sums_row`
  // If not 0, each step asks for two cache lines this far past its `right`, and `terms` is ignored.
  int64_t fetch_ahead = 0;
};

// A block's sums, a row of `right` and a broadcast all stay in registers. More than 8 rows would
// run out of registers for their addresses.
constexpr int kMostVectors = kRegisters == 32 ? 4 : 3, kMostRows = 8;

constexpr int block_rows(int vectors) {
  return std::min((kRegisters - vectors - 1) / vectors, kMostRows);
}

// The two blocks that fill the registers.
constexpr int kTallVectors = kMostVectors - 1, kTallRows = block_rows(kTallVectors);
constexpr int kWideRows = block_rows(kMostVectors);

// Cuts `total` into the fewest pieces of at most `most`, as even as can be, since small ones are
// slow.
class Pieces {
 public:
  Pieces(int64_t total, int most)
      : count(ceil_div(total, most)), least_(total / count), longer_(total % count) {}

  int operator[](int64_t i) const { return least_ + (i < longer_); }

  template <class Cost>
  double sum(Cost cost) const {
    return (count - longer_) * cost(least_) + (longer_ > 0 ? longer_ * cost(least_ + 1) : 0);
  }

  const int64_t count;

 private:
  const int64_t least_, longer_;
};

// kMostVectors or kTallVectors, whichever suits a product of this size.
int widest_block(int64_t rows, int64_t vectors);

// Any number of rows and of vectors, a block at a time.
template <class Real>
void multiply(const Product<Real>& product, int64_t rows, int64_t vectors);

// The same for what is known to be one block.
template <class Real>
void multiply_block(const Product<Real>& product, int rows, int vectors);

// The multiply-adds that take as long as one step through the depth of `multiply`. Small blocks
// wait for their loads, or for their own sums.
double product_steps(int64_t rows, int64_t vectors);

}  // namespace torch_phi::PHI_TARGET
