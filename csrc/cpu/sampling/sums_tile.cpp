#include "cpu/sampling/sums_tile.h"

#include <algorithm>

#include "cpu/sampling/channel_runs.h"
#include "cpu/sampling/points.h"
#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int kNoDerivative[kMaxRank] = {};

}  // namespace

template <class Real>
SumsTile<Real>::SumsTile(const SampleSums& job, int64_t most_rows)
    : job_(job),
      points_(job.samples() / job.levels),
      pitch_(round_up(most_rows * points_, kLanes<Real>)),
      // The odd vector keeps the arrays out of each other's cache sets.
      length_(job.levels * pitch_ + kLanes<Real>),
      arrays_((OfTap + kTaps) * length_),
      pixels_(kTaps * length_) {
  std::fill_n(arrays_.get(), (OfTap + kTaps) * length_, 0);
  std::fill_n(array(Weight), length_, 1);
}

template <class Real>
template <class Move>
PHI_INLINE void SumsTile<Real>::for_each_sample(const View& view, Move move) const {
  const int64_t row_stride = view.stride[2], step = view.stride[1], rows = rows_;
  const auto for_points = [&](auto points) PHI_LAMBDA {
    for (int level = 0; level < job_.levels; ++level) {
      int64_t offset = first_row_ * row_stride + level * points * step, s = level * pitch_;
      for (int64_t row = 0; row < rows; ++row, offset += row_stride, s += points) {
        const auto move_point = [&](int64_t p) PHI_LAMBDA { move(offset + p * step, s + p); };
        if constexpr (std::is_class_v<decltype(points)>) {
          unroll<decltype(points)::value>(move_point);
        } else {
          for (int64_t p = 0; p < points; ++p) move_point(p);
        }
      }
    }
  };
  if (points_ == 4) return for_points(kConstant<4>);
  for_points(points_);
}

template <class Real>
void SumsTile<Real>::read(const View& view, int64_t entry, Real* target) const {
  if (job_.samples() == 1) {
    const Matrix entries = column(view, entry);
    // A filter's sets are too many streams for the CPU's own prefetching.
    for (int64_t i = 0; i <= rows_ * view.element_bytes; i += kCacheLine) {
      prefetch(static_cast<char*>(entries.data), i + 2 * view.channel_stride * view.element_bytes);
    }
    return copy_matrix(entries, matrix(target, 1, 0), rows_, 1);
  }
  visit_floating(view.dtype, [&](auto* type) {
    const auto* source = static_cast<decltype(type)>(view.at(n_, set_, entry * view.stride[0]));
    for_each_sample(view, [=](int64_t offset, int64_t s)
                              PHI_LAMBDA { target[s] = widen<Real>(source[offset]); });
  });
}

template <class Real>
void SumsTile<Real>::write(const Real* source, const View& view, int64_t entry) const {
  if (job_.samples() == 1) return copy_matrix(matrix(source, 1, 0), column(view, entry), rows_, 1);
  visit_floating(view.dtype, [&](auto* type) {
    using T = Pointee<decltype(type)>;
    T* target = static_cast<T*>(view.at(n_, set_, entry * view.stride[0]));
    for_each_sample(
        view, [=](int64_t offset, int64_t s) PHI_LAMBDA { target[offset] = narrow<T>(source[s]); });
  });
}

template <class Real>
void SumsTile<Real>::add_filter_positions() {
  const FilterAxis across = job_.filter[0], down = job_.filter[1];
  const int64_t tap = set_ % job_.taps();
  const int64_t left = across.origin + tap % across.taps * across.dilation;
  const int64_t top = down.origin + tap / across.taps * down.dilation;
  Real *xs = array(OfTap + X), *ys = array(OfTap + Y);
  const int64_t size[] = {across.outputs, down.outputs, 1};
  for_each_row_stretch(
      size, first_row_, rows_, [&](int s, int length, int64_t x, int64_t y, int64_t) {
        const V row = splat<V>(top + y * down.stride);
        tabulate(xs + s, length, x,
                 [&](V column, int) { return Real(left) + column * Real(across.stride); });
        tabulate(ys + s, length, x, [&](V, int) { return row; });
      });
  for (int64_t s = 0; s < rows_; s += kLanes<Real>) {
    store(array(X) + s, load(array(X) + s) + load(xs + s));
    store(array(Y) + s, load(array(Y) + s) + load(ys + s));
  }
}

