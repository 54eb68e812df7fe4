#include "ops/cudnn.h"
#include "ops/devices.h"
#include "ops/outputs.h"
#include "ops/sampler.h"

namespace torch_phi {
namespace {

using at::Tensor;
using c10::SymIntArrayRef;

constexpr char kOp[] = "affine_grid";

void check_theta(const Tensor& theta, int64_t rank) {
  TORCH_CHECK_VALUE(is_floating(theta.scalar_type()), kOp, ": theta must be ", kFloatingTypes,
                    ", but got ", theta.scalar_type());
  TORCH_CHECK_NOT_IMPLEMENTED(rank >= 1 && rank <= kMaxRank, kOp,
                              ": size must be [N, C, *size] with 1 to 3 spatial axes, but it has ",
                              rank + 2, " entries");
  TORCH_CHECK_VALUE(theta.dim() == 3 && theta.sym_size(1) == rank && theta.sym_size(2) == rank + 1,
                    kOp, ": for ", rank, " spatial axes theta must have shape [N, ", rank, ", ",
                    rank + 1, "], but got ", theta.sym_sizes());
}

// `grid` may be replaced by a copy.
AffineGrid job_for(const Tensor& theta, Tensor& grid, bool align_corners) {
  const int rank = grid.dim() - 2;
  AffineGrid job{rank, align_corners, view_of(theta), merged_view_of(grid, rank + 1, 1), {1, 1, 1}};
  for (int a = 0; a < rank; ++a) job.out_size[a] = grid.size(rank - a);
  return job;
}

Tensor grid_kernel(const Tensor& theta, SymIntArrayRef size, bool align_corners, int64_t backend) {
  const int64_t rank = size.size();
  check_theta(theta, rank);
  Shape shape{theta.sym_size(0)};
  shape.append(size.begin(), size.end());
  shape.push_back(rank);
  Tensor grid = allocate_like(theta, shape);
  if (!has_data(grid)) return grid;
  if (backend == static_cast<int>(Backend::Cudnn)) {
    cudnn::affine_grid(theta, align_corners, grid);
  } else {
    Device device(theta);
    device.kernels().affine_grid(job_for(theta, grid, align_corners), device);
  }
  return grid;
}

Tensor theta_gradient_kernel(const Tensor& grad, bool align_corners, int64_t backend) {
  const int64_t rank = grad.dim() - 2;
  check_floating(kOp, "grad", grad);
  TORCH_CHECK(rank >= 1 && rank <= kMaxRank && grad.sym_size(-1) == rank, kOp,
              ": grad must have shape [N, *size, D] with D from 1 to 3 sizes, but got ",
              grad.sym_sizes());
  Tensor theta = allocate_like(grad, {grad.sym_size(0), rank, rank + 1});
  if (!has_data(theta)) return theta;
  if (!has_data(grad)) return theta.zero_();
  if (backend == static_cast<int>(Backend::Cudnn)) {
    cudnn::theta_gradient(grad, align_corners, theta);
  } else {
    Device device(grad);
    Tensor grid = grad;
    device.kernels().theta_gradient(job_for(theta, grid, align_corners), device);
  }
  return theta;
}

Tensor affine_grid(const Tensor& theta, SymIntArrayRef size, std::optional<bool> align_corners,
                   std::string_view backend) {
  check_theta(theta, static_cast<int64_t>(size.size()) - 2);
  for (size_t i = 0; i < size.size(); ++i) {
    TORCH_CHECK_VALUE(TORCH_GUARD_OR_TRUE(size[i].sym_ge(i < 2 ? 0 : 1)), kOp,
                      ": size must have N and C of at least 0, and spatial sizes of at least 1, ",
                      "but got ", size);
  }
  const bool broadcast = TORCH_GUARD_OR_FALSE(theta.sym_size(0).sym_eq(1));
  if (!broadcast) {
    TORCH_SYM_CHECK(theta.sym_size(0).sym_eq(size[0]), kOp,
                    ": theta's batch size must be size[0], ", size[0], ", or 1, but got ",
                    theta.sym_size(0));
  }
  const bool expand = broadcast && !TORCH_GUARD_OR_FALSE(size[0].sym_eq(1));
  return make_grid(expand ? theta.expand_symint({size[0], -1, -1}) : theta, size.slice(2),
                   align_corners.value_or(false), parse_backend(kOp, backend, Backend::Cudnn));
}

}  // namespace

Tensor make_grid(const Tensor& theta, SymIntArrayRef size, bool align_corners, Backend backend) {
  return dispatch<grid_kernel>("phi::_affine_grid", theta, size, align_corners,
                               static_cast<int>(backend));
}

Tensor theta_gradient(const Tensor& grad, bool align_corners, Backend backend) {
  return dispatch<theta_gradient_kernel>("phi::_theta_gradient", grad, align_corners,
                                         static_cast<int>(backend));
}

TORCH_LIBRARY_FRAGMENT(phi, library) {
  define_composite<affine_grid>(library,
                                "affine_grid(Tensor theta, SymInt[] size, bool? "
                                "align_corners=None, str backend='auto') -> Tensor");
  define_kernel<grid_kernel>(
      library,
      "_affine_grid(Tensor theta, SymInt[] size, bool align_corners, int backend) -> Tensor");
  define_kernel<theta_gradient_kernel>(
      library, "_theta_gradient(Tensor grad, bool align_corners, int backend) -> Tensor");
}

}  // namespace torch_phi
