// What follows a convolution's sums: the activation, and the largest magnitude.
#pragma once

#include <atomic>
#include <limits>

#include "core/activations.h"
#include "cpu/simd/simd.h"
#include "kernels/kernels.h"

namespace torch_phi::PHI_TARGET {

template <class Real>
constexpr Real inverse_factorial(int n) {
  return n == 0 ? 1 : inverse_factorial<double>(n - 1) / n;
}

// The series of (exp(r) - 1) / r, from the term in 1 / First! to that in 1 / Last!.
template <int First, int Last, class V>
PHI_INLINE V exp_series(V r) {
  constexpr auto kFactor = inverse_factorial<RealOf<V>>(First);
  if constexpr (First == Last) {
    return splat<V>(kFactor);
  } else {
    return exp_series<First + 1, Last>(r) * r + kFactor;
  }
}

// exp(x) - 1, to the precision of its type.
template <class V>
PHI_INLINE V exp_minus_one(V x) {
  using Real = RealOf<V>;
  using Limits = std::numeric_limits<Real>;
  constexpr bool kSingle = std::is_same_v<Real, float>;
  // ln 2 is split, so that its first part times a whole number is exact.
  constexpr Real kLog2E = 1.4426950408889634, kLn2High = 0.693359375,
                 kLn2Low = -2.1219444005469058e-4;
  constexpr Real kLargest = kSingle ? 88 : 709, kExponentBias = Limits::max_exponent - 1;
  const V bounded = clamp(x, 1 - kLargest, kLargest);
  const V twos = Arithmetic<V>::round_even(bounded * kLog2E);
  const V r = bounded - twos * kLn2High - twos * kLn2Low;
  const auto power = V(Arithmetic<V>::to_offset(twos + kExponentBias) << (Limits::digits - 1));
  const V grown = exp_series<1, kSingle ? 7 : 13>(r) * r;
  return x < kLargest ? power * grown + (power - 1) : x * Limits::infinity();
}

// Applies the activation, and keeps the largest magnitude that it has given.
template <class Real>
class Epilogue {
 public:
  explicit Epilogue(const ConvTranspose& job, bool always_measures = false)
      : activation_(job.activation), measures_(always_measures || job.largest_bits != nullptr) {}

  void apply(Real* data, int64_t count) {
    if (activation_ == Activation::Relu && !measures_) {
      return apply_as<Activation::Relu, false>(data, count);
    }
    if (activation_ == Activation::None && !measures_) return;
    visit_constant<Activation::None, Activation::Relu, Activation::Tanh, Activation::Sigmoid>(
        activation_, [&](auto kind) {
          apply_as<decltype(kind)::value, std::is_same_v<Real, float>>(data, count);
        });
  }

  // As the bits of a float, which order like the numbers, with NaN on top.
  int32_t largest_bits() const { return largest_lane(largest_); }

 private:
  using V = Vec<Real>;

  template <Activation Kind, bool Measure>
  void apply_as(Real* data, int64_t count) {
    Ints largest = largest_;
    const auto finish = [&](V x, Ints counted) PHI_LAMBDA {
      x = activate(x, Kind, [](V v) PHI_LAMBDA { return exp_minus_one(v); });
      if (Measure) largest = larger(largest, Ints(x) & counted);
      return x;
    };
    int64_t i = 0;
    for (; i + kLanes<Real> <= count; i += kLanes<Real>) {
      store(data + i, finish(load(data + i), INT32_MAX + Ints{}));
    }
    if (const int rest = count - i; rest > 0) {
      const V x = from_lanes<Real>([&](int lane) { return lane < rest ? data[i + lane] : 0; });
      const V result = finish(x, Ints(lane_numbers<Real>() < Real(rest)) & INT32_MAX);
      PHI_UNROLL
      for (int lane = 0; lane < kLanes<Real>; ++lane) {
        if (lane < rest) data[i + lane] = result[lane];
      }
    }
    largest_ = largest;
  }

  const Activation activation_;
  const bool measures_;
  Ints largest_{};
};

// The maximum of what threads report.
class SharedMax {
 public:
  void report(int32_t value) {
    int32_t seen = largest_;
    while (value > seen && !largest_.compare_exchange_weak(seen, value)) {
    }
  }
  int32_t get() const { return largest_; }

 private:
  std::atomic<int32_t> largest_{0};
};

}  // namespace torch_phi::PHI_TARGET
