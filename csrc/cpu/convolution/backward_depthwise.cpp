// The gradients of depthwise layers on channels-last tensors. Vectors run along the channels.
#include "cpu/convolution/backward.h"
#include "cpu/convolution/rows.h"

namespace torch_phi::PHI_TARGET {
namespace {

// One input row. `of_taps` is [tap, channel] like `weights`, with room for a vector after each
// tap's channels: the last vector overlaps the one before, and must not add to the same sums.
template <class Real>
void backward_row(const ConvBackward& job, int64_t row, const Real* weights, Real* of_taps,
                  std::vector<Term>& terms) {
  constexpr int kCount = kLanes<Real>;
  const ConvTranspose& layer = job.layer;
  const View &input = layer.input, &out = layer.output;
  const int64_t channels = layer.groups, pitch = round_up(channels, kCount);
  Digits digits{row};
  const int64_t y = digits.take(input.size[1]), z = digits.take(input.size[2]), n = digits.rest;
  const auto* given = static_cast<const Real*>(out.at(n, 0));
  for (int64_t x = 0; x < input.size[0]; ++x) {
    Term* end = terms.data();
    for_each_tap_row(layer, y, z, [&](int64_t tap, int64_t offset) PHI_LAMBDA {
      for (int64_t t = 0; offset >= 0 && t < layer.axis[0].kernel; ++t) {
        const int64_t column = output_of(layer.axis[0], x, t);
        if (column >= 0 && column < out.size[0])
          *end++ = {offset + column * out.stride[0], tap + t};
      }
    });
    const auto* pixel = static_cast<const Real*>(
        input.at(n, 0, x * input.stride[0] + y * input.stride[1] + z * input.stride[2]));
    for (int64_t slot = 0; slot < channels; slot += kCount) {
      const int64_t c = smaller(slot, channels - kCount);
      const Vec<Real> value = load(pixel + c);
      Vec<Real> sum{};
      for (const Term* term = terms.data(); term < end; ++term) {
        const Vec<Real> slope = load(given + term->left + c);
        Real* const of_tap = of_taps + term->right * pitch + slot;
        sum += slope * load(weights + term->right * channels + c);
        store(of_tap, load(of_tap) + slope * value);
      }
      if (job.of_input.data)
        store(static_cast<Real*>(job.of_input.data) + (row * input.size[0] + x) * channels + c,
              sum);
    }
  }
}

template <class Real>
void backward_as(const ConvBackward& job) {
  constexpr int kCount = kLanes<Real>;
  const View& input = job.layer.input;
  const int64_t channels = input.channels, taps = job.layer.weight.pixels();
  const int64_t pitch = round_up(channels, kCount), size = taps * pitch;
  const int64_t rows = input.batch * input.size[1] * input.size[2],
                parts = smaller<int64_t>(rows, thread_count());
  const std::vector<Real> weights = by_tap_and_channel<Real>(job.layer.weight);
  std::vector<double> totals(parts * size);
  parallel_for(parts, rows / parts * input.size[0] * size, [&](int64_t first, int64_t last) {
    // Sums are moved to float64 before they have enough terms to lose digits.
    constexpr int64_t kMostTerms = 256;
    const int64_t rows_at_once = ceil_div(kMostTerms, input.size[0]);
    std::vector<Term> terms(taps);
    const Scratch<Real> of_taps(size);
    for (int64_t part = first; part < last; ++part) {
      for (int64_t row = rows * part / parts, end = rows * (part + 1) / parts; row < end;) {
        std::fill_n(of_taps.get(), size, 0);
        for (const int64_t stop = smaller(row + rows_at_once, end); row < stop; ++row) {
          backward_row(job, row, weights.data(), of_taps.get(), terms);
        }
        for (int64_t i = 0; i < size; ++i) totals[part * size + i] += of_taps.get()[i];
      }
    }
  });
  for (int64_t i = 0; job.of_weight.data && i < channels * taps; ++i) {
    const int64_t c = i / taps, slot = c < pitch - kCount ? c : c + pitch - channels;
    double sum = 0;
    for (int64_t part = 0; part < parts; ++part)
      sum += totals[part * size + i % taps * pitch + slot];
    static_cast<Real*>(job.of_weight.data)[i] = sum;
  }
}

}  // namespace

bool backward_depthwise_applies(const ConvBackward& job) {
  const View &input = job.layer.input, &out = job.layer.output;
  const int64_t groups = job.layer.groups;
  return input.channels == groups && out.channels == groups && groups >= sum_lanes(job.layer) &&
         input.channel_stride == 1 && out.channel_stride == 1 &&
         (!job.of_input.data || job.of_input.channel_stride == 1);
}

void backward_depthwise(const ConvBackward& job) {
  sums_doubles(job.layer) ? backward_as<double>(job) : backward_as<float>(job);
}

}  // namespace torch_phi::PHI_TARGET
