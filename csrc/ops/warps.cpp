// grid_sampler, affine_warp and flow_warp: three sources of coordinates for the one sampler.
#include <ATen/ops/complex.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>

#include "ops/outputs.h"
#include "ops/sampler.h"
#include "ops/stock.h"

namespace torch_phi {
namespace {

using at::Tensor;

SamplerOptions parse_options(Source source, const Tensor& input, std::string_view mode,
                             std::string_view padding_mode, bool align_corners, double fill) {
  constexpr Named<Filter> kModes[] = {
      {"bilinear", Filter::Linear}, {"nearest", Filter::Nearest}, {"bicubic", Filter::Cubic}};
  constexpr Named<Padding> kPaddings[] = {{"zeros", Padding::Constant},
                                          {"border", Padding::Border},
                                          {"reflection", Padding::Reflection},
                                          {"circular", Padding::Circular},
                                          {"constant", Padding::Constant}};
  SamplerOptions options{
      {source, {}, {}, align_corners, {}}, is_channels_last(input), Backend::Auto};
  const char* op = options.op_name();
  options.rule.filter = parse_choice(op, "mode", mode, kModes);
  options.rule.padding = parse_choice(op, "padding_mode", padding_mode, kPaddings);
  TORCH_CHECK_VALUE(fill == 0 || padding_mode == "constant", op, ": fill=", fill,
                    " needs padding_mode='constant', but got '", padding_mode, "'");
  return options;
}

template <bool AsStock>
Tensor grid_sampler(const Tensor& input, const Tensor& grid, std::string_view mode,
                    std::string_view padding_mode, std::optional<bool> align_corners, double fill,
                    bool pixel_coords, std::string_view backend) {
  SamplerOptions options = parse_options(pixel_coords ? Source::Pixels : Source::Grid, input, mode,
                                         padding_mode, align_corners.value_or(false), fill);
  options.backend = parse_backend(options.op_name(), backend, Backend::Cudnn);
  options.channels_last &= !AsStock;
  return warp(AsStock ? stock::autocast_for_sampling(input, grid) : input, grid, {}, options, fill);
}

Tensor affine_warp(const Tensor& input, const Tensor& theta, at::OptionalSymIntArrayRef size,
                   std::string_view mode, std::string_view padding_mode,
                   std::optional<bool> align_corners, double fill) {
  const auto options =
      parse_options(Source::Affine, input, mode, padding_mode, align_corners.value_or(false), fill);
  TORCH_CHECK_VALUE(is_floating(theta.scalar_type()), "affine_warp: theta must be ", kFloatingTypes,
                    ", but got ", theta.scalar_type());
  for (const c10::SymInt& length : size.value_or(c10::SymIntArrayRef{})) {
    TORCH_CHECK_VALUE(TORCH_GUARD_OR_TRUE(length.sym_gt(0)),
                      "affine_warp: size must be at least 1 on every axis, but got ", *size);
  }
  const auto own_size = input.sym_sizes().slice(std::min<int64_t>(input.dim(), 2));
  return warp(input, theta, size.value_or(own_size), options, fill);
}

Tensor flow_warp(const Tensor& input, const Tensor& flow, std::string_view mode,
                 std::string_view padding_mode, double fill) {
  return warp(input, flow, {}, parse_options(Source::Flow, input, mode, padding_mode, false, fill),
              fill);
}

}  // namespace

Tensor warp(const Tensor& input, const Tensor& coords, c10::SymIntArrayRef size,
            const SamplerOptions& options, double fill) {
  if (!input.is_complex()) return sample(input, coords, size, options, fill);
  return at::complex(sample(at::real(input), coords, size, options, fill),
                     sample(at::imag(input), coords, size, options, 0));
}

TORCH_LIBRARY_FRAGMENT(phi, library) {
  const std::string signature =
      "(Tensor input, Tensor grid, str mode='bilinear', str padding_mode='zeros', "
      "bool? align_corners=None, float fill=0.0, bool pixel_coords=False, str backend='auto') -> "
      "Tensor";
  define_composite<grid_sampler<false>>(library, "grid_sampler" + signature);
  define_autocasting_composite<grid_sampler<true>>(library, "_grid_sampler_as_stock" + signature);
  define_composite<affine_warp>(
      library,
      "affine_warp(Tensor input, Tensor theta, SymInt[]? size=None, str mode='bilinear', "
      "str padding_mode='zeros', bool? align_corners=False, float fill=0.0) -> Tensor");
  define_composite<flow_warp>(library,
                              "flow_warp(Tensor input, Tensor flow, str mode='bilinear', "
                              "str padding_mode='zeros', float fill=0.0) -> Tensor");
}

}  // namespace torch_phi
