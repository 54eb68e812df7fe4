// cuDNN knows only aligned corners. On an axis of length L, the unaligned coordinate u of a pixel
// is the aligned one times (L - 1) / L, so rescaling theta or the grid gives the other convention.
#include "ops/cudnn.h"

#ifdef PHI_WITH_CUDA

#include <ATen/Context.h>
#include <ATen/cudnn/Handle.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>

namespace torch_phi::cudnn {
namespace {

// The limits of one call of cuDNN's sampler.
constexpr int64_t kMostChannels = 1024, kMostBatch = 65535;

void check(cudnnStatus_t status) {
  TORCH_CHECK(status == CUDNN_STATUS_SUCCESS,
              "torch_phi: cuDNN error: ", cudnnGetErrorString(status));
}

template <class... Reason>
void require(bool condition, const Reason&... reason) {
  TORCH_CHECK(condition, "torch_phi: backend='cudnn' cannot run this call: ", reason...);
}

cudnnDataType_t type_of(const at::Tensor& widened) {
  return widened.scalar_type() == at::kDouble ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

// Coordinates and sums are kept in at least float32, and cuDNN keeps them in its tensors' type.
at::Tensor widened(const at::Tensor& tensor) {
  const at::ScalarType type = tensor.scalar_type();
  require(type == at::kFloat || type == at::kDouble || type == at::kHalf,
          "it takes float64, float32 or float16, but got ", type);
  return tensor.to(c10::promoteTypes(type, at::kFloat)).contiguous();
}

// Calls write(t) with a tensor that cuDNN can write, and leaves its values in `out`.
template <class Write>
void write_through(const at::Tensor& out, Write write) {
  const at::ScalarType type = c10::promoteTypes(out.scalar_type(), at::kFloat);
  if (out.is_contiguous() && out.scalar_type() == type) return write(out);
  const at::Tensor target = at::empty(out.sizes(), out.options().dtype(type));
  write(target);
  out.copy_(target);
}

void require_planar_grid(const at::Tensor& grid) {
  require(grid.dim() == 4 && grid.size(3) == 2,
          "it takes 2-D grids of shape [N, H, W, 2], but got ", grid.sizes());
  require(grid.is_cuda(), "it needs CUDA tensors, but got one on ", grid.device());
}

// Owns a cuDNN descriptor.
template <class Handle, cudnnStatus_t (*Create)(Handle*), cudnnStatus_t (*Destroy)(Handle)>
class Owned {
 public:
  Owned() { check(Create(&handle_)); }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { Destroy(handle_); }
  operator Handle() const { return handle_; }

 private:
  Handle handle_;
};

struct Images
    : Owned<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor> {
  explicit Images(const at::Tensor& contiguous) {
    const auto size = contiguous.sizes();
    check(cudnnSetTensor4dDescriptor(*this, CUDNN_TENSOR_NCHW, type_of(contiguous), size[0],
                                     size[1], size[2], size[3]));
  }
};

struct Transformer
    : Owned<cudnnSpatialTransformerDescriptor_t, cudnnCreateSpatialTransformerDescriptor,
            cudnnDestroySpatialTransformerDescriptor> {
  Transformer(const at::Tensor& grid, int64_t channels) {
    const int size[] = {int(grid.size(0)), int(channels), int(grid.size(1)), int(grid.size(2))};
    check(cudnnSetSpatialTransformerNdDescriptor(*this, CUDNN_SAMPLER_BILINEAR, type_of(grid), 4,
                                                 size));
  }
};

// cuDNN's blending factors: doubles for double tensors, and floats otherwise.
const void* factor(const at::Tensor& tensor, int value) {
  static const float floats[] = {0, 1};
  static const double doubles[] = {0, 1};
  return tensor.scalar_type() == at::kDouble ? static_cast<const void*>(doubles + value)
                                             : floats + value;
}

// Calls body(part) for stretches of the batch that are within cuDNN's limits, where part(tensor)
// is that stretch of a tensor.
template <class Body>
void in_parts(at::TensorList tensors, Body body) {
  const c10::DeviceGuard guard(tensors[0].device());
  const int64_t batch = tensors[0].size(0);
  int64_t largest_item = 1;
  for (const at::Tensor& tensor : tensors) {
    largest_item = std::max(largest_item, tensor.numel() / batch);
  }
  require(largest_item <= INT32_MAX, "a batch item must have fewer than 2^31 elements");
  const int64_t step = std::min(kMostBatch, INT32_MAX / largest_item);
  for (int64_t n = 0; n < batch; n += step) {
    body([&](const at::Tensor& tensor) { return tensor.slice(0, n, n + step); });
  }
}

// A contiguous copy, with the first two entries of the last axis multiplied by x and y.
at::Tensor rescaled(const at::Tensor& tensor, double x, double y) {
  if (x == 1 && y == 1) return tensor.contiguous();
  const at::Tensor copy = tensor.clone(at::MemoryFormat::Contiguous);
  copy.select(-1, 0).mul_(x);
  copy.select(-1, 1).mul_(y);
  return copy;
}

// The factor (L - 1) / L between the two conventions, or 1 if the corners are aligned.
double unaligned_share(int64_t length, bool align_corners) {
  return align_corners ? 1 : static_cast<double>(length - 1) / length;
}

at::Tensor rescaled_theta(const at::Tensor& theta, const at::Tensor& grid, bool align_corners) {
  return rescaled(theta, unaligned_share(grid.size(2), align_corners),
                  unaligned_share(grid.size(1), align_corners));
}

at::Tensor rescaled_grid(const at::Tensor& grid, const at::Tensor& input, bool align_corners) {
  return rescaled(grid, 1 / unaligned_share(input.size(3), align_corners),
                  1 / unaligned_share(input.size(2), align_corners));
}

void require_generator(const at::Tensor& grid) {
  require_planar_grid(grid);
  require(grid.size(1) > 1 && grid.size(2) > 1, "it needs H and W of at least 2, but got ",
          grid.sizes().slice(1, 2));
}

void require_sampler(const at::Tensor& input, const at::Tensor& grid, const SamplingRule& rule) {
  require(rule.filter == Filter::Linear, "mode must be 'bilinear'");
  require(rule.padding == Padding::Constant, "padding_mode must be 'zeros'");
  require(rule.source == Source::Grid, "pixel_coords must be False");
  require_planar_grid(grid);
  require(grid.scalar_type() == input.scalar_type(), "grid must have input's type, ",
          input.scalar_type(), ", but got ", grid.scalar_type());
  require(input.size(1) <= kMostChannels, "it takes at most ", kMostChannels, " channels, but got ",
          input.size(1));
  require(input.size(2) > 1 && input.size(3) > 1, "it needs H and W of at least 2, but got ",
          input.sizes().slice(2));
}

at::Tensor with_batch(const at::Tensor& tensor, int64_t batch) {
  return widened(tensor.expand({batch, -1, -1, -1}));
}

// cuDNN does not say what it does with NaN or huge coordinates, so they are moved to just outside
// the image, where they read zeros and get no gradient.
at::Tensor tamed_grid(const at::Tensor& grid, const at::Tensor& input, bool align_corners) {
  constexpr double kOutside = 4;
  return rescaled_grid(grid, input, align_corners)
      .nan_to_num(kOutside)
      .clamp_(-kOutside, kOutside)
      .contiguous();
}

}  // namespace

std::string status() {
  // Asking the library itself would make every import load it.
  return c10::str("built for cuDNN ", CUDNN_MAJOR, ".", CUDNN_MINOR);
}

void affine_grid(const at::Tensor& theta, bool align_corners, const at::Tensor& grid) {
  require_generator(grid);
  const at::Tensor matrices = rescaled_theta(widened(theta), grid, align_corners);
  write_through(grid, [&](const at::Tensor& points) {
    in_parts({points}, [&](auto part) {
      check(cudnnSpatialTfGridGeneratorForward(at::native::getCudnnHandle(),
                                               Transformer(part(points), 1),
                                               part(matrices).data_ptr(), part(points).data_ptr()));
    });
  });
}

void theta_gradient(const at::Tensor& grad, bool align_corners, const at::Tensor& theta) {
  require_generator(grad);
  at::globalContext().alertNotDeterministic(
      "torch_phi's affine_grid backward with backend='cudnn'");
  const at::Tensor given = widened(grad), sums = given.new_zeros(theta.sizes());
  in_parts({given}, [&](auto part) {
    check(cudnnSpatialTfGridGeneratorBackward(at::native::getCudnnHandle(),
                                              Transformer(part(given), 1), part(given).data_ptr(),
                                              part(sums).data_ptr()));
  });
  theta.copy_(rescaled_theta(sums, grad, align_corners));
}

void sample(const at::Tensor& input, const at::Tensor& grid, const SamplingRule& rule, double fill,
            const at::Tensor& out) {
  require(fill == 0, "fill must be 0, but got ", fill);
  require_sampler(input, grid, rule);
  const int64_t batch = out.size(0);
  const at::Tensor x = with_batch(input, batch);
  const at::Tensor points = tamed_grid(with_batch(grid, batch), input, rule.align_corners);
  write_through(out, [&](const at::Tensor& y) {
    in_parts({x, points, y}, [&](auto part) {
      check(cudnnSpatialTfSamplerForward(
          at::native::getCudnnHandle(), Transformer(part(points), x.size(1)), factor(x, 1),
          Images(part(x)), part(x).data_ptr(), part(points).data_ptr(), factor(x, 0),
          Images(part(y)), part(y).data_ptr()));
    });
  });
}

SamplerGradients sample_backward(const at::Tensor& grad, const at::Tensor& input,
                                 const at::Tensor& grid, const SamplingRule& rule) {
  require_sampler(input, grid, rule);
  at::globalContext().alertNotDeterministic(
      "torch_phi's grid_sample backward with backend='cudnn'");
  const int64_t batch = grad.size(0);
  const at::Tensor x = with_batch(input, batch);
  const at::Tensor points = tamed_grid(with_batch(grid, batch), input, rule.align_corners);
  const at::Tensor dy = widened(grad);
  const at::Tensor dx = at::empty(x.sizes(), x.options());
  const at::Tensor dpoints = at::empty(points.sizes(), points.options());
  in_parts({x, points, dy}, [&](auto part) {
    check(cudnnSpatialTfSamplerBackward(
        at::native::getCudnnHandle(), Transformer(part(points), x.size(1)), factor(x, 1),
        Images(part(x)), part(x).data_ptr(), factor(x, 0), Images(part(dx)), part(dx).data_ptr(),
        factor(x, 1), Images(part(dy)), part(dy).data_ptr(), part(points).data_ptr(), factor(x, 0),
        part(dpoints).data_ptr()));
  });
  return {dx.sum_to_size(input.sizes()),
          rescaled_grid(dpoints, input, rule.align_corners).sum_to_size(grid.sizes())};
}

}  // namespace torch_phi::cudnn

#else

namespace torch_phi::cudnn {
namespace {

[[noreturn]] void refuse() {
  TORCH_CHECK(false,
              "torch_phi: backend='cudnn' cannot run this call: it needs CUDA tensors and a ",
              "build with CUDA, but this one was ", status());
}

}  // namespace

std::string status() {
  return "built without CUDA";
}

void affine_grid(const at::Tensor&, bool, const at::Tensor&) {
  refuse();
}

void theta_gradient(const at::Tensor&, bool, const at::Tensor&) {
  refuse();
}

void sample(const at::Tensor&, const at::Tensor&, const SamplingRule&, double, const at::Tensor&) {
  refuse();
}

SamplerGradients sample_backward(const at::Tensor&, const at::Tensor&, const at::Tensor&,
                                 const SamplingRule&) {
  refuse();
}

}  // namespace torch_phi::cudnn

#endif
