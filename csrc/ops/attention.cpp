// Multi-scale deformable attention.
#include "ops/devices.h"
#include "ops/outputs.h"
#include "ops/sample_sums.h"

namespace torch_phi {
namespace {

using at::Tensor;
using c10::SymInt;

constexpr char kOp[] = "deformable_attention";

void check_sizes(c10::SymIntArrayRef sizes, const Tensor& value) {
  SymInt pixels = 0;
  for (size_t i = 0; i < sizes.size(); i += 2) {
    for (const SymInt& side : sizes.slice(i, 2)) {
      TORCH_SYM_CHECK(side.sym_ge(1), kOp, ": spatial_shapes must be at least 1, but got ", sizes);
    }
    if (!sizes[i].is_symbolic() && !sizes[i + 1].is_symbolic()) {
      check_image_size(kOp, sizes[i].expect_int(), sizes[i + 1].expect_int());
    }
    pixels += sizes[i] * sizes[i + 1];
  }
  TORCH_SYM_CHECK(pixels.sym_eq(value.sym_size(1)), kOp, ": the levels of spatial_shapes, ", sizes,
                  ", add up to ", pixels, " pixels, but value has ", value.sym_size(1));
}

// Returns the shape of the result.
Shape check(const Tensor& value, const Tensor& locations, const Tensor& weights,
            const MaybeTensor& shapes, at::OptionalSymIntArrayRef sizes) {
  check_floating(kOp, "value", value);
  check_floating(kOp, "sampling_locations", locations);
  check_floating(kOp, "attention_weights", weights);
  check_same_device(kOp, "sampling_locations", locations, value);
  check_same_device(kOp, "attention_weights", weights, value);
  const auto of_value = value.sym_sizes(), of_locations = locations.sym_sizes();
  TORCH_CHECK(value.dim() == 4, kOp, ": value must have shape [N, pixels, heads, C], but got ",
              of_value);
  TORCH_CHECK(locations.dim() == 6 && of_locations[0] == of_value[0] &&
                  of_locations[2] == of_value[2] && of_locations[5] == 2,
              kOp, ": sampling_locations must have shape [", of_value[0], ", Q, ", of_value[2],
              ", levels, points, 2], but got ", of_locations);
  TORCH_CHECK(weights.sym_sizes() == of_locations.slice(0, 5), kOp,
              ": attention_weights must have shape ", of_locations.slice(0, 5), ", but got ",
              weights.sym_sizes());
  const SymInt& levels = of_locations[3];
  TORCH_CHECK(levels <= kMostLevels, kOp, ": there may be ", kMostLevels, " levels, but got ",
              levels);
  TORCH_CHECK_VALUE(shapes.has_value() != sizes.has_value(), kOp,
                    ": give exactly one of spatial_shapes and level_sizes");
  if (sizes) {
    TORCH_CHECK(levels * 2 == static_cast<int64_t>(sizes->size()), kOp,
                ": spatial_shapes must have a height and a width for each of the ", levels,
                " levels, but got ", *sizes);
    check_sizes(*sizes, value);
  } else {
    TORCH_CHECK(at::isIntegralType(shapes->scalar_type(), false) && shapes->dim() == 2 &&
                    shapes->sym_size(0) == levels && shapes->sym_size(1) == 2,
                kOp, ": spatial_shapes must be integers of shape [", levels, ", 2], but got ",
                shapes->scalar_type(), " of shape ", shapes->sym_sizes());
  }
  return {of_value[0], of_locations[1], of_value[2] * of_value[3]};
}

// The kernels' [N, sets, rows, samples, entries], of [N, Q, heads, levels, points, entries].
Tensor by_heads(const Tensor& tensor) {
  return (tensor.dim() == 5 ? tensor.unsqueeze(-1) : tensor).flatten(3, 4).transpose(1, 2);
}

// The kernels' [N, channels, pixels or rows].
Tensor by_channels(const Tensor& tensor) {
  return tensor.flatten(2).transpose(1, 2);
}

// Holds on to the tensors of a job, some of which may be copies.
struct AttentionJob {
  Tensor image, places, weights;
  SampleSums job{};

