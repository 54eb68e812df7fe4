// Layers with few pixels and many weights, such as a generator's first. Rearranging the weights
// would take longer than using them, so they are multiplied as they lie: a row for each input
// channel, and a column for each tap of each output channel. The products are then added into
// place.
#include <algorithm>

#include "cpu/convolution/block_product.h"
#include "cpu/convolution/conv.h"
#include "cpu/matrix_copy.h"
#include "cpu/parallel.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int64_t kMostPixels = 384, kTaskColumns = 256, kDepthStep = 64;

// An input pixel, a tap, and the output pixel that their product goes to.
struct Placement {
  int64_t pixel, tap, target;
};

std::vector<Placement> placements_of(const ConvTranspose& job) {
  const View &input = job.input, &weight = job.weight, &out = job.output;
  std::vector<Placement> placements;
  for (int64_t tap = 0; tap < weight.pixels(); ++tap) {
    for (int64_t pixel = 0; pixel < input.pixels(); ++pixel) {
      const auto place = [&](const ConvAxis& axis, int64_t i, int64_t t) {
        return i * axis.stride + t * axis.dilation - axis.before;
      };
      const int64_t x = place(job.axis[0], pixel % input.size[0], tap % weight.size[0]);
      const int64_t y = place(job.axis[1], pixel / input.size[0], tap / weight.size[0]);
      if (x < 0 || x >= out.size[0] || y < 0 || y >= out.size[1]) continue;
      placements.push_back({pixel, tap, y * out.size[0] + x});
    }
  }
  return placements;
}

// What all tasks read.
struct Layer {
  explicit Layer(const ConvTranspose& job)
      : pixels(round_up(job.input.batch * job.input.pixels(), kBlock)),
        depth(round_up(job.input.channels, kLanes<float>)),
        taps(job.weight.pixels()),
        task_channels(ceil_div(kTaskColumns, taps)),
        task_panels(ceil_div(task_channels * taps, kPanel)),
        placements(placements_of(job)),
        inputs(pixels * depth) {
    const View& input = job.input;
    std::vector<float> channels(depth);
    for (int64_t p = 0; p < input.batch * input.pixels(); ++p) {
      Digits digits{p};
      const int64_t x = digits.take(input.size[0]), y = digits.take(input.size[1]);
      copy_matrix(channels_by_x(input, digits.rest, 0, y * input.stride[1] + x * input.stride[0]),
                  matrix(channels.data(), 1, 0), input.channels, 1);
      float* target = &inputs[block_slot(p, depth)];
      for (int64_t c = 0; c < depth; c += kLanes<float>)
        store(target + c * kBlock, load(&channels[c]));
    }
  }

  const int64_t pixels, depth;  // of the whole batch in whole blocks, and in whole vectors
  const int64_t taps, task_channels, task_panels;
  const std::vector<Placement> placements;
  std::vector<float> inputs;  // as multiply_block reads them
};

class ColumnsWorker {
 public:
  ColumnsWorker(const ConvTranspose& job, const Layer& layer)
      : epilogue(job),
        job_(job),
        layer_(layer),
        panels_(layer.task_panels * kPanelPitch),
        products_(layer.task_panels * layer.pixels * kPanel),
        sums_(smaller(layer.task_channels, job.output.channels) * job.output.pixels()) {}

  void run(int64_t first_channel, int64_t channels) {
    for (int64_t k = 0; k < layer_.depth; k += kDepthStep) {
      const int64_t depth = smaller(kDepthStep, layer_.depth - k);
      read_weights(first_channel, channels * layer_.taps, k, depth);
      multiply(first_channel, channels * layer_.taps, k, depth);
    }
    for (int64_t n = 0; n < job_.input.batch; ++n) write(n, first_channel, channels);
  }

  Epilogue<float> epilogue;

 private:
  static constexpr int64_t kPanelPitch = (kDepthStep + 1) * kPanel;  // odd, for the cache's sets

  const float* weights_at(int64_t input, int64_t channel) const {
    return static_cast<const float*>(job_.weight.at(input, channel));
  }

  void read_weights(int64_t first_channel, int64_t columns, int64_t k, int64_t depth) {
    for (int64_t r = 0; r < depth; ++r) {
      const int64_t given = k + r < job_.input.channels ? columns : 0;
      const float* row = weights_at(given ? k + r : 0, first_channel);
      float* target = panels_.get() + r * kPanel;
      int64_t i = 0;
      for (; i + kPanel <= given; i += kPanel, target += kPanelPitch) {
        std::memcpy(target, row + i, kPanel * sizeof(float));
      }
      for (; i < columns; i += kPanel, target += kPanelPitch) {
        for (int j = 0; j < kPanel; ++j) target[j] = i + j < given ? row[i + j] : 0;
      }
    }
  }

