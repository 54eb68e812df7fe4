// Deformable convolution. Where a device has no fused kernel, and for the gradients, the output is
// taken a band at a time, and torch multiplies each band's samples.
#include <ATen/ops/einsum.h>

#include "ops/devices.h"
#include "ops/outputs.h"
#include "ops/sample_sums.h"

namespace torch_phi {
namespace {

using at::Tensor;
using c10::IntArrayRef;
using c10::SymInt;

constexpr char kOp[] = "deform_conv2d";

void check_operand(const char* name, const Tensor& tensor, int64_t dims, const Tensor& input) {
  check_floating(kOp, name, tensor);
  check_same_device(kOp, name, tensor, input);
  TORCH_CHECK_VALUE(tensor.dim() == dims, kOp, ": ", name, " must have ", dims,
                    " axes, but got shape ", tensor.sym_sizes());
}

Shape output_shape(const Tensor& input, const Tensor& weight, IntArrayRef geometry) {
  TORCH_CHECK(geometry.size() == 6, kOp, ": stride, padding and dilation must each be a pair");
  Shape shape{input.sym_size(0), weight.sym_size(0)};
  for (int a = 0; a < 2; ++a) {
    const int64_t stride = geometry[a], padding = geometry[2 + a], dilation = geometry[4 + a];
    TORCH_CHECK(stride > 0 && dilation > 0 && padding >= 0 &&
                    std::max({stride, padding, dilation}) <= INT32_MAX,
                kOp,
                ": stride and dilation must be positive, padding not negative, and all fit in ",
                "32 bits, but got ", geometry.slice(0, 2), ", ", geometry.slice(4), " and ",
                geometry.slice(2, 2));
    const SymInt reach = (weight.sym_size(2 + a) - 1) * dilation + 1;
    const SymInt spare = input.sym_size(2 + a) + 2 * padding - reach;
    // As in torchvision, a filter that overhangs by less than a stride still gives an output.
    TORCH_SYM_CHECK(spare.sym_gt(-stride).sym_and(reach.sym_gt(0)), kOp, ": the filter of ",
                    weight.sym_sizes(), " must fit in the padded input, whose shape is ",
                    input.sym_sizes());
    shape.push_back(TORCH_GUARD_OR_FALSE(spare.sym_lt(0)) ? SymInt(1) : spare / stride + 1);
  }
  return shape;
}

// Returns the shape of the result.
Shape check(const Tensor& input, const Tensor& offset, const Tensor& weight,
            const MaybeTensor& mask, IntArrayRef geometry) {
  check_operand("input", input, 4, input);
  check_operand("offset", offset, 4, input);
  check_operand("weight", weight, 4, input);
  const Shape shape = output_shape(input, weight, geometry);
  const SymInt channels = input.sym_size(1), depth = weight.sym_size(1);
  TORCH_CHECK(
      channels > 0 && depth > 0 && channels % depth == 0 && shape[1] % (channels / depth) == 0, kOp,
      ": input's ", channels, " channels and the outputs must form the same number ",
      "of groups, but weight has shape ", weight.sym_sizes());
  const SymInt per_group = weight.sym_size(2) * weight.sym_size(3) * 2;
  const SymInt entries = offset.sym_size(1);
  TORCH_CHECK(entries > 0 && entries % per_group == 0 && channels % (entries / per_group) == 0 &&
                  offset.sym_size(0) == shape[0] && offset.sym_size(2) == shape[2] &&
                  offset.sym_size(3) == shape[3],
              kOp, ": offset must have shape [", shape[0], ", ", per_group, " * groups, ", shape[2],
              ", ", shape[3], "], for groups that divide ", channels, " channels, but got ",
              offset.sym_sizes());
  if (mask) {
    check_operand("mask", *mask, 4, input);
    const Shape expected{shape[0], entries / 2, shape[2], shape[3]};
    TORCH_CHECK(mask->sym_sizes() == c10::SymIntArrayRef(expected), kOp, ": mask must have shape ",
                c10::SymIntArrayRef(expected), ", but got ", mask->sym_sizes());
  }
  return shape;
}

// Some rows of the output of some batch items.
struct Band {
  int64_t first_item, items, first_row, rows;

  Tensor items_of(const Tensor& tensor) const { return tensor.narrow(0, first_item, items); }
  // For a contiguous tensor this is a view.
  Tensor pixels_of(const Tensor& tensor) const {
    return items_of(tensor).narrow(2, first_row, rows).flatten(2);
  }
  // The kernels' [N, sets, rows, samples, entries].
  View places_in(const Tensor& contiguous, int64_t entries) const {
    return view_of(pixels_of(contiguous).unflatten(1, {-1, 1, entries}).movedim(4, 2));
  }
};

class Layer {
 public:
  Layer(const Tensor& input, const Tensor& offset, const Tensor& weight, const MaybeTensor& mask,
        IntArrayRef geometry)
      : image(input.flatten(2)),
        product_type(input.is_cpu() || input.scalar_type() != weight.scalar_type()
                         ? sum_type_of(input)
                         : input.scalar_type()),
        offset_(offset.contiguous()),
        mask_(mask ? mask->contiguous() : Tensor()) {
    check_image_size(kOp, input.size(2), input.size(3));
    TORCH_CHECK(input.size(2) > 0 && input.size(3) > 0, kOp,
                ": input's spatial axes must not be empty, but got shape ", input.sizes());
    job_.placement = Placement::Offsets;
    job_.levels = 1;
    // The kernels count axes from W, and `geometry` from H.
    for (int a = 0; a < 2; ++a) {
      job_.level[0].size[a] = input.size(3 - a);
      job_.filter[a] = {-geometry[3 - a], geometry[1 - a], geometry[5 - a], weight.size(3 - a),
                        offset.size(3 - a)};
    }
  }

