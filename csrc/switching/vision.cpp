// torchvision's operators behind roi_align and deform_conv2d.
#include <ATen/ops/zeros_like.h>

#include "ops/sample_sums.h"
#include "switching/replacement.h"

namespace torch_phi::switching {
namespace {

using at::Tensor;

// (input, rois, spatial_scale, pooled_height, pooled_width, sampling_ratio, aligned)
Answer align(Arguments given) {
  return roi_align(given[0].toTensor(), given[1].toTensor(),
                   {given[3].toSymInt(), given[4].toSymInt()}, given[2].toDouble(),
                   given[5].toInt(), given[6].toBool());
}

// (grad, rois, spatial_scale, pooled_height, pooled_width, batch_size, channels, height, width,
// sampling_ratio, aligned)
Answer align_backward(Arguments given) {
  return roi_align_backward(given[0].toTensor(), given[1].toTensor(),
                            {given[5].toSymInt(), given[7].toSymInt(), given[8].toSymInt()},
                            given[2].toDouble(), given[9].toInt(), given[10].toBool());
}

// (input, weight, offset, mask, bias, the six numbers of `geometry`, groups, offset_groups,
// use_mask)
struct DeformArguments {
  Tensor input, weight, offset, bias;
  MaybeTensor mask;
  std::vector<int64_t> geometry;

  explicit DeformArguments(Arguments given)
      : input(given[0].toTensor()),
        weight(given[1].toTensor()),
        offset(given[2].toTensor()),
        bias(given[4].toTensor()) {
    if (given[13].toBool()) mask = given[3].toTensor();
    for (const c10::IValue& number : given.slice(5, 6)) geometry.push_back(number.toInt());
    // We take the numbers of groups from the shapes.
    TORCH_CHECK(weight.size(1) * given[11].toInt() == input.size(1) &&
                weight.size(2) * weight.size(3) * 2 * given[12].toInt() == offset.size(1));
  }
};

Answer deform(Arguments given) {
  const DeformArguments layer(given);
  return deform_conv(layer.input, layer.offset, layer.weight, layer.mask, layer.bias,
                     layer.geometry);
}

Answer deform_backward(Arguments given) {
  const Tensor& grad = given[0].toTensor();
  const DeformArguments layer(given.slice(1));
  const auto [input, offset, weight, mask] =
      deform_conv_backward(grad, layer.input, layer.offset, layer.weight, layer.mask,
                           layer.geometry, {true, true, true, true});
  return {input, weight, offset, layer.mask ? mask : at::zeros_like(given[4].toTensor()),
          grad.sum({0, 2, 3})};
}

}  // namespace

std::vector<Replacement> vision_replacements() {
  return {
      {"roi_align", Function::RoiAlign, Pass::Forward, align},
      {"_roi_align_backward", Function::RoiAlign, Pass::Backward, align_backward},
      {"deform_conv2d", Function::DeformConv2d, Pass::Forward, deform},
      {"_deform_conv2d_backward", Function::DeformConv2d, Pass::Backward, deform_backward},
  };
}

}  // namespace torch_phi::switching
