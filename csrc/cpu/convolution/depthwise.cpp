// Depthwise layers on channels-last tensors.
#include "cpu/convolution/rows.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real>
struct Layer {
  explicit Layer(const ConvTranspose& job)
      : channels(job.groups),
        x(job, 0, channels),
        weights(by_tap_and_channel<Real>(job.weight)),
        bias(bias_or_zeros<Real>(job)) {}

  const int64_t channels;
  const AxisTerms x;
  const std::vector<Real> weights, bias;
};

template <int Vectors, class T>
void sum_row(const Layer<SumFor<T>>& layer, const T* image, const std::vector<Term>& rows,
             int64_t width, SumFor<T>* target) {
  constexpr int kCount = kLanes<SumFor<T>>;
  const int64_t channels = layer.channels;
  const auto *weights = layer.weights.data(), *bias = layer.bias.data();
  for (int64_t x = 0; x < width; ++x, target += channels) {
    for_each_vector<Vectors * kCount>(channels, [&](int64_t c) PHI_LAMBDA {
      Vec<SumFor<T>> sums[Vectors];
      PHI_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[v] = load(bias + c + v * kCount);
      for (const Term row : rows) {
        layer.x.for_each(x, row, [&](Term term) PHI_LAMBDA {
          PHI_UNROLL
          for (int v = 0; v < Vectors; ++v) {
            sums[v] += load(image + term.left + c + v * kCount) *
                       load(weights + term.right + c + v * kCount);
          }
        });
      }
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
  return convolve_rows<Real>(job, layer.channels, depthwise_work(job).cycles(),
                             [&](const void* image, const std::vector<Term>& rows, Real* sums) {
                               sum(layer, static_cast<const T*>(image), rows, job.output.size[0],
                                   sums);
                             });
}

}  // namespace

Work depthwise_work(const ConvTranspose& job) {
  const View &input = job.input, &out = job.output;
  if (input.channels != job.groups || out.channels != job.groups || job.groups < kLanes<float> ||
      input.channel_stride != 1 || out.channel_stride != 1) {
    return kImpossible;
  }
  const double terms = static_cast<double>(input.batch) * input.pixels() * job.weight.pixels();
  const double vectors = ceil_div(job.groups, sum_lanes(job));
  Work work;
  work.products = 2 * terms * vectors;  // each has two loads
  work.vectors = elements_of(out) / sum_lanes(job);
  work.elements = 2 * terms + 8.0 * out.batch * out.pixels() + elements_of(job.weight);
  work.calls = work.tasks = output_rows(job);
  return work;
}

int32_t conv_depthwise(const ConvTranspose& job) {
  return visit_floating(job.input.dtype,
                        [&](auto* type) { return convolve<Pointee<decltype(type)>>(job); });
}

}  // namespace torch_phi::PHI_TARGET