  AttentionJob(const Tensor& value, const Tensor& locations, const Tensor& given_weights,
               const MaybeTensor& shapes, at::OptionalSymIntArrayRef sizes)
      : image(by_channels(value)), places(by_heads(locations)), weights(by_heads(given_weights)) {
    const Tensor on_host = shapes ? shapes->to(at::kCPU, at::kLong).contiguous() : Tensor();
    const c10::IntArrayRef sides =
        shapes ? c10::IntArrayRef(on_host.const_data_ptr<int64_t>(), on_host.numel())
               : C10_AS_INTARRAYREF_SLOW(*sizes);
    if (shapes) {
      check_sizes(std::vector<SymInt>(sides.begin(), sides.end()), value);
    }
    TORCH_CHECK(value.size(1) <= INT32_MAX, kOp, ": value may have ", INT32_MAX,
                " pixels, but has ", value.size(1));
    job.placement = Placement::Levels;
    job.image = view_of(image), job.places = view_of(places), job.weights = view_of(weights);
    job.filter[0].taps = job.filter[1].taps = 1;
    job.levels = sides.size() / 2;
    for (int32_t l = 0, first = 0; l < job.levels; ++l) {
      const int32_t height = sides[2 * l], width = sides[2 * l + 1];
      job.level[l] = {first, {width, height}};
      first += height * width;
    }
  }
};

Tensor attention_kernel(const Tensor& value, const Tensor& locations, const Tensor& weights,
                        const MaybeTensor& shapes, at::OptionalSymIntArrayRef sizes) {
  Tensor out = allocate_like(value, check(value, locations, weights, shapes, sizes));
  if (out.is_meta()) return out;
  AttentionJob call(value, locations, weights, shapes, sizes);
  if (!has_data(out) || !has_data(weights)) return out.zero_();
  call.job.sums = view_of(by_channels(out));
  Device device(value);
  device.kernels().sum_samples(call.job, device);
  return out;
}

Gradients3 backward_kernel(const Tensor& grad, const Tensor& value, const Tensor& locations,
                           const Tensor& weights, const MaybeTensor& shapes,
                           at::OptionalSymIntArrayRef sizes, Wanted3 wanted) {
  check_gradient_of(kOp, grad, check(value, locations, weights, shapes, sizes), value);
  const Tensor of_locations = allocate_gradient(locations, wanted[1]);
  const Tensor of_weights = allocate_gradient(weights, wanted[2]);
  if (!has_data(grad) || !has_data(weights)) {
    return {allocate_gradient(value, wanted[0]).zero_(), of_locations.zero_(), of_weights.zero_()};
  }
  const Tensor of_value = allocate_gradient(value, wanted[0], sum_type_of(value)).zero_();
  SumsGradients gradients{};
  if (wanted[0]) note_atomic_sums(kOp, grad);
  if (wanted[0]) gradients.image = view_of(by_channels(of_value));
  if (wanted[1]) gradients.places = view_of(by_heads(of_locations));
  if (wanted[2]) gradients.weights = view_of(by_heads(of_weights));
  AttentionJob call(value, locations, weights, shapes, sizes);
  const Tensor given = grad.to(value.scalar_type());
  call.job.sums = view_of(by_channels(given));
  Device device(value);
  device.kernels().sum_samples_backward(call.job, gradients, device);
  return {of_value.to(value.scalar_type()), of_locations, of_weights};
}

Tensor deformable_attention(const Tensor& value, const MaybeTensor& shapes, const Tensor& locations,
                            const Tensor& weights, at::OptionalSymIntArrayRef sizes) {
  // As a step of its own, so that a compiler sees that the call waits for the device.
  const bool is_on_gpu = shapes && shapes->is_cuda();
  return attention(value, locations, weights, is_on_gpu ? shapes->cpu() : shapes, sizes);
}

}  // namespace

Tensor attention(const Tensor& value, const Tensor& locations, const Tensor& weights,
                 const MaybeTensor& shapes, at::OptionalSymIntArrayRef sizes) {
  return dispatch<attention_kernel>("phi::_attention", value, locations, weights, shapes, sizes);
}

Gradients3 attention_backward(const Tensor& grad, const Tensor& value, const Tensor& locations,
                              const Tensor& weights, const MaybeTensor& shapes,
                              at::OptionalSymIntArrayRef sizes, Wanted3 wanted) {
  return dispatch<backward_kernel>("phi::_attention_backward", grad, value, locations, weights,
                                   shapes, sizes, wanted);
}

TORCH_LIBRARY_FRAGMENT(phi, library) {
  const std::string arguments =
      "Tensor value, Tensor locations, Tensor weights, Tensor? shapes, SymInt[]? sizes";
  define_kernel<attention_kernel>(library, "_attention(" + arguments + ") -> Tensor");
  define_kernel<backward_kernel>(library, "_attention_backward(Tensor grad, " + arguments +
                                              ", bool[3] wanted) -> (Tensor, Tensor, Tensor)");
  define_composite<deformable_attention>(
      library,
      "deformable_attention(Tensor value, Tensor? spatial_shapes, Tensor sampling_locations, "
      "Tensor attention_weights, SymInt[]? level_sizes=None) -> Tensor");
}

}  // namespace torch_phi
