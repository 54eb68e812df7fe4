#include "cpu/convolution/direct_plan.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "cpu/parallel.h"

namespace torch_phi::PHI_TARGET {
namespace {

// Output pixel q * stride + phase - before gets taps[phase][k] times input pixel q - shifts[k], for
// each of the phases.
struct AxisClass {
  std::vector<int64_t> phases, shifts;
  std::vector<std::vector<int64_t>> taps;
};

std::vector<AxisClass> axis_classes(const ConvAxis& axis) {
  std::vector<AxisClass> classes;
  std::vector<int64_t> taps, shifts;
  for (int64_t phase = 0; phase < axis.stride; ++phase) {
    taps.clear(), shifts.clear();
    for (int64_t t = 0; t < axis.kernel; ++t) {
      if (t * axis.dilation % axis.stride != phase) continue;
      taps.push_back(t);
      shifts.push_back(t * axis.dilation / axis.stride);
    }
    auto same = std::find_if(classes.begin(), classes.end(),
                             [&](const AxisClass& each) { return each.shifts == shifts; });
    if (same == classes.end()) same = classes.insert(same, {{}, shifts, {}});
    same->phases.push_back(phase);
    same->taps.push_back(taps);
  }
  return classes;
}

// Calls body(x, y, z) for each combination of entries below the three counts, x running fastest.
template <class Count, class Body>
void for_each_combination(Count count, Body body) {
  for (size_t z = 0; z < count(2); ++z) {
    for (size_t y = 0; y < count(1); ++y) {
      for (size_t x = 0; x < count(0); ++x) body(std::array{x, y, z});
    }
  }
}

DirectTiling::Axis positions_along(const ConvTranspose& job, int a) {
  const ConvAxis& axis = job.axis[a];
  const int64_t first = axis.before / axis.stride;
  const int64_t count = (axis.before + job.output.size[a] - 1) / axis.stride + 1 - first;
  return {first, count, (axis.kernel - 1) * axis.dilation / axis.stride, count, 1};
}

// `taps` lists, for each phase of the class, where its taps lie in a filter.
template <class Real>
void pack_weights(const ConvTranspose& job, const std::vector<int64_t>& taps,
                  PhaseClass<Real>& phases) {
  const View& weight = job.weight;
  const int64_t inputs = weight.batch / job.groups, terms = phases.terms.size();
  const int64_t count = phases.phases.size(), chunks = ceil_div(weight.channels, kChunk);
  const int64_t blocks = job.groups * chunks * phases.chunk_blocks, height = phases.block_rows;
  phases.weights = Scratch<Real>(blocks * phases.block_size);
  std::atomic<bool> is_finite = true;
  parallel_for(blocks, 4 * phases.block_size, [&](int64_t first, int64_t last) {
    std::vector<int64_t> places(terms * height);
    for (int64_t block = first; block < last; ++block) {
      Digits digits{block};
      const int64_t first_row = digits.take(phases.chunk_blocks) * height;
      const int64_t first_channel = digits.take(chunks) * kChunk;
      for (int64_t r = 0; r < height; ++r) {
        const int64_t channel =
            smaller(first_channel + (first_row + r) / count, weight.channels - 1);
        const int64_t* own = taps.data() + (first_row + r) % count * terms;
        for (int64_t t = 0; t < terms; ++t)
          places[t * height + r] = channel * weight.channel_stride + own[t];
      }
      Real* const packed = phases.weights.get() + block * phases.block_size;
      const auto* filters = static_cast<const Real*>(weight.at(digits.rest * inputs, 0));
      for (int64_t c = 0; c < inputs; ++c, filters += weight.batch_stride) {
        constexpr int kRowsAhead = 8;
        for (int64_t r = 0; terms > 0 && r < height; r += count)
          prefetch(filters + places[r], kRowsAhead * weight.batch_stride);
        for (int64_t t = 0; t < terms; ++t) {
          Real* const target = packed + (t * inputs + c) * height;
          const int64_t* const from = places.data() + t * height;
#pragma GCC unroll 8
          for (int64_t r = 0; r < height; ++r) target[r] = filters[from[r]];
        }
      }
      if (!all_finite(packed, phases.block_size)) is_finite = false;
    }
  });
  phases.is_finite = is_finite;
}

}  // namespace

DirectTiling::DirectTiling(const ConvTranspose& job)
    : x(positions_along(job, 0)),
      y(positions_along(job, 1)),
      z(positions_along(job, 2)),
      inputs(job.input.channels / job.groups) {
  constexpr int64_t kStagedBytes = 192 << 10, kFewestPositions = 192;
  const int64_t outputs = job.weight.channels, block = kTallVectors * sum_lanes(job);
  const bool channels_last = job.output.channel_stride == 1;
  task_groups = channels_last ? std::clamp<int64_t>(kChunk / outputs, 1, job.groups) : 1;

  // Large tiles stage fewer pixels twice, but their input and their sums have to stay in cache.
  const int64_t sum_rows = task_groups * smaller<int64_t>(outputs, kChunk) * phase_count(job);
  const int64_t staged = kStagedBytes / sum_bytes(job),
                staged_rows = inputs * task_groups * (z.reach + 1);
  const int64_t most_positions =
      larger(smaller(staged / staged_rows, staged / 4 / sum_rows), kFewestPositions);
  const int64_t widest = y.count > 1 ? 256 : smaller<int64_t>(most_positions, 2048);
  x.tiles = ceil_div(x.count, widest);
  x.tile = ceil_div(x.count, x.tiles);
  if (y.count == 1 && x.tiles > 1)
    x.tile = round_up(x.tile, block), x.tiles = ceil_div(x.count, x.tile);
  pitch = x.tile + x.reach;

  double least_work = INFINITY;
  for (int64_t rows = std::clamp<int64_t>(most_positions / pitch, 1, y.count); rows > 0; --rows) {
    const auto work_of = [&](int64_t height) {
      return height == 0
                 ? 0
                 : round_up(height * pitch - x.reach, sum_lanes(job)) + (y.reach * pitch + 64) / 8;
    };
    const double work = y.count / rows * work_of(rows) + work_of(y.count % rows);
    if (work < least_work) least_work = work, y.tile = rows;
    if (work > 2 * least_work) break;
  }
  y.tiles = ceil_div(y.count, y.tile);
  z.tile = 1, z.tiles = z.count;
  positions = round_up(y.tile * pitch - x.reach, sum_lanes(job));
  sums_pitch = odd_pitch(positions + 1);
  slice = round_up(positions + y.reach * pitch + x.reach, sum_lanes(job));
  plane = odd_pitch(slice * (z.reach + 1));

  // Channels are cut into parts only where that leaves the threads less to wait for.
  const int64_t tiles =
      job.input.batch * x.tiles * y.tiles * z.tiles * ceil_div(job.groups, task_groups);
  const int64_t threads = thread_count();
  const int64_t parts =
      task_groups > 1 || tiles >= 8 * threads ? 1 : threads / std::gcd(tiles, threads);
  task_channels = round_up(ceil_div(outputs, parts), kChunk);
}

template <class Real>
std::vector<PhaseClass<Real>> phase_classes(const ConvTranspose& job, const DirectTiling& tiling) {
  const std::vector<AxisClass> along[] = {axis_classes(job.axis[0]), axis_classes(job.axis[1]),
                                          axis_classes(job.axis[2])};
  const int64_t reach[] = {tiling.x.reach, tiling.y.reach, tiling.z.reach};
  const int64_t pitch[] = {1, tiling.pitch, tiling.slice};
  std::vector<PhaseClass<Real>> classes;
  for_each_combination(
      [&](int a) { return along[a].size(); },
      [&](auto which) {
        const AxisClass* axes[] = {&along[0][which[0]], &along[1][which[1]], &along[2][which[2]]};
        const auto shift_count = [&](int a) { return axes[a]->shifts.size(); };
        PhaseClass<Real>& phases = classes.emplace_back();
        std::vector<int64_t> taps;
        for_each_combination([&](int a) { return axes[a]->phases.size(); },
                             [&](auto member) {
                               int64_t& phase = phases.phases.emplace_back();
                               for (int a = kMaxRank - 1; a >= 0; --a)
                                 phase = phase * job.axis[a].stride + axes[a]->phases[member[a]];
                               for_each_combination(shift_count, [&](auto k) {
                                 int64_t& tap = taps.emplace_back();
                                 for (int a = 0; a < kMaxRank; ++a)
                                   tap += axes[a]->taps[member[a]][k[a]] * job.weight.stride[a];
                               });
                             });
        const int64_t rows = smaller<int64_t>(job.weight.channels, kChunk) * phases.phases.size();
        phases.block_rows = direct_block_rows(rows);
        phases.chunk_blocks = ceil_div(rows, phases.block_rows);
        phases.block_size = 0;
        for_each_combination(shift_count, [&](auto k) {
          Term& term = phases.terms.emplace_back(Term{phases.block_size, 0});
          for (int a = 0; a < kMaxRank; ++a)
            term.right += (reach[a] - axes[a]->shifts[k[a]]) * pitch[a];
          phases.block_size += tiling.inputs * phases.block_rows;
        });
        pack_weights(job, taps, phases);
      });
  return classes;
}

template std::vector<PhaseClass<float>> phase_classes(const ConvTranspose&, const DirectTiling&);
template std::vector<PhaseClass<double>> phase_classes(const ConvTranspose&, const DirectTiling&);

Work DirectTiling::work(const ConvTranspose& job) const {
  const View &input = job.input, &weight = job.weight, &out = job.output;
  const int64_t lanes = sum_lanes(job), vectors = positions / lanes;
  int64_t class_rows = smaller<int64_t>(weight.channels, kChunk);
  for (const ConvAxis& axis : job.axis) {
    if (axis.kernel % axis.stride == 0 && axis.dilation == 1) class_rows *= axis.stride;
  }
  const int block_rows = direct_block_rows(class_rows);
  const double tiles = 1.0 * input.batch * x.count / x.tile * y.count / y.tile * z.count;
  const double parts = ceil_div(weight.channels, task_channels);
  const double sum_rows = 1.0 * out.channels * phase_count(job);
  const double staged = parts * input.channels * (z.reach + 1);
  const double output_rows = elements_of(out) / out.size[0] * x.tiles;
  const int passes = 2 + 2 * (out.channel_stride == 1) + (job.axis[0].stride > 2);
  Work work;
  work.products = tiles * elements_of(weight) / block_rows * product_steps(block_rows, vectors);
  work.vectors = (tiles * staged * slice + passes * elements_of(out)) / lanes;
  work.elements = 2 * elements_of(weight) + 4 * tiles * staged * (y.tile + y.reach);
  work.calls = tiles * sum_rows / block_rows * ceil_div(vectors, direct_block_vectors(block_rows)) +
               output_rows * (job.axis[0].stride > 2 ? 2 : 0.5) + 4.0 * phase_count(job);
  work.tasks =
      1.0 * input.batch * x.tiles * y.tiles * z.tiles * parts * ceil_div(job.groups, task_groups);
  return work;
}

Work direct_work(const ConvTranspose& job) {
  constexpr int64_t kMostPhases = 1024, kLongestReach = 1024, kMostStaged = 1 << 26;
  double phases = 1, staged = job.input.channels / job.groups;
  for (const ConvAxis& axis : job.axis) {
    if (axis.kernel * axis.dilation > kLongestReach) return kImpossible;
    phases *= axis.stride;
    staged *= (axis.kernel - 1) * axis.dilation / axis.stride + 1;
  }
  return phases > kMostPhases || staged > kMostStaged ? kImpossible : DirectTiling(job).work(job);
}

}  // namespace torch_phi::PHI_TARGET
