#include "ops/resizer.h"

#include <ATen/ops/complex.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>

#include <cmath>

#include "kernels/resize_order.h"
#include "ops/devices.h"
#include "ops/onednn.h"
#include "ops/outputs.h"

namespace torch_phi {
namespace {

using at::Tensor;
using c10::SymIntArrayRef;

constexpr char kOp[] = "interpolate";

ResizeAxis describe_axis(int64_t in, int64_t out, std::optional<double> scale,
                         const ResizeOptions& options) {
  ResizeAxis axis{in, out, 0, options.filter, options.alignment, options.antialias, options.margin};
  in -= 2 * options.margin;
  axis.ratio = static_cast<double>(in) / out;
  if (options.alignment == Alignment::Corners) {
    axis.ratio = out > 1 ? static_cast<double>(in - 1) / (out - 1) : 0;
  } else if (scale && options.filter != ResizeFilter::Area &&
             options.alignment != Alignment::ExactCentres) {
    TORCH_CHECK(scale_gives(in, *scale, out), kOp, ": a scale of ", *scale,
                " does not turn a length of ", in, " into ", out);
    axis.ratio = 1 / *scale;
  } else if (options.filter == ResizeFilter::Coverage) {
    axis.ratio = 1 / (static_cast<double>(out) / in);  // rounded as OpenCV rounds it
  }
  // A spline's coefficients are not its values.
  const bool may_copy = options.filter != ResizeFilter::Spline || axis.in == 1;
  const bool same_pixels = may_copy && in == out && (axis.ratio == 1 || in == 1);
  if (same_pixels) axis = copied_axis(in);
  return axis;
}

Resize describe(c10::IntArrayRef from, c10::IntArrayRef to, c10::ArrayRef<double> scales,
                const ResizeOptions& options) {
  Resize job{};
  job.transposed = options.transposed;
  if (options.transposed) std::swap(from, to);
  const int rank = from.size();
  for (int a = 0; a < kMaxRank; ++a) {
    const int dim = rank - 1 - a;
    const int64_t in = dim >= 0 ? from[dim] : 1, out = dim >= 0 ? to[dim] : 1;
    const bool copied = (options.unchanged == Unchanged::CopyEach && in == out) ||
                        (options.unchanged == Unchanged::CopyIfAll && from == to);
    const bool scaled = dim >= 0 && !scales.empty() && !copied;
    job.axis[a] =
        dim < 0
            ? copied_axis(1)
            : describe_axis(in, out, scaled ? std::optional(scales[dim]) : std::nullopt, options);
  }
  bool grows = false;
  for (int dim = 0; dim < rank; ++dim)
    grows |= scales.empty() ? to[dim] > from[dim] : scales[dim] > 1;
  for (ResizeAxis& axis : job.axis) {
    if (grows && axis.filter == ResizeFilter::Coverage) axis.filter = ResizeFilter::TwoTapCoverage;
  }
  return job;
}

// Along an expanded axis every output is the one pixel that there is.
void collapse_expanded_axes(Resize& job, Tensor& input) {
  for (int a = 0, dim = input.dim() - 1; dim >= 2; ++a, --dim) {
    if (input.stride(dim) != 0 || input.size(dim) == 1) continue;
    input = input.narrow(dim, 0, 1);
    job.axis[a] = repeated_axis(1, job.axis[a].out);
  }
}

// Where pixels lie apart the pass along W comes first, which may take more memory than a copy.
bool can_read_in_place(const Resize& job, const Tensor& input) {
  const int64_t pixel = job.channels_last ? input.size(1) : 1;
  if (pixel > 1 && input.stride(1) != 1) return false;
  // Kernels take the innermost axis that is longer than 1 for W.
  int a = 0;
  while (a + 3 < input.dim() && job.axis[a].in == 1 && job.axis[a].out == 1) ++a;
  const bool is_dense = input.size(-1 - a) == 1 || input.stride(-1 - a) == pixel;
  return is_dense || PHI_TARGET::first_pass_swelling(job) <= 1;
}

// Kernels keep the layout, so a change of layout is made on the smaller side.
void run(Resize job, Tensor input, const Tensor& out, const ResizeOptions& options) {
  if (!options.transposed && options.backend != Backend::Onednn) collapse_expanded_axes(job, input);
  const bool shrinks = input.numel() > out.numel();
  job.channels_last =
      shrinks && input.size(1) > 1 ? is_channels_last(input) : options.channels_last;
  if (!can_read_in_place(job, input)) {
    input = allocate_like(input, input.sym_sizes(), job.channels_last).copy_(input);
  }
  const Tensor target = job.channels_last == options.channels_last
                            ? out
                            : allocate_like(out, out.sym_sizes(), job.channels_last);
  job.input = view_of(input);
  job.output = view_of(target);
  if (options.backend == Backend::Onednn && !options.transposed) {
    onednn::resize(job, input, target);
  } else {
    Device device(input);
    const bool copies = options.filter == ResizeFilter::Nearest && !options.transposed;
    (copies ? device.kernels().resize_nearest : device.kernels().resize)(job, device);
  }
  if (!target.is_same(out)) out.copy_(target);
}

void check(const Tensor& input, SymIntArrayRef size, c10::ArrayRef<double> scales,
           const ResizeOptions& options) {
  const int64_t rank = input.dim() - 2;
  TORCH_CHECK(rank >= 1 && rank <= kMaxRank && static_cast<int64_t>(size.size()) == rank &&
                  (scales.empty() || scales.size() == size.size()),
              kOp, ": input must have 1 to 3 spatial axes, with a size for each, but got shape ",
              input.sym_sizes(), ", size ", size, " and scales ", scales);
  if (options.transposed) check_floating(kOp, "grad", input);
  if (options.filter != ResizeFilter::Nearest || input.is_complex()) check_blendable(kOp, input);
  const SymIntArrayRef own_size = input.sym_sizes().slice(2);
  // As in torch, the area mode alone may have an empty result.
  const int shortest = options.filter == ResizeFilter::Area ? 0 : 1;
  for (int64_t a = 0; a < rank; ++a) {
    const c10::SymInt& length = options.transposed ? size[a] : own_size[a];
    TORCH_CHECK(options.margin == 0 || length > 2 * options.margin, kOp,
                ": the margin leaves no input");
    TORCH_SYM_CHECK(own_size[a]
                        .sym_ge(options.transposed ? shortest : 1)
                        .sym_and(size[a].sym_ge(options.transposed ? 1 : shortest)),
                    kOp, ": input and output sizes must be at least 1 on every axis, but got ",
                    own_size, " and size ", size);
  }
}

Tensor resize_kernel(const Tensor& input, SymIntArrayRef size,
                     std::optional<c10::ArrayRef<double>> given_scales, c10::IntArrayRef encoded) {
  const auto scales = given_scales.value_or(c10::ArrayRef<double>());
  const auto options = ResizeOptions::decode(encoded);
  check(input, size, scales, options);
  Tensor out = allocate_like(input, shape_of(input.sym_size(0), input.sym_size(1), size),
                             options.channels_last);
  if (!has_data(out)) return out;
  if (!has_data(input)) return out.zero_();
  run(describe(input.sizes().slice(2), out.sizes().slice(2), scales, options), input, out, options);
  return out;
}

bool has_fused_argmax(const Tensor& input, const ResizeOptions& options) {
  return is_floating(input.scalar_type()) && options.filter == ResizeFilter::Linear &&
         !options.antialias && !options.transposed;
}

Tensor argmax_kernel(const Tensor& input, SymIntArrayRef size,
                     std::optional<c10::ArrayRef<double>> given_scales, c10::IntArrayRef encoded) {
  const auto scales = given_scales.value_or(c10::ArrayRef<double>());
  const auto options = ResizeOptions::decode(encoded);
  check(input, size, scales, options);
  TORCH_CHECK(has_fused_argmax(input, options),
              "resize_argmax: the kernel takes floating types and the plain linear filter");
  const c10::SymInt channels = input.sym_size(1);
  TORCH_CHECK_INDEX(TORCH_GUARD_OR_TRUE(channels.sym_gt(0)),
                    "resize_argmax: input must have at least one channel");
  Shape shape{input.sym_size(0)};
  shape.append(size.begin(), size.end());
  const Tensor out = allocate(input.options().dtype(at::kLong), shape, false);
  if (!has_data(out)) return out;
  for (const c10::IntArrayRef lengths : {input.sizes().slice(1), out.sizes().slice(1)}) {
    TORCH_CHECK(*std::max_element(lengths.begin(), lengths.end()) <= INT32_MAX,
                "resize_argmax: an axis may be ", INT32_MAX, " long, but got ", lengths);
  }
  // The CPU's table for a long signal is larger than the scores of a few channels.
  constexpr int64_t kLongSignal = 1 << 16, kFewChannels = 8;
  if (input.is_cpu() && input.dim() == 3 && out.size(1) > kLongSignal && channels <= kFewChannels) {
    if (channels == 1) return out.zero_();
    return resize_kernel(input, size, given_scales, encoded).argmax(1);
  }
  Resize job = describe(input.sizes().slice(2), out.sizes().slice(1), scales, options);
  job.input = view_of(input), job.output = view_of(out.unsqueeze(1));
  Device device(input);
  device.kernels().resize_argmax(job, device);
  return out;
}

}  // namespace

ResizeOptions ResizeOptions::decode(c10::IntArrayRef encoded) {
  const ResizeOptions options{decode_option(encoded, 0, ResizeFilter::Spline),
                              decode_option(encoded, 1, Alignment::ExactCentres),
                              decode_option(encoded, 2, true),
                              decode_option(encoded, 3, Unchanged::CopyIfAll),
                              decode_option(encoded, 4, true),
                              decode_option(encoded, 5, Backend::Onednn),
                              decode_option(encoded, 6, true),
                              decode_option(encoded, 7, kWidestMargin)};
  const ResizeFilter filter = options.filter;
  const bool is_spline = filter == ResizeFilter::Spline;
  TORCH_CHECK(filter != ResizeFilter::TwoTapCoverage && (is_spline || options.margin == 0),
              "torch_phi: these options do not go together: ", encoded);
  TORCH_CHECK_VALUE(options.antialias || filter != ResizeFilter::Lanczos, kOp,
                    ": mode 'lanczos' needs antialias=True");
  TORCH_CHECK_VALUE(
      !options.antialias || interpolates(filter), kOp,
      ": antialias=True needs a linear mode, 'bicubic' or 'lanczos', but got a nearest, area "
      "or spline mode");
  TORCH_CHECK_VALUE(interpolates(filter) || is_spline || filter == ResizeFilter::Nearest ||
                        options.alignment == Alignment::Centres,
                    kOp, ": the area modes have only half-pixel centres, but got options ",
                    encoded);
  return options;
}

c10::SymInt scale_length(const c10::SymInt& length, double scale) {
  constexpr double kLimit = 0x1p62;
  TORCH_CHECK(scale > 0 && scale * length.maybe_as_int().value_or(1) < kLimit, kOp,
              ": scale_factor must be positive, and give a length that can exist, but got ", scale);
  if (const auto known = length.maybe_as_int()) return static_cast<int64_t>(*known * scale);
  // Exported programs can store integer arithmetic, but not floor(). A fraction gives the same
  // lengths unless the scale lies far enough below it for a product to round down, as 90 * 0.7
  // does. So the scale may be a quarter of float64's epsilon below it, or one epsilon above.
  constexpr int64_t kLargestDenominator = 1024;
  for (int64_t denominator = 1; denominator <= kLargestDenominator; ++denominator) {
    const double numerator = std::round(scale * denominator);
    const double excess = std::fma(scale, denominator, -numerator) / numerator;
    if (excess < -0x1p-54 || excess > 0x1p-52) continue;
    return length * static_cast<int64_t>(numerator) / denominator;
  }
  return c10::SymInt((c10::SymFloat(length) * scale).toSymNodeImpl()->floor());
}

Tensor resize(const Tensor& input, SymIntArrayRef size, c10::ArrayRef<double> scales,
              const ResizeOptions& options) {
  if (input.is_complex()) {
    return at::complex(resize(at::real(input), size, scales, options),
                       resize(at::imag(input), size, scales, options));
  }
  return dispatch<resize_kernel>("phi::_resize", input, size, unless_empty(scales),
                                 options.encode());
}

Tensor resize_argmax(const Tensor& input, SymIntArrayRef size, c10::ArrayRef<double> scales,
                     const ResizeOptions& options) {
  const Tensor scores = is_constant(input) ? input : input.detach();
  if (!has_fused_argmax(input, options)) return resize(scores, size, scales, options).argmax(1);
  return dispatch<argmax_kernel>("phi::_resize_argmax", scores, size, unless_empty(scales),
                                 options.encode());
}

TORCH_LIBRARY_FRAGMENT(phi, library) {
  define_kernel<argmax_kernel>(
      library,
      "_resize_argmax(Tensor input, SymInt[] size, float[]? scales, int[] options) -> Tensor");
  library.impl("_resize_argmax", c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough());
  define_kernel<resize_kernel>(
      library, "_resize(Tensor input, SymInt[] size, float[]? scales, int[] options) -> Tensor");
}

}  // namespace torch_phi
