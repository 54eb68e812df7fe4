// cuDNN's spatial transformer. Each function runs it, or raises an error that says why it cannot.
#pragma once

#include "ops/sampler.h"

namespace torch_phi::cudnn {

// The version that this was built for, or why it is absent.
std::string status();

void affine_grid(const at::Tensor& theta, bool align_corners, const at::Tensor& grid);
void theta_gradient(const at::Tensor& grad, bool align_corners, const at::Tensor& theta);

void sample(const at::Tensor& input, const at::Tensor& grid, const SamplingRule& rule, double fill,
            const at::Tensor& out);

struct SamplerGradients {
  at::Tensor input, grid;
};

// cuDNN always computes both.
SamplerGradients sample_backward(const at::Tensor& grad, const at::Tensor& input,
                                 const at::Tensor& grid, const SamplingRule& rule);

}  // namespace torch_phi::cudnn
