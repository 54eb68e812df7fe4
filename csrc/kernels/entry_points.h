// The functions behind a table of Kernels. cpu/ and cuda/ each define them all.
#pragma once

#include "core/lanes.h"
#include "kernels/kernels.h"

namespace torch_phi::PHI_TARGET {

void sample(const Sampling& job, Runtime&);
void sample_nearest(const Sampling& job, Runtime&);
void scatter(const Sampling& job, Runtime&);
void coords_gradient(const Sampling& job, const View& gradient, Runtime&);
void sample_backward(const Sampling& job, const SamplingGradients& gradients, Runtime&);
void affine_grid(const AffineGrid& job, Runtime&);
void theta_gradient(const AffineGrid& job, Runtime&);
void resize(const Resize& job, Runtime&);
void resize_nearest(const Resize& job, Runtime&);
void conv_transpose(const ConvTranspose& job, Runtime&);
bool conv_beats_library(const ConvTranspose& job);
c10::ScalarType conv_weight_type(const ConvTranspose& job);
bool conv_backward(const ConvBackward& job, Runtime&);
void sum_samples(const SampleSums& job, Runtime&);
void sum_samples_backward(const SampleSums& job, const SumsGradients& gradients, Runtime&);
bool deform_conv(const DeformConv& job, Runtime&);
void resize_argmax(const Resize& job, Runtime&);
void sample_labels(const Sampling& job, Runtime&);
void sample_antialiased(const Sampling& job, Runtime&);
void scatter_antialiased(const Sampling& job, Runtime&);
void spline_filter(const SplineLines& job, Runtime&);

}  // namespace torch_phi::PHI_TARGET
