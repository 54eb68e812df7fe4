#include "ops/conv_options.h"

#include <ATen/ops/constant_pad_nd.h>

namespace torch_phi {
namespace {

using at::Tensor;
using c10::IntArrayRef;

// An encoded list holds (H, W) for each of stride, dilation, before and after, and then these.
// A volume's depth takes one entry for each of the same four.
constexpr size_t kGroupsEntry = 8, kActivationEntry = 9, kLayoutEntry = 10, kBackendEntry = 11,
                 kDepthEntries = 12;
constexpr const char* kAxisNames[] = {"(L)", "(H, W)", "(D, H, W)"};

PerAxis for_each_axis(int64_t rank, const char* name, IntArrayRef values) {
  TORCH_CHECK(values.size() == 1 || static_cast<int64_t>(values.size()) == rank, conv_name(rank),
              ": ", name, " must be one number or ", kAxisNames[rank - 1], ", but got ", values);
  return values.size() == 1 ? PerAxis(rank, values[0]) : PerAxis(values.begin(), values.end());
}

void check_ranges(const ConvOptions& options) {
  const char* op = options.op_name();
  const auto check = [&](const char* name, IntArrayRef values, int64_t least) {
    for (const int64_t value : values) {
      TORCH_CHECK(value >= least && value <= INT32_MAX, op, ": ", name, " must be from ", least,
                  " to ", INT32_MAX, ", but got ", values);
    }
  };
  check("stride", options.stride, 1);
  check("dilation", options.dilation, 1);
  check("padding", options.before, 0);
  check("padding", options.after, -INT32_MAX);
  TORCH_CHECK(options.groups >= 1, op, ": groups must be at least 1, but got ", options.groups);
}

}  // namespace

const char* conv_name(int64_t rank) {
  return rank == 1 ? "conv_transpose1d" : rank == 3 ? "conv_transpose3d" : "conv_transpose2d";
}

c10::SmallVector<int64_t, 16> ConvOptions::encode() const {
  c10::SmallVector<int64_t, 16> encoded;
  for (const PerAxis* values : {&stride, &dilation, &before, &after}) {
    // A signal is stored as an image with one row.
    const int64_t neutral = values == &stride || values == &dilation ? 1 : 0;
    encoded.append({rank() > 1 ? (*values)[rank() - 2] : neutral, values->back()});
  }
  encoded.append({groups, int64_t(activation), int64_t{channels_last}, int64_t(backend)});
  if (rank() == 3) encoded.append({stride[0], dilation[0], before[0], after[0]});
  return encoded;
}

ConvOptions ConvOptions::decode(IntArrayRef encoded, const Tensor& weight) {
  const int64_t rank = weight.dim() - 2;
  TORCH_CHECK(rank >= 1 && rank <= kMaxRank,
              "torch_phi: a weight must have 3 to 5 axes, but got shape ", weight.sym_sizes());
  TORCH_CHECK(encoded.size() > (rank == 3 ? kDepthEntries + 3 : kGroupsEntry),
              "torch_phi: options must reach the ", rank == 3 ? "depth's padding" : "groups",
              ", but is ", encoded);
  const auto values = [&](size_t field) {
    const int64_t all[] = {rank == 3 ? encoded[kDepthEntries + field] : 0, encoded[2 * field],
                           encoded[2 * field + 1]};
    return PerAxis(all + kMaxRank - rank, all + kMaxRank);
  };
  const ConvOptions options{values(0),
                            values(1),
                            values(2),
                            values(3),
                            encoded[kGroupsEntry],
                            decode_option(encoded, kActivationEntry, Activation::Sigmoid),
                            decode_option(encoded, kLayoutEntry, true),
                            decode_option(encoded, kBackendEntry, Backend::Native)};
  check_ranges(options);
  return options;
}

ConvOptions ConvOptions::parse(int64_t rank, IntArrayRef stride, IntArrayRef padding,
                               IntArrayRef output_padding, int64_t groups, IntArrayRef dilation,
                               std::optional<std::string_view> activation) {
  constexpr Named<Activation> kActivations[] = {
      {"relu", Activation::Relu}, {"tanh", Activation::Tanh}, {"sigmoid", Activation::Sigmoid}};
  constexpr const char* kSides[] = {"(left, right)", "(top, bottom, left, right)",
                                    "(front, back, top, bottom, left, right)"};
  const char* op = conv_name(rank);
  ConvOptions options{};
  options.stride = for_each_axis(rank, "stride", stride);
  options.dilation = for_each_axis(rank, "dilation", dilation);
  options.groups = groups;
  if (activation) options.activation = parse_choice(op, "activation", *activation, kActivations);
  const int64_t sides = padding.size();
  TORCH_CHECK((sides == 1 || sides == rank || sides == 2 * rank) &&
                  *std::min_element(padding.begin(), padding.end()) >= 0,
              op, ": padding must be one number, ", kAxisNames[rank - 1], " or ", kSides[rank - 1],
              ", none of them negative, but got ", padding);
  // The first and last of an axis's entries: one that all share, one of its own, or a pair.
  for (int64_t a = 0; a < rank; ++a) {
    options.before.push_back(padding[a * sides / rank]);
    options.after.push_back(padding[((a + 1) * sides - 1) / rank]);
  }
  check_ranges(options);
  const PerAxis extra = for_each_axis(rank, "output_padding", output_padding);
  for (int64_t a = 0; a < rank; ++a) {
    TORCH_CHECK(extra[a] >= 0 && extra[a] < std::max(options.stride[a], options.dilation[a]), op,
                ": output_padding must be at least 0, and less than stride or dilation, but got ",
                output_padding, " with stride ", stride, " and dilation ", dilation);
    options.after[a] -= extra[a];
  }
  return options;
}

AtenGeometry::AtenGeometry(const ConvOptions& options)
    : padding(options.rank()), output_padding(options.rank()) {
  bool is_exact = true;
  for (int64_t a = options.rank() - 1; a >= 0; --a) {
    const int64_t before = options.before[a], after = options.after[a];
    const bool suits_aten = before >= after && before - after < options.stride[a];
    padding[a] = suits_aten ? before : std::clamp<int64_t>(after, 0, before);
    output_padding[a] = suits_aten ? before - after : 0;
    margins.push_back(padding[a] - before);
    margins.push_back(suits_aten ? 0 : padding[a] - after);
    is_exact &= suits_aten;
  }
  if (is_exact) margins.clear();
}

// Grown first, since a cut may be longer than the tensor.
Tensor add_margins(const Tensor& tensor, const std::vector<int64_t>& margins) {
  std::vector<int64_t> added, cut;
  for (const int64_t margin : margins) {
    added.push_back(std::max<int64_t>(margin, 0));
    cut.push_back(std::min<int64_t>(margin, 0));
  }
  if (added == margins || cut == margins) return at::constant_pad_nd(tensor, margins);
  return at::constant_pad_nd(at::constant_pad_nd(tensor, added), cut);
}

}  // namespace torch_phi
