// Element types, and how kernels widen them for arithmetic and round them back.
#pragma once

#include <torch/headeronly/core/ScalarType.h>

#include "core/lanes.h"

namespace torch_phi::PHI_TARGET {

using c10::BFloat16;
using c10::Half;
using Dtype = c10::ScalarType;

// Sums are kept in at least single precision.
template <class T>
using SumFor = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T>
constexpr Dtype kDtypeOf = c10::CppTypeToScalarType<T>::value;

template <class T>
constexpr int kLowest = std::is_signed_v<T> ? -(1 << (8 * sizeof(T) - 1)) : 0;
template <class T>
constexpr int kHighest = kLowest<T> + (1 << 8 * sizeof(T)) - 1;

// Integers are rounded to nearest and saturate.
template <class T, class Real>
PHI_INLINE T narrow(Real x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(Arithmetic<Real>::round_even(clamp(x, kLowest<T>, kHighest<T>)));
  } else {
    return T(static_cast<SumFor<T>>(x));
  }
}

template <class Real, class T>
PHI_INLINE Real widen(T x) {
  return static_cast<Real>(static_cast<SumFor<T>>(x));
}

// The visit_ functions call `visitor` with a null pointer to the type that they select. They trust
// the operators to have refused all other types.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Visitor>
PHI_INLINE auto visit_floating(Dtype dtype, Visitor visitor) {
  if (dtype == Dtype::Float) return visitor(static_cast<float*>(nullptr));
  if (dtype == Dtype::Half) return visitor(static_cast<Half*>(nullptr));
  if (dtype == Dtype::BFloat16) return visitor(static_cast<BFloat16*>(nullptr));
  return visitor(static_cast<double*>(nullptr));
}

#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Visitor>
PHI_INLINE auto visit_blendable(Dtype dtype, Visitor visitor) {
  if (dtype == Dtype::Byte) return visitor(static_cast<uint8_t*>(nullptr));
  if (dtype == Dtype::Char) return visitor(static_cast<int8_t*>(nullptr));
  if (dtype == Dtype::Short) return visitor(static_cast<int16_t*>(nullptr));
  if (dtype == Dtype::UInt16) return visitor(static_cast<uint16_t*>(nullptr));
  return visit_floating(dtype, visitor);
}

// An unsigned integer of `bytes` bytes, for kernels that only copy.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Visitor>
PHI_INLINE void visit_bits(int bytes, Visitor visitor) {
  if (bytes == 1) return visitor(static_cast<uint8_t*>(nullptr));
  if (bytes == 2) return visitor(static_cast<uint16_t*>(nullptr));
  if (bytes == 4) return visitor(static_cast<uint32_t*>(nullptr));
  return visitor(static_cast<uint64_t*>(nullptr));
}

inline bool is_signed_label(Dtype dtype) {
  return dtype == Dtype::Char || dtype == Dtype::Short || dtype == Dtype::Int ||
         dtype == Dtype::Long;
}

template <class Pointer>
using Pointee = std::remove_pointer_t<Pointer>;

// Calls `visitor` with `value` as a compile-time constant.
template <auto First, auto... Rest, class Visitor>
auto visit_constant(decltype(First) value, Visitor visitor) {
  if constexpr (sizeof...(Rest) > 0) {
    if (value != First) return visit_constant<Rest...>(value, visitor);
  }
  return visitor(std::integral_constant<decltype(First), First>{});
}

// One element of a type known only at run time.
template <class Real>
PHI_INLINE Real load_any(const void* data, Dtype dtype, int64_t offset) {
  return visit_blendable(dtype, [&](auto* type) {
    return widen<Real>(static_cast<const Pointee<decltype(type)>*>(data)[offset]);
  });
}

template <class Real>
PHI_INLINE void store_any(void* data, Dtype dtype, int64_t offset, Real value) {
  visit_blendable(dtype, [&](auto* type) {
    using T = Pointee<decltype(type)>;
    static_cast<T*>(data)[offset] = narrow<T>(value);
  });
}

}  // namespace torch_phi::PHI_TARGET
