#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include "autograd/derivatives.h"
#include "autograd/weighted_samples.h"

namespace torch_phi {
namespace {

using at::Tensor;
using c10::SymInt;

enum Place { kValue, kLocations, kWeights, kShapes, kSizes };

// The attention as weighted samples of each level, with the heads folded into the batch.
class Levels {
 public:
  Levels(const Tensor& value, const Tensor& locations, const Tensor& weights,
         const MaybeTensor& shapes, at::OptionalSymIntArrayRef sizes)
      : type_(sum_type_of(value)), items_{value.sym_size(0), value.sym_size(2)} {
    const auto side = [&](int64_t l, int64_t a) {
      return sizes ? (*sizes)[2 * l + a] : SymInt((*shapes)[l][a].item<int64_t>());
    };
    const Tensor planes = fold(value).mT();
    SymInt first = 0;
    for (int64_t l = 0; l < locations.sym_size(3); ++l) {
      const SymInt height = side(l, 0), width = side(l, 1);
      const Tensor image = planes.narrow_symint(2, first, height * width);
      levels_.push_back({image.unflatten_symint(2, {height, width}),
                         fold(locations.select(3, l)) * 2 - 1,
                         fold(weights.select(3, l)).unsqueeze(1), Source::Grid});
      first += height * width;
    }
  }

  // From [N, any, heads, ...] to [N * heads, any, ...], and back.
  Tensor fold(const Tensor& tensor) const { return tensor.to(type_).transpose(1, 2).flatten(0, 1); }
  Tensor unfold(const Tensor& tensor) const {
    return tensor.unflatten_symint(0, items_).transpose(1, 2);
  }

  template <class Function>
  std::vector<Tensor> map(Function function) const {
    std::vector<Tensor> results;
    for (const WeightedSamples& level : levels_) results.push_back(function(level, results.size()));
    return results;
  }

 private:
  const at::ScalarType type_;
  const std::vector<SymInt> items_;
  std::vector<WeightedSamples> levels_;
};

Gradients3 composed_backward(const Tensor& grad, const Tensor& value, const Tensor& locations,
                             const Tensor& weights, const MaybeTensor& shapes,
                             at::OptionalSymIntArrayRef sizes, Wanted3 wanted) {
  const Levels levels(value, locations, weights, shapes, sizes);
  const Tensor by_heads = grad.unflatten_symint(2, value.sym_sizes().slice(2));
  const Tensor given = levels.fold(by_heads).mT().unsqueeze(-1);
  const auto of_value = [&] {
    const auto parts =
        levels.map([&](auto& level, int) { return level.of_image(given).flatten(2); });
    return levels.unfold(at::cat(parts, 2).mT());
  };
  const auto of_locations = [&] {
    const auto parts = levels.map([&](auto& level, int) { return level.of_coords(given) * 2; });
    return levels.unfold(at::stack(parts, 2));
  };
  const auto of_weights = [&] {
    const auto parts = levels.map([&](auto& level, int) { return level.of_weights(given); });
    return levels.unfold(at::stack(parts, 2));
  };
  return {gradient_if(wanted[kValue], value, of_value),
          gradient_if(wanted[kLocations], locations, of_locations),
          gradient_if(wanted[kWeights], weights, of_weights)};
}

Places needs(const Call&, size_t) {
  return Places().set(kValue).set(kLocations).set(kWeights).set(kShapes);
}

at::OptionalSymIntArrayRef sizes_of(const Call& call) {
  return unless_empty(call.shape(kSizes));
}

std::vector<Tensor> backward(const Call& call, Places wanted, const Tensor& grad) {
  const auto [value, locations, weights] =
      attention_backward(grad, call.tensor(kValue), call.tensor(kLocations), call.tensor(kWeights),
                         call.maybe_tensor(kShapes), sizes_of(call),
                         {wanted[kValue], wanted[kLocations], wanted[kWeights]});
  return only_wanted({value, locations, weights}, wanted);
}

Tensor forward(const Call& call, size_t i, const Tensor& tangent) {
  const auto operand = [&](size_t j) { return i == j ? tangent : call.tensor(j); };
  if (i != kLocations) {
    return attention(operand(kValue), operand(kLocations), operand(kWeights),
                     call.maybe_tensor(kShapes), sizes_of(call));
  }
  const Levels levels(call.tensor(kValue), call.tensor(kLocations), call.tensor(kWeights),
                      call.maybe_tensor(kShapes), sizes_of(call));
  const auto changes = levels.map([&](auto& level, int l) {
    return level.change_along(levels.fold(tangent.select(3, l)) * 2).sum(-1);
  });
  return levels.unfold(at::stack(changes).sum(0).mT()).flatten(2);
}

}  // namespace

TORCH_LIBRARY_IMPL(phi, Autograd, library) {
  register_derivatives(library, "_attention", {3, needs, backward, forward});
}

TORCH_LIBRARY_FRAGMENT(phi, library) {
  register_composed_form<attention_backward, composed_backward>(library, "_attention_backward");
}

}  // namespace torch_phi
