// A thread takes one output column, and the rows of one phase of the stride. Those all use the same
// K x K weights, which stay in registers with the last K input rows while it walks down.
#include "cuda/channels.h"
#include "cuda/convolution/depthwise.h"
#include "cuda/together.h"
#include "kernels/conv_gather.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int kMostTaps = 4;

// Output o is in phase (o + before) % stride, and reads input pixels (o + before) / stride - k.
struct PhaseAxis {
  Radix<int> stride;
  int before, kernel, inputs, outputs;
};

template <class T, int K>
struct Depthwise {
  static constexpr int kRowsAtOnce = 4;

  const T* input;
  T* output;
  Array<AnyFloating, int> weight;
  const void* bias;  // of the weight's type
  int32_t* largest_bits;
  Activation activation;
  PhaseAxis x, y;
  int batch_stride, channel_stride, stride[2];  // the input's
  // A channels-last output has its channels in `pixel`, and a planar one in `planes`. `multiplier`
  // is the number of outputs of each input channel.
  Radix<int> pixel, width, strips, planes, multiplier;
  int first_cell, strip_cells, count;  // a cell is the rows with one (o + before) / stride

  // What a thread keeps for its walk. A tap that is no term of the sum must not spread a NaN.
  struct Column {
    int offset[K];
    bool has_column[K], has_row[K];
    float weight[K][K], bias;
  };

  PHI_DEVICE Column prepare(int n, int channel, int o, int phase_y) const {
    Column column;
    int group = channel, cell = o + x.before;
    const int within = multiplier.take(group), phase_x = x.stride.take(cell);
    const int plane = n * batch_stride + group * channel_stride;
    PHI_UNROLL
    for (int k = 0; k < K; ++k) {
      column.has_column[k] =
          phase_x + k * x.stride.base() < x.kernel && cell >= k && cell - k < x.inputs;
      column.has_row[k] = phase_y + k * y.stride.base() < y.kernel;
      column.offset[k] = plane + smaller(larger(cell - k, 0), x.inputs - 1) * stride[0];
    }
    weight.visit([&](const auto* filter) {
      PHI_UNROLL
      for (int t = 0; t < K * K; ++t) {
        const int row = t / K, k = t % K;
        std::decay_t<decltype(*filter)> value{};
        if (column.has_row[row] && column.has_column[k]) {
          value = *at(filter, weight.plane(group, within) +
                                  (phase_y + row * y.stride.base()) * weight.stride[1] +
                                  (phase_x + k * x.stride.base()) * weight.stride[0]);
        }
        column.weight[row][k] = widen<float>(value);
      }
      const auto* biases = static_cast<decltype(filter)>(bias);
      column.bias = biases ? widen<float>(biases[channel]) : 0;
    });
    return column;
  }

  PHI_DEVICE bool is_row(int row) const { return static_cast<unsigned>(row) < unsigned(y.inputs); }

  PHI_DEVICE void load_row(const Column& column, int row, float (&values)[K]) const {
    const int start = (is_row(row) ? row : 0) * stride[1];
    PHI_UNROLL
    for (int k = 0; k < K; ++k) {
      const float value = widen<float>(*at(input, start + column.offset[k]));
      values[k] = column.has_column[k] ? value : 0;
    }
  }

  PHI_DEVICE void operator()() const {
    int rest = thread_number<int>();
    if (rest >= count) return;
    const int interleaved = pixel.take(rest), o = width.take(rest), phase = y.stride.take(rest);
    const int begin = first_cell + strips.take(rest) * strip_cells;
    const int row_length = width.base() * pixel.base();
    const int top = rest * y.outputs * row_length + o * pixel.base() + interleaved;
    const int channel = planes.take(rest) + interleaved;
    const Column column = prepare(rest, channel, o, phase);

    float rows[K - 1 + kRowsAtOnce][K];
    PHI_UNROLL
    for (int r = 0; r < K - 1; ++r) load_row(column, begin - (K - 1) + r, rows[r]);
    int32_t largest = 0;
    PHI_UNROLL_BY(1)
    for (int cell = begin; cell < begin + strip_cells; cell += kRowsAtOnce) {
      PHI_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) load_row(column, cell + r, rows[K - 1 + r]);
      float sums[kRowsAtOnce];
      PHI_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) {
        sums[r] = column.bias;
        PHI_UNROLL
        for (int t = 0; t < K * K; ++t) {
          const int back = t / K, k = t % K;
          if (!column.has_row[back] || !is_row(cell + r - back)) continue;
          sums[r] += column.weight[back][k] * rows[K - 1 + r - back][k];
        }
      }
      if (activation != Activation::None) {
        PHI_UNROLL
        for (float& sum : sums)
          sum = activate(sum, activation, [](float v) { return std::expm1(v); });
      }
      PHI_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) {
        const int row = (cell + r) * y.stride.base() + phase - y.before;
        if (static_cast<unsigned>(row) >= unsigned(y.outputs)) continue;
        *at(output, top + row * row_length) = narrow<T>(sums[r]);
        largest = larger(largest, magnitude_bits(sums[r]));
      }
      PHI_UNROLL
      for (int t = 0; t < (K - 1) * K; ++t) rows[t / K][t % K] = rows[kRowsAtOnce + t / K][t % K];
    }
    if (largest_bits) atomic_max(largest_bits, largest);
  }
};

