// What threads do together: sums over a warp or a block, shared memory, and atomics.
#pragma once

#include "cuda/launch.h"

namespace torch_phi::PHI_TARGET {

constexpr unsigned kWholeWarp = ~0u;

extern __shared__ uint4 shared_words[];

template <class T>
PHI_DEVICE T* shared_memory() {
  return reinterpret_cast<T*>(shared_words);
}

// Over each run of `lanes` threads, a power of two. The whole warp must call it.
template <class Real>
PHI_DEVICE Real sum_over_lanes(Real value, int lanes) {
  for (int step = 1; step < lanes; step *= 2) value += __shfl_xor_sync(kWholeWarp, value, step);
  return value;
}

// One thread calls write(e, sum of every thread's values[e]), for each e. The order of the sum is
// fixed. Takes shared memory for all the values.
template <class Real, int N, class Write>
PHI_DEVICE void sum_over_block(const Real (&values)[N], Write write) {
  Real* const shared = shared_memory<Real>();
  const int threads = blockDim.x, thread = threadIdx.x, lane = threadIdx.x % kWarpThreads;
  PHI_UNROLL
  for (int e = 0; e < N; ++e) shared[e * threads + thread] = values[e];
  __syncthreads();
  PHI_UNROLL_BY(1)
  for (int e = threadIdx.x / kWarpThreads; e < N; e += blockDim.x / kWarpThreads) {
    Real sum = 0;
    PHI_UNROLL
    for (int i = 0; i < kMostBlockThreads; i += kWarpThreads) {
      if (i < threads) sum += shared[e * threads + i + lane];
    }
    sum = sum_over_lanes(sum, kWarpThreads);
    if (lane == 0) write(e, sum);
  }
}

template <class T>
PHI_DEVICE void atomic_add(T* target, T value) {
  atomicAdd(target, value);
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600
// These GPUs have no such instruction.
PHI_DEVICE void atomic_add(double* target, double value) {
  auto* const bits = reinterpret_cast<unsigned long long*>(target);
  for (unsigned long long seen = *bits, expected = ~seen; seen != expected;) {
    expected = seen;
    seen = atomicCAS(bits, expected, __double_as_longlong(__longlong_as_double(expected) + value));
  }
}
#endif

// Looks first, so that the many threads that have nothing new do not queue for one address.
PHI_DEVICE void atomic_max(int* target, int value) {
  if (value > *static_cast<volatile int*>(target)) atomicMax(target, value);
}

}  // namespace torch_phi::PHI_TARGET
