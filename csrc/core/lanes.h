// The maths in core/ is written for a "lane type": a scalar on a CUDA thread, a vector on the CPU.
// Both have arithmetic, comparisons and `mask ? a : b`; Arithmetic<L> supplies the rest.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

// Each build of the kernels gets its own namespace. Otherwise the linker would keep one copy of
// every inline function, and baseline code could end up running AVX2 instructions.
#ifndef PHI_TARGET
#ifdef __CUDACC__
#define PHI_TARGET cuda
#else
#define PHI_TARGET baseline
#endif
#endif

#ifdef __CUDACC__
#define PHI_INLINE __host__ __device__ __forceinline__
#else
#define PHI_INLINE inline __attribute__((always_inline))
#endif

#if defined(__CUDA_ARCH__)
#define PHI_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__) || defined(__SANITIZE_ADDRESS__)
#define PHI_UNROLL
#else
#define PHI_UNROLL _Pragma("GCC unroll 16")
#endif

namespace torch_phi::PHI_TARGET {

// Single precision goes with 32-bit offsets, double precision with 64-bit ones.
template <class Real>
using OffsetFor = std::conditional_t<std::is_same_v<Real, float>, int32_t, int64_t>;

template <class L>
struct Arithmetic {
  using Real = L;
  using Offset = OffsetFor<L>;
  static PHI_INLINE L floor(L x) { return std::floor(x); }
  static PHI_INLINE L round_even(L x) { return std::rint(x); }
  static PHI_INLINE L square_root(L x) { return std::sqrt(x); }
  static PHI_INLINE L multiply_add(L a, L b, L c) { return std::fma(a, b, c); }
  static PHI_INLINE Offset to_offset(L whole) { return static_cast<Offset>(whole); }
  static PHI_INLINE bool all(bool mask) { return mask; }
};

template <class L>
using RealOf = typename Arithmetic<L>::Real;
template <class L>
using OffsetOf = typename Arithmetic<L>::Offset;
template <class L>
using MaskOf = decltype(L{} < L{});

// `x` in every lane. Adding zero in place of subtracting it would lose the sign of -0.
template <class L>
PHI_INLINE L splat(RealOf<L> x) {
  return x - L{};
}

// Unlike std::min and std::max, these run on a GPU, and give `b` if either is NaN.
template <class L>
PHI_INLINE L smaller(L a, L b) {
  return a < b ? a : b;
}

template <class L>
PHI_INLINE L larger(L a, L b) {
  return a > b ? a : b;
}

// NaN becomes `low`, so a clamped coordinate is always safe to turn into an index.
template <class L>
PHI_INLINE L clamp(L x, RealOf<L> low, RealOf<L> high) {
#ifdef __CUDA_ARCH__
  return fmin(fmax(x, low), high);
#else
  return smaller(larger(x, splat<L>(low)), splat<L>(high));
#endif
}

// A GPU may be two units off in float32's last place, and is then five times as fast.
template <class Real>
PHI_INLINE Real quotient(Real a, Real b) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<Real, float>) return __fdividef(a, b);
#endif
  return a / b;
}

// sin(pi x / period)
template <class Real>
PHI_INLINE Real sin_pi(Real x, int period = 1) {
#ifdef __CUDA_ARCH__
  return sinpi(x * (Real(1) / period));
#else
  return std::sin(Real(3.14159265358979323846) * x / period);
#endif
}

template <class L>
PHI_INLINE MaskOf<L> is_finite(L x) {
#ifdef __CUDA_ARCH__
  return isfinite(x);
#else
  return x * L{} == L{};
#endif
}

// A tap without weight contributes nothing, even if it holds NaN or infinity.
template <class L>
PHI_INLINE L weighted(L weight, L value) {
  return weight != L{} ? weight * value : L{};
}

template <class L>
PHI_INLINE void add_weighted(L& sum, L weight, L value) {
  sum = weight != L{} ? sum + weight * value : sum;
}

PHI_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

PHI_INLINE constexpr int64_t round_up(int64_t a, int64_t b) {
  return ceil_div(a, b) * b;
}

}  // namespace torch_phi::PHI_TARGET
