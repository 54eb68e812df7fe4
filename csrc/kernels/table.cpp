#include <torch/headeronly/macros/Macros.h>

#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {

extern const Kernels kKernels = {
    C10_STRINGIZE(PHI_TARGET),
    sample,
    sample_nearest,
    scatter,
    coords_gradient,
    sample_backward,
    affine_grid,
    theta_gradient,
    resize,
    resize_nearest,
    conv_transpose,
    conv_beats_library,
    conv_weight_type,
    conv_backward,
    sum_samples,
    sum_samples_backward,
    deform_conv,
    resize_argmax,
    sample_labels,
    sample_antialiased,
    scatter_antialiased,
    spline_filter,
};

}  // namespace torch_phi::PHI_TARGET
