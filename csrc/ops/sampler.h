// The sampler's inner operators. grid_sampler and the three warps all become `sample`. Together,
// `sample`, `scatter` and `coords_gradient` are closed under differentiation.
#pragma once

#include <array>

#include "core/sampling_rule.h"
#include "ops/arguments.h"
#include "ops/outputs.h"

namespace torch_phi {

struct SamplerOptions {
  SamplingRule rule;
  bool channels_last;  // the layout of the result
  Backend backend;

  // The `options` argument of the inner operators.
  std::array<int64_t, 15> encode() const {
    return {int(rule.source),    int(rule.filter),      int(rule.padding),  rule.align_corners,
            channels_last,       int(backend),          rule.order[0],      rule.order[1],
            rule.order[2],       rule.matrix_in_pixels, rule.antialias,     rule.margin,
            rule.width_order[0], rule.width_order[1],   rule.width_order[2]};
  }
  static SamplerOptions decode(c10::IntArrayRef options);

  const char* op_name() const {
    return rule.source == Source::Affine       ? "affine_warp"
           : rule.source == Source::Projective ? "perspective_warp"
           : rule.source == Source::Flow       ? "flow_warp"
                                               : "grid_sample";
  }
};

// What constant padding reads: one value, or else one for each channel.
struct Fill {
  double value;
  c10::ArrayRef<double> of_channels;

  Fill(double one, c10::ArrayRef<double> each = {}) : value(one), of_channels(each) {}
};

void check_fill(const char* op, const Fill& fill, const at::Tensor& image);
// Returns the shape of the samples.
Shape check_sample(const SamplerOptions& options, const at::Tensor& input, const at::Tensor& coords,
                   c10::SymIntArrayRef size, const Fill& fill);
void check_image_shape(const char* op, c10::SymIntArrayRef image);
void check_gradient(const SamplerOptions& options, const at::Tensor& grad,
                    c10::SymIntArrayRef image, const at::Tensor& coords);
void check_coords_gradient(const SamplerOptions& options, const at::Tensor& grad,
                           const at::Tensor& input, const at::Tensor& coords);

// `size` is the output's spatial size for a matrix, and is otherwise empty.
at::Tensor sample(const at::Tensor& input, const at::Tensor& coords, c10::SymIntArrayRef size,
                  const SamplerOptions& options, const Fill& fill);

// The same, for complex images too. With `prefilters`, a spline runs through the image's pixels.
at::Tensor warp(const at::Tensor& input, const at::Tensor& coords, c10::SymIntArrayRef size,
                SamplerOptions options, const Fill& fill, bool prefilters = false);

at::Tensor scatter(const at::Tensor& grad, const at::Tensor& coords,
                   c10::SymIntArrayRef input_shape, const SamplerOptions& options);

at::Tensor coords_gradient(const at::Tensor& grad, const at::Tensor& input,
                           const at::Tensor& coords, const SamplerOptions& options, double fill);

// `scatter` and `coords_gradient` at once. `options.channels_last` is the layout of the first.
std::tuple<at::Tensor, at::Tensor> sample_backward(const at::Tensor& grad, const at::Tensor& input,
                                                   const at::Tensor& coords,
                                                   const SamplerOptions& options, double fill);

// `size` is the grid's spatial size.
at::Tensor make_grid(const at::Tensor& theta, c10::SymIntArrayRef size, bool align_corners,
                     Backend backend);

at::Tensor theta_gradient(const at::Tensor& grad, bool align_corners, Backend backend);

}  // namespace torch_phi
