// Winograd's method, for filters of up to twice the stride, whose phases have one or two taps on an
// axis. Vectors run along the channels.
//
// The transforms spread each pixel's rounding error over its whole tile. So a tile that holds an
// outlier is summed by the definition instead.
#include <algorithm>

#include "cpu/convolution/winograd_outliers.h"
#include "cpu/matrix_copy.h"
#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {
namespace {

using namespace winograd;

constexpr int kDepthStep = 128, kCount = kLanes<float>, kLine = kCacheLine / sizeof(float);
constexpr int kTapPanels = 4;  // one for each of the 2x2 taps of a phase

class WinogradWorker {
 public:
  WinogradWorker(const ConvTranspose& job, const Tiling& tiling)
      : epilogue(job, /*always_measures=*/true),
        job_(job),
        tiling_(tiling),
        depth_(tiling.depth),
        tile_pitch_(odd_pitch(depth_)),
        panel_(depth_ * kPanel),
        run_width_(smaller(tiling.across, tiling.task_tiles) * kOut + 1),
        patch_(kIn * run_width_ * depth_),
        inputs_(kIn * kIn * input_pitch()),
        weights_((kTapPanels + 3) * panel_),
        products_(kIn * kIn * product_pitch()),
        rows_(kOut * run_width_ * kPanel),
        magnitudes_(kIn * run_width_) {
    std::memset(patch_.get(), 0, kIn * run_width_ * depth_ * sizeof(float));
    std::memset(weights_.get(), 0, kTapPanels * panel_ * sizeof(float));
  }

  struct Task {
    int64_t group, first_tile, tiles, first_channel, last_channel;
    PhaseAxis x, y;
  };

  void run(const Task& task) {
    transform_inputs(task);
    for (int64_t c = task.first_channel; c < task.last_channel; c += kPanel) {
      const int channels = smaller<int64_t>(kPanel, task.last_channel - c);
      vectors_ = ceil_div(channels, kCount);
      read_taps(task, c, channels);
      multiply_panel(task);
      write_outputs(task, task.group * job_.weight.channels + c, channels);
    }
  }

  // The largest magnitude that came out of a transform, as the bits of a float.
  int32_t largest_sum_bits() const { return largest_lane(largest_sums_); }

  Epilogue<float> epilogue;

 private:
  // From one point to the next.
  int64_t input_pitch() const { return odd_pitch(tiling_.task_tiles * tile_pitch_); }
  int64_t product_pitch() const { return odd_pitch(tiling_.task_tiles * kPanel); }

  // Calls body(t, count, n, y, x) for each run of the task's tiles that lie side by side.
  template <class Body>
  void for_each_run(const Task& task, Body body) const {
    for (int64_t t = 0, count; t < task.tiles; t += count) {
      const int64_t row = (task.first_tile + t) / tiling_.across;
      const int64_t column = task.first_tile + t - row * tiling_.across;
      count = smaller(task.tiles - t, tiling_.across - column);
      body(t, count, row / tiling_.down, row % tiling_.down * kOut, column * kOut);
    }
  }

  // Copies kIn rows of the input into the patch, channels-last, with zeros outside the image.
  void read_patch(int64_t n, int64_t group, int64_t top, int64_t left, int64_t width) {
    const View& input = job_.input;
    const int64_t channels = input.channels / job_.groups;
    for (int r = 0; r < kIn; ++r) {
      float* row = patch_.get() + r * run_width_ * depth_;
      const bool inside = top + r >= 0 && top + r < input.size[1];
      const int64_t begin = std::clamp<int64_t>(-left, 0, width);
      const int64_t end = inside ? std::clamp(input.size[0] - left, begin, width) : begin;
      std::memset(row, 0, begin * depth_ * sizeof(float));
      std::memset(row + end * depth_, 0, (width - end) * depth_ * sizeof(float));
      if (begin == end) continue;
      const int64_t offset = (top + r) * input.stride[1] + (left + begin) * input.stride[0];
      copy_matrix(channels_by_x(input, n, group * channels, offset),
                  matrix(row + begin * depth_, 1, depth_), channels, end - begin);
    }
  }

