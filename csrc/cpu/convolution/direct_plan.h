// How the direct method cuts a job into tiles, and its weights in the order that it reads them.
#pragma once

#include "cpu/convolution/conv.h"
#include "cpu/matrix_copy.h"

namespace torch_phi::PHI_TARGET {

// Output channels whose sums are held at once. A row of the products is a phase of one of them.
constexpr int kChunk = 16;

// Positions q count whole strides of the output before it is cropped, and all phases share them.
struct DirectTiling {
  struct Axis {
    int64_t first, count;  // the positions that reach the output
    int64_t reach;         // the largest shift
    int64_t tile, tiles;
  };

  explicit DirectTiling(const ConvTranspose& job);

  Work work(const ConvTranspose& job) const;

  Axis x, y, z;           // a tile is one position deep
  int64_t inputs;         // input channels in a group
  int64_t task_groups;    // groups in a task
  int64_t task_channels;  // output channels of a group in a task
  int64_t pitch;          // of a tile's rows, in the staged input and in the sums alike
  int64_t positions;      // of a tile, counted through its rows, in whole vectors
  int64_t slice, plane;   // pitches of the staged input, along z and through its channels
  int64_t sums_pitch;
};

// Tall blocks, unless there are too few rows to fill them.
inline int direct_block_rows(int64_t rows) {
  return ceil_div(rows, ceil_div(rows, kTallRows));
}

inline int direct_block_vectors(int block_rows) {
  return block_rows <= kWideRows ? kMostVectors : kTallVectors;
}

// The phases that read the same input pixels, as one matrix product for each group.
template <class Real>
struct PhaseClass {
  std::vector<int64_t> phases;  // numbered with x running fastest
  std::vector<Term> terms;      // for each tap, into a block of weights and into the staged input
  int block_rows;
  int64_t chunk_blocks, block_size;
  Scratch<Real> weights{0};  // [group, chunk, block, tap, input channel, row]
  bool is_finite = true;

  const Real* block(int64_t chunk, int64_t number) const {
    return weights.get() + (chunk * chunk_blocks + number) * block_size;
  }
};

template <class Real>
std::vector<PhaseClass<Real>> phase_classes(const ConvTranspose& job, const DirectTiling& tiling);

}  // namespace torch_phi::PHI_TARGET
