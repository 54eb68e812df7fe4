// How the direct method cuts a job into tiles, and its weights in the order that it reads them.
#pragma once

#include "cpu/convolution/conv.h"

namespace torch_phi::PHI_TARGET {

// The innermost kernel makes this many vectors of positions for this many rows, a row being a phase
// of a channel.
constexpr int kBlockVectors = kRegisters >= 16 ? 3 : 2, kBlockRows = 4;

// Positions q count whole strides of the output before it is cropped, and all phases share them.
struct DirectTiling {
  struct Axis {
    int64_t first, count;  // the positions that reach the output
    int64_t reach;         // the largest shift
    int64_t tile, tiles;
  };

  explicit DirectTiling(const ConvTranspose& job);

  double cycles(const ConvTranspose& job) const;

  Axis x, y;
  int64_t block;          // positions that the innermost kernel makes
  int64_t inputs;         // input channels in a group
  int64_t task_groups;    // groups in a task
  int64_t task_channels;  // output channels of a group in a task
  int64_t pitch;          // of a tile's rows, in the staged input and in the sums alike
  int64_t positions;      // of a tile, counted through its rows, in whole blocks
  int64_t plane;          // of the staged input
};

// The phases that read the same input pixels, as one matrix product for each group.
template <class Real>
struct PhaseClass {
  std::vector<int64_t> phases;   // each is y's phase * x's stride + x's phase
  std::vector<int32_t> offsets;  // into the staged input, for each input channel and tap
  int64_t blocks;                // of rows, in a group
  std::vector<Real> weights;     // [group, block, offset, kBlockRows]
};

template <class Real>
std::vector<PhaseClass<Real>> phase_classes(const ConvTranspose& job, const DirectTiling& tiling);

}  // namespace torch_phi::PHI_TARGET
