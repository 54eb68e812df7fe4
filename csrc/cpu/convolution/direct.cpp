// The direct method. Vectors run along the input's pixels, so it is at full speed with any number
// of channels. A tile of the input is staged with its zero border, and then read as one flat run.
#include <algorithm>

#include "cpu/convolution/direct_plan.h"
#include "cpu/matrix_copy.h"
#include "cpu/parallel.h"
#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {
namespace {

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
  const auto one_by_one = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin, phase = (first + i) % stride, q = (first + i) / stride; i < end; ++i) {
      target[i] = sums[phase * phase_pitch + q];
      if (++phase == stride) phase = 0, ++q;
    }
  };
  const int64_t head = first > 0 ? stride - first : 0, whole = (count - head) / stride;
  if (whole < kBlockLanes) return one_by_one(0, count);
  one_by_one(0, head);
  copy_matrix(matrix(sums + (first > 0), phase_pitch, 1), matrix(target + head, 1, stride), stride,
              whole);
  one_by_one(head + whole * stride, count);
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
        phases_(phase_count(job)),
        chunk_(smaller<int64_t>(kChunk, job.output.channels)),
        line_(tiling.x.tile * job.axis[0].stride),
        staged_(tiling.task_groups * tiling.inputs * tiling.plane),
        sums_(chunk_ * phases_ * tiling.sums_pitch),
        lines_(chunk_ * line_),
        places_(chunk_ * phases_),
        biases_(chunk_ * phases_) {
    std::memset(staged_.get(), 0, tiling.task_groups * tiling.inputs * tiling.plane * sizeof(Real));
  }

  struct Task {
    int64_t n, x, y, z;  // the tile's first position
    int64_t group, groups;
    int64_t channel, channels;  // of each of those groups
  };

  void run(const Task& task) {
    const int64_t height = smaller(tiling_.y.tile, tiling_.y.first + tiling_.y.count - task.y);
    for (int64_t slice = 0; slice <= tiling_.z.reach; ++slice) stage(task, slice, height);
    for (int64_t c = task.channel; c < task.channel + task.channels; c += kChunk) {
      const int64_t channels = smaller<int64_t>(kChunk, task.channel + task.channels - c);
      for (int64_t g = 0; g < task.groups; ++g) {
        for (const PhaseClass<Real>& phases : classes_) sum(phases, task, g, c, channels, height);
      }
      for (int64_t phase = 0; phase < job_.axis[2].stride; ++phase) {
        write(task, phase, task.group * job_.weight.channels + c, task.groups * channels, height);
      }
    }
  }

  Epilogue<Real> epilogue;

 private:
  void stage(const Task& task, int64_t slice, int64_t height) {
    const View& input = job_.input;
    const int64_t channels = task.groups * tiling_.inputs, pitch = tiling_.pitch;
    const int64_t left = task.x - tiling_.x.reach, top = task.y - tiling_.y.reach;
    const int64_t z = task.z - tiling_.z.reach + slice;
    const int64_t begin = std::clamp<int64_t>(-left, 0, pitch);
    const int64_t end = std::clamp(input.size[0] - left, begin, pitch);
    const auto clear = [&](Real* first, int64_t count) {
      for (int64_t c = 0; count > 0 && c < channels; ++c) {
        std::memset(first + c * tiling_.plane, 0, count * sizeof(Real));
      }
    };
    for (int64_t r = 0; r < height + tiling_.y.reach; ++r) {
      Real* row = staged_.get() + slice * tiling_.slice + r * pitch;
      if (z < 0 || z >= input.size[2] || top + r < 0 || top + r >= input.size[1] || begin == end) {
        clear(row, pitch);
        continue;
      }
      // With one tile across, the borders are never written, and so stay zero.
      if (tiling_.x.tiles > 1) clear(row, begin), clear(row + end, pitch - end);
      const int64_t offset =
          z * input.stride[2] + (top + r) * input.stride[1] + (left + begin) * input.stride[0];
      copy_matrix(channels_by_x(input, task.n, task.group * tiling_.inputs, offset),
                  matrix(row + begin, tiling_.plane, 1), channels, end - begin);
    }
  }

  void sum(const PhaseClass<Real>& phases, const Task& task, int64_t g, int64_t first_channel,
           int64_t channels, int64_t height) {
    const int64_t group = task.group + g, count = channels * phases.phases.size();
    const auto* bias = static_cast<const Real*>(job_.bias);
    for (int64_t c = 0, row = 0; c < channels; ++c) {
      for (const int64_t phase : phases.phases) {
        places_.get()[row] = ((g * channels + c) * phases_ + phase) * tiling_.sums_pitch;
        biases_.get()[row++] = bias ? bias[group * job_.weight.channels + first_channel + c] : 0;
      }
    }
    const int64_t chunk = group * ceil_div(job_.weight.channels, kChunk) + first_channel / kChunk;
    const int64_t vectors = ceil_div(height * tiling_.pitch - tiling_.x.reach, kLanes<Real>);
    const int64_t down = phases.block_rows, inputs = tiling_.inputs;
    // The input pixels of one step through the depth stay in L1 for all rows.
    constexpr int64_t kLinesInL1 = 128;
    const int64_t lines = ceil_div(inputs * phases.terms.size(), tiling_.x.reach + 1);
    const int64_t step =
        count > down && lines > kLinesInL1 ? ceil_div(inputs, ceil_div(lines, kLinesInL1)) : inputs;
    Product<Real> product{nullptr, 1, down, nullptr, tiling_.plane, nullptr, 0, 0};
    product.terms = phases.terms.data();
    product.term_count = phases.terms.size();
    const Pieces panels(vectors, direct_block_vectors(down));
    for (int64_t p = 0, v = 0; p < panels.count; v += panels[p++]) {
      product.sums = sums_.get() + v * kLanes<Real>;
      for (int64_t k = 0; k < inputs; k += step) {
        product.right = staged_.get() + (g * inputs + k) * tiling_.plane + v * kLanes<Real>;
        product.depth = smaller(step, inputs - k);
        product.adds = k > 0;
        for (int64_t r = 0, block = 0; r < count; r += down, ++block) {
          product.left = phases.block(chunk, block) + k * down;
          product.row_places = places_.get() + r;
          product.row_bias = k == 0 ? biases_.get() + r : nullptr;
          multiply_block(product, smaller(down, count - r), panels[p]);
        }
      }
    }
  }

  void write(const Task& task, int64_t z_phase, int64_t first_channel, int64_t channels,
             int64_t height) {
    const View& out = job_.output;
    const ConvAxis &along_x = job_.axis[0], &along_y = job_.axis[1];
    const int64_t z = task.z * job_.axis[2].stride + z_phase - job_.axis[2].before;
    if (z < 0 || z >= out.size[2]) return;
    const int64_t left = task.x * along_x.stride - along_x.before;
    const int64_t top = task.y * along_y.stride - along_y.before;
    const int64_t x = larger<int64_t>(left, 0), width = smaller(left + line_, out.size[0]) - x;
    const int64_t first_y = larger<int64_t>(top, 0);
    const int64_t last_y = smaller(top + height * along_y.stride, out.size[1]);
    const int64_t sums_pitch = tiling_.sums_pitch, slice = z * out.stride[2];
    const Real* const sums = sums_.get() + z_phase * along_y.stride * along_x.stride * sums_pitch;
    const auto row_sums = [&](int64_t y) {
      const auto row = static_cast<uint32_t>(y - top),
                 stride = static_cast<uint32_t>(along_y.stride);
      return sums + row % stride * along_x.stride * sums_pitch + row / stride * tiling_.pitch;
    };
    const auto write_row = [&](int64_t c, int64_t y, Real* target) {
      interleave_phases(row_sums(y) + c * phases_ * sums_pitch, sums_pitch, along_x.stride,
                        x - left, width, target);
    };

    if (out.dtype == kDtypeOf<Real> && out.channel_stride != 1) {
      const bool whole_rows = width == out.size[0];
      for (int64_t c = 0; c < channels; ++c) {
        Real* plane = static_cast<Real*>(out.at(task.n, first_channel + c, slice + x));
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
      copy_matrix(
          matrix(lines_.get(), width, 1),
          channels_by_x(out, task.n, first_channel, slice + y * out.stride[1] + x * out.stride[0]),
          channels, width);
    }
  }

  const ConvTranspose& job_;
  const DirectTiling& tiling_;
  const std::vector<PhaseClass<Real>>& classes_;
  const int64_t phases_, chunk_, line_;
  const Scratch<Real> staged_;
  const Scratch<Real> sums_;       // [channel, phase, position]
  const Scratch<Real> lines_;      // an output row for each channel
  const Scratch<int64_t> places_;  // in the sums, of each row of a class
  const Scratch<Real> biases_;
};

