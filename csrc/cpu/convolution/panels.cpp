// Channels-last layers with at least a vector of output channels in a group. The innermost kernel
// makes a panel of those for a run of pixels that have the same taps.
#include <algorithm>

#include "cpu/convolution/rows.h"
#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int kRunPixels = 6, kPanelVectors = 2;

int64_t panel_width(const ConvTranspose& job) {
  const int widest = kPanelVectors * sum_lanes(job);
  return job.weight.channels >= widest ? widest : sum_lanes(job);
}

// Output pixels x, x + stride and so on, which read neighbouring pixels of the input.
struct Run {
  int64_t x;
  int pixels;
};

std::vector<Run> runs_along_x(const ConvTranspose& job, const AxisTerms& terms) {
  const int64_t stride = job.axis[0].stride, width = job.output.size[0];
  const auto same_taps = [&](int64_t a, int64_t b) {
    return terms[a].count == terms[b].count && terms[a].first.tap == terms[b].first.tap;
  };
  std::vector<Run> runs;
  for (int64_t phase = 0; phase < smaller(stride, width); ++phase) {
    for (int64_t x = phase, alike; x < width; x += alike * stride) {
      for (alike = 1; x + alike * stride < width && same_taps(x, x + alike * stride);) ++alike;
      // In runs of much the same length, since short ones are slow.
      for (int64_t parts = ceil_div(alike, kRunPixels), done = 0; parts > 0; --parts) {
        runs.push_back({x + done * stride, static_cast<int>((alike - done) / parts)});
        done += runs.back().pixels;
      }
    }
  }
  std::sort(runs.begin(), runs.end(), [](Run a, Run b) { return a.x < b.x; });
  return runs;
}

template <class Real>
class PanelLayer {
 public:
  explicit PanelLayer(const ConvTranspose& job)
      : job_(job),
        inputs_(job.input.channels / job.groups),
        outputs_(job.weight.channels),
        x_(job, 0, inputs_ * kWidth),
        y_(job, 1, inputs_ * kWidth * job.axis[0].kernel),
        runs_(runs_along_x(job, x_)),
        panel_width_(panel_width(job)),
        panels_(ceil_div(outputs_, panel_width_)),
        panel_size_(job.weight.pixels() * inputs_ * kWidth),
        weights_(job.groups * panels_ * panel_size_),
        bias_(bias_or_zeros<Real>(job)) {
    parallel_for(job.groups * panels_, panel_size_, [&](int64_t first, int64_t last) {
      for (int64_t panel = first; panel < last; ++panel) pack(panel);
    });
  }

  void sum_row(const Real* image, int64_t y, Real* sums) const {
    for (int64_t number = 0; number < job_.groups * panels_; ++number) {
      const Panel panel = panel_at(number);
      const int64_t channel = panel.group * outputs_ + panel.first;
      const Operands operands{image + panel.group * inputs_ * job_.input.channel_stride,
                              weights_.get() + number * panel_size_, bias_.data() + channel,
                              sums + channel};
      for (const Run run : runs_) {
        visit_constant<kPanelVectors, 1>(panel.vectors, [&](auto vectors) {
          visit_constant<kRunPixels, 5, 4, 3, 2, 1>(run.pixels, [&](auto pixels) {
            multiply<decltype(pixels)::value, decltype(vectors)::value>(operands, run.x, y);
          });
        });
      }
    }
  }

 private:
  static constexpr int kCount = kLanes<Real>, kWidth = kPanelVectors * kCount;

  struct Panel {
    int64_t group, first;
    int vectors;
  };

  struct Operands {
    const Real *image, *weights, *bias;
    Real* sums;
  };

  // A group's last panel overlaps the one before, rather than running past the end.
  Panel panel_at(int64_t number) const {
    const int64_t first = number % panels_ * panel_width_;
    const int vectors = outputs_ - first > kCount ? panel_width_ / kCount : 1;
    return {number / panels_, smaller(first, outputs_ - vectors * kCount), vectors};
  }