template <class Real>
template <class Body>
PHI_INLINE void SumsTile<Real>::for_each_located(Body body) const {
  for (int l = 0; l < job_.levels; ++l) {
    const Level level = job_.level[l];
    const ImageAxis<Real> axes[] = {level_axis<Real>(job_.placement, level, 0),
                                    level_axis<Real>(job_.placement, level, 1)};
    for (int64_t s = l * pitch_, end = s + rows_ * points_; s < end; s += kLanes<Real>) {
      const V place[] = {load(array(X) + s), load(array(Y) + s)};
      body(Taps<V, 2, 2>(place, axes, Padding::Constant), level.first_pixel, s);
    }
  }
}

template <class Real>
void SumsTile<Real>::plan(int64_t n, int64_t set, int64_t first_row, int64_t rows) {
  n_ = n, set_ = set, first_row_ = first_row, rows_ = rows;
  const bool has_offsets = job_.placement == Placement::Offsets;
  // A filter's offsets come as (y, x), and points as (x, y).
  read(job_.places, has_offsets, array(X));
  read(job_.places, !has_offsets, array(Y));
  if (job_.weights.data) read(job_.weights, 0, array(Weight));
  if (has_offsets) add_filter_positions();
  for_each_located([&](const auto& taps, int32_t first_pixel, int64_t s) PHI_LAMBDA {
    const Stencil<V, 2, 2> stencil(taps, kNoDerivative);
    const V weight = load(array(Weight) + s);
    PHI_UNROLL
    for (int t = 0; t < kTaps; ++t) {
      store_bits(pixels_.get() + t * length_ + s, taps.offset_of(t) + first_pixel);
      store(array(OfTap + t) + s, weight * stencil.weight_of(t));
    }
  });
}

// Returns whether a NaN turned up.
template <class Real>
template <bool SkipsZeros>
bool SumsTile<Real>::sum_runs(Interleaved<Real> image, int64_t channels,
                              Interleaved<Real> sums) const {
  const OffsetFor<Real>* pixels = pixels_.get();
  const Real* weights = array(OfTap);
  const int64_t length = length_, pitch = pitch_, points = points_, rows = rows_;
  const int64_t end = job_.levels * pitch;
  bool has_nan = false;
  for_each_run<Real>(channels, [&](auto zero, int64_t c) PHI_LAMBDA {
    using Run = decltype(zero);
    const Real* first_channel = image.data + c;
    // Summed apart from the total, so that samples do not wait for each other.
    const auto sample = [&](int64_t s) PHI_LAMBDA {
      Run value{};
      PHI_UNROLL
      for (int t = 0; t < kTaps; ++t, s += length) {
        if (SkipsZeros && weights[s] == 0) continue;
        const Run pixel = Run::at(first_channel + pixels[s] * image.stride);
        t == 0 ? void(value = pixel.times(weights[s])) : value.add(weights[s], pixel);
      }
      return value;
    };
    typename Run::Part squares{};
    const auto finish = [&](int64_t row, const Run& total) PHI_LAMBDA {
      squares += total.dot(total);
      total.store(sums.data + row * sums.stride + c);
    };
    if (job_.samples() == 1) {
      for (int64_t row = 0; row < rows; ++row) finish(row, sample(row));
    } else {
      for (int64_t row = 0; row < rows; ++row) {
        Run total{};
        for (int64_t first = row * points; first < end; first += pitch) {
          for (int64_t s = first; s < first + points; ++s) total.add(1, sample(s));
        }
        finish(row, total);
      }
    }
    for (int i = 0; i < Run::kWidth; ++i) has_nan |= squares[i] != squares[i];
  });
  return has_nan;
}

