// The sampler's inner operators. grid_sampler, affine_warp and flow_warp all become `sample`, and
// these three are closed under differentiation.
#pragma once

#include <array>

#include "core/sampling_rule.h"
#include "ops/arguments.h"

namespace torch_phi {

struct SamplerOptions {
  SamplingRule rule;
  bool channels_last;  // the layout of the result
  Backend backend;

  // The `options` argument of the inner operators.
  std::array<int64_t, 9> encode() const {
    return {int(rule.source),   int(rule.filter), int(rule.padding),
            rule.align_corners, channels_last,    int(backend),
            rule.order[0],      rule.order[1],    rule.order[2]};
  }
  static SamplerOptions decode(c10::IntArrayRef options);

  const char* op_name() const {
    return rule.source == Source::Affine ? "affine_warp"
           : rule.source == Source::Flow ? "flow_warp"
                                         : "grid_sample";
  }
};

// `size` is the output's spatial size for an affine source, and is otherwise empty.
at::Tensor sample(const at::Tensor& input, const at::Tensor& coords, c10::SymIntArrayRef size,
                  const SamplerOptions& options, double fill);

// The same, for complex images too.
at::Tensor warp(const at::Tensor& input, const at::Tensor& coords, c10::SymIntArrayRef size,
                const SamplerOptions& options, double fill);

at::Tensor scatter(const at::Tensor& grad, const at::Tensor& coords,
                   c10::SymIntArrayRef input_shape, const SamplerOptions& options);

at::Tensor coords_gradient(const at::Tensor& grad, const at::Tensor& input,
                           const at::Tensor& coords, const SamplerOptions& options, double fill);

// Those two at once. `options.channels_last` is the layout of the image's gradient.
std::tuple<at::Tensor, at::Tensor> sample_backward(const at::Tensor& grad, const at::Tensor& input,
                                                   const at::Tensor& coords,
                                                   const SamplerOptions& options, double fill);

// `size` is the grid's spatial size.
at::Tensor make_grid(const at::Tensor& theta, c10::SymIntArrayRef size, bool align_corners,
                     Backend backend);

at::Tensor theta_gradient(const at::Tensor& grad, bool align_corners, Backend backend);

}  // namespace torch_phi
