// Depthwise layers on channels-last tensors.
#include "cpu/convolution/rows.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real>
struct Layer {
  explicit Layer(const ConvTranspose& job)
      : channels(job.groups),
        x(job, 0, channels),
        y(job, 1, channels * job.axis[0].kernel),
        weights(channels * job.weight.pixels()),
        bias(bias_or_zeros<Real>(job)) {
    const View& weight = job.weight;
    for (int64_t ty = 0; ty < weight.size[1]; ++ty) {
      copy_matrix({weight.at(0, 0, ty * weight.stride[1]), weight.dtype, weight.stride[0],
                   weight.batch_stride},
                  matrix(&weights[ty * weight.size[0] * channels], channels, 1), weight.size[0],
                  channels);
    }
  }

  const int64_t channels;
  const AxisTerms x, y;
  std::vector<Real> weights;  // [tap, channel]
  const std::vector<Real> bias;
};

template <int Vectors, class T>
void sum_row(const Layer<SumFor<T>>& layer, const T* image, int64_t y, int64_t width,
             SumFor<T>* target) {
  constexpr int kCount = kLanes<SumFor<T>>;
  const int64_t channels = layer.channels;
  const auto *weights = layer.weights.data(), *bias = layer.bias.data();
  for (int64_t x = 0; x < width; ++x, target += channels) {
    for_each_vector<Vectors * kCount>(channels, [&](int64_t c) PHI_LAMBDA {
      Vec<SumFor<T>> sums[Vectors];
      PHI_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[v] = load(bias + c + v * kCount);
      layer.x.for_each(x, layer.y, y, [&](Term term) PHI_LAMBDA {
        PHI_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          sums[v] +=
              load(image + term.pixel + c + v * kCount) * load(weights + term.tap + c + v * kCount);
        }
      });
      PHI_UNROLL
      for (int v = 0; v < Vectors; ++v) store(target + c + v * kCount, sums[v]);
    });
  }
}

template <class T>
int32_t convolve(const ConvTranspose& job) {
  using Real = SumFor<T>;
  const Layer<Real> layer(job);
  const int64_t vectors = layer.channels / kLanes<Real>;
  const auto sum = vectors >= 8   ? sum_row<8, T>
                   : vectors >= 4 ? sum_row<4, T>
                   : vectors >= 2 ? sum_row<2, T>
                                  : sum_row<1, T>;
  return convolve_rows<Real>(
      job, depthwise_cycles(job), [&](const void* image, int64_t y, Real* sums) {
        sum(layer, static_cast<const T*>(image), y, job.output.size[0], sums);
      });
}

}  // namespace

double depthwise_cycles(const ConvTranspose& job) {
  const View &input = job.input, &out = job.output;
  if (input.channels != job.groups || out.channels != job.groups || job.groups < kLanes<float> ||
      input.channel_stride != 1 || out.channel_stride != 1) {
    return INFINITY;
  }
  const double terms = static_cast<double>(input.batch) * input.pixels() * job.weight.pixels();
  const double pixels = static_cast<double>(out.batch) * out.pixels();
  const double vectors = static_cast<double>(job.groups) / sum_lanes(job);
  return terms * (2.5 + 1.2 * vectors) + pixels * (10 + 2.5 * vectors) +
         3.6 * elements_of(job.weight);
}

int32_t conv_depthwise(const ConvTranspose& job) {
  return visit_floating(job.input.dtype,
                        [&](auto* type) { return convolve<Pointee<decltype(type)>>(job); });
}

}  // namespace torch_phi::PHI_TARGET
