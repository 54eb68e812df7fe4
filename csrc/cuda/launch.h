// A kernel is a body: a struct of arguments, whose call operator each thread runs.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "kernels/elements.h"
#include "kernels/kernels.h"

#define PHI_DEVICE __device__ __forceinline__

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
#define PHI_GRID_CONSTANT __grid_constant__
#else
#define PHI_GRID_CONSTANT
#endif

// Unrolls by a factor that may depend on template arguments.
#ifdef __CUDA_ARCH__
#define PHI_PRAGMA(text) _Pragma(#text)
#define PHI_UNROLL_BY(factor) PHI_PRAGMA(unroll(factor))
#else
#define PHI_UNROLL_BY(factor)
#endif

namespace torch_phi::PHI_TARGET {

constexpr int kWarpThreads = 32;
constexpr int kBlockThreads = 128;
constexpr int kMostBlockThreads = 256;

// Enough threads to keep the largest GPUs busy; past this, each thread takes more work.
constexpr int64_t kEnoughThreads = 1 << 17;

// 32-bit indices leave room for the threads and lanes that run past an end.
constexpr int64_t kMost32Bit = INT32_MAX - (1 << 20);

// How many of the largest blocks should fit on a multiprocessor, which limits a body's registers.
// Without such a number the compiler spills registers to gain threads.
template <class Body, class = void>
constexpr int kResidentBlocks = 1;
template <class Body>
constexpr int kResidentBlocks<Body, std::void_t<decltype(Body::kResident)>> = Body::kResident;

template <class Body>
__global__ __launch_bounds__(kMostBlockThreads,
                             kResidentBlocks<Body>) void kernel(const PHI_GRID_CONSTANT Body body) {
  body();
}

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("torch_phi: CUDA error: ") + cudaGetErrorString(status));
}

// The grid is one-dimensional, because the other dimensions stop at 65,535 blocks.
struct Grid {
  int64_t blocks;
  int threads = kBlockThreads;
  size_t shared_bytes = 0;
};

template <class Body>
void launch(const Grid& grid, Body body, Runtime& runtime) {
  if (grid.blocks < 1 || grid.blocks > INT32_MAX) {
    throw std::runtime_error("torch_phi: too much work for one CUDA launch");
  }
  void* arguments[] = {&body};
  check(cudaLaunchKernel(kernel<Body>, static_cast<unsigned>(grid.blocks), grid.threads, arguments,
                         grid.shared_bytes, static_cast<cudaStream_t>(runtime.stream())));
}

// At least `count` threads. A body must expect the rest of the last block.
inline Grid threads_for(int64_t count) {
  return {ceil_div(count, kBlockThreads)};
}

// Whole warps, for an item that has work for `threads`.
inline int block_size_for(int64_t threads) {
  return smaller<int64_t>(round_up(threads, kWarpThreads), kMostBlockThreads);
}

template <class Index>
PHI_DEVICE Index thread_number() {
  return static_cast<Index>(blockIdx.x) * static_cast<int>(blockDim.x) +
         static_cast<int>(threadIdx.x);
}

inline void clear(void* data, int64_t bytes, Runtime& runtime) {
  check(cudaMemsetAsync(data, 0, bytes, static_cast<cudaStream_t>(runtime.stream())));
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

inline bool is_floating(Dtype type) {
  return type == Dtype::Float || type == Dtype::Half || type == Dtype::BFloat16 ||
         type == Dtype::Double;
}

// Dense scratch memory with the sizes of `like`.
inline View allocate_like(View like, Dtype dtype, bool channels_last, Runtime& runtime) {
  like.dtype = dtype;
  like.element_bytes = visit_blendable(dtype, [](auto* type) { return int(sizeof *type); });
  int64_t elements = 1;
  const auto place = [&](int64_t size, int64_t& stride) {
    stride = size > 1 ? elements : 0;
    elements *= size;
  };
  if (channels_last) place(like.channels, like.channel_stride);
  for (int a = 0; a < kMaxRank; ++a) place(like.size[a], like.stride[a]);
  if (!channels_last) place(like.channels, like.channel_stride);
  place(like.batch, like.batch_stride);
  like.data = runtime.allocate(elements * like.element_bytes);
  return like;
}

}  // namespace torch_phi::PHI_TARGET
