// torch's operators behind interpolate.
#include "ops/outputs.h"
#include "ops/resizer.h"
#include "ops/stock.h"
#include "switching/replacement.h"

namespace torch_phi::switching {
namespace {

using at::Tensor;

// What follows the sizes in a call of one of torch's operators: align_corners, if its filter has
// that, and then a scale or None for each axis.
struct Settings {
  ResizeOptions options;
  c10::SmallVector<double, 3> scales;

  Settings(const stock::Resizer& resizer, const Tensor& tensor, Arguments given)
      : options{resizer.filter,
                resizer.alignment,
                resizer.antialias,
                rule_for_unchanged_axes(resizer.filter, resizer.antialias, tensor.scalar_type()),
                /*channels_last=*/false,
                Backend::Auto} {
    for (const c10::IValue& value : given) {
      if (value.isBool() && value.toBool()) options.alignment = Alignment::Corners;
      if (value.isDouble()) scales.push_back(value.toDouble());
    }
  }
};

Answer upsample(const stock::Resizer& resizer, Arguments given) {
  const Tensor& input = given[0].toTensor();
  if (input.dim() != resizer.rank + 2) return Outcome::Unsupported;
  const std::vector<c10::SymInt> size = given[1].toSymIntVector();
  Settings settings(resizer, input, given.slice(2));
  if (stock::depends_on_path(input.sym_sizes().slice(2), size, settings.scales, settings.options)) {
    return Outcome::DependsOnPath;
  }
  settings.options.channels_last = stock::resizes_channels_last(input, resizer.filter);
  return resize(input, size, settings.scales, settings.options);
}

Answer upsample_backward(const stock::Resizer& resizer, Arguments given) {
  const Tensor& grad = given[0].toTensor();
  const std::vector<c10::SymInt> size = given[1].toSymIntVector();
  const std::vector<c10::SymInt> input_shape = given[2].toSymIntVector();
  if (grad.dim() != resizer.rank + 2 || input_shape.size() != grad.sym_sizes().size() ||
      grad.sym_sizes() != c10::SymIntArrayRef(shape_of(input_shape[0], input_shape[1], size))) {
    return Outcome::Unsupported;
  }
  const auto input_size = c10::SymIntArrayRef(input_shape).slice(2);
  Settings settings(resizer, grad, given.slice(3));
  if (stock::depends_on_path(input_size, size, settings.scales, settings.options)) {
    return Outcome::DependsOnPath;
  }
  settings.options.transposed = true;
  settings.options.channels_last =
      resizer.gradient_keeps_layout && stock::resizes_channels_last(grad, resizer.filter);
  return resize(grad, input_size, settings.scales, settings.options);
}

// Adaptive pooling is the area mode. It may lack the batch axis.
Answer pool(int rank, const Tensor& tensor, c10::SymIntArrayRef size, const Tensor& input,
            bool transposed) {
  const bool is_batched = tensor.dim() == rank + 2;
  if (!is_batched && tensor.dim() != rank + 1) return Outcome::Unsupported;
  const ResizeOptions options{ResizeFilter::Area,
                              Alignment::Centres,
                              /*antialias=*/false,
                              Unchanged::CopyEach,
                              is_batched && stock::resizes_channels_last(input, ResizeFilter::Area),
                              Backend::Auto,
                              transposed};
  if (is_batched) return resize(tensor, size, {}, options);
  return resize(tensor.unsqueeze(0), size, {}, options).squeeze_(0);
}

template <int Rank>
Answer adaptive_pool(Arguments given) {
  const Tensor& input = given[0].toTensor();
  return pool(Rank, input, given[1].toSymIntVector(), input, /*transposed=*/false);
}

template <int Rank>
Answer adaptive_pool_backward(Arguments given) {
  const Tensor &grad = given[0].toTensor(), &input = given[1].toTensor();
  if (input.dim() != grad.dim() || input.dim() <= Rank) return Outcome::Unsupported;
  return pool(Rank, grad, input.sym_sizes().slice(input.dim() - Rank), input, /*transposed=*/true);
}

}  // namespace

std::vector<Replacement> resizing_replacements() {
  constexpr Function kResize = Function::Interpolate;
  std::vector<Replacement> replacements{
      {"_adaptive_avg_pool2d", kResize, Pass::Forward, adaptive_pool<2>},
      {"_adaptive_avg_pool3d", kResize, Pass::Forward, adaptive_pool<3>},
      {"_adaptive_avg_pool2d_backward", kResize, Pass::Backward, adaptive_pool_backward<2>},
      {"_adaptive_avg_pool3d_backward", kResize, Pass::Backward, adaptive_pool_backward<3>},
  };
  for (const stock::Resizer& resizer : stock::resizers()) {
    const std::string name = resizer.name;
    replacements.push_back({name, kResize, Pass::Forward,
                            [&resizer](Arguments given) { return upsample(resizer, given); }});
    replacements.push_back(
        {name + "_backward", kResize, Pass::Backward,
         [&resizer](Arguments given) { return upsample_backward(resizer, given); }});
  }
  return replacements;
}

}  // namespace torch_phi::switching
