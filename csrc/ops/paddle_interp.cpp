// bilinear_interp and nearest_interp: Paddle's kernel form of resizing.
#include <cmath>

#include "ops/outputs.h"
#include "ops/resizer.h"

namespace torch_phi {
namespace {

using at::Tensor;

struct SizeArguments {
  const std::optional<Tensor>& out_size;
  const std::optional<std::vector<Tensor>>& size_tensor;
  const std::optional<Tensor>& scale_tensor;
  c10::ArrayRef<double> scale;
  c10::SymInt out_dhw[3];
};

struct Target {
  Shape size;
  std::vector<double> scales;  // empty unless they gave the size
};

// A size or scale may be a tensor, and then has to be read on the host.
std::vector<at::Scalar> values_of(const Tensor& tensor) {
  const Tensor flat = tensor.reshape({-1});
  std::vector<at::Scalar> values;
  for (int64_t i = 0; i < flat.size(0); ++i) values.push_back(flat.select(0, i).item());
  return values;
}

void append_lengths(const char* op, const char* name, const Tensor& tensor, Shape& size) {
  TORCH_CHECK(at::isIntegralType(tensor.scalar_type(), false), op, ": ", name,
              " must hold integers, but got ", tensor.scalar_type());
  TORCH_CHECK(tensor.numel() <= 3, op, ": ", name, " must have at most 3 entries, but has ",
              tensor.numel());
  for (const at::Scalar& value : values_of(tensor)) size.push_back(value.toSymInt());
}

Target from_scales(const char* op, const char* name, std::vector<double> scales,
                   c10::SymIntArrayRef own_size) {
  if (scales.size() == 1) scales.resize(own_size.size(), scales[0]);
  TORCH_CHECK(scales.size() == own_size.size(), op, ": ", name, " must have 1 or ", own_size.size(),
              " entries, but has ", scales.size());
  Target target{{}, scales};
  for (size_t a = 0; a < scales.size(); ++a) {
    // With so few bits the float32 product is exact, and a symbolic length can stay symbolic.
    if (!own_size[a].maybe_as_int() && std::fmod(scales[a] * 64, 1) == 0) {
      target.size.push_back(scale_length(own_size[a], scales[a]));
      continue;
    }
    const float length = static_cast<float>(own_size[a].guard_int(__FILE__, __LINE__)) *
                         static_cast<float>(scales[a]);
    TORCH_CHECK(length >= 1 && length < 0x1p62f, op, ": ", name,
                " must give lengths of at least 1 that can exist, but got ", scales[a],
                " for a length of ", own_size[a]);
    target.size.push_back(static_cast<int64_t>(length));
  }
  return target;
}

// The first that is given wins.
Target resolve_size(const char* op, const SizeArguments& given, c10::SymIntArrayRef own_size) {
  const size_t rank = own_size.size();
  Target target;
  const char* name = "out_d, out_h and out_w";
  if (given.size_tensor && !given.size_tensor->empty()) {
    name = "size_tensor";
    for (const Tensor& entry : *given.size_tensor) {
      TORCH_CHECK(entry.numel() == 1, op, ": each tensor in size_tensor must have one element, ",
                  "but got shape ", entry.sym_sizes());
      append_lengths(op, name, entry, target.size);
    }
  } else if (given.out_size) {
    name = "out_size";
    append_lengths(op, name, *given.out_size, target.size);
  } else if (given.scale_tensor) {
    TORCH_CHECK(given.scale_tensor->numel() <= 3, op, ": scale_tensor must have 1 or ", rank,
                " entries, but has ", given.scale_tensor->numel());
    std::vector<double> scales;
    for (const at::Scalar& value : values_of(*given.scale_tensor))
      scales.push_back(value.toDouble());
    return from_scales(op, "scale_tensor", scales, own_size);
  } else if (!given.scale.empty()) {
    return from_scales(op, "scale", given.scale.vec(), own_size);
  } else {
    for (size_t a = 0; a < 3; ++a) {
      if (a + rank >= 3 || given.out_dhw[a] > 0) target.size.push_back(given.out_dhw[a]);
    }
  }
  TORCH_CHECK(target.size.size() == rank, op, ": ", name, " must give one length for each of the ",
              rank, " spatial axes, but got ", c10::SymIntArrayRef(target.size));
  for (const c10::SymInt& length : target.size) {
    TORCH_SYM_CHECK(length.sym_ge(1), op, ": ", name, " must give lengths of at least 1, but got ",
                    c10::SymIntArrayRef(target.size));
  }
  return target;
}

template <ResizeFilter Filter>
Tensor interp(const Tensor& x, const std::optional<Tensor>& out_size,
              std::optional<std::vector<Tensor>> size_tensor,
              const std::optional<Tensor>& scale_tensor, std::string_view data_layout,
              c10::SymInt out_d, c10::SymInt out_h, c10::SymInt out_w, c10::ArrayRef<double> scale,
              bool align_corners, int64_t align_mode, std::string_view backend) {
  const char* op = Filter == ResizeFilter::Linear ? "bilinear_interp" : "nearest_interp";
  constexpr Named<bool> kLayouts[] = {{"NCW", false}, {"NCHW", false}, {"NCDHW", false},
                                      {"NWC", true},  {"NHWC", true},  {"NDHWC", true}};
  const bool channels_at_end = parse_choice(op, "data_layout", data_layout, kLayouts);
  TORCH_CHECK(x.dim() >= 3 && x.dim() <= 5, op, ": x must have 3, 4 or 5 axes, but has shape ",
              x.sym_sizes());
  TORCH_CHECK_VALUE(align_mode == 0 || align_mode == 1, op, ": align_mode must be 0 or 1, but got ",
                    align_mode);
  const Tensor input = channels_at_end ? x.movedim(-1, 1) : x;
  const Target target =
      resolve_size(op, {out_size, size_tensor, scale_tensor, scale, {out_d, out_h, out_w}},
                   input.sym_sizes().slice(2));
  const Alignment alignment = align_corners     ? Alignment::Corners
                              : align_mode == 1 ? Alignment::Origin
                                                : Alignment::ExactCentres;
  const Tensor out = resize(
      input, target.size, target.scales,
      {Filter, alignment, false, Unchanged::CopyIfAll, channels_at_end || is_channels_last(input),
       parse_backend(op, backend, Backend::Onednn)});
  return channels_at_end ? out.movedim(1, -1) : out;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(phi, library) {
  const std::string signature =
      "(Tensor x, Tensor? out_size=None, Tensor[]? size_tensor=None, Tensor? scale_tensor=None, "
      "str data_layout='NCHW', SymInt out_d=-1, SymInt out_h=-1, SymInt out_w=-1, "
      "float[] scale=[], bool align_corners=False, int align_mode=0, str backend='auto') -> Tensor";
  define_composite<interp<ResizeFilter::Linear>>(library, "bilinear_interp" + signature);
  define_composite<interp<ResizeFilter::Nearest>>(library, "nearest_interp" + signature);
}

}  // namespace torch_phi
