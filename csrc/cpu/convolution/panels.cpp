// Channels-last layers with at least half a vector of output channels in a group. The innermost
// kernel makes a panel of those for a run of pixels that have the same taps.
#include <algorithm>

#include "cpu/convolution/rows.h"
#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int kPanelVectors = kWideRows >= 6 ? kMostVectors : kTallVectors;

// The vectors of each of a group's panels.
Pieces panels_of(const ConvTranspose& job) {
  return {ceil_div(job.weight.channels, sum_lanes(job)), kPanelVectors};
}

int run_pixels(const ConvTranspose& job) {
  return block_rows(panels_of(job)[0]);
}

// Output pixels x, x + stride and so on, which read neighbouring pixels of the input.
struct Run {
  int64_t x;
  int pixels;
};

std::vector<Run> runs_along_x(const ConvTranspose& job, const AxisTerms& terms) {
  const int64_t stride = job.axis[0].stride, width = job.output.size[0];
  const auto same_taps = [&](int64_t a, int64_t b) {
    return terms[a].count == terms[b].count && terms[a].first.right == terms[b].first.right;
  };
  std::vector<Run> runs;
  for (int64_t phase = 0; phase < smaller(stride, width); ++phase) {
    for (int64_t x = phase, alike; x < width; x += alike * stride) {
      for (alike = 1; x + alike * stride < width && same_taps(x, x + alike * stride);) ++alike;
      // In runs of much the same length, since short ones are slow.
      for (int64_t parts = ceil_div(alike, run_pixels(job)), done = 0; parts > 0; --parts) {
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
        vectors_(panels_of(job)[0]),
        x_(job, 0, tap_stride()),
        runs_(runs_along_x(job, x_)),
        panels_(ceil_div(outputs_, vectors_ * kCount)),
        panel_size_(job.weight.pixels() * tap_stride()),
        weights_(job.groups * panels_ * panel_size_),
        bias_(bias_or_zeros<Real>(job, /*spare=*/kCount)) {
    const std::vector<int64_t> taps = tap_offsets(job.weight);
    parallel_for(job.groups * panels_, panel_size_, [&](int64_t first, int64_t last) {
      for (int64_t panel = first; panel < last; ++panel) pack(panel, taps);
    });
  }

  int64_t tap_stride() const { return inputs_ * vectors_ * kCount; }

  void sum_row(const Real* image, const std::vector<Term>& rows, Real* sums) const {
    const int64_t channels = job_.output.channels, step = job_.axis[0].stride * channels;
    Real ragged[kMostRows][kPanelVectors * kCount];  // for a panel that ends inside a vector
    std::vector<Term> terms(rows.size() * job_.axis[0].kernel);
    for (int64_t number = 0; number < job_.groups * panels_; ++number) {
      const Panel panel = panel_at(number);
      const int64_t channel = panel.group * outputs_ + panel.first;
      Product<Real> product{image + panel.group * inputs_ * job_.input.channel_stride,
                            job_.input.stride[0],
                            1,
                            weights_.get() + number * panel_size_,
                            vectors_ * kCount,
                            nullptr,
                            step,
                            inputs_};
      const bool is_ragged = panel.channels % kCount != 0;
      if (is_ragged) product.sums_row = kPanelVectors * kCount;
      product.terms = terms.data();
      product.column_bias = bias_.data() + channel;
      for (const Run run : runs_) {
        Term* next = terms.data();
        for (const Term row : rows) x_.for_each(run.x, row, [&](Term term) { *next++ = term; });
        product.term_count = next - terms.data();
        Real* const target = sums + run.x * channels + channel;
        for (int p = 0; p < run.pixels; ++p) {
          for (int i = 0; i < panel.channels; i += kCacheLine / sizeof(Real))
            prefetch(target, p * step + i);
        }
        product.sums = is_ragged ? ragged[0] : target;
        multiply_block(product, run.pixels, ceil_div(panel.channels, kCount));
        for (int p = 0; is_ragged && p < run.pixels; ++p)
          std::copy_n(ragged[p], panel.channels, target + p * step);
      }
    }
  }

 private:
  static constexpr int kCount = kLanes<Real>;

  struct Panel {
    int64_t group, first;
    int channels;
  };

  Panel panel_at(int64_t number) const {
    const int64_t first = number % panels_ * vectors_ * kCount;
    return {number / panels_, first,
            static_cast<int>(smaller(vectors_ * kCount, outputs_ - first))};
  }

  void pack(int64_t number, const std::vector<int64_t>& taps) const {
    const View& weight = job_.weight;
    const Panel panel = panel_at(number);
    const int64_t step = weight.channel_stride;
    for (int64_t c = 0; c < inputs_; ++c) {
      const auto* filters =
          static_cast<const Real*>(weight.at(panel.group * inputs_ + c, panel.first));
      Real* target = weights_.get() + number * panel_size_ + c * vectors_ * kCount;
      for (const int64_t tap : taps) {
        int i = 0;
        for (; i + kCount <= panel.channels; i += kCount)
          store(target + i, load_apart(filters + tap + i * step, step));
        if (i < panel.channels) store(target + i, Vec<Real>{});
        for (; i < panel.channels; ++i) target[i] = filters[tap + i * step];
        target += tap_stride();
      }
    }
  }

  const ConvTranspose& job_;
  const int64_t inputs_, outputs_;  // channels of a group
  const int64_t vectors_;           // of a whole panel
  const AxisTerms x_;
  const std::vector<Run> runs_;
  const int64_t panels_;         // of a group
  const int64_t panel_size_;     // in weights
  const Scratch<Real> weights_;  // [group, panel, tap, input channel, output channel]
  const std::vector<Real> bias_;
};

template <class Real>
int32_t convolve(const ConvTranspose& job) {
  const PanelLayer<Real> layer(job);
  return convolve_rows<Real>(job, layer.tap_stride(), panels_work(job).cycles(),
                             [&](const void* image, const std::vector<Term>& rows, Real* sums) {
                               layer.sum_row(static_cast<const Real*>(image), rows, sums);
                             });
}

}  // namespace

Work panels_work(const ConvTranspose& job) {
  const View &input = job.input, &weight = job.weight, &out = job.output;
  const int lanes = sum_lanes(job);
  if (input.element_bytes != sum_bytes(job) || (input.channels > 1 && input.channel_stride != 1) ||
      out.channel_stride != 1 || 2 * weight.channels < lanes) {
    return kImpossible;
  }
  const ConvAxis& x = job.axis[0];
  const int64_t vectors = ceil_div(weight.channels, lanes),
                panels = ceil_div(vectors, kPanelVectors);
  const int64_t edge_runs = smaller((x.kernel - 1) * x.dilation / x.stride, input.size[0] - 1);
  const int64_t inner = input.size[0] - edge_runs, runs = ceil_div(inner, run_pixels(job));
  const double per_row =
      runs * product_steps(ceil_div(inner, runs), vectors) + edge_runs * product_steps(1, vectors);
  Work work;
  work.products = per_row * elements_of(input) / input.size[0] * weight.pixels();
  work.vectors = (elements_of(out) + elements_of(weight)) / lanes;
  work.elements = weight.channel_stride == 1 ? 0 : elements_of(weight);
  work.tasks = output_rows(job);
  work.calls = work.tasks * job.groups * panels * x.stride * (runs + edge_runs);
  return work;
}

int32_t conv_panels(const ConvTranspose& job) {
  return sums_doubles(job) ? convolve<double>(job) : convolve<float>(job);
}

}  // namespace torch_phi::PHI_TARGET
