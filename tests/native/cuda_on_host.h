// As much of CUDA as csrc/cuda uses, for a host compiler, which must include this first. A block's
// threads run as fibers, so that the sanitizers see every kernel's accesses.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>

#define __device__
#define __global__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct alignas(8) uint2 {
  uint32_t x, y;
};

struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

struct Dimension {
  unsigned x;
};

extern Dimension threadIdx, blockIdx, blockDim;

// Returns an error for what a GPU would refuse. Aborts if threads wait for each other in vain.
const char* run_grid(unsigned blocks, unsigned threads, size_t shared_bytes,
                     const std::function<void()>& thread);

void __syncthreads();

// Every lane of the warp gives `bits`, and gets those of `lane`, or its own if there is none such.
uint64_t exchange(uint64_t bits, int lane);

template <class To, class From>
To same_bits(From from) {
  To to{};
  std::memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

template <class T>
T shuffle(T value, int lane) {
  return same_bits<T>(exchange(same_bits<uint64_t>(value), lane));
}

template <class T>
T __shfl_xor_sync(unsigned, T value, int mask) {
  return shuffle(value, threadIdx.x % 32 ^ mask);
}

template <class T>
T __shfl_up_sync(unsigned, T value, int distance) {
  return shuffle(value, static_cast<int>(threadIdx.x % 32) - distance % 32);
}

template <class T>
T __shfl_down_sync(unsigned, T value, int distance) {
  return shuffle(value, threadIdx.x % 32 + distance % 32);
}

template <class T>
T __ldg(const T* address) {
  return *address;
}

template <class T>
void __stwb(T* address, T value) {
  *address = value;
}

template <class T>
void atomicAdd(T* target, T value) {
  *target += value;
}

inline void atomicMax(int* target, int value) {
  if (value > *target) *target = value;
}

inline float __int_as_float(int32_t bits) {
  return same_bits<float>(bits);
}

inline int32_t __float_as_int(float value) {
  return same_bits<int32_t>(value);
}

inline float __fadd_rd(float a, float b) {
  const float nearest = a + b;
  return nearest > double{a} + b ? std::nextafter(nearest, -INFINITY) : nearest;
}

using cudaError_t = const char*;
using cudaStream_t = void*;
constexpr cudaError_t cudaSuccess = nullptr;

inline const char* cudaGetErrorString(cudaError_t error) {
  return error;
}

inline cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t) {
  std::memset(data, value, bytes);
  return cudaSuccess;
}

template <class Body>
cudaError_t cudaLaunchKernel(void (*kernel)(Body), unsigned blocks, unsigned threads,
                             void** arguments, size_t shared_bytes, cudaStream_t) {
  const Body& body = *static_cast<const Body*>(arguments[0]);
  static_cast<void>(kernel);  // which would only copy the body for each thread
  return run_grid(blocks, threads, shared_bytes, [&] { body(); });
}
