// sample, scatter and coords_gradient are the three partial derivatives of one number,
//
//     F(grad, input, coords) = sum(grad * sample(input, coords)),
//
// which is linear in grad and in input. Moving the coordinates along a direction v multiplies grad
// by v's component on each axis, and raises the order of the stencil on that axis by one.
#include "ops/sampler.h"

#include <ATen/ops/stack.h>

#include "autograd/derivatives.h"
#include "autograd/matrix_points.h"
#include "ops/outputs.h"
#include "ops/splines.h"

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

// A point has a position, and if it is antialiased, then a width, along each axis.
size_t components(const Form& form) {
  return (form.input_shape.size() - 2) * (form.options.rule.antialias ? 2 : 1);
}

Form raised_in(Form form, size_t component) {
  const size_t rank = form.input_shape.size() - 2;
  SamplingRule& rule = form.options.rule;
  ++(component < rank ? rule.order : rule.width_order)[component % rank];
  return form;
}

Tensor partial(const Form& form, Slot slot) {
  SamplerOptions options = form.options;
  if (slot == Slot::Coords && options.rule.antialias) {
    const at::ScalarType type = form.coords.scalar_type();
    std::vector<Tensor> slopes;
    for (size_t i = 0; i < components(form); ++i) {
      slopes.push_back((partial(raised_in(form, i), Slot::Grad).to(type) * form.grad).sum(1));
    }
    return at::stack(slopes, -1).sum_to_size_symint(form.coords.sym_sizes());
  }
  if (slot == Slot::Coords) {
    return coords_gradient(form.grad, form.input, form.coords, options, form.fill);
  }
  if (slot == Slot::Input) {
    options.channels_last = form.input_channels_last;
    return scatter(form.grad, form.coords, form.input_shape, options);
  }
  options.channels_last = form.samples_channels_last;
  return sample(form.input, form.coords,
                options.rule.has_matrix() ? form.samples_shape.slice(2) : c10::SymIntArrayRef(),
                options, form.fill);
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
  for (size_t i = 0; i < components(form); ++i) {
    Form raised = raised_in(form, i);
    const Tensor move = moves.narrow(1, i, 1);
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
  if (Op::kResult == Slot::Grad && wanted[0] && wanted[1] && !form.options.rule.antialias) {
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
Derivatives derivatives_of(decltype(Derivatives::instead) instead = nullptr) {
  return {std::size(Op::kArguments), needs<Op>, backward<Op>, forward<Op>, instead};
}

using Arguments = c10::ArrayRef<c10::IValue>;

// For coordinates that no kernel differentiates, and for fills that differ among the channels.
std::optional<Tensor> sample_in_other_terms(Arguments given) {
  const Tensor &input = given[0].toTensor(), &coords = given[1].toTensor();
  SamplerOptions options = SamplerOptions::decode(given[3].toIntVector());
  const bool is_plain = has_own_derivatives(options.rule);
  if (!is_differentiated(coords) || !input.is_floating_point()) return {};
  const auto fills = given[5].isNone() ? std::vector<double>() : given[5].toDoubleVector();
  if (is_plain && fills.empty()) return {};
  const auto size = given[2].isNone() ? std::vector<c10::SymInt>() : given[2].toSymIntVector();
  const Fill fill(given[4].toDouble(), fills);
  check_sample(options, input, coords, size, fill);
  if (!is_plain) {
    const Tensor points = differentiable_coords(coords, input.scalar_type(),
                                                input.sym_sizes().slice(2), size, options.rule);
    if (options.rule.has_matrix()) return torch_phi::sample(input, points, size, options, fill);
    // A wide filter's slopes are results of the sampler, for which 16 bits are too few.
    const bool widens = options.rule.antialias && input.element_size() == 2;
    return torch_phi::sample(widens ? input.to(at::kFloat) : input, points, {}, options, fill)
        .to(input.scalar_type());
  }
  const int64_t axis = options.channels_last ? -1 : 1;
  std::vector<Tensor> channels;
  for (const Tensor& channel : input.split(1, 1)) {
    channels.push_back(
        torch_phi::sample(channel, coords, size, options, fills[channels.size()]).squeeze(1));
  }
  return at::stack(channels, axis).movedim(axis, 1);
}

std::optional<Tensor> scatter_in_other_terms(Arguments given) {
  const Tensor &grad = given[0].toTensor(), &coords = given[1].toTensor();
  SamplerOptions options = SamplerOptions::decode(given[3].toIntVector());
  if (!is_differentiated(coords) || has_own_derivatives(options.rule)) return {};
  const std::vector<c10::SymInt> size = given[2].toSymIntVector();
  const Tensor points = differentiable_coords(coords, grad.scalar_type(), size,
                                              grad.sym_sizes().slice(2), options.rule);
  return scatter(grad, points,
                 shape_of(given[4].toBool() ? 1 : grad.sym_size(0), grad.sym_size(1), size),
                 options);
}

template <bool Transposes>
Tensor filter_again(const Call& call, const Tensor& image) {
  return spline_filter(image, call[1].toInt(), call[2].toBool(), call[3].toBool() != Transposes);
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
  register_derivatives(library, "_sample", derivatives_of<Sample>(sample_in_other_terms));
  register_derivatives(library, "_scatter", derivatives_of<Scatter>(scatter_in_other_terms));
  register_derivatives(library, "_coords_gradient", derivatives_of<CoordsGradient>());
  register_derivatives(library, "_spline_filter",
                       linear_derivatives<filter_again<false>, filter_again<true>>());
  register_derivatives(library, "_affine_grid",
                       linear_derivatives<to_grid<true>, to_theta<true>>());
  register_derivatives(library, "_theta_gradient",
                       linear_derivatives<to_theta<false>, to_grid<false>>());
}

}  // namespace torch_phi