  Band whole() const { return {0, offset_.size(0), 0, offset_.size(2)}; }

  // The job's `sums` have sizes, but no data.
  SampleSums job_for(const Band& band) const {
    SampleSums job = job_;
    job.filter[1].origin += band.first_row * job.filter[1].stride;
    job.image = view_of(band.items_of(image));
    job.places = band.places_in(offset_, 2);
    if (mask_.defined()) job.weights = band.places_in(mask_, 1);
    job.sums.batch = band.items, job.sums.channels = job.taps() * job.image.channels;
    job.sums.size[0] = band.rows * offset_.size(3);
    return job;
  }

  SampleSums job_for(const Band& band, const Tensor& columns) const {
    SampleSums job = job_for(band);
    job.sums = view_of(columns.flatten(2).transpose(1, 2));
    return job;
  }

  // Gives the image adjacent channels, and the type in which torch will multiply its samples.
  // Then calls body(band) for bands whose samples stay in a CPU's cache, or keep a GPU busy.
  template <class Body>
  void for_each_band(Body body) {
    image = image.transpose(1, 2).to(product_type).contiguous().transpose(1, 2);
    const int64_t most_samples = image.is_cpu() ? 1 << 20 : 1 << 25;
    const int64_t batch = offset_.size(0), height = offset_.size(2);
    const int64_t fitting = most_samples / (job_.taps() * image.size(1) * offset_.size(3));
    const int64_t rows = std::clamp<int64_t>(fitting, 1, height);
    const int64_t items = std::max<int64_t>(fitting / height, 1);
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    for (int64_t n = 0; n < batch; n += items) {
      for (int64_t y = 0; y < height; y += rows) {
        body(Band{n, std::min(items, batch - n), y, std::min(rows, height - y)});
      }
    }
  }

  Tensor columns(const Band& band, Device& device) const {
    const Tensor samples = allocate_like(
        image, Shape{band.items, band.rows * offset_.size(3), job_.taps(), image.size(1)});
    device.kernels().sum_samples(job_for(band, samples), device);
    return samples;
  }

  Tensor image;  // [N, C, pixels]
  const at::ScalarType product_type;

