// Chooses among the methods for the gradients.
#include "cpu/convolution/backward.h"

#include "kernels/entry_points.h"
#include "kernels/paths.h"

namespace torch_phi::PHI_TARGET {

bool conv_backward(const ConvBackward& job, Runtime&) {
  using Method = void (*)(const ConvBackward&);
  const ConvTranspose& layer = job.layer;
  constexpr int64_t kMostTaps = 4096;  // a filter's gathered taps have to fit in the cache
  // oneDNN runs wide channels-last layers at the CPU's peak, and needs to transpose nothing. It
  // also has the CPU's full width, which this build may lack.
  constexpr int64_t kWideLayer = 16;
  const bool is_wide =
      layer.groups == 1 && smaller(layer.input.channels, layer.weight.channels) >= kWideLayer;
  const bool suits_library = layer.input.channel_stride == 1 && layer.output.channel_stride == 1 &&
                             layer.input.pixels() > 1;
  bool is_dilated = false;
  for (const ConvAxis& axis : layer.axis) is_dilated |= axis.dilation > 1;
  const bool library_is_faster = !is_dilated && is_wide && !sums_doubles(layer) &&
                                 (suits_library || isa::library_advantage(Dtype::Float) > 1);
  const Path<Method> paths[] = {
      {"torch", nullptr, true, library_is_faster ? 1.0 : 3.0},
      {"products", backward_by_products, layer.weight.pixels() <= kMostTaps, 2},
      {"depthwise", backward_depthwise, backward_depthwise_applies(job), 0}};
  const Method method = choose("convolution.backward", paths);
  if (method != nullptr) method(job);
  return method != nullptr;
}

}  // namespace torch_phi::PHI_TARGET
