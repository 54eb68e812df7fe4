// The direct method. Vectors run along the input's pixels, so it is at full speed with any number
// of channels. A tile of the input is staged with its zero border, and then read as one flat run.
#include <algorithm>

#include "cpu/convolution/direct_plan.h"
#include "cpu/matrix_copy.h"
#include "cpu/parallel.h"
#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int kChunk = 16;  // output channels whose sums are held at once

// A row of sums, and the value that it starts from.
template <class Real>
struct SumRow {
  Real* sums;
  Real bias;
};

template <int Rows, class Real>
void multiply(const Real* staged, const int32_t* offsets, const Real* weights, int depth,
              const SumRow<Real>* rows, int64_t position, bool from_bias) {
  constexpr int kVectors = kBlockVectors, kCount = kLanes<Real>;
  static_assert((Rows + 1) * kVectors + 1 <= kRegisters);
  Vec<Real> sums[Rows][kVectors];
  PHI_UNROLL
  for (int i = 0; i < Rows * kVectors; ++i) {
    const SumRow<Real>& row = rows[i / kVectors];
    sums[i / kVectors][i % kVectors] =
        from_bias ? splat<Vec<Real>>(row.bias) : load(row.sums + position + i % kVectors * kCount);
  }
#pragma GCC unroll 2
  for (int k = 0; k < depth; ++k, weights += kBlockRows) {
    const Real* pixels = staged + offsets[k];
    Vec<Real> x[kVectors];
    PHI_UNROLL
    for (int v = 0; v < kVectors; ++v) x[v] = load(pixels + v * kCount);
    PHI_UNROLL
    for (int i = 0; i < Rows * kVectors; ++i) {
      sums[i / kVectors][i % kVectors] += weights[i / kVectors] * x[i % kVectors];
    }
  }
  PHI_UNROLL
  for (int r = 0; r < Rows; ++r) {
    Real* target = rows[r].sums + position;
    PHI_UNROLL
    for (int v = 0; v < kVectors; ++v) store(target + v * kCount, sums[r][v]);
  }
}

// Interleaves the phases along x into `count` output pixels, the first being pixel `first` of the
// tile.
template <class Real>
void interleave_phases(const Real* sums, int64_t phase_pitch, int64_t stride, int64_t first,
                       int64_t count, Real* target) {
  if (stride == 1) {
    std::memcpy(target, sums + first, count * sizeof(Real));
    return;
  }
  if (stride == 2 && count >= 2 * kLanes<Real>) {
    return for_each_vector<2 * kLanes<Real>>(count, [&](int64_t i) PHI_LAMBDA {
      const auto from = [&](uint64_t x) { return load(sums + x % 2 * phase_pitch + x / 2); };
      Vec<Real> low, high;
      interleave(from(first + i), from(first + i + 1), low, high);
      prefetch(target + i, 2 * count);
      store(target + i, low);
      store(target + i + kLanes<Real>, high);
    });
  }
  for (int64_t phase = 0; phase < stride; ++phase) {
    const Real* source = sums + phase * phase_pitch + (phase < first);
    for (int64_t i = phase - first + (phase < first ? stride : 0); i < count; i += stride) {
      target[i] = *source++;
    }
  }
}

template <class Real>
class DirectWorker {
 public:
  DirectWorker(const ConvTranspose& job, const DirectTiling& tiling,
               const std::vector<PhaseClass<Real>>& classes)
      : epilogue(job),
        job_(job),
        tiling_(tiling),
        classes_(classes),
        phases_(job.axis[0].stride * job.axis[1].stride),
        chunk_(smaller<int64_t>(kChunk, job.output.channels)),
        line_(tiling.x.tile * job.axis[0].stride),
        staged_(tiling.task_groups * tiling.inputs * tiling.plane),
        sums_(chunk_ * phases_ * tiling.positions),
        lines_(chunk_ * line_),
        rows_(chunk_ * phases_) {
    std::memset(staged_.get(), 0, tiling.task_groups * tiling.inputs * tiling.plane * sizeof(Real));
  }

  struct Task {
    int64_t n, x, y;  // the tile's first position
    int64_t group, groups;
    int64_t channel, channels;  // of each of those groups
  };

