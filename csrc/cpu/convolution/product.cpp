#include "cpu/convolution/product.h"

#include <array>

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real, int Rows, int Vectors>
void block_kernel(const Product<Real>& product) {
  constexpr int kCount = kLanes<Real>;
  Vec<Real> sums[Rows][Vectors] = {};
  const auto each = [&](auto body) PHI_LAMBDA {
    unroll<Rows * Vectors>([&](int i) PHI_LAMBDA { body(i / Vectors, i % Vectors); });
  };
  if (const Real* bias = product.row_bias) {
    each([&](int r, int v) PHI_LAMBDA { sums[r][v] = splat<Vec<Real>>(bias[r]); });
  } else if ((bias = product.column_bias)) {
    each([&](int r, int v) PHI_LAMBDA { sums[r][v] = load(bias + v * kCount); });
  }
  const int64_t left_row = product.left_row, left_step = product.left_step;
  const int64_t right_step = product.right_step;
  const auto sum_term = [&](Term term, auto fetch) PHI_LAMBDA {
    const Real *left = product.left + term.left, *right = product.right + term.right;
    int64_t rest = product.depth;
    do {
      fetch(right);
      Vec<Real> row[Vectors];
      unroll<Vectors>([&](int v) PHI_LAMBDA { row[v] = load(right + v * kCount); });
      each([&](int r, int v) PHI_LAMBDA { sums[r][v] += left[r * left_row] * row[v]; });
      left += left_step, right += right_step;
    } while (--rest > 0);
  };
  if (const int64_t ahead = product.fetch_ahead; ahead != 0) {
    sum_term(kOnlyTerm, [&](const Real* right) PHI_LAMBDA {
      prefetch_far(right, ahead);
      prefetch_far(right, ahead + kCacheLine / sizeof(Real));
    });
  } else {
    for (int64_t t = 0; t < product.term_count; ++t) sum_term(product.terms[t], [](const Real*) {});
  }
  Real* const first = product.sums;
  const int64_t *const places = product.row_places, sums_row = product.sums_row;
  const auto place = [&](int r, int v) PHI_LAMBDA {
    return first + (places ? places[r] : r * sums_row) + v * kCount;
  };
  if (product.adds) each([&](int r, int v) PHI_LAMBDA { sums[r][v] += load(place(r, v)); });
  each([&](int r, int v) PHI_LAMBDA { store(place(r, v), sums[r][v]); });
}

template <class Real>
using BlockKernel = void (*)(const Product<Real>&);

template <class Real, int Rows, int Vectors>
constexpr BlockKernel<Real> kernel_if_it_fits() {
  if constexpr (Rows <= block_rows(Vectors)) return block_kernel<Real, Rows, Vectors>;
  return nullptr;
}

template <class Real, int... I>
constexpr auto all_kernels(std::integer_sequence<int, I...>) {
  return std::array{kernel_if_it_fits<Real, I % kMostRows + 1, I / kMostRows + 1>()...};
}

double steps_with(int64_t rows, int64_t vectors, int most_vectors) {
  constexpr int kSumsInFlight = 8;
  return Pieces(vectors, most_vectors).sum([&](int across) {
    return Pieces(rows, block_rows(across)).sum([&](int down) {
      return larger<double>(larger(down * across, kSumsInFlight), down + across + 2) + 1;
    });
  });
}

}  // namespace

int widest_block(int64_t rows, int64_t vectors) {
  const bool is_wide =
      steps_with(rows, vectors, kMostVectors) < steps_with(rows, vectors, kTallVectors);
  return is_wide ? kMostVectors : kTallVectors;
}

template <class Real>
void multiply_block(const Product<Real>& product, int rows, int vectors) {
  static constexpr auto kKernels =
      all_kernels<Real>(std::make_integer_sequence<int, kMostRows * kMostVectors>{});
  kKernels[(vectors - 1) * kMostRows + rows - 1](product);
}

// A panel of `right` stays in the cache while all the rows pass.
template <class Real>
void multiply(const Product<Real>& product, int64_t rows, int64_t vectors) {
  const Pieces panels(vectors, widest_block(rows, vectors));
  for (int64_t p = 0, column = 0; p < panels.count; column += panels[p++] * kLanes<Real>) {
    Product<Real> block = product;
    block.right += column;
    block.sums += column;
    if (block.column_bias) block.column_bias += column;
    const Pieces blocks(rows, block_rows(panels[p]));
    for (int64_t b = 0; b < blocks.count; ++b) {
      const int down = blocks[b];
      multiply_block(block, down, panels[p]);
      block.left += down * block.left_row;
      if (block.row_bias) block.row_bias += down;
      if (block.row_places) {
        block.row_places += down;
      } else {
        block.sums += down * block.sums_row;
      }
    }
  }
}

double product_steps(int64_t rows, int64_t vectors) {
  return steps_with(rows, vectors, widest_block(rows, vectors));
}

template void multiply_block(const Product<float>&, int, int);
template void multiply_block(const Product<double>&, int, int);
template void multiply(const Product<float>&, int64_t, int64_t);
template void multiply(const Product<double>&, int64_t, int64_t);

}  // namespace torch_phi::PHI_TARGET