  void transform_inputs(const Task& task) {
    const int64_t depth = depth_, row_pitch = run_width_ * depth, pitch = input_pitch();
    const auto slot = [&](int64_t t) { return inputs_.get() + t * tile_pitch_; };
    const auto transform = [=](const float* pixels, float* target, Ints kept) {
      for (int64_t c = 0; c < depth; c += kCount, pixels += kCount, target += kCount) {
        transform_tile<kIn>(
            [](auto& line) PHI_LAMBDA { transform_input(line); },
            [&](int y, int x) PHI_LAMBDA { return load(pixels + y * row_pitch + x * depth); },
            [&](int y, int x, Floats v)
                PHI_LAMBDA { store_bits(target + (y * kIn + x) * pitch, Ints(v) & kept); });
      }
    };
    for_each_run(task, [&](int64_t first, int64_t count, int64_t n, int64_t y, int64_t x) {
      read_patch(n, task.group, task.y.origin + y, task.x.origin + x, count * kOut + 1);
      for (int r = 0; r < kIn; ++r) {
        measure_pixels(patch_.get() + r * row_pitch, count * kOut + 1, depth,
                       magnitudes_.get() + r * run_width_);
      }
      for (int64_t t = 0; t < count; ++t) {
        const bool uneven =
            has_outlier(magnitudes_.get() + t * kOut, run_width_, task.x, task.y, x + t * kOut, y);
        has_outlier_[first + t] = uneven;
        transform(patch_.get() + t * kOut * depth, slot(first + t), uneven ? Ints{} : ~Ints{});
      }
    });
  }

  // The filter a + b p of one axis at point p, made in `spare` unless it is a or b itself.
  const float* evaluate(const float* a, const float* b, int taps, int point, float* spare) const {
    if (point == 0 || taps == 1) return a;
    if (point == kIn - 1) return b;
    const float p = kPoints[point];
    for (int64_t row = 0, count = panel_, width = vectors_ * kCount; row < count; row += kPanel) {
      for (int64_t i = row; i < row + width; i += kCount)
        store(spare + i, load(a + i) + p * load(b + i));
    }
    return spare;
  }

  float* panel(int i) const { return weights_.get() + i * panel_; }

  // Copies the phase's taps into the first four panels. Spare channels repeat the last.
  void read_taps(const Task& task, int64_t first_channel, int channels) {
    const View& weight = job_.weight;
    const int64_t inputs = weight.batch / job_.groups;
    int64_t filter[kPanel];
    for (int i = 0; i < kPanel; ++i) filter[i] = smaller(i, channels - 1) * weight.channel_stride;
    for (int64_t c = 0; c < inputs; ++c) {
      const auto* filters =
          static_cast<const float*>(weight.at(task.group * inputs + c, first_channel));
      for (int i = 0; i < channels; ++i) prefetch(filters + filter[i], 3 * weight.batch_stride);
      for (int ty = 0; ty < task.y.taps; ++ty) {
        for (int tx = 0; tx < task.x.taps; ++tx) {
          const float* tap =
              filters + task.y.tap[ty] * weight.stride[1] + task.x.tap[tx] * weight.stride[0];
          for (int first = 0; first < channels; first += kCount) {
            Floats values;
            if (weight.channel_stride == 1 && first + kCount <= channels) {
              values = load(tap + first);
            } else {
              gather<1, float>([&](int i) { return tap + filter[first + i]; }, &values);
            }
            store(panel(2 * ty + tx) + c * kPanel + first, values);
          }
        }
      }
    }
  }

  void multiply_panel(const Task& task) {
    for (int i = 0; i < kIn; ++i) {
      const float* left = evaluate(panel(0), panel(2), task.y.taps, i, panel(kTapPanels));
      const float* right = evaluate(panel(1), panel(3), task.x.taps == 2 ? task.y.taps : 1, i,
                                    panel(kTapPanels + 1));
      for (int j = 0; j < kIn; ++j) {
        float* products = products_.get() + (i * kIn + j) * product_pitch();
        if (i >= task.y.points() || j >= task.x.points()) {
          std::memset(products, 0, task.tiles * kPanel * sizeof(float));
          continue;
        }
        const float* weights = evaluate(left, right, task.x.taps, j, panel(kTapPanels + 2));
        const float* tiles = inputs_.get() + (i * kIn + j) * input_pitch();
        // In steps, so that rounding errors do not grow with the depth.
        for (int64_t k = 0; k < depth_; k += kDepthStep) {
          multiply<float>({tiles + k, tile_pitch_, 1, weights + k * kPanel, kPanel, products,
                           kPanel, smaller<int64_t>(kDepthStep, depth_ - k), /*adds=*/k > 0},
                          task.tiles, vectors_);
        }
      }
    }
  }