  void run(const Task& task) {
    const int64_t height = smaller(tiling_.y.tile, tiling_.y.first + tiling_.y.count - task.y);
    stage(task, height);
    for (int64_t c = task.channel; c < task.channel + task.channels; c += kChunk) {
      const int64_t channels = smaller<int64_t>(kChunk, task.channel + task.channels - c);
      for (int64_t g = 0; g < task.groups; ++g) {
        for (const PhaseClass<Real>& phases : classes_) sum(phases, task, g, c, channels, height);
      }
      write(task, task.group * job_.weight.channels + c, task.groups * channels, height);
    }
  }

  Epilogue<Real> epilogue;

 private:
  void stage(const Task& task, int64_t height) {
    const View& input = job_.input;
    const int64_t channels = task.groups * tiling_.inputs, pitch = tiling_.pitch;
    const int64_t left = task.x - tiling_.x.reach, top = task.y - tiling_.y.reach;
    const int64_t begin = std::clamp<int64_t>(-left, 0, pitch);
    const int64_t end = std::clamp(input.size[0] - left, begin, pitch);
    const auto clear = [&](Real* first, int64_t count) {
      for (int64_t c = 0; count > 0 && c < channels; ++c) {
        std::memset(first + c * tiling_.plane, 0, count * sizeof(Real));
      }
    };
    for (int64_t r = 0; r < height + tiling_.y.reach; ++r) {
      Real* row = staged_.get() + r * pitch;
      if (top + r < 0 || top + r >= input.size[1] || begin == end) {
        clear(row, pitch);
        continue;
      }
      // With one tile across, the borders are never written, and so stay zero.
      if (tiling_.x.tiles > 1) clear(row, begin), clear(row + end, pitch - end);
      const int64_t offset = (top + r) * input.stride[1] + (left + begin) * input.stride[0];
      copy_matrix(channels_by_x(input, task.n, task.group * tiling_.inputs, offset),
                  matrix(row + begin, tiling_.plane, 1), channels, end - begin);
    }
  }

  void sum(const PhaseClass<Real>& phases, const Task& task, int64_t g, int64_t first_channel,
           int64_t channels, int64_t height) {
    const int64_t group = task.group + g, count = channels * phases.phases.size();
    const auto* bias = static_cast<const Real*>(job_.bias);
    SumRow<Real>* rows = rows_.get();
    for (int64_t c = 0; c < channels; ++c) {
      for (const int64_t phase : phases.phases) {
        *rows++ = {sums_.get() + ((g * channels + c) * phases_ + phase) * tiling_.positions,
                   bias ? bias[group * job_.weight.channels + first_channel + c] : 0};
      }
    }
    // The input pixels of one step through the depth stay in L1 for all rows.
    constexpr int64_t kDepthStep = 128;
    const int64_t depth = phases.offsets.size();
    const int64_t step = count > kBlockRows && depth > kDepthStep
                             ? ceil_div(depth, ceil_div(depth, kDepthStep))
                             : depth + 1;
    const int64_t first_block =
        group * phases.blocks + first_channel * phases.phases.size() / kBlockRows;
    const Real* weights = phases.weights.data() + first_block * depth * kBlockRows;
    const Real* staged = staged_.get() + g * tiling_.inputs * tiling_.plane;
    for (int64_t p = 0; p < height * tiling_.pitch - tiling_.x.reach; p += tiling_.block) {
      for (int64_t k = 0; k == 0 || k < depth; k += step) {
        for (int64_t r = 0; r < count; r += kBlockRows) {
          visit_constant<4, 3, 2, 1>(smaller<int64_t>(kBlockRows, count - r), [&](auto block_rows) {
            multiply<decltype(block_rows)::value>(
                staged + p, phases.offsets.data() + k, weights + r * depth + k * kBlockRows,
                smaller(step, depth - k), rows_.get() + r, p, k == 0);
          });
        }
      }
    }
  }

