// Transposed convolution by its definition, one output pixel at a time. CUDA threads run it, and
// the CPU does for the types and shapes that its vector kernels leave out.
#pragma once

#include <cstring>

#include "core/activations.h"
#include "kernels/elements.h"
#include "kernels/kernels.h"

namespace torch_phi::PHI_TARGET {

constexpr int kGatheredChannels = 4;

inline Dtype sum_type(const ConvTranspose& job) {
  return job.output.dtype == Dtype::Double ? Dtype::Double : Dtype::Float;
}

// The bits of |value|. As integers they order like the magnitudes, with NaN on top.
PHI_INLINE int32_t magnitude_bits(float value) {
  int32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits & INT32_MAX;
}

// A group's output channels are gathered in this many runs.
PHI_INLINE int64_t runs_per_group(const ConvTranspose& job) {
  return ceil_div(job.weight.channels, kGatheredChannels);
}

// Calls body(i, t) for each input pixel and tap that add to output pixel o.
template <class Index, class Body>
PHI_INLINE void for_each_contribution(const ConvAxis& axis, Index length, Index o, Body body) {
  const Index stride = axis.stride, dilation = axis.dilation, place = o + Index(axis.before);
  if (dilation == 1) {
    Index i = smaller(place / stride, length - 1);
    for (Index t = place - i * stride; t < axis.kernel && i >= 0; t += stride, --i) body(i, t);
    return;
  }
  for (Index t = 0; t < axis.kernel && t * dilation <= place; ++t) {
    const Index i = (place - t * dilation) / stride;
    if (i < length && i * stride + t * dilation == place) body(i, t);
  }
}

// Writes one run of channels of one pixel, and returns their largest magnitude_bits.
template <class Real, class Index>
PHI_INLINE int32_t gather_pixel(const ConvTranspose& job, int64_t n, int64_t group, int64_t run,
                                Index z, Index y, Index x) {
  const View &input = job.input, &weight = job.weight, &out = job.output;
  const int64_t inputs = input.channels / job.groups, first = run * kGatheredChannels;
  const int count = smaller<int64_t>(kGatheredChannels, weight.channels - first);
  Real sums[kGatheredChannels] = {};
  for_each_contribution<Index>(job.axis[2], input.size[2], z, [&](Index slice, Index tz) {
    for_each_contribution<Index>(job.axis[1], input.size[1], y, [&](Index row, Index ty) {
      for_each_contribution<Index>(job.axis[0], input.size[0], x, [&](Index column, Index tx) {
        const void* pixel =
            input.at(n, group * inputs,
                     slice * input.stride[2] + row * input.stride[1] + column * input.stride[0]);
        const auto* taps = static_cast<const Real*>(
            weight.at(group * inputs, first,
                      tz * weight.stride[2] + ty * weight.stride[1] + tx * weight.stride[0]));
        for (int64_t c = 0; c < inputs; ++c, taps += weight.batch_stride) {
          const Real value = load_any<Real>(pixel, input.dtype, c * input.channel_stride);
          PHI_UNROLL
          for (int i = 0; i < kGatheredChannels; ++i) {
            if (i < count) sums[i] += value * taps[i * weight.channel_stride];
          }
        }
      });
    });
  });
  int32_t largest = 0;
  PHI_UNROLL
  for (int i = 0; i < kGatheredChannels; ++i) {
    if (i >= count) break;
    const int64_t channel = group * weight.channels + first + i;
    if (job.bias) sums[i] += static_cast<const Real*>(job.bias)[channel];
    const Real value = activate(sums[i], job.activation, [](Real v) { return std::expm1(v); });
    store_any(out.at(n, channel), out.dtype,
              z * out.stride[2] + y * out.stride[1] + x * out.stride[0], value);
    largest = larger(largest, magnitude_bits(value));
  }
  return largest;
}

}  // namespace torch_phi::PHI_TARGET