template <class Real>
int32_t convolve(const ConvTranspose& job) {
  const DirectTiling tiling(job);
  const std::vector<PhaseClass<Real>> classes = phase_classes<Real>(job, tiling);
  for (const PhaseClass<Real>& phases : classes) {
    if (!phases.is_finite) return kUnsuitable;
  }
  const int64_t outputs = job.weight.channels;
  const int64_t parts = ceil_div(outputs, tiling.task_channels);
  const int64_t group_blocks = ceil_div(job.groups, tiling.task_groups);
  const int64_t tasks =
      job.input.batch * group_blocks * parts * tiling.z.tiles * tiling.y.tiles * tiling.x.tiles;
  SharedMax largest;
  share_tasks(tasks, tiling.work(job).cycles(), [&](auto for_each_task) {
    DirectWorker<Real> worker(job, tiling, classes);
    for_each_task([&](int64_t number) {
      Digits digits{number};
      const int64_t x = tiling.x.first + digits.take(tiling.x.tiles) * tiling.x.tile;
      const int64_t y = tiling.y.first + digits.take(tiling.y.tiles) * tiling.y.tile;
      const int64_t z = tiling.z.first + digits.take(tiling.z.tiles);
      const int64_t channel = digits.take(parts) * tiling.task_channels;
      const int64_t group = digits.take(group_blocks) * tiling.task_groups;
      worker.run({digits.rest, x, y, z, group, smaller(tiling.task_groups, job.groups - group),
                  channel, smaller(tiling.task_channels, outputs - channel)});
    });
    largest.report(worker.epilogue.largest_bits());
  });
  return largest.get();
}

}  // namespace

int32_t conv_direct(const ConvTranspose& job) {
  return sums_doubles(job) ? convolve<double>(job) : convolve<float>(job);
}

}  // namespace torch_phi::PHI_TARGET
