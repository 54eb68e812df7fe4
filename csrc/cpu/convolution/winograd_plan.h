// How Winograd's method cuts a job into phases, tiles and tasks.
#pragma once

#include "cpu/convolution/conv.h"
#include "cpu/convolution/winograd_transforms.h"
#include "cpu/parallel.h"

namespace torch_phi::PHI_TARGET::winograd {

constexpr int kMostTiles = 96;  // in a task
constexpr int kPanelVectors = kRegisters == 32 ? 4 : 2,
              kPanel = kPanelVectors * kLanes<float>;  // output channels

// One axis of one phase. Its j-th output is
//     tap[0] * input[origin + j] + tap[1] * input[origin + j + 1].
struct PhaseAxis {
  int64_t first, count;  // its output pixels, which lie a stride apart
  int64_t origin;
  int64_t tap[2];
  int taps;

  PhaseAxis(const ConvAxis& axis, int64_t length, int64_t first_pixel)
      : first(first_pixel), count(larger<int64_t>(ceil_div(length - first, axis.stride), 0)) {
    const int64_t place = first + axis.before, phase = place % axis.stride;
    taps = phase + axis.stride < axis.kernel ? 2 : 1;
    origin = place / axis.stride - (taps - 1);
    tap[0] = phase + (taps - 1) * axis.stride;
    tap[1] = phase;
  }

  // A single tap is zero at infinity, which saves that point's products.
  int points() const { return kIn - 2 + taps; }
};

// More tiles share each transformed weight, but push their own transforms out of the cache. Few
// output channels leave few weights to share.
inline int64_t most_tiles(const ConvTranspose& job) {
  constexpr int64_t kTilesPerVector = 24;
  return smaller<int64_t>(kTilesPerVector * ceil_div(job.weight.channels, kLanes<float>),
                          kMostTiles);
}

struct Tiling {
  int64_t across, down, tiles;  // in each phase: along x, along y, and in the whole batch
  int64_t task_tiles, blocks;
  int64_t depth;  // input channels, in whole vectors
  int64_t phases, parts, task_channels;

  explicit Tiling(const ConvTranspose& job)
      : across(ceil_div(job.output.size[0], kOut * job.axis[0].stride)),
        down(ceil_div(job.output.size[1], kOut * job.axis[1].stride)),
        tiles(job.output.batch * across * down),
        task_tiles(ceil_div(tiles, ceil_div(tiles, most_tiles(job)))),
        blocks(ceil_div(tiles, task_tiles)),
        depth(round_up(job.input.channels / job.groups, kLanes<float>)),
        phases(job.axis[0].stride * job.axis[1].stride),
        parts(ceil_div(thread_count(), job.groups * blocks * phases)),
        task_channels(round_up(ceil_div(job.weight.channels, parts), kPanel)) {}
};

}  // namespace torch_phi::PHI_TARGET::winograd