  void write(const Task& task, int64_t first_channel, int64_t channels, int64_t height) {
    const View& out = job_.output;
    const ConvAxis &along_x = job_.axis[0], &along_y = job_.axis[1];
    const int64_t left = task.x * along_x.stride - along_x.before;
    const int64_t top = task.y * along_y.stride - along_y.before;
    const int64_t x = larger<int64_t>(left, 0), width = smaller(left + line_, out.size[0]) - x;
    const int64_t first_y = larger<int64_t>(top, 0);
    const int64_t last_y = smaller(top + height * along_y.stride, out.size[1]);
    const int64_t positions = tiling_.positions;
    const auto row_sums = [&](int64_t y) {
      const auto row = static_cast<uint32_t>(y - top),
                 stride = static_cast<uint32_t>(along_y.stride);
      return sums_.get() + row % stride * along_x.stride * positions + row / stride * tiling_.pitch;
    };
    const auto write_row = [&](int64_t c, int64_t y, Real* target) {
      interleave_phases(row_sums(y) + c * phases_ * positions, positions, along_x.stride, x - left,
                        width, target);
    };

    if (out.dtype == kDtypeOf<Real> && out.channel_stride != 1) {
      const bool whole_rows = width == out.size[0];
      for (int64_t c = 0; c < channels; ++c) {
        Real* plane = static_cast<Real*>(out.at(task.n, first_channel + c, x));
        for (int64_t y = first_y; y < last_y; ++y) {
          write_row(c, y, plane + y * out.stride[1]);
          if (!whole_rows) epilogue.apply(plane + y * out.stride[1], width);
        }
        if (whole_rows) epilogue.apply(plane + first_y * out.stride[1], (last_y - first_y) * width);
      }
      return;
    }
    for (int64_t y = first_y; y < last_y; ++y) {
      for (int64_t c = 0; c < channels; ++c) write_row(c, y, lines_.get() + c * width);
      epilogue.apply(lines_.get(), channels * width);
      copy_matrix(matrix(lines_.get(), width, 1),
                  channels_by_x(out, task.n, first_channel, y * out.stride[1] + x * out.stride[0]),
                  channels, width);
    }
  }

  const ConvTranspose& job_;
  const DirectTiling& tiling_;
  const std::vector<PhaseClass<Real>>& classes_;
  const int64_t phases_, chunk_, line_;
  const Scratch<Real> staged_;
  const Scratch<Real> sums_;   // [channel, phase, position]
  const Scratch<Real> lines_;  // an output row for each channel
  const Scratch<SumRow<Real>> rows_;
};

template <class Real>
int32_t convolve(const ConvTranspose& job) {
  const DirectTiling tiling(job);
  const std::vector<PhaseClass<Real>> classes = phase_classes<Real>(job, tiling);
  for (const PhaseClass<Real>& phases : classes) {
    if (!all_finite(phases.weights.data(), phases.weights.size())) return kUnsuitable;
  }
  const int64_t outputs = job.weight.channels;
  const int64_t parts = ceil_div(outputs, tiling.task_channels);
  const int64_t group_blocks = ceil_div(job.groups, tiling.task_groups);
  const int64_t tasks = job.input.batch * group_blocks * parts * tiling.y.tiles * tiling.x.tiles;
  SharedMax largest;
  parallel_for(tasks, tiling.cycles(job) / tasks, [&](int64_t first, int64_t last) {
    DirectWorker<Real> worker(job, tiling, classes);
    for (int64_t number = first; number < last; ++number) {
      Digits digits{number};
      const int64_t x = tiling.x.first + digits.take(tiling.x.tiles) * tiling.x.tile;
      const int64_t y = tiling.y.first + digits.take(tiling.y.tiles) * tiling.y.tile;
      const int64_t channel = digits.take(parts) * tiling.task_channels;
      const int64_t group = digits.take(group_blocks) * tiling.task_groups;
      worker.run({digits.rest, x, y, group, smaller(tiling.task_groups, job.groups - group),
                  channel, smaller(tiling.task_channels, outputs - channel)});
    }
    largest.report(worker.epilogue.largest_bits());
  });
  return largest.get();
}

}  // namespace

int32_t conv_direct(const ConvTranspose& job) {
  return sums_doubles(job) ? convolve<double>(job) : convolve<float>(job);
}

}  // namespace torch_phi::PHI_TARGET