 private:
  const Tensor offset_, mask_;
  SampleSums job_{};
};

Tensor deform_conv_kernel(const Tensor& input, const Tensor& offset, const Tensor& weight,
                          const MaybeTensor& mask, const MaybeTensor& bias, IntArrayRef geometry) {
  const Shape shape = check(input, offset, weight, mask, geometry);
  if (bias) {
    check_operand("bias", *bias, 1, input);
    TORCH_CHECK(bias->sym_size(0) == shape[1], kOp, ": bias must have shape [", shape[1],
                "], but got ", bias->sym_sizes());
  }
  const Tensor out = allocate_like(input, shape);
  if (!has_data(out)) return out;
  Layer layer(input, offset, weight, mask, geometry);
  Device device(input);
  const Tensor filter = weight.contiguous();
  const DeformConv job{layer.job_for(layer.whole()), view_of(filter.flatten(2)),
                       bias ? view_of(bias->unsqueeze(0)) : View{}, view_of(out.flatten(2))};
  if (device.kernels().deform_conv(job, device)) return out;

  const Tensor factor = filter.to(layer.product_type);
  layer.for_each_band([&](const Band& band) {
    const Tensor product = columns_times_weight(layer.columns(band, device), factor);
    band.pixels_of(out).copy_(bias ? product.add_(bias->unsqueeze(1)) : product);
  });
  return out;
}

Gradients4 backward_kernel(const Tensor& grad, const Tensor& input, const Tensor& offset,
                           const Tensor& weight, const MaybeTensor& mask, IntArrayRef geometry,
                           Wanted4 wanted) {
  check_gradient_of(kOp, grad, check(input, offset, weight, mask, geometry), input);
  const bool wants_input = wanted[0], wants_offset = wanted[1], wants_weight = wanted[2];
  const bool wants_mask = wanted[3] && mask.has_value();
  const Tensor of_input = allocate_gradient(input, wants_input);
  const Tensor of_offset = allocate_gradient(offset, wants_offset);
  const Tensor of_weight = allocate_gradient(weight, wants_weight, sum_type_of(input)).zero_();
  const Tensor of_mask = allocate_gradient(mask.value_or(offset), wants_mask);
  if (!has_data(grad)) {
    return {of_input.zero_(), of_offset.zero_(), of_weight.to(weight.scalar_type()),
            of_mask.zero_()};
  }
  Layer layer(input, offset, weight, mask, geometry);
  Device device(input);
  Tensor sums;
  if (wants_input) {
    note_atomic_sums(kOp, grad);
    sums = allocate(input.options().dtype(sum_type_of(input)), input.sym_sizes(),
                    /*channels_last=*/true)
               .zero_();
  }
  // In the order that the products want, so that they do not copy it for every band.
  const Tensor factor = weight.to(layer.product_type).contiguous(at::MemoryFormat::ChannelsLast);
  layer.for_each_band([&](const Band& band) {
    const Tensor given = band.pixels_of(grad).to(layer.product_type);
    if (wants_weight) {
      of_weight.add_(output_times_columns(given, layer.columns(band, device), weight.sym_sizes()));
    }
    if (!wants_input && !wants_offset && !wants_mask) return;
    const Tensor of_columns = output_times_weight(given, factor, input.size(1)).contiguous();
    const SumsGradients gradients{wants_input ? view_of(band.items_of(sums).flatten(2)) : View{},
                                  wants_offset ? band.places_in(of_offset, 2) : View{},
                                  wants_mask ? band.places_in(of_mask, 1) : View{}};
    device.kernels().sum_samples_backward(layer.job_for(band, of_columns), gradients, device);
  });
  if (wants_input) of_input.copy_(sums);
  return {of_input, of_offset, of_weight.to(weight.scalar_type()), of_mask};
}

Tensor deform_conv2d(const Tensor& input, const Tensor& offset, const Tensor& weight,
                     const MaybeTensor& bias, IntArrayRef stride, IntArrayRef padding,
                     IntArrayRef dilation, const MaybeTensor& mask) {
  TORCH_CHECK_VALUE(stride.size() == 2 && padding.size() == 2 && dilation.size() == 2, kOp,
                    ": stride, padding and dilation must each be a number or a pair, but got ",
                    stride, ", ", padding, " and ", dilation);
  return deform_conv(input, offset, weight, mask, bias,
                     {stride[0], stride[1], padding[0], padding[1], dilation[0], dilation[1]});
}

Tensor split(const Tensor& tensor, int64_t dim, const SymInt& groups) {
  return tensor.unflatten_symint(dim, {groups, tensor.sym_size(dim) / groups});
}

}  // namespace

// In these products n is the item, p the pixel, t the tap and g the group. c and o are a group's
// channel and output.
Tensor columns_times_weight(const Tensor& columns, const Tensor& weight) {
  const SymInt groups = columns.sym_size(3) / weight.sym_size(1);
  return at::einsum("gotc,nptgc->ngop",
                    {split(weight.flatten(2).mT(), 0, groups), split(columns, 3, groups)})
      .flatten(1, 2);
}

Tensor output_times_weight(const Tensor& output, const Tensor& weight, const SymInt& channels) {
  const SymInt groups = channels / weight.sym_size(1);
  return at::einsum("ngop,gotc->nptgc",
                    {split(output, 1, groups), split(weight.flatten(2).mT(), 0, groups)})
      .flatten(3);
}

Tensor output_times_columns(const Tensor& output, const Tensor& columns,
                            c10::SymIntArrayRef weight_shape) {
  const SymInt groups = columns.sym_size(3) / weight_shape[1];
  return at::einsum("ngop,nptgc->gotc", {split(output, 1, groups), split(columns, 3, groups)})
      .mT()
      .reshape_symint(weight_shape);
}

Tensor deform_conv(const Tensor& input, const Tensor& offset, const Tensor& weight,
                   const MaybeTensor& mask, const MaybeTensor& bias, IntArrayRef geometry) {
  return dispatch<deform_conv_kernel>("phi::_deform_conv", input, offset, weight, mask, bias,
                                      geometry);
}

Gradients4 deform_conv_backward(const Tensor& grad, const Tensor& input, const Tensor& offset,
                                const Tensor& weight, const MaybeTensor& mask, IntArrayRef geometry,
                                Wanted4 wanted) {
  return dispatch<backward_kernel>("phi::_deform_conv_backward", grad, input, offset, weight, mask,
                                   geometry, wanted);
}

TORCH_LIBRARY_FRAGMENT(phi, library) {
  const std::string operands = "Tensor input, Tensor offset, Tensor weight, Tensor? mask, ";
  define_kernel<deform_conv_kernel>(
      library, "_deform_conv(" + operands + "Tensor? bias, int[] geometry) -> Tensor");
  define_kernel<backward_kernel>(
      library, "_deform_conv_backward(Tensor grad, " + operands +
                   "int[] geometry, bool[4] wanted) -> (Tensor, Tensor, Tensor, Tensor)");
  define_composite<deform_conv2d>(
      library,
      "deform_conv2d(Tensor input, Tensor offset, Tensor weight, Tensor? bias=None, "
      "int[2] stride=1, int[2] padding=0, int[2] dilation=1, Tensor? mask=None) -> Tensor");
}

}  // namespace torch_phi
