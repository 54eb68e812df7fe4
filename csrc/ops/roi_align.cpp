// roi_align. It is linear in the input, and boxes have no gradient.
#include "kernels/elements.h"
#include "ops/devices.h"
#include "ops/outputs.h"
#include "ops/sample_sums.h"

namespace torch_phi {
namespace {

using at::Tensor;
using c10::SymIntArrayRef;

constexpr char kOp[] = "roi_align";
constexpr int64_t kMostSamples = 1024;  // along each side of a bin

// Returns the shape of the result.
Shape check(SymIntArrayRef input, const Tensor& boxes, SymIntArrayRef bins, int64_t ratio) {
  TORCH_CHECK(input.size() == 4, kOp, ": input must have shape [N, C, H, W], but got ", input);
  TORCH_CHECK(boxes.dim() == 2 && boxes.sym_size(1) == 5, kOp,
              ": boxes must have shape [K, 5], but got ", boxes.sym_sizes());
  check_floating(kOp, "boxes", boxes);
  TORCH_CHECK(bins.size() == 2 && bins[0] >= 0 && bins[1] >= 0, kOp,
              ": output_size must be a height and a width, but got ", bins);
  TORCH_CHECK(ratio <= kMostSamples, kOp, ": sampling_ratio may be at most ", kMostSamples,
              ", but got ", ratio);
  return shape_of(boxes.sym_size(0), input[1], bins);
}

// For boxes on the host. A GPU would have to be waited for, so there a box without an image gives
// NaN instead.
void check_images_exist(const View& boxes, int64_t batch) {
  for (int64_t k = 0; k < boxes.batch; ++k) {
    const double n = PHI_TARGET::load_any<double>(boxes.at(k, 0), boxes.dtype, 0);
    TORCH_CHECK_INDEX(n > -1 && n < batch, kOp, ": box ", k, " is of image ", n, ", but input has ",
                      batch, " images");
  }
}

SampleSums describe(const Tensor& image, const Tensor& boxes, Tensor& sums, double scale,
                    int64_t ratio, bool aligned) {
  SampleSums job{};
  job.placement = Placement::Boxes;
  job.image = view_of(image), job.places = view_of(boxes);
  job.bins[0] = sums.size(3), job.bins[1] = sums.size(2);
  job.sums = merged_view_of(sums, 1, 1);
  job.box_rule = {scale, static_cast<int>(std::max<int64_t>(ratio, 0)), aligned};
  check_image_size(kOp, image.size(2), image.size(3));
  check_image_size(kOp, sums.size(2), sums.size(3));
  TORCH_CHECK(image.size(2) > 0 && image.size(3) > 0, kOp,
              ": input's spatial axes must not be empty, but got shape ", image.sizes());
  if (boxes.is_cpu() || image.size(0) == 0) {
    const Tensor on_host = boxes.cpu();
    check_images_exist(view_of(on_host), image.size(0));
  }
  return job;
}

Tensor roi_align_kernel(const Tensor& input, const Tensor& boxes, SymIntArrayRef bins, double scale,
                        int64_t ratio, bool aligned) {
  check_floating(kOp, "input", input);
  check_same_device(kOp, "boxes", boxes, input);
  Tensor out = allocate_like(input, check(input.sym_sizes(), boxes, bins, ratio));
  if (!has_data(out)) return out;
  Device device(input);
  device.kernels().sum_samples(describe(input, boxes, out, scale, ratio, aligned), device);
  return out;
}

Tensor backward_kernel(const Tensor& grad, const Tensor& boxes, SymIntArrayRef images, double scale,
                       int64_t ratio, bool aligned) {
  TORCH_CHECK(grad.dim() == 4 && images.size() == 3, kOp,
              ": grad must have 4 axes and images 3 entries, but got ", grad.sym_sizes(), " and ",
              images);
  const Shape shape = shape_of(images[0], grad.sym_size(1), images.slice(1));
  check_gradient_of(kOp, grad, check(shape, boxes, grad.sym_sizes().slice(2), ratio), boxes);
  if (!has_data(grad)) return allocate_like(grad, shape).zero_();
  note_atomic_sums(kOp, grad);
  const Tensor sums = allocate(grad.options().dtype(sum_type_of(grad)), shape, false).zero_();
  Tensor given = grad;
  const SampleSums job = describe(sums, boxes, given, scale, ratio, aligned);
  Device device(grad);
  device.kernels().sum_samples_backward(job, {job.image, {}, {}}, device);
  return sums.to(grad.scalar_type());
}

Tensor roi_align_with_detached_boxes(const Tensor& input, const Tensor& boxes, SymIntArrayRef bins,
                                     double scale, int64_t ratio, bool aligned) {
  return roi_align(input, is_constant(boxes) ? boxes : boxes.detach(), bins, scale, ratio, aligned);
}

}  // namespace

Tensor roi_align(const Tensor& input, const Tensor& boxes, SymIntArrayRef bins, double scale,
                 int64_t ratio, bool aligned) {
  return dispatch<roi_align_kernel>("phi::_roi_align", input, boxes, bins, scale, ratio, aligned);
}

Tensor roi_align_backward(const Tensor& grad, const Tensor& boxes, SymIntArrayRef images,
                          double scale, int64_t ratio, bool aligned) {
  return dispatch<backward_kernel>("phi::_roi_align_backward", grad, boxes, images, scale, ratio,
                                   aligned);
}

TORCH_LIBRARY_FRAGMENT(phi, library) {
  const std::string rule = "float scale, int sampling_ratio, bool aligned) -> Tensor";
  define_kernel<roi_align_kernel>(library,
                                  "_roi_align(Tensor input, Tensor boxes, SymInt[] bins, " + rule);
  define_kernel<backward_kernel>(
      library, "_roi_align_backward(Tensor grad, Tensor boxes, SymInt[] images, " + rule);
  define_composite<roi_align_with_detached_boxes>(
      library,
      "roi_align(Tensor input, Tensor boxes, SymInt[2] output_size, float spatial_scale=1.0, "
      "int sampling_ratio=-1, bool aligned=False) -> Tensor");
}

}  // namespace torch_phi