  // Adds the tile whose first output is (x, y) to the rows at `target`, tap by tap.
  void add_by_definition(const Task& task, int64_t n, int64_t y, int64_t x, float* target) {
    read_patch(n, task.group, task.y.origin + y, task.x.origin + x, kIn);
    Term terms[4];
    Product<float> product{patch_.get(),  depth_, 1, weights_.get(), kPanel, target, kPanel, depth_,
                           /*adds=*/true, terms,  0};
    for (int ty = 0; ty < task.y.taps; ++ty) {
      for (int tx = 0; tx < task.x.taps; ++tx) {
        terms[product.term_count++] = {(ty * run_width_ + tx) * depth_, (2 * ty + tx) * panel_};
      }
    }
    for (int row = 0; row < kOut; ++row) {
      multiply(product, kOut, vectors_);
      product.left += run_width_ * depth_;
      product.sums += run_width_ * kPanel;
    }
  }

  // Planar pixels of a phase lie apart, so they are stored one by one, a channel's together.
  void write_row(const float* row, const Matrix& target, int channels, int64_t width) const {
    if (target.dtype != Dtype::Float || target.row_stride == 1) {
      return copy_matrix(matrix(row, 1, kPanel), target, channels, width);
    }
    const int64_t step = target.column_stride,
                  next_row = job_.output.stride[1] * job_.axis[1].stride;
    for (int c = 0; c < channels; ++c) {
      float* pixels = static_cast<float*>(target.data) + c * target.row_stride;
      for (int64_t i = 0; i < width * step; i += kLine) prefetch(pixels + i, next_row);
#pragma GCC unroll 4
      for (int64_t i = 0; i < width; ++i) pixels[i * step] = row[i * kPanel + c];
    }
  }

  void write_outputs(const Task& task, int64_t first_channel, int channels) {
    const View& out = job_.output;
    const int64_t pitch = product_pitch(), row_pitch = run_width_ * kPanel;
    float bias[kPanel] = {};
    if (job_.bias)
      std::memcpy(bias, static_cast<const float*>(job_.bias) + first_channel,
                  channels * sizeof(float));
    for_each_run(task, [&](int64_t first, int64_t count, int64_t n, int64_t y, int64_t x) {
      Ints largest = largest_sums_;
      for (int64_t i = 0; i < count * kPanel; i += kCount) {
        if (i % kPanel >= channels) continue;
        const float* products = products_.get() + first * kPanel + i;
        float* target = rows_.get() + i / kPanel * kOut * kPanel + i % kPanel;
        const Floats offset = load(bias + i % kPanel);
        transform_tile<kOut>([](auto& line) PHI_LAMBDA { transform_output(line); },
                             [&](int py, int px)
                                 PHI_LAMBDA { return load(products + (py * kIn + px) * pitch); },
                             [&](int oy, int ox, Floats v) PHI_LAMBDA {
                               largest = larger(largest, Ints(v) & INT32_MAX);
                               store(target + oy * row_pitch + ox * kPanel, v + offset);
                             });
      }
      largest_sums_ = largest;
      for (int64_t t = 0; t < count; ++t) {
        if (!has_outlier_[first + t]) continue;
        add_by_definition(task, n, y, x + t * kOut, rows_.get() + t * kOut * kPanel);
      }
      const int64_t width = smaller(count * kOut, task.x.count - x);
      for (int r = 0; width > 0 && r < kOut && y + r < task.y.count; ++r) {
        float* row = rows_.get() + r * row_pitch;
        if (channels == kPanel) {
          epilogue.apply(row, width * kPanel);
        } else {
          for (int64_t i = 0; i < width; ++i) epilogue.apply(row + i * kPanel, channels);
        }
        const int64_t step = out.stride[0] * job_.axis[0].stride;
        const int64_t offset = (task.y.first + (y + r) * job_.axis[1].stride) * out.stride[1] +
                               (task.x.first + x * job_.axis[0].stride) * out.stride[0];
        write_row(row, {out.at(n, first_channel, offset), out.dtype, out.channel_stride, step},
                  channels, width);
      }
    });
  }

