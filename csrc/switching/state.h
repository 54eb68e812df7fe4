// Whether torch's operators run here, and the count of those that did.
#pragma once

namespace torch_phi::switching {

// The functions of torch.nn.functional and torchvision.ops by which calls are counted.
enum class Function {
  AffineGrid,
  GridSample,
  Interpolate,
  ConvTranspose1d,
  ConvTranspose2d,
  ConvTranspose3d,
  RoiAlign,
  DeformConv2d,
};

// What became of a call. All but the first are reasons to leave it to torch.
enum class Outcome {
  Served,
  Quantized,
  NoCudaBuild,
  DependsOnPath,
  Empty,
  Unsupported,
  MayBeRecomputed,
};

// By enable(), or by override() on this thread.
bool is_on();

bool is_enabled_everywhere();

// A backward pass may run after its override() block has ended, or on one of autograd's threads.
// So a forward call notes the node that autograd has just made for it, and backward looks that up.
void note_newest_node();
bool is_in_noted_node();

void count(Function function, Outcome outcome);

}  // namespace torch_phi::switching
