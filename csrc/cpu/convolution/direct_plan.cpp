#include "cpu/convolution/direct_plan.h"

#include <algorithm>

#include "cpu/parallel.h"

namespace torch_phi::PHI_TARGET {
namespace {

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

DirectTiling::Axis positions_along(const ConvTranspose& job, int a) {
  const ConvAxis& axis = job.axis[a];
  const int64_t first = axis.before / axis.stride;
  const int64_t count = (axis.before + job.output.size[a] - 1) / axis.stride + 1 - first;
  return {first, count, (axis.kernel - 1) * axis.dilation / axis.stride, count, 1};
}

// `taps` lists, for each phase of the class, where its taps lie in a filter.
template <class Real>
void pack_weights(const ConvTranspose& job, const std::vector<std::vector<int64_t>>& taps,
                  PhaseClass<Real>& phases) {
  const View& weight = job.weight;
  const int64_t inputs = weight.batch / job.groups, depth = phases.offsets.size();
  const int64_t count = taps.size(), rows = weight.channels * count;
  phases.blocks = ceil_div(rows, kBlockRows);
  phases.weights.resize(job.groups * phases.blocks * depth * kBlockRows);
  parallel_for(job.groups * phases.blocks, 16 * depth, [&](int64_t first, int64_t last) {
    for (int64_t block = first; block < last; ++block) {
      const int64_t group = block / phases.blocks, first_row = block % phases.blocks * kBlockRows;
      const Real* filters[kBlockRows];
      const int64_t* places[kBlockRows];
      for (int r = 0; r < kBlockRows; ++r) {
        const int64_t row = smaller(first_row + r, rows - 1);
        filters[r] = static_cast<const Real*>(weight.at(group * inputs, row / count));
        places[r] = taps[row % count].data();
      }
      Real* target = phases.weights.data() + block * depth * kBlockRows;
      for (int64_t c = 0, length = taps[0].size(); c < inputs; ++c) {
        for (int64_t t = 0; t < length; ++t) {
          PHI_UNROLL
          for (int r = 0; r < kBlockRows; ++r) {
            *target++ = filters[r][c * weight.batch_stride + places[r][t]];
          }
        }
      }
    }
  });
}

}  // namespace

DirectTiling::DirectTiling(const ConvTranspose& job)
    : x(positions_along(job, 0)),
      y(positions_along(job, 1)),
      block(kBlockVectors * sum_lanes(job)),
      inputs(job.input.channels / job.groups) {
  constexpr int64_t kWidestTile = 256, kStagedBytes = 192 << 10, kChannelsPerLine = 16;
  const int64_t outputs = job.weight.channels;
  const bool channels_last = job.output.channel_stride == 1;
  task_groups = channels_last ? std::clamp<int64_t>(kChannelsPerLine / outputs, 1, job.groups) : 1;
  x.tiles = ceil_div(x.count, kWidestTile);
  x.tile = ceil_div(x.count, x.tiles);
  pitch = x.tile + x.reach;

  // Tall tiles stage fewer rows twice, but their input and their sums have to stay in cache.
  const int64_t sum_rows =
      task_groups * smaller(outputs, kChannelsPerLine) * job.axis[0].stride * job.axis[1].stride;
  const int64_t staged = kStagedBytes / sum_bytes(job);
  const int64_t most_positions =
      larger<int64_t>(smaller(staged / (inputs * task_groups), staged / 4 / sum_rows), 200);
  double least_work = INFINITY;
  for (int64_t rows = std::clamp<int64_t>(most_positions / pitch, 1, y.count); rows > 0; --rows) {
    const auto work_of = [&](int64_t height) {
      return height == 0 ? 0
                         : round_up(height * pitch - x.reach, block) + (y.reach * pitch + 64) / 8;
    };
    const double work = y.count / rows * work_of(rows) + work_of(y.count % rows);
    if (work < least_work) least_work = work, y.tile = rows;
    if (work > 2 * least_work) break;
  }
  y.tiles = ceil_div(y.count, y.tile);
  positions = round_up(y.tile * pitch, block);
  // An odd number of cache lines, so that the channels spread over the cache's sets.
  plane = round_up(positions + y.reach * pitch + x.reach, 32) + 16;

  const int64_t tiles = job.input.batch * x.tiles * y.tiles * ceil_div(job.groups, task_groups);
  const int64_t parts = task_groups > 1 ? 1 : ceil_div(4 * thread_count(), tiles);
  task_channels = round_up(ceil_div(outputs, parts), kChannelsPerLine);
}

template <class Real>
std::vector<PhaseClass<Real>> phase_classes(const ConvTranspose& job, const DirectTiling& tiling) {
  struct Members {
    Phase x, y;
    std::vector<std::vector<int64_t>> taps;
  };
  std::vector<Members> members;
  std::vector<PhaseClass<Real>> classes;
  const int64_t across = job.axis[0].stride;
  for (int64_t phase = 0; phase < across * job.axis[1].stride; ++phase) {
    const Phase x(job.axis[0], phase % across), y(job.axis[1], phase / across);
    size_t i = 0;
    while (i < members.size() && (members[i].x.shift != x.shift || members[i].y.shift != y.shift))
      ++i;
    if (i == members.size()) members.push_back({x, y, {}}), classes.emplace_back();
    classes[i].phases.push_back(phase);
    auto& taps = members[i].taps.emplace_back();
    for (const int64_t ty : y.tap) {
      for (const int64_t tx : x.tap) {
        taps.push_back(ty * job.weight.stride[1] + tx * job.weight.stride[0]);
      }
    }
  }
  for (size_t i = 0; i < classes.size(); ++i) {
    for (int64_t c = 0; c < tiling.inputs; ++c) {
      for (const int64_t up : members[i].y.shift) {
        for (const int64_t left : members[i].x.shift) {
          classes[i].offsets.push_back(c * tiling.plane + (tiling.y.reach - up) * tiling.pitch +
                                       tiling.x.reach - left);
        }
      }
    }
    pack_weights(job, members[i].taps, classes[i]);
  }
  return classes;
}

template std::vector<PhaseClass<float>> phase_classes(const ConvTranspose&, const DirectTiling&);
template std::vector<PhaseClass<double>> phase_classes(const ConvTranspose&, const DirectTiling&);

double DirectTiling::cycles(const ConvTranspose& job) const {
  const View &input = job.input, &out = job.output;
  const int64_t phases = job.axis[0].stride * job.axis[1].stride;
  int64_t class_rows = job.weight.channels;
  for (const ConvAxis& axis : job.axis) {
    if (axis.kernel % axis.stride == 0 && axis.dilation == 1) class_rows *= axis.stride;
  }
  // With too few rows, each multiplication waits for the one before.
  const double per_product = class_rows < 3 ? 1.4 / kLanes<float> : 0.52 / kLanes<float>;
  // Outputs are transposed if channels-last, and interleaved one by one at a long stride.
  const double widths = sum_bytes(job) / 4;
  const double per_output =
      (out.channel_stride == 1) * 0.5 * widths + (job.axis[0].stride > 2) * 1.4;
  const double per_tile =
      widths * (elements_of(job.weight) * positions * per_product + 0.7 * input.channels * plane) +
      out.channels * (36.0 * y.tile * job.axis[1].stride + 19.0 * phases * positions / block);
  const double tiles = static_cast<double>(input.batch) * x.tiles * y.count / y.tile;
  return tiles * per_tile + elements_of(out) * per_output + 3.7 * elements_of(job.weight) +
         700 * phases + 350.0 * job.groups;
}

double direct_cycles(const ConvTranspose& job) {
  constexpr int64_t kLongestStride = 32, kLongestReach = 256;
  for (const ConvAxis& axis : job.axis) {
    if (axis.stride > kLongestStride || axis.kernel * axis.dilation > kLongestReach)
      return INFINITY;
  }
  const DirectTiling tiling(job);
  return tiling.inputs * tiling.plane > INT32_MAX ? INFINITY : tiling.cycles(job);
}

}  // namespace torch_phi::PHI_TARGET
