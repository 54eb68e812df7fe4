// Every kernel is a body, called once per thread with that thread's number, plus the plan below.
// Bodies use no shared memory and no barriers. So a host compiler can build this whole folder, and
// the tests run the same bodies over the same plan on the CPU, under sanitizers.
#pragma once

#include <cstring>
#include <stdexcept>
#include <string>

#include "kernels/elements.h"
#include "kernels/kernels.h"

namespace torch_phi::PHI_TARGET {

constexpr int kBlockThreads = 256;

// Enough threads to keep the largest GPUs busy; past this, each thread takes more work.
constexpr int64_t kEnoughThreads = 1 << 18;

// 32-bit thread numbers leave room for the idle threads of the last block.
constexpr int64_t kMost32BitThreads = INT32_MAX - kBlockThreads;

template <class Body>
PHI_INLINE void run_thread(const Body& body, int64_t threads, uint32_t block, uint32_t thread) {
  const int64_t number = int64_t{block} * kBlockThreads + thread;
  if (number < threads) body(number);
}

#ifdef __CUDACC__

template <class Body>
__global__ __launch_bounds__(kBlockThreads) void kernel(const __grid_constant__ Body body,
                                                        int64_t threads) {
  run_thread(body, threads, blockIdx.x, threadIdx.x);
}

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("torch_phi: CUDA error: ") + cudaGetErrorString(status));
}

#endif

// The grid is one-dimensional, because the other dimensions stop at 65,535 blocks.
template <class Body>
void launch(int64_t threads, const Body& body, [[maybe_unused]] Runtime& runtime) {
  const int64_t blocks = ceil_div(threads, kBlockThreads);
  if (blocks > INT32_MAX) throw std::runtime_error("torch_phi: too much work for one CUDA launch");
#ifdef __CUDACC__
  kernel<<<blocks, kBlockThreads, 0, static_cast<cudaStream_t>(runtime.stream())>>>(body, threads);
  check(cudaGetLastError());
#else
  // A GPU promises no order, so each launch takes another one.
  static thread_local uint32_t launches = 0;
  const uint32_t shift = ++launches * 97;
  for (int64_t block = 0; block < blocks; ++block) {
    for (uint32_t thread = 0; thread < kBlockThreads; ++thread) {
      run_thread(body, threads, (block + shift) % blocks, (thread + shift) % kBlockThreads);
    }
  }
#endif
}

inline void clear(void* data, int64_t bytes, [[maybe_unused]] Runtime& runtime) {
#ifdef __CUDACC__
  check(cudaMemsetAsync(data, 0, bytes, static_cast<cudaStream_t>(runtime.stream())));
#else
  std::memset(data, 0, bytes);
#endif
}

template <class T>
T* allocate(int64_t count, Runtime& runtime) {
  return static_cast<T*>(runtime.allocate(count * sizeof(T)));
}

template <class T>
T* allocate_zeros(int64_t count, Runtime& runtime) {
  T* data = allocate<T>(count, runtime);
  clear(data, count * sizeof(T), runtime);
  return data;
}

template <class T>
PHI_INLINE void atomic_add(T* target, T value) {
#ifdef __CUDA_ARCH__
  atomicAdd(target, value);
#else
  *target += value;
#endif
}

// Looks first, so that the many threads that have nothing new do not queue for one address.
PHI_INLINE void atomic_max(int* target, int value) {
  if (value <= *static_cast<volatile int*>(target)) return;
#ifdef __CUDA_ARCH__
  atomicMax(target, value);
#else
  *target = value;
#endif
}

}  // namespace torch_phi::PHI_TARGET
