// Weighted samples, composed from the sampler's operators. They store every sample, and so serve
// only for the derivatives that no fused kernel gives: forward mode, and all higher orders.
#pragma once

#include <ATen/TensorOperators.h>

#include "ops/sample_sums.h"
#include "ops/sampler.h"

namespace torch_phi {

// An image [B, C, H, W], coordinates [B, *points, 2] and weights [B, 1, *points], of one type.
struct WeightedSamples {
  at::Tensor image, coords, weights;
  Source source;

  at::Tensor values() const { return sample(image, coords, {}, options(), 0) * weights; }

  at::Tensor change_along(const at::Tensor& direction) const {
    const auto along = [&](int axis) {
      SamplerOptions raised = options();
      raised.rule.order[axis] = 1;
      return sample(image, coords, {}, raised, 0) * direction.select(-1, axis).unsqueeze(1);
    };
    return (along(0) + along(1)) * weights;
  }

  // `grad` broadcasts to the values.
  at::Tensor of_image(const at::Tensor& grad) const {
    return scatter(grad * weights, coords, image.sym_sizes(), options());
  }
  at::Tensor of_coords(const at::Tensor& grad) const {
    return coords_gradient(grad * weights, image, coords, options(), 0);
  }
  at::Tensor of_weights(const at::Tensor& grad) const {
    return (grad * sample(image, coords, {}, options(), 0)).sum(1);
  }

 private:
  SamplerOptions options() const {
    return {{source, Filter::Linear, Padding::Constant, false, {}}, false, Backend::Auto};
  }
};

// Calls `make` if the gradient of `tensor` is wanted.
template <class Make>
at::Tensor gradient_if(bool is_wanted, const at::Tensor& tensor, Make make) {
  return is_wanted ? make().to(tensor.scalar_type()) : tensor.new_empty({0});
}

}  // namespace torch_phi
