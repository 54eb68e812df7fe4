// Transposed convolution on the CPU.
//
// Output pixels that lie a stride apart form a phase. Each phase is an ordinary convolution of the
// input with some of the taps, so no inserted zero is ever multiplied. Weights are rearranged
// within the call, which costs little beside the products, and leaves no cache to go stale.
#pragma once

#include <atomic>
#include <utility>
#include <vector>

#include "core/activations.h"
#include "cpu/simd.h"
#include "kernels/kernels.h"

namespace torch_phi::PHI_TARGET {

// Output pixel q * stride + phase - before gets tap[k] times input pixel q - shift[k].
struct Phase {
  std::vector<int64_t> tap, shift;

  Phase(const ConvAxis& axis, int64_t phase) {
    for (int64_t t = 0; t < axis.kernel; ++t) {
      if (t * axis.dilation % axis.stride != phase) continue;
      tap.push_back(t);
      shift.push_back(t * axis.dilation / axis.stride);
    }
  }
};

// exp(x) - 1, to float32's precision.
PHI_INLINE Floats exp_minus_one(Floats x) {
  constexpr float kLog2E = 1.44269504f, kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;
  const Floats bounded = clamp(x, -87, 88);
  const Floats twos = Lane<Floats>::round_even(bounded * kLog2E);
  const Floats r = bounded - twos * kLn2High - twos * kLn2Low;
  Floats series = splat<Floats>(1.0f / 5040);
  PHI_UNROLL
  for (const float factorial : {720, 120, 24, 6, 2, 1}) series = series * r + 1 / factorial;
  const auto power = Floats((Lane<Floats>::to_offset(twos) + 127) << 23);
  return x < 88 ? power * (series * r) + (power - 1) : x * INFINITY;
}

// Applies the activation, and keeps the largest magnitude that it has given.
class Epilogue {
 public:
  explicit Epilogue(const ConvTranspose& job)
      : activation_(job.activation), measures_(job.largest_bits != nullptr) {}

  void apply(float* data, int64_t count) {
    if (activation_ == Activation::Relu && !measures_) {
      return apply_as<Activation::Relu, false>(data, count);
    }
    if (activation_ == Activation::None && !measures_) return;
    visit_constant<0, 1, 2, 3>(static_cast<int>(activation_), [&](auto kind) {
      apply_as<static_cast<Activation>(decltype(kind)::value), true>(data, count);
    });
  }

  // As the bits of a float, which order like the numbers, with NaN on top.
  int32_t largest_bits() const {
    int32_t bits = 0;
    for (int i = 0; i < kLanes<float>; ++i) bits = larger<int32_t>(bits, largest_[i]);
    return bits;
  }

 private:
  template <Activation Kind, bool Measure>
  void apply_as(float* data, int64_t count) {
    Ints largest = largest_;
    const auto finish = [&](Floats x, Ints counted) PHI_LAMBDA {
      x = activate(x, Kind, [](Floats v) PHI_LAMBDA { return exp_minus_one(v); });
      if (Measure) largest = larger(largest, Ints(x) & counted);
      return x;
    };
    int64_t i = 0;
    for (; i + kLanes<float> <= count; i += kLanes<float>) {
      store(data + i, finish(load(data + i), INT32_MAX + Ints{}));
    }
    if (const int rest = count - i; rest > 0) {
      const Floats x =
          from_lanes<float>([&](int lane) { return lane < rest ? data[i + lane] : 0; });
      const Floats result = finish(x, (lane_numbers<float>() < float(rest)) & INT32_MAX);
      PHI_UNROLL
      for (int lane = 0; lane < kLanes<float>; ++lane) {
        if (lane < rest) data[i + lane] = result[lane];
      }
    }
    largest_ = largest;
  }

  const Activation activation_;
  const bool measures_;
  Ints largest_{};
};

// Splits a task's number into its indices, innermost first.
struct Digits {
  int64_t rest;

  int64_t take(int64_t base) { return std::exchange(rest, rest / base) % base; }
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

// Each method estimates its cycles on one core, or gives infinity for a job that it cannot do.
// Running it returns the Epilogue's largest_bits.
constexpr double kCyclesPerProduct = 1 / 15.0;

double direct_cycles(const ConvTranspose& job);
int32_t conv_direct(const ConvTranspose& job);

double winograd_cycles(const ConvTranspose& job);
// Returns -1 if it met NaN or infinity, which its transforms would spread to whole tiles.
int32_t conv_winograd(const ConvTranspose& job);

}  // namespace torch_phi::PHI_TARGET