  const ConvTranspose& job_;
  const Tiling& tiling_;
  const int64_t depth_, tile_pitch_, panel_, run_width_;
  const Scratch<float> patch_;         // [row, pixel, channel]
  const Scratch<float> inputs_;        // [point, tile, channel]
  const Scratch<float> weights_;       // panels: four taps, two half-evaluated, one evaluated
  const Scratch<float> products_;      // [point, tile, channel]
  const Scratch<float> rows_;          // [row, pixel, channel]
  const Scratch<int32_t> magnitudes_;  // of the patch's pixels
  int vectors_;                        // of the panel in hand
  bool has_outlier_[kMostTiles];
  Ints largest_sums_{};
};

}  // namespace

Work winograd_work(const ConvTranspose& job) {
  // Errors grow with the sums, and a bounded activation does not.
  const bool is_bounded =
      job.activation == Activation::Tanh || job.activation == Activation::Sigmoid;
  if (sums_doubles(job) || is_bounded ||
      job.input.size[2] * job.output.size[2] * job.axis[2].kernel > 1 || job.axis[2].before > 0)
    return kImpossible;
  double points = 1;  // of a tile, over all phases
  for (const ConvAxis& axis : {job.axis[0], job.axis[1]}) {
    if (axis.dilation != 1 || axis.kernel <= axis.stride || axis.kernel > 2 * axis.stride)
      return kImpossible;
    points *= (kIn - 2) * axis.stride + axis.kernel;
  }
  const Tiling tiling(job);
  const int64_t vectors = ceil_div(job.weight.channels, kCount);
  const double blocks = job.groups * tiling.blocks,
               tiles = blocks * tiling.task_tiles * tiling.phases;
  const double evaluated = blocks * points * tiling.depth;
  constexpr double kPerTransform = 2 * kIn * kIn;
  Work work;
  work.products = evaluated * product_steps(tiling.task_tiles, vectors);
  work.vectors = evaluated * vectors +
                 tiles * kPerTransform * (1.5 * tiling.parts * tiling.depth / kCount + vectors);
  work.elements = (job.weight.channel_stride != 1) * tiling.blocks * elements_of(job.weight) +
                  (job.output.channel_stride != 1) * elements_of(job.output);
  work.calls = 4 * tiles + work.products / (24 * smaller<int64_t>(tiling.depth, kDepthStep));
  work.tasks = blocks * tiling.parts * tiling.phases;
  return work;
}

int32_t conv_winograd(const ConvTranspose& job) {
  const Tiling tiling(job);
  const int64_t tasks = job.groups * tiling.blocks * tiling.parts * tiling.phases;
  SharedMax largest, largest_sum;
  share_tasks(tasks, winograd_work(job).cycles(), [&](auto for_each_task) {
    WinogradWorker worker(job, tiling);
    for_each_task([&](int64_t number) {
      Digits digits{number};
      const PhaseAxis x(job.axis[0], job.output.size[0], digits.take(job.axis[0].stride));
      const PhaseAxis y(job.axis[1], job.output.size[1], digits.take(job.axis[1].stride));
      const int64_t channel = digits.take(tiling.parts) * tiling.task_channels;
      const int64_t tile = digits.take(tiling.blocks) * tiling.task_tiles;
      worker.run({digits.rest, tile, smaller(tiling.task_tiles, tiling.tiles - tile), channel,
                  smaller(channel + tiling.task_channels, job.weight.channels), x, y});
    });
    largest.report(worker.epilogue.largest_bits());
    largest_sum.report(worker.largest_sum_bits());
  });
  // The bias, a ReLU or the cropping may have taken the large sums away, but not their errors.
  constexpr float kMostLoss = 4;
  const int32_t sum_bits = largest_sum.get(), output_bits = largest.get();
  const auto sum = load_bits<float>(&sum_bits), output = load_bits<float>(&output_bits);
  return !is_finite(sum) || sum > kMostLoss * output ? kUnsuitable : output_bits;
}

}  // namespace torch_phi::PHI_TARGET