template <class Real>
void SumsTile<Real>::sum(Interleaved<Real> image, int64_t channels, Interleaved<Real> sums) const {
  // A NaN may come from a pixel that has no weight.
  if (sum_runs<false>(image, channels, sums)) sum_runs<true>(image, channels, sums);
}

template <class Real>
void SumsTile<Real>::scatter(Interleaved<Real> given, int64_t channels,
                             Interleaved<Real> image) const {
  const OffsetFor<Real>* pixels = pixels_.get();
  const Real* weights = array(OfTap);
  const int64_t length = length_, pitch = pitch_, points = points_, rows = rows_;
  const int64_t end = job_.levels * pitch;
  for_each_run<Real>(channels, [&](auto zero, int64_t c) PHI_LAMBDA {
    for (int64_t row = 0; row < rows; ++row) {
      const auto value = decltype(zero)::at(given.data + row * given.stride + c);
      for (int64_t first = row * points; first < end; first += pitch) {
        for (int64_t s = first; s < first + points; ++s) {
          PHI_UNROLL
          for (int t = 0; t < kTaps; ++t) {
            const int64_t i = s + t * length;
            if (weights[i] != 0)
              value.add_to(image.data + pixels[i] * image.stride + c, weights[i]);
          }
        }
      }
    }
  });
}

// Puts each tap's pixel, dotted with its row's gradient, in place of the tap's weight.
template <class Real>
void SumsTile<Real>::dot_taps(Interleaved<Real> given, int64_t channels, Interleaved<Real> image) {
  const OffsetFor<Real>* pixels = pixels_.get();
  Real* dots = array(OfTap);
  const int64_t length = length_, points = points_, count = rows_ * points;
  for_each_run<Real>(channels, [&](auto zero, int64_t c) PHI_LAMBDA {
    using Run = decltype(zero);
    V products[kTaps][kLanes<Real>] = {};
    for (int64_t start = 0; start < job_.levels * pitch_; start += pitch_) {
      const Real* row = given.data + c;
      for (int64_t s = start, point = 0; s < start + count; s += kLanes<Real>) {
        for (int i = 0, lanes = smaller<int64_t>(kLanes<Real>, start + count - s); i < lanes; ++i) {
          const Run upstream = Run::at(row);
          PHI_UNROLL
          for (int t = 0; t < kTaps; ++t) {
            const Real* pixel = image.data + pixels[s + i + t * length] * image.stride + c;
            store_bits(&products[t][i], upstream.dot(Run::at(pixel)));
          }
          if (++point == points) point = 0, row += given.stride;
        }
        for (int t = 0; t < kTaps; ++t) {
          Real* target = dots + t * length + s;
          store(target, (c == 0 ? V{} : load(target)) + sum_each(products[t]));
        }
      }
    }
  });
}

template <class Real>
void SumsTile<Real>::differentiate(Interleaved<Real> given, int64_t channels,
                                   Interleaved<Real> image, const SumsGradients& gradients) {
  dot_taps(given, channels, image);
  for_each_located([&](const auto& taps, int32_t, int64_t s) PHI_LAMBDA {
    const auto apply = [&](int axis) PHI_LAMBDA {
      const Stencil<V, 2, 2> stencil(taps, kNoDerivative, axis);
      V sum{};
      PHI_UNROLL
      for (int t = 0; t < kTaps; ++t) {
        add_weighted(sum, stencil.weight_of(t), load(array(OfTap + t) + s));
      }
      return sum;
    };
    const V weight = load(array(Weight) + s);
    const V of_x = weight * apply(0), of_y = weight * apply(1), of_weight = apply(-1);
    store(array(OfTap + X) + s, of_x);
    store(array(OfTap + Y) + s, of_y);
    store(array(OfTap + Weight) + s, of_weight);
  });
  if (gradients.weights.data) write(array(OfTap + Weight), gradients.weights, 0);
  if (!gradients.places.data) return;
  const bool has_offsets = job_.placement == Placement::Offsets;
  write(array(OfTap + X), gradients.places, has_offsets);
  write(array(OfTap + Y), gradients.places, !has_offsets);
}

template class SumsTile<float>;
template class SumsTile<double>;

}  // namespace torch_phi::PHI_TARGET
