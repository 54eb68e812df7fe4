#include "ops/stock.h"

#include <ATen/autocast_mode.h>
#include <ATen/native/ConvUtils.h>

#include "ops/outputs.h"

namespace torch_phi::stock {
namespace {

constexpr Alignment kOrigin = Alignment::Origin, kCentres = Alignment::Centres;
constexpr Resizer kResizers[] = {
    {"upsample_nearest1d", 1, ResizeFilter::Nearest, kOrigin, false, false},
    {"upsample_nearest2d", 2, ResizeFilter::Nearest, kOrigin, false, true},
    {"upsample_nearest3d", 3, ResizeFilter::Nearest, kOrigin, false, false},
    {"_upsample_nearest_exact1d", 1, ResizeFilter::Nearest, kCentres, false, false},
    {"_upsample_nearest_exact2d", 2, ResizeFilter::Nearest, kCentres, false, true},
    {"_upsample_nearest_exact3d", 3, ResizeFilter::Nearest, kCentres, false, false},
    {"upsample_linear1d", 1, ResizeFilter::Linear, kCentres, false, false},
    {"upsample_bilinear2d", 2, ResizeFilter::Linear, kCentres, false, true},
    {"upsample_trilinear3d", 3, ResizeFilter::Linear, kCentres, false, true},
    {"upsample_bicubic2d", 2, ResizeFilter::Cubic, kCentres, false, false},
    {"_upsample_bilinear2d_aa", 2, ResizeFilter::Linear, kCentres, true, true},
    {"_upsample_bicubic2d_aa", 2, ResizeFilter::Cubic, kCentres, true, false},
    {"_upsample_lanczos2d_aa", 2, ResizeFilter::Lanczos, kCentres, true, false},
    {"_upsample_inter_area2d", 2, ResizeFilter::Coverage, kCentres, false, false},
};

const Resizer* find_resizer(int64_t rank, const ResizeOptions& options) {
  const Alignment alignment = options.alignment == kOrigin ? kOrigin : kCentres;
  for (const Resizer& resizer : kResizers) {
    if (resizer.rank == rank && resizer.filter == options.filter &&
        resizer.alignment == alignment && resizer.antialias == options.antialias) {
      return &resizer;
    }
  }
  return nullptr;
}

// Whether a scale that is not `factor` may still give a length of exactly `factor` times `from`.
bool may_round_to(int64_t factor, const c10::SymInt& from, const c10::SymInt& to, double scale) {
  if (scale == factor) return false;
  const auto in = from.maybe_as_int(), out = to.maybe_as_int();
  // Of the lengths that a symbol stands for, 2 has the widest range. Every path agrees on 1.
  return in && out ? *in > 1 && *out == *in * factor : scale > factor && scale < factor + 0.5;
}

}  // namespace

c10::ArrayRef<Resizer> resizers() {
  return kResizers;
}

bool depends_on_path(c10::SymIntArrayRef from, c10::SymIntArrayRef to, c10::ArrayRef<double> scales,
                     const ResizeOptions& options) {
  if (options.alignment == Alignment::Corners || options.filter == ResizeFilter::Area) return false;
  for (size_t a = 0; a < std::min(scales.size(), to.size()); ++a) {
    if (may_round_to(1, from[a], to[a], scales[a])) return true;
    if (options.filter == ResizeFilter::Nearest && may_round_to(2, from[a], to[a], scales[a])) {
      return true;
    }
  }
  return false;
}

at::Tensor resize(const at::Tensor& input, c10::ArrayRef<double> scales,
                  const ResizeOptions& options) {
  const std::string name = c10::str("aten::", find_resizer(scales.size(), options)->name);
  c10::Stack stack{input, c10::IValue()};
  if (interpolates(options.filter)) stack.emplace_back(options.alignment == Alignment::Corners);
  stack.emplace_back(scales);
  c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), "vec").callBoxed(stack);
  return stack[0].toTensor();
}

void check_has_resizer(int64_t rank, const ResizeOptions& options) {
  if (find_resizer(rank, options) || options.filter == ResizeFilter::Area) return;
  TORCH_CHECK_VALUE(!options.antialias, "interpolate: torch has antialias=True only for ",
                    "'bilinear', 'bicubic' and 'lanczos', and an input with 4 axes");
  TORCH_CHECK_VALUE(rank != 2, "interpolate: mode 'lanczos' needs antialias=True");
  TORCH_CHECK_NOT_IMPLEMENTED(false, "interpolate: torch has this mode only for an input with 4 ",
                              "axes, but it has ", rank + 2);
}

bool resizes_channels_last(const at::Tensor& input, ResizeFilter filter) {
  const bool is_area = filter == ResizeFilter::Area;
  // torch pools a signal as an image of height 1, and a volume always into a contiguous result.
  if (is_area && input.dim() == 5) return false;
  const at::Tensor image = is_area && input.dim() == 3 ? input.unsqueeze(-2) : input;
  return suggests_channels_last(image);
}

bool convolves_channels_last(const at::Tensor& input, const at::Tensor& weight,
                             const ConvOptions& options) {
  // A signal is made contiguous, and then taken for an image with one row.
  if (options.rank() == 1) {
    return weight.sym_stride(1) == 1 && suggests_channels_last(weight.unsqueeze(2));
  }
  if (!suggests_channels_last(input) && !suggests_channels_last(weight)) return false;
  if (options.rank() == 2) return true;
  // Only some of torch's kernels keep a volume's layout.
  if (input.dim() != 5 || input.scalar_type() == at::kDouble) return false;
  PerAxis output_padding;
  for (int a = 0; a < kMaxRank; ++a)
    output_padding.push_back(std::max<int64_t>(options.before[a] - options.after[a], 0));
  const auto backend = at::native::select_conv_backend(
      input, weight, std::nullopt, c10::fromIntArrayRefSlow(options.stride),
      c10::fromIntArrayRefSlow(options.before), c10::fromIntArrayRefSlow(options.dilation),
      /*transposed=*/true, c10::fromIntArrayRefSlow(output_padding), options.groups, std::nullopt);
  return at::native::_determine_backend_memory_format(input, weight, backend) !=
         at::MemoryFormat::Contiguous;
}

bool is_autocast(const at::Tensor& tensor) {
  const c10::DeviceType device = tensor.device().type();
  return at::autocast::is_autocast_available(device) && at::autocast::is_autocast_enabled(device) &&
         at::autocast::is_eligible(tensor, device);
}

at::Tensor autocast_for_resize(const at::Tensor& input, ResizeFilter filter) {
  if (!is_autocast(input)) return input;
  const bool widened = input.is_cuda()
                           ? filter != ResizeFilter::Area && filter != ResizeFilter::Lanczos
                           : filter == ResizeFilter::Area && input.dim() == 5;
  return widened ? input.to(at::kFloat) : input;
}

at::Tensor autocast_for_sampling(const at::Tensor& input, const at::Tensor& grid) {
  if (!is_autocast(input)) return input;
  const bool widened = !input.is_cuda() || grid.scalar_type() == at::kFloat;
  return widened ? input.to(at::kFloat) : input;
}

}  // namespace torch_phi::stock
