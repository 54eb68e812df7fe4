// interpolate: torch's ways to name a size and a mode.
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/full.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>
#include <ATen/ops/stack.h>

#include "ops/outputs.h"
#include "ops/resizer.h"
#include "ops/splines.h"
#include "ops/stock.h"

namespace torch_phi {
namespace {

using at::Tensor;

constexpr char kOp[] = "interpolate";

// What the filter is applied to.
enum class Values { Pixels, SplineCoefficients, Labels };

struct Mode {
  ResizeFilter filter;
  Alignment alignment;
  int64_t rank;  // 0 for any
  Values values = Values::Pixels;
};

constexpr Named<Mode> kModes[] = {
    {"nearest", {ResizeFilter::Nearest, Alignment::Origin, 0}},
    {"nearest-exact", {ResizeFilter::Nearest, Alignment::Centres, 0}},
    {"linear", {ResizeFilter::Linear, Alignment::Centres, 1}},
    {"bilinear", {ResizeFilter::Linear, Alignment::Centres, 2}},
    {"trilinear", {ResizeFilter::Linear, Alignment::Centres, 3}},
    {"bicubic", {ResizeFilter::Cubic, Alignment::Centres, 0}},
    {"lanczos", {ResizeFilter::Lanczos, Alignment::Centres, 0}},
    {"area", {ResizeFilter::Area, Alignment::Centres, 0}},
    {"inter-area", {ResizeFilter::Coverage, Alignment::Centres, 0}},
    {"bspline", {ResizeFilter::Spline, Alignment::Centres, 0, Values::SplineCoefficients}},
    {"bspline-coefficients", {ResizeFilter::Spline, Alignment::Centres, 0}},
    {"label", {ResizeFilter::Linear, Alignment::Centres, 0, Values::Labels}},
};

Mode parse_mode(std::string_view name, int64_t rank, std::optional<bool> align_corners) {
  const Named<Mode>* found = find_choice(name, kModes);
  TORCH_CHECK_NOT_IMPLEMENTED(found, kOp, ": mode must be ", list_names(kModes), ", but got '",
                              name, "'");
  Mode mode = found->value;
  TORCH_CHECK_VALUE(
      interpolates(mode.filter) || mode.filter == ResizeFilter::Spline || !align_corners, kOp,
      ": align_corners must be None with mode '", name,
      "'; it applies to the linear modes, 'bicubic', the splines and 'label'");
  TORCH_CHECK_NOT_IMPLEMENTED(rank >= 1 && rank <= kMaxRank, kOp,
                              ": input must have 3, 4 or 5 axes, but has ", rank + 2);
  TORCH_CHECK_NOT_IMPLEMENTED(mode.rank == 0 || mode.rank == rank, kOp, ": mode '", name,
                              "' needs an input with ", mode.rank + 2, " axes, but it has ",
                              rank + 2);
  if (align_corners.value_or(false)) {
    TORCH_CHECK_VALUE(mode.filter != ResizeFilter::Lanczos, kOp,
                      ": mode 'lanczos' needs align_corners=False");
    mode.alignment = Alignment::Corners;
  }
  return mode;
}

Tensor resize_through_spline(const Tensor& input, c10::SymIntArrayRef size,
                             c10::ArrayRef<double> scales, ResizeOptions options) {
  if (input.is_complex()) {
    return at::complex(resize_through_spline(at::real(input), size, scales, options),
                       resize_through_spline(at::imag(input), size, scales, options));
  }
  const SamplingRule border{Source::Grid, Filter::Spline, Padding::Border, false, {}};
  const auto [values, margin] = spline_coefficients(kOp, input, border, 0);
  options.margin = margin;
  return rounded_to(resize(values, size, scales, options), input.scalar_type());
}

// A vote is not separable, so the sampler takes it.
Tensor resize_labels(const Tensor& input, c10::SymIntArrayRef size, c10::ArrayRef<double> scales,
                     const ResizeOptions& options) {
  check_labels(kOp, input);
  TORCH_CHECK_VALUE(!options.antialias && options.backend != Backend::Onednn, kOp,
                    ": mode 'label' has neither antialias nor backend='onednn'");
  check_image_shape(kOp, input.sym_sizes());
  const auto number = [&](const at::Scalar& value) {
    return at::full({}, value, input.options().dtype(at::kDouble));
  };
  const bool aligned = options.alignment == Alignment::Corners;
  std::vector<Tensor> ratios;
  for (size_t a = size.size(); a-- > 0;) {
    const c10::SymInt in = input.sym_size(a + 2), out = size[a];
    TORCH_SYM_CHECK(out.sym_ge(1), kOp, ": output sizes must be at least 1, but got ", size);
    const bool is_scaled = !scales.empty() && !aligned && !TORCH_GUARD_OR_FALSE(in.sym_eq(out));
    ratios.push_back(is_scaled ? number(1 / scales[a])
                               : number(in - aligned) / number((out - aligned).max(1)));
  }
  const Tensor ratio = at::stack(ratios);
  const Tensor first = (ratio - 1) * (aligned ? 0 : 0.5);
  SamplerOptions sampler{{Source::Affine, Filter::Label, Padding::Border, false, {}},
                         options.channels_last,
                         Backend::Auto};
  sampler.rule.matrix_in_pixels = true;
  return sample(input, at::cat({ratio.diag_embed(), first.unsqueeze(1)}, 1).unsqueeze(0), size,
                sampler, 0);
}

// `Finish` is resize or resize_argmax. With `AsStock`, modes, layouts and autocast are torch's.
template <bool AsStock, auto Finish = resize>
Tensor interpolate(const Tensor& input, at::OptionalSymIntArrayRef size,
                   std::optional<c10::ArrayRef<double>> scale_factor, std::string_view mode_name,
                   std::optional<bool> align_corners, std::optional<bool> recompute_scale_factor,
                   bool antialias, std::string_view backend) {
  const int64_t rank = input.dim() - 2;
  const bool recompute = recompute_scale_factor.value_or(false);
  TORCH_CHECK_VALUE(size.has_value() != scale_factor.has_value(), kOp,
                    ": give exactly one of size and scale_factor");
  TORCH_CHECK_VALUE(!size || !recompute, kOp,
                    ": recompute_scale_factor=True needs scale_factor, but got size");
  const int64_t given = size ? size->size() : scale_factor->size();
  TORCH_CHECK_VALUE(given == std::max<int64_t>(rank, 0), kOp, ": ", size ? "size" : "scale_factor",
                    " must have one entry for each spatial axis of input, whose shape is ",
                    input.sym_sizes(), ", but has ", given);
  const Mode mode = parse_mode(mode_name, rank, align_corners);

  Shape lengths;
  for (int64_t a = 0; a < rank; ++a) {
    lengths.push_back(size ? (*size)[a] : scale_length(input.sym_size(a + 2), (*scale_factor)[a]));
  }
  const ResizeOptions options{
      mode.filter,
      mode.alignment,
      antialias,
      rule_for_unchanged_axes(mode.filter, antialias, input.scalar_type()),
      AsStock ? stock::resizes_channels_last(input, mode.filter) : is_channels_last(input),
      parse_backend(kOp, backend, Backend::Onednn)};
  const auto scales = size || recompute ? c10::ArrayRef<double>() : *scale_factor;
  TORCH_CHECK_NOT_IMPLEMENTED(!AsStock || mode.values == Values::Pixels, kOp,
                              ": torch has no mode '", mode_name, "'");
  if (mode.values == Values::Labels) return resize_labels(input, lengths, scales, options);
  if (mode.values == Values::SplineCoefficients)
    return resize_through_spline(input, lengths, scales, options);
  if (!AsStock) return Finish(input, lengths, scales, options);
  stock::check_has_resizer(rank, options);
  if (stock::depends_on_path(input.sym_sizes().slice(2), lengths, scales, options)) {
    const Tensor resized = stock::resize(input, scales, options);
    return Finish == resize ? resized : resized.argmax(1);
  }
  return Finish(stock::autocast_for_resize(input, mode.filter), lengths, scales, options);
}

Tensor interpolate_argmax(const Tensor& input, c10::SymIntArrayRef size, std::string_view mode,
                          std::optional<bool> align_corners) {
  TORCH_CHECK_VALUE(mode == "linear" || mode == "bilinear" || mode == "trilinear",
                    "resize_argmax: mode must be 'linear', 'bilinear' or 'trilinear', but got '",
                    mode, "'");
  return interpolate<false, resize_argmax>(input, size, {}, mode, align_corners, {}, false, "auto");
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(phi, library) {
  const std::string signature =
      "(Tensor input, SymInt[]? size=None, float[]? scale_factor=None, str mode='nearest', "
      "bool? align_corners=None, bool? recompute_scale_factor=None, bool antialias=False, "
      "str backend='auto') -> Tensor";
  define_composite<interpolate<false>>(library, "interpolate" + signature);
  define_autocasting_composite<interpolate<true>>(library, "_interpolate_as_stock" + signature);
  define_autocasting_composite<interpolate<true, resize_argmax>>(
      library, "_interpolate_argmax_as_stock" + signature);
  define_composite<interpolate_argmax>(library,
                                       "resize_argmax(Tensor input, SymInt[] size, str "
                                       "mode='bilinear', bool? align_corners=None) -> Tensor");
}

}  // namespace torch_phi