  // Meanwhile, this fetches the weights of the next step through the depth.
  void multiply(int64_t first_channel, int64_t columns, int64_t k, int64_t depth) {
    const int64_t panels = ceil_div(columns, kPanel), pitch = job_.weight.batch_stride;
    const int64_t lines_per_block = ceil_div(kDepthStep, layer_.pixels / kBlock);
    const float* weights = weights_at(k, first_channel);
    int64_t row = kDepthStep, line = 0;
    for (int64_t panel = 0; panel < panels; ++panel) {
      for (int64_t p = 0; p < layer_.pixels; p += kBlock) {
        for (int64_t i = 0; i < lines_per_block && row < 2 * kDepthStep; ++i) {
          prefetch(weights, row * pitch + line * kPanel);
          if (++line == panels) line = 0, ++row;
        }
        multiply_block(&layer_.inputs[p * layer_.depth + k * kBlock],
                       panels_.get() + panel * kPanelPitch, depth, k > 0,
                       products_.get() + (panel * layer_.pixels + p) * kPanel);
      }
    }
  }

  void write(int64_t n, int64_t first_channel, int64_t channels) {
    const View& out = job_.output;
    const int64_t plane = out.pixels(), panel_pitch = layer_.pixels * kPanel;
    const auto* bias = static_cast<const float*>(job_.bias);
    const float* products = products_.get() + n * job_.input.pixels() * kPanel;
    for (int64_t c = 0; c < channels; ++c) {
      float* sums = sums_.get() + c * plane;
      std::fill_n(sums, plane, bias ? bias[first_channel + c] : 0);
      for (const Placement& each : layer_.placements) {
        const uint64_t column = c * layer_.taps + each.tap;
        sums[each.target] +=
            products[column / kPanel * panel_pitch + each.pixel * kPanel + column % kPanel];
      }
    }
    epilogue.apply(sums_.get(), channels * plane);
    const int64_t pixel_stride = out.channel_stride == 1 ? out.channels : 1;
    copy_matrix(matrix(sums_.get(), plane, 1),
                {out.at(n, first_channel), out.dtype, out.channel_stride, pixel_stride}, channels,
                plane);
  }

  const ConvTranspose& job_;
  const Layer& layer_;
  const Scratch<float> panels_;    // [panel, input channel, column]
  const Scratch<float> products_;  // [panel, pixel, column]
  const Scratch<float> sums_;      // [channel, output pixel]
};

bool has_dense_rows(const View& weight) {
  const auto steps_by = [](int64_t stride, int64_t length, int64_t wanted) {
    return length == 1 || stride == wanted;
  };
  return steps_by(weight.stride[0], weight.size[0], 1) &&
         steps_by(weight.stride[1], weight.size[1], weight.size[0]) &&
         steps_by(weight.channel_stride, weight.channels, weight.pixels());
}

}  // namespace

double columns_cycles(const ConvTranspose& job) {
  const View &input = job.input, &weight = job.weight;
  const int64_t pixels = input.batch * input.pixels();
  if (sums_doubles(job) || job.groups > 1 || pixels > kMostPixels ||
      weight.pixels() > kTaskColumns || !has_dense_rows(weight)) {
    return INFINITY;
  }
  const double columns = round_up(weight.channels * weight.pixels(), kPanel);
  const double products = columns * round_up(input.channels, kLanes<float>) *
                          (0.576 / kLanes<float> * round_up(pixels, kBlock) + 0.5);
  const double places = weight.pixels() * (4.0 * weight.channels * pixels + 20 * input.pixels());
  return products + places + elements_of(job.output) + pixels * (1.5 * input.channels + 100);
}

int32_t conv_columns(const ConvTranspose& job) {
  const Layer layer(job);
  const int64_t outputs = job.output.channels, tasks = ceil_div(outputs, layer.task_channels);
  SharedMax largest;
  parallel_for(tasks, columns_cycles(job) / tasks, [&](int64_t first, int64_t last) {
    ColumnsWorker worker(job, layer);
    for (int64_t c = first * layer.task_channels; first < last; ++first, c += layer.task_channels) {
      worker.run(c, smaller(layer.task_channels, outputs - c));
    }
    largest.report(worker.epilogue.largest_bits());
  });
  return largest.get();
}

}  // namespace torch_phi::PHI_TARGET
