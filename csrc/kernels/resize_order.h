// What it costs a resize to take the pass along W first. Sizes are those of one channel.
#pragma once

#include "core/resize_table.h"
#include "kernels/kernels.h"

namespace torch_phi::PHI_TARGET {

inline double pixels_after_first_pass(const Resize& job) {
  double pixels = job.transposed ? job.axis[0].in : job.axis[0].out;
  for (int a = 1; a < kMaxRank; ++a) {
    const ResizeAxis& axis = job.axis[a];
    const double read = smaller<double>(axis.in, 1.0 * axis.out * table_width(axis));
    pixels *= larger<double>(job.transposed ? axis.in : read, axis.out);
  }
  return pixels;
}

// That, divided by the pixels of input and output. Large where W grows and another axis shrinks.
inline double first_pass_swelling(const Resize& job) {
  double in = 1, out = 1;
  for (const ResizeAxis& axis : job.axis) in *= axis.in, out *= axis.out;
  return pixels_after_first_pass(job) / (in + out);
}

}  // namespace torch_phi::PHI_TARGET
