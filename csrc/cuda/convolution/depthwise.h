// Transposed convolution in which each output channel reads one input channel.
#pragma once

#include "cuda/launch.h"

namespace torch_phi::PHI_TARGET {

bool depthwise_applies(const ConvTranspose& job);

// Takes the weight and bias in any floating type.
void conv_depthwise(const ConvTranspose& job, Runtime& runtime);

}  // namespace torch_phi::PHI_TARGET
