#include <ATen/ops/arange.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/stack.h>

#include "autograd/derivatives.h"
#include "autograd/weighted_samples.h"

namespace torch_phi {
namespace {

using at::Tensor;
using c10::IntArrayRef;
using c10::SymInt;

enum Place { kInput, kOffset, kWeight, kMask, kBias, kGeometry };

// The layer's samples, at points [taps along H, taps along W, H, W], with the groups of offsets
// folded into the batch.
class Samples : public WeightedSamples {
 public:
  Samples(const Tensor& input, const Tensor& offset, const Tensor& weight, const MaybeTensor& mask,
          IntArrayRef geometry)
      : type_(sum_type_of(input)),
        rows_(weight.sym_size(2)),
        columns_(weight.sym_size(3)),
        items_{input.sym_size(0), offset.sym_size(1) / (rows_ * columns_ * 2)},
        output_(offset.sym_sizes().slice(2).vec()) {
    const auto positions = [&](int a) {
      const auto count = [&](const SymInt& n) {
        return at::arange(n, offset.options().dtype(type_));
      };
      const Tensor taps = count(weight.sym_size(2 + a)) * geometry[4 + a] - geometry[2 + a];
      return taps.unsqueeze(1) + count(output_[a]) * geometry[a];
    };
    const Tensor moves = as_coords(offset);
    image = fold(input);
    coords = at::stack({moves.select(-1, 0) + positions(1).unsqueeze(1),
                        moves.select(-1, 1) + positions(0).unsqueeze(1).unsqueeze(3)},
                       -1);
    weights = mask ? fold(*mask).unflatten_symint(1, {1, rows_, columns_})
                   : at::ones_like(moves.select(-1, 0)).unsqueeze(1);
    source = Source::Pixels;
  }

  // From [N, groups * any, ...] to [N * groups, any, ...], and back.
  Tensor fold(const Tensor& tensor) const {
    return tensor.to(type_)
        .unflatten_symint(1, {items_[1], tensor.sym_size(1) / items_[1]})
        .flatten(0, 1);
  }
  Tensor unfold(const Tensor& tensor) const {
    return tensor.unflatten_symint(0, items_).flatten(1, 2);
  }

  Tensor as_coords(const Tensor& offset) const {
    return fold(offset).unflatten_symint(1, {rows_, columns_, 2}).movedim(3, -1).flip(-1);
  }
  Tensor as_offset(const Tensor& points) const {
    return unfold(points.flip(-1).movedim(-1, 3).flatten(1, 3));
  }

  Tensor as_columns(const Tensor& values) const {
    return unfold(values).flatten(4).flatten(2, 3).transpose(1, 3);
  }
  Tensor as_values(const Tensor& columns) const {
    return fold(columns.transpose(1, 3))
        .unflatten_symint(3, output_)
        .unflatten_symint(2, {rows_, columns_});
  }

 private:
  const at::ScalarType type_;
  const SymInt rows_, columns_;  // of the filter
  const std::vector<SymInt> items_, output_;
};

Gradients4 composed_backward(const Tensor& grad, const Tensor& input, const Tensor& offset,
                             const Tensor& weight, const MaybeTensor& mask, IntArrayRef geometry,
                             Wanted4 wanted) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const Samples samples(input, offset, weight, mask, geometry);
  const Tensor output = grad.to(sum_type_of(input)).flatten(2);
  const Tensor given = samples.as_values(
      output_times_weight(output, weight.to(output.scalar_type()), input.sym_size(1)));
  const auto of_input = [&] { return samples.unfold(samples.of_image(given)); };
  const auto of_offset = [&] { return samples.as_offset(samples.of_coords(given)); };
  const auto of_weight = [&] {
    return output_times_columns(output, samples.as_columns(samples.values()), weight.sym_sizes());
  };
  const auto of_mask = [&] { return samples.unfold(samples.of_weights(given).flatten(1, 2)); };
  return {gradient_if(wanted[kInput], input, of_input),
          gradient_if(wanted[kOffset], offset, of_offset),
          gradient_if(wanted[kWeight], weight, of_weight),
          gradient_if(wanted[kMask] && mask, mask.value_or(offset), of_mask)};
}

Places needs(const Call&, size_t) {
  return Places().set(kInput).set(kOffset).set(kWeight).set(kMask);
}

std::vector<Tensor> backward(const Call& call, Places wanted, const Tensor& grad) {
  const auto [input, offset, weight, mask] =
      deform_conv_backward(grad, call.tensor(kInput), call.tensor(kOffset), call.tensor(kWeight),
                           call.maybe_tensor(kMask), call[kGeometry].toIntVector(),
                           {wanted[kInput], wanted[kOffset], wanted[kWeight], wanted[kMask]});
  const Tensor bias = wanted[kBias] ? grad.sum({0, 2, 3}, false, sum_type_of(grad)) : Tensor();
  return only_wanted({input, offset, weight, mask, bias}, wanted);
}

Tensor forward(const Call& call, size_t i, const Tensor& tangent) {
  if (i == kBias) return tangent.unsqueeze(1).unsqueeze(2).expand_symint(call.result_shape());
  const auto operand = [&](size_t j) { return i == j ? tangent : call.tensor(j); };
  const MaybeTensor mask = i == kMask ? tangent : call.maybe_tensor(kMask);
  const std::vector<int64_t> geometry = call[kGeometry].toIntVector();
  if (i != kOffset) {
    return deform_conv(operand(kInput), operand(kOffset), operand(kWeight), mask, {}, geometry);
  }
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const Samples samples(operand(kInput), call.tensor(kOffset), operand(kWeight), mask, geometry);
  const Tensor change = samples.as_columns(samples.change_along(samples.as_coords(tangent)));
  return columns_times_weight(change, operand(kWeight).to(change.scalar_type()))
      .reshape_symint(call.result_shape());
}

}  // namespace

TORCH_LIBRARY_IMPL(phi, Autograd, library) {
  register_derivatives(library, "_deform_conv", {5, needs, backward, forward});
}

TORCH_LIBRARY_FRAGMENT(phi, library) {
  register_composed_form<deform_conv_backward, composed_backward>(library, "_deform_conv_backward");
}

}  // namespace torch_phi
