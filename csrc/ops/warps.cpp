// grid_sampler and the three warps: four sources of coordinates for the one sampler.
#include <ATen/ops/complex.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>

#include "ops/outputs.h"
#include "ops/sampler.h"
#include "ops/splines.h"
#include "ops/stock.h"

namespace torch_phi {
namespace {

using at::Tensor;

using Fills = std::optional<c10::ArrayRef<double>>;

struct Mode {
  Filter filter;
  bool prefilters;
};

// A public call's options. A list of one fill stands for all channels.
struct Request {
  SamplerOptions options;
  Fill fill;
  bool prefilters;

  Request(Source source, const Tensor& input, std::string_view mode_name,
          std::string_view padding_mode, bool align_corners, double one_fill, Fills fills)
      : options{{source, {}, {}, align_corners, {}}, is_channels_last(input), Backend::Auto},
        fill(one_fill) {
    constexpr Named<Mode> kModes[] = {{"bilinear", {Filter::Linear, false}},
                                      {"nearest", {Filter::Nearest, false}},
                                      {"bicubic", {Filter::Cubic, false}},
                                      {"bspline", {Filter::Spline, true}},
                                      {"bspline-coefficients", {Filter::Spline, false}},
                                      {"label", {Filter::Label, false}}};
    constexpr Named<Padding> kPaddings[] = {{"zeros", Padding::Constant},
                                            {"border", Padding::Border},
                                            {"reflection", Padding::Reflection},
                                            {"circular", Padding::Circular},
                                            {"constant", Padding::Constant}};
    const char* op = options.op_name();
    const Mode mode = parse_choice(op, "mode", mode_name, kModes);
    options.rule.filter = mode.filter, prefilters = mode.prefilters;
    options.rule.padding = parse_choice(op, "padding_mode", padding_mode, kPaddings);
    if (fills) {
      TORCH_CHECK_VALUE(!fills->empty() && one_fill == 0, op,
                        ": fill must be one value, or one for each channel");
      fill = fills->size() == 1 ? Fill(fills->front()) : Fill(0, *fills);
    }
    for (const double value : fills.value_or(one_fill)) {
      TORCH_CHECK_VALUE(value == 0 || padding_mode == "constant", op, ": fill=", value,
                        " needs padding_mode='constant', but got '", padding_mode, "'");
    }
  }

  Tensor run(const Tensor& input, const Tensor& coords, c10::SymIntArrayRef size = {}) const {
    return warp(input, coords, size, options, fill, prefilters);
  }
};

// With `AsStock`, the result is contiguous and follows autocast, as torch's does.
template <bool AsStock>
Tensor grid_sampler(const Tensor& input, const Tensor& grid, std::string_view mode,
                    std::string_view padding_mode, std::optional<bool> align_corners, double fill,
                    bool pixel_coords, std::string_view backend, Fills fills) {
  Request request(pixel_coords ? Source::Pixels : Source::Grid, input, mode, padding_mode,
                  align_corners.value_or(false), fill, fills);
  request.options.backend = parse_backend("grid_sample", backend, Backend::Cudnn);
  request.options.channels_last &= !AsStock;
  return request.run(AsStock ? stock::autocast_for_sampling(input, grid) : input, grid);
}

template <Source Kind>
Tensor matrix_warp(const Tensor& input, const Tensor& matrix, at::OptionalSymIntArrayRef size,
                   std::string_view mode, std::string_view padding_mode,
                   std::optional<bool> align_corners, double fill, bool pixel_coords,
                   bool antialias, Fills fills) {
  Request request(Kind, input, mode, padding_mode, align_corners.value_or(false), fill, fills);
  const char* op = request.options.op_name();
  request.options.rule.matrix_in_pixels = pixel_coords;
  request.options.rule.antialias = antialias;
  TORCH_CHECK_VALUE(!antialias || mode == "bilinear" || mode == "bicubic", op,
                    ": antialias=True needs mode 'bilinear' or 'bicubic', but got '", mode, "'");
  TORCH_CHECK_VALUE(is_floating(matrix.scalar_type()), op,
                    Kind == Source::Affine ? ": theta" : ": matrix", " must be ", kFloatingTypes,
                    ", but got ", matrix.scalar_type());
  for (const c10::SymInt& length : size.value_or(c10::SymIntArrayRef{})) {
    TORCH_CHECK_VALUE(TORCH_GUARD_OR_TRUE(length.sym_gt(0)), op,
                      ": size must be at least 1 on every axis, but got ", *size);
  }
  const auto own_size = input.sym_sizes().slice(std::min<int64_t>(input.dim(), 2));
  return request.run(input, matrix, size.value_or(own_size));
}

Tensor flow_warp(const Tensor& input, const Tensor& flow, std::string_view mode,
                 std::string_view padding_mode, double fill, Fills fills) {
  return Request(Source::Flow, input, mode, padding_mode, false, fill, fills).run(input, flow);
}

}  // namespace

Tensor warp(const Tensor& input, const Tensor& coords, c10::SymIntArrayRef size,
            SamplerOptions options, const Fill& fill, bool prefilters) {
  if (input.is_complex()) {
    return at::complex(warp(at::real(input), coords, size, options, fill, prefilters),
                       warp(at::imag(input), coords, size, options, 0, prefilters));
  }
  if (!prefilters) return sample(input, coords, size, options, fill);
  const auto [values, margin] = spline_coefficients(options.op_name(), input, options.rule, fill);
  options.rule.margin = margin;
  return rounded_to(sample(values, coords, size, options, fill), input.scalar_type());
}

TORCH_LIBRARY_FRAGMENT(phi, library) {
  const std::string of_grid =
      "(Tensor input, Tensor grid, str mode='bilinear', str padding_mode='zeros', "
      "bool? align_corners=None, float fill=0.0, bool pixel_coords=False, str backend='auto'";
  const std::string of_matrix =
      ", SymInt[]? size=None, str mode='bilinear', str padding_mode='zeros', "
      "bool? align_corners=False, float fill=0.0, bool pixel_coords=False, bool antialias=False";
  const std::string fills = ", float[]? fills=None) -> Tensor";
  define_composite<grid_sampler<false>>(library, "grid_sampler" + of_grid + fills);
  define_autocasting_composite<grid_sampler<true>>(library,
                                                   "_grid_sampler_as_stock" + of_grid + fills);
  define_composite<matrix_warp<Source::Affine>>(
      library, "affine_warp(Tensor input, Tensor theta" + of_matrix + fills);
  define_composite<matrix_warp<Source::Projective>>(
      library, "perspective_warp(Tensor input, Tensor matrix" + of_matrix + fills);
  define_composite<flow_warp>(library,
                              "flow_warp(Tensor input, Tensor flow, str mode='bilinear', "
                              "str padding_mode='zeros', float fill=0.0" +
                                  fills);
}

}  // namespace torch_phi
