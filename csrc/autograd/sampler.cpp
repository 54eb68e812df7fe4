// sample, scatter and coords_gradient are the three partial derivatives of one number,
//
//     F(grad, input, coords) = sum(grad * sample(input, coords)),
//
// which is linear in grad and in input. Moving the coordinates along a direction v multiplies grad
// by v's component on each axis, and raises the order of the stencil on that axis by one.
#include "ops/sampler.h"

#include "autograd/derivatives.h"

namespace torch_phi {
namespace {

using at::Tensor;

// The arguments of F. Each operator's call lacks the one that it differentiates.
struct Form {
  Tensor grad, input, coords;
  SamplerOptions options;
  double fill;
  c10::SymIntArrayRef samples_shape, input_shape;
  bool samples_channels_last, input_channels_last;
};

enum class Slot { Grad, Input, Coords };

Tensor partial(const Form& form, Slot slot) {
  SamplerOptions options = form.options;
  if (slot == Slot::Coords) {
    return coords_gradient(form.grad, form.input, form.coords, options, form.fill);
  }
  if (slot == Slot::Input) {
    options.channels_last = form.input_channels_last;
    return scatter(form.grad, form.coords, form.input_shape, options);
  }
  options.channels_last = form.samples_channels_last;
  const bool affine = options.rule.source == Source::Affine;
  return sample(form.input, form.coords,
                affine ? form.samples_shape.slice(2) : c10::SymIntArrayRef(), options, form.fill);
}

// How far `direction`, shaped like the coordinates, moves each point: [N, axis, *points].
Tensor displacements(const Form& form, const Tensor& direction) {
  const Tensor wide = direction.to(c10::promoteTypes(direction.scalar_type(), at::kFloat));
  const SamplingRule& rule = form.options.rule;
  if (rule.source == Source::Flow) return wide;
  if (rule.source != Source::Affine) return wide.movedim(-1, 1);
  return make_grid(wide, form.samples_shape.slice(2), rule.align_corners, Backend::Auto)
      .movedim(-1, 1);
}

// Differentiates F along `direction` in one slot, and takes the partial derivative in another.
Tensor mixed_partial(Form form, Slot moved, const Tensor& direction, Slot slot) {
  if (moved != Slot::Coords) {
    (moved == Slot::Grad ? form.grad : form.input) = direction;
    if (moved == Slot::Input) form.fill = 0;
    return partial(form, slot);
  }
  const Tensor moves = displacements(form, direction);
  Tensor sum;
  for (size_t axis = 0; axis + 2 < form.input_shape.size(); ++axis) {
    Form raised = form;
    ++raised.options.rule.order[axis];
    const Tensor move = moves.narrow(1, axis, 1);
    if (slot != Slot::Grad) raised.grad = (form.grad * move).to(form.grad.dtype());
    const Tensor term = slot == Slot::Grad ? partial(raised, slot) * move : partial(raised, slot);
    sum = sum.defined() ? sum + term : term;
  }
  return sum;
}

Tensor saved(const Call& call, size_t i) {
  return call.maybe_tensor(i).value_or(Tensor());
}

// Each of these describes an operator: its slot, its arguments' slots, and its call as a Form.
struct Sample {
  static constexpr Slot kResult = Slot::Grad, kArguments[] = {Slot::Input, Slot::Coords};

  static Form form(const Call& call) {
    const auto options = SamplerOptions::decode(call[3].toIntVector());
    return {{},
            saved(call, 0),
            saved(call, 1),
            options,
            call[4].toDouble(),
            call.result_shape(),
            call.shape(0),
            options.channels_last,
            call.channels_last(0)};
  }
};

struct Scatter {
  static constexpr Slot kResult = Slot::Input, kArguments[] = {Slot::Grad, Slot::Coords};

  static Form form(const Call& call) {
    const auto options = SamplerOptions::decode(call[3].toIntVector());
    return {saved(call, 0),
            {},
            saved(call, 1),
            options,
            0,
            call.shape(0),
            call.result_shape(),
            call.channels_last(0),
            options.channels_last};
  }
};

struct CoordsGradient {
  static constexpr Slot kResult = Slot::Coords,
                        kArguments[] = {Slot::Grad, Slot::Input, Slot::Coords};

  static Form form(const Call& call) {
    return {saved(call, 0),       saved(call, 1),
            saved(call, 2),       SamplerOptions::decode(call[3].toIntVector()),
            call[4].toDouble(),   call.shape(0),
            call.shape(1),        call.channels_last(0),
            call.channels_last(1)};
  }
};

// F is linear in grad and input, so their own values are not needed for their gradients.
template <class Op>
Places needs(const Call&, size_t i) {
  Places others;
  for (size_t j = 0; j < std::size(Op::kArguments); ++j)
    others[j] = j != i || Op::kArguments[j] == Slot::Coords;
  return others;
}

template <class Op>
std::vector<Tensor> backward(const Call& call, Places wanted, const Tensor& grad) {
  const Form form = Op::form(call);
  if (Op::kResult == Slot::Grad && wanted[0] && wanted[1]) {
    SamplerOptions options = form.options;
    options.channels_last = form.input_channels_last;
    const auto [input, coords] = sample_backward(grad, form.input, form.coords, options, form.fill);
    return {input, coords};
  }
  std::vector<Tensor> results(std::size(Op::kArguments));
  for (size_t i = 0; i < results.size(); ++i) {
    if (wanted[i]) results[i] = mixed_partial(form, Op::kResult, grad, Op::kArguments[i]);
  }
  return results;
}

template <class Op>
Tensor forward(const Call& call, size_t i, const Tensor& tangent) {
  return mixed_partial(Op::form(call), Op::kArguments[i], tangent, Op::kResult);
}

template <class Op>
Derivatives derivatives_of() {
  return {std::size(Op::kArguments), needs<Op>, backward<Op>, forward<Op>};
}

// affine_grid and theta_gradient are each other's transposes. Both calls end in the same two
// options.
template <bool CallIsGrid>
Tensor to_grid(const Call& call, const Tensor& theta) {
  const c10::SymIntArrayRef shape = CallIsGrid ? call.result_shape() : call.shape(0);
  return make_grid(theta, shape.slice(1, shape.size() - 2), call[1 + CallIsGrid].toBool(),
                   static_cast<Backend>(call[2 + CallIsGrid].toInt()));
}

template <bool CallIsGrid>
Tensor to_theta(const Call& call, const Tensor& grid) {
  return theta_gradient(grid, call[1 + CallIsGrid].toBool(),
                        static_cast<Backend>(call[2 + CallIsGrid].toInt()));
}

}  // namespace

TORCH_LIBRARY_IMPL(phi, Autograd, library) {
  register_derivatives(library, "_sample", derivatives_of<Sample>());
  register_derivatives(library, "_scatter", derivatives_of<Scatter>());
  register_derivatives(library, "_coords_gradient", derivatives_of<CoordsGradient>());
  register_derivatives(library, "_affine_grid",
                       linear_derivatives<to_grid<true>, to_theta<true>>());
  register_derivatives(library, "_theta_gradient",
                       linear_derivatives<to_theta<false>, to_grid<false>>());
}

}  // namespace torch_phi
