#include "cuda/access.h"
#include "cuda/sampling/layouts.h"
#include "cuda/together.h"
#include "kernels/paths.h"

namespace torch_phi::PHI_TARGET {
namespace {

// Dense [batch, rows, columns] to [batch, columns, rows]. A block turns one tile.
struct Transpose {
  static constexpr int kSide = kWarpThreads, kPitch = kSide + 1;  // odd, to spread over the banks
  static constexpr int kWarps = kBlockThreads / kWarpThreads, kEach = kSide / kWarps;

  Pointer<AnyFloating> from, to;
  int rows, columns;
  Radix<int> tiles_across, tiles_down;

  PHI_DEVICE void operator()() const {
    float* const tile = shared_memory<float>();
    int n = blockIdx.x;
    const int left = tiles_across.take(n) * kSide, top = tiles_down.take(n) * kSide;
    const int lane = threadIdx.x % kWarpThreads, warp = threadIdx.x / kWarpThreads;
    const int item = n * rows * columns;
    from.visit([&](const auto* data) {
      float values[kEach];
      PHI_UNROLL
      for (int i = 0; i < kEach; ++i) {
        const int row = smaller(top + warp + i * kWarps, rows - 1);
        values[i] =
            widen<float>(*at(data, item + row * columns + smaller(left + lane, columns - 1)));
      }
      PHI_UNROLL
      for (int i = 0; i < kEach; ++i) tile[(warp + i * kWarps) * kPitch + lane] = values[i];
    });
    __syncthreads();
    to.visit([&](auto* data) {
      PHI_UNROLL
      for (int i = 0; i < kEach; ++i) {
        const int column = warp + i * kWarps;
        if (left + column >= columns || top + lane >= rows) continue;
        *at(data, item + (left + column) * rows + top + lane) =
            narrow<Pointee<decltype(data)>>(tile[lane * kPitch + column]);
      }
    });
  }
};

void transpose(const View& from, const View& to, int rows, int columns, Runtime& runtime) {
  const Radix<int> across(ceil_div(columns, Transpose::kSide));
  const Radix<int> down(ceil_div(rows, Transpose::kSide));
  const Grid grid{from.batch * across.base() * down.base(), kBlockThreads,
                  Transpose::kSide * Transpose::kPitch * sizeof(float)};
  launch(grid, Transpose{from, to, rows, columns, across, down}, runtime);
}

bool is_dense_and_planar(const View& view) {
  const int64_t sizes[] = {view.size[0], view.size[1], view.size[2], view.channels, view.batch};
  const int64_t strides[] = {view.stride[0], view.stride[1], view.stride[2], view.channel_stride,
                             view.batch_stride};
  int64_t elements = 1;
  for (int i = 0; i < 5; ++i) {
    if (sizes[i] > 1 && strides[i] != elements) return false;
    elements *= sizes[i];
  }
  return true;
}

}  // namespace

bool interleaves(const Sampling& job, const char* step) {
  const View& image = job.image;
  const bool applies = is_floating(image.dtype) && !job.double_precision && image.channels > 1 &&
                       image.pixels() > 1 && is_dense_and_planar(image) &&
                       image.elements() <= kMost32Bit;
  constexpr int64_t kFewestChannels = 8, kFewestSamples = 1 << 19;
  const int64_t samples = job.values.elements();
  const bool pays = job.is_point_list && image.channels >= kFewestChannels &&
                    samples >= larger(kFewestSamples, image.elements() / 4);
  const Path<bool> paths[] = {{"in_place", false, true, 1},
                              {"channels_last_copy", true, applies, pays ? 0.0 : 2.0}};
  return choose(step, paths);
}

View channels_last_copy(const View& planar, Runtime& runtime) {
  const View copy = allocate_like(planar, planar.dtype, /*channels_last=*/true, runtime);
  transpose(planar, copy, planar.channels, planar.pixels(), runtime);
  return copy;
}

void copy_to_planar(const View& channels_last, const View& planar, Runtime& runtime) {
  transpose(channels_last, planar, planar.pixels(), planar.channels, runtime);
}

}  // namespace torch_phi::PHI_TARGET
