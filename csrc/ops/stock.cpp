#include "ops/stock.h"

#include <ATen/autocast_mode.h>

namespace torch_phi::stock {
namespace {

bool is_autocast(const at::Tensor& tensor) {
  const c10::DeviceType device = tensor.device().type();
  return at::autocast::is_autocast_available(device) && at::autocast::is_autocast_enabled(device) &&
         at::autocast::is_eligible(tensor, device);
}

}  // namespace

bool resizes_channels_last(const at::Tensor& input, ResizeFilter filter) {
  const bool is_area = filter == ResizeFilter::Area;
  // torch pools a signal as an image of height 1, and a volume always into a contiguous result.
  if (is_area && input.dim() == 5) return false;
  const at::Tensor image = is_area && input.dim() == 3 ? input.unsqueeze(-2) : input;
  return image.suggest_memory_format() != at::MemoryFormat::Contiguous;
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