int64_t taps_of(const ConvTranspose& job) {
  return larger(ceil_div(job.axis[0].kernel, job.axis[0].stride),
                ceil_div(job.axis[1].kernel, job.axis[1].stride));
}

template <class T, int K>
void launch_depthwise(const ConvTranspose& job, Runtime& runtime) {
  using Body = Depthwise<T, K>;
  const View &input = job.input, &out = job.output;
  const auto along = [&](int a) {
    const ConvAxis& axis = job.axis[a];
    return PhaseAxis{Radix<int>(axis.stride), int(axis.before), int(axis.kernel),
                     int(input.size[a]), int(out.size[a])};
  };
  const ConvAxis& y = job.axis[1];
  const int64_t first_cell = y.before / y.stride;
  const int64_t steps =
      ceil_div((y.before + out.size[1] - 1) / y.stride + 1 - first_cell, Body::kRowsAtOnce);
  const int64_t columns = out.batch * out.channels * out.size[0] * y.stride;
  constexpr int kMostSteps = 8;
  const int64_t each = pieces_per_thread(steps, columns * steps, kMostSteps),
                strips = ceil_div(steps, each);
  const int64_t pixel = out.channel_stride == 1 ? out.channels : 1;
  const Body body{static_cast<const T*>(input.data),
                  static_cast<T*>(out.data),
                  job.weight,
                  job.bias,
                  job.largest_bits,
                  job.activation,
                  along(0),
                  along(1),
                  int(input.batch_stride),
                  int(input.channel_stride),
                  {int(input.stride[0]), int(input.stride[1])},
                  Radix<int>(pixel),
                  Radix<int>(out.size[0]),
                  Radix<int>(strips),
                  Radix<int>(out.channels / pixel),
                  Radix<int>(job.weight.channels),
                  int(first_cell),
                  int(each * Body::kRowsAtOnce),
                  int(columns * strips)};
  launch(threads_for(body.count), body, runtime);
}

}  // namespace

bool depthwise_applies(const ConvTranspose& job) {
  const View &input = job.input, &out = job.output;
  bool applies = input.channels == job.groups && input.dtype == out.dtype &&
                 out.dtype != Dtype::Double && taps_of(job) <= kMostTaps;
  applies &= input.size[2] * out.size[2] * job.axis[2].kernel == 1 && job.axis[2].before == 0;
  constexpr int64_t kLongestStep = 1 << 10;
  for (const ConvAxis& axis : job.axis) {
    applies &= axis.dilation == 1 && larger(axis.stride, axis.before) <= kLongestStep;
  }
  const double threads =
      1.0 * out.batch * out.channels * out.size[0] * (out.size[1] + 2 * job.axis[1].stride);
  return applies && threads <= kMost32Bit &&
         larger(input.reach(), job.weight.reach()) <= kMost32Bit;
}

void conv_depthwise(const ConvTranspose& job, Runtime& runtime) {
  visit_if_among<float, Half, BFloat16>(job.output.dtype, [&](auto* type) {
    using T = Pointee<decltype(type)>;
    taps_of(job) <= 2 ? launch_depthwise<T, 2>(job, runtime)
                      : launch_depthwise<T, kMostTaps>(job, runtime);
  });
}

}  // namespace torch_phi::PHI_TARGET