  void pack(int64_t number) const {
    const View& weight = job_.weight;
    const Panel panel = panel_at(number);
    const int64_t step = weight.channel_stride;
    for (int64_t c = 0; c < inputs_; ++c) {
      const auto* filters =
          static_cast<const Real*>(weight.at(panel.group * inputs_ + c, panel.first));
      Real* target = weights_.get() + number * panel_size_ + c * kWidth;
      for (int64_t ty = 0; ty < weight.size[1]; ++ty) {
        for (int64_t tx = 0; tx < weight.size[0]; ++tx, target += inputs_ * kWidth) {
          const Real* tap = filters + ty * weight.stride[1] + tx * weight.stride[0];
          for (int v = 0; v < panel.vectors; ++v, tap += kCount * step) {
            Vec<Real> values;
            gather<1, Real>([&](int i) { return tap + i * step; }, &values);
            store(target + v * kCount, values);
          }
        }
      }
    }
  }

  template <int Pixels, int Vectors>
  __attribute__((noinline)) void multiply(const Operands& operands, int64_t x, int64_t y) const {
    const int64_t inputs = inputs_, pixel_step = job_.input.stride[0];
    Vec<Real> sums[Pixels][Vectors];
    PHI_UNROLL
    for (int i = 0; i < Pixels * Vectors; ++i) {
      sums[i / Vectors][i % Vectors] = load(operands.bias + i % Vectors * kCount);
    }
    x_.for_each(x, y_, y, [&](Term term) PHI_LAMBDA {
      const Real *pixels = operands.image + term.pixel, *weights = operands.weights + term.tap;
#pragma GCC unroll 2
      for (int64_t c = 0; c < inputs; ++c, weights += kWidth) {
        Vec<Real> weight[Vectors];
        PHI_UNROLL
        for (int v = 0; v < Vectors; ++v) weight[v] = load(weights + v * kCount);
        PHI_UNROLL
        for (int i = 0; i < Pixels * Vectors; ++i) {
          sums[i / Vectors][i % Vectors] +=
              pixels[i / Vectors * pixel_step + c] * weight[i % Vectors];
        }
      }
    });
    const int64_t channels = job_.output.channels, step = job_.axis[0].stride * channels;
    const int64_t next_row = job_.output.stride[1];
    Real* target = operands.sums + x * channels;
    PHI_UNROLL
    for (int i = 0; i < Pixels * Vectors; ++i) {
      if (i % Vectors == 0) prefetch(target + i / Vectors * step, next_row);
      store(target + i / Vectors * step + i % Vectors * kCount, sums[i / Vectors][i % Vectors]);
    }
  }

  const ConvTranspose& job_;
  const int64_t inputs_, outputs_;  // channels of a group
  const AxisTerms x_, y_;
  const std::vector<Run> runs_;
  const int64_t panel_width_, panels_;  // of a group
  const int64_t panel_size_;            // in weights
  const Scratch<Real> weights_;         // [group, panel, tap, input channel, kWidth]
  const std::vector<Real> bias_;
};

template <class Real>
int32_t convolve(const ConvTranspose& job) {
  const PanelLayer<Real> layer(job);
  return convolve_rows<Real>(job, panels_cycles(job),
                             [&](const void* image, int64_t y, Real* sums) {
                               layer.sum_row(static_cast<const Real*>(image), y, sums);
                             });
}

}  // namespace

double panels_cycles(const ConvTranspose& job) {
  const View &input = job.input, &weight = job.weight, &out = job.output;
  const int lanes = sum_lanes(job);
  if (input.element_bytes != sum_bytes(job) || (input.channels > 1 && input.channel_stride != 1) ||
      out.channel_stride != 1 || weight.channels < lanes) {
    return INFINITY;
  }
  const int64_t vectors = ceil_div(weight.channels, lanes);
  const int64_t panels = ceil_div(weight.channels, panel_width(job));
  const int64_t short_runs =
      1 + (job.axis[0].kernel - 1) * job.axis[0].dilation / job.axis[0].stride;
  const double per_row = input.size[0] * (0.28 * vectors + 0.44 * panels) + short_runs * panels;
  const double rows =
      static_cast<double>(input.batch) * input.size[1] * input.channels * weight.pixels();
  const double pixels = static_cast<double>(out.batch) * out.pixels() * job.groups;
  return rows * per_row + pixels * (2 * vectors + 7 * panels) + 11 * elements_of(weight) / lanes;
}

int32_t conv_panels(const ConvTranspose& job) {
  return sums_doubles(job) ? convolve<double>(job) : convolve<float>(job);
}

}  // namespace torch_phi::PHI_TARGET
