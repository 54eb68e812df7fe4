// Theta's gradient: the gradient of each point's coordinates, summed against its place in the
// output.
#pragma once

#include <c10/util/FunctionRef.h>

#include "cpu/sampling/points.h"

namespace torch_phi::PHI_TARGET {

// Fills in the gradient of `gradient.count` points of batch item n.
template <class Real>
using PointGradients = c10::function_ref<void(int64_t n, int64_t begin, Points<Real>& gradient)>;

// Writes job.theta, with the same bits at any thread count. Reads only the sizes of job.grid.
template <class Real>
void sum_into_theta(const AffineGrid& job, int64_t point_cost, PointGradients<Real> gradients);

}  // namespace torch_phi::PHI_TARGET
