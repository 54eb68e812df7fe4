// torch's operators behind affine_grid and grid_sample.
#include <ATen/SavedTensorHooks.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/empty_like.h>
#include <torch/version.h>

#include "ops/outputs.h"
#include "ops/sampler.h"
#include "switching/replacement.h"

namespace torch_phi::switching {
namespace {

using at::Tensor;

constexpr bool kTorchHasCubicVolumes = TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 15;

// The only call that cuDNN's sampler has.
constexpr SamplerOptions kCudnnOptions{
    {Source::Grid, Filter::Linear, Padding::Constant, true, {}}, false, Backend::Auto};

// From torch's interpolation_mode, padding_mode and align_corners.
SamplerOptions options_from(Arguments modes) {
  constexpr Filter kFilters[] = {Filter::Linear, Filter::Nearest, Filter::Cubic};
  constexpr Padding kPaddings[] = {Padding::Constant, Padding::Border, Padding::Reflection};
  const int64_t codes[] = {modes[0].toInt(), modes[1].toInt()};
  return {{Source::Grid,
           kFilters[decode_option(codes, 0, 2)],
           kPaddings[decode_option(codes, 1, 2)],
           modes[2].toBool(),
           {}},
          /*channels_last=*/false,
          Backend::Auto};
}

// Ours also takes point lists and a batch that broadcasts, for which torch must still raise.
bool torch_takes(int rank, const Tensor& input, const Tensor& grid, const SamplerOptions& options) {
  return input.dim() == rank + 2 && grid.dim() == rank + 2 && input.size(0) == grid.size(0) &&
         (rank == 2 || options.rule.filter != Filter::Cubic || kTorchHasCubicVolumes);
}

Answer forward(int rank, const Tensor& input, const Tensor& grid, const SamplerOptions& options) {
  if (!torch_takes(rank, input, grid, options)) return Outcome::Unsupported;
  return warp(input, grid, {}, options, 0);
}

Answer backward(const Tensor& grad, const Tensor& input, const Tensor& grid,
                const SamplerOptions& options, bool wants_input, bool wants_grid) {
  if (wants_input && wants_grid) {
    const auto [of_input, of_grid] = sample_backward(grad, input, grid, options, 0);
    return {of_input, of_grid};
  }
  // torch returns a tensor for the grid even when none is wanted.
  return {wants_input ? scatter(grad, grid, input.sym_sizes(), options) : Tensor(),
          wants_grid ? coords_gradient(grad, input, grid, options, 0)
                     : at::empty_like(grid, at::MemoryFormat::Contiguous)};
}

template <int Rank>
Answer grid_sampler(Arguments given) {
  return forward(Rank, given[0].toTensor(), given[1].toTensor(), options_from(given.slice(2)));
}

// (grad, input, grid, interpolation_mode, padding_mode, align_corners, output_mask)
Answer grid_sampler_backward(Arguments given) {
  const auto wanted = given[6].toBoolList();
  return backward(given[0].toTensor(), given[1].toTensor(), given[2].toTensor(),
                  options_from(given.slice(3)), wanted[0], wanted[1]);
}

Answer cudnn_grid_sampler(Arguments given) {
  return forward(2, given[0].toTensor(), given[1].toTensor(), kCudnnOptions);
}

// (input, grid, grad)
Answer cudnn_grid_sampler_backward(Arguments given) {
  return backward(given[2].toTensor(), given[0].toTensor(), given[1].toTensor(), kCudnnOptions,
                  /*wants_input=*/true, /*wants_grid=*/true);
}

// Autocast lowers torch's grid and not ours, while checkpointing needs the same type in both runs.
bool may_be_recomputed_in_another_type(const Tensor& theta) {
  return !is_enabled_everywhere() && at::autocast::is_autocast_enabled(theta.device().type()) &&
         at::SavedTensorDefaultHooks::get_hooks().has_value();
}

Answer affine_grid(Arguments given) {
  const Tensor& theta = given[0].toTensor();
  const std::vector<c10::SymInt> size = given[1].toSymIntVector();
  if (size.size() < 4 || theta.dim() != 3 || theta.sym_size(0) != size[0]) {
    return Outcome::Unsupported;
  }
  if (may_be_recomputed_in_another_type(theta)) return Outcome::MayBeRecomputed;
  return make_grid(theta, c10::SymIntArrayRef(size).slice(2), given[2].toBool(), Backend::Auto);
}

Answer affine_grid_backward(Arguments given) {
  return theta_gradient(given[0].toTensor(), given[2].toBool(), Backend::Auto);
}

}  // namespace

std::vector<Replacement> sampling_replacements() {
  constexpr Function kSample = Function::GridSample, kGrid = Function::AffineGrid;
  return {
      {"grid_sampler_2d", kSample, Pass::Forward, grid_sampler<2>, Level::Both},
      {"grid_sampler_3d", kSample, Pass::Forward, grid_sampler<3>, Level::Both},
      {"cudnn_grid_sampler", kSample, Pass::Forward, cudnn_grid_sampler, Level::Both},
      {"grid_sampler_2d_backward", kSample, Pass::Backward, grid_sampler_backward, Level::Both},
      {"grid_sampler_3d_backward", kSample, Pass::Backward, grid_sampler_backward, Level::Both},
      {"cudnn_grid_sampler_backward", kSample, Pass::Backward, cudnn_grid_sampler_backward,
       Level::Both},
      {"affine_grid_generator", kGrid, Pass::Forward, affine_grid, Level::Both},
      // torch takes this one apart before it reaches a device.
      {"affine_grid_generator_backward", kGrid, Pass::Backward, affine_grid_backward,
       Level::Autograd},
  };
}

}  // namespace torch_phi::switching
