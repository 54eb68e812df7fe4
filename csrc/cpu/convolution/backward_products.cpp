// Both gradients as matrix products. For a tile of input pixels, the given gradient is gathered
// into G, with a row for each tap of each output channel and a column for each pixel. Then
//
//     input's gradient = weight x G,    weight's gradient, transposed = G x input, transposed.
#include <algorithm>
#include <numeric>

#include "cpu/convolution/backward.h"
#include "cpu/matrix_copy.h"
#include "cpu/parallel.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int64_t kTilePixels = 192, kGatheredRows = 128;

struct Range {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
  // Part i of `parts`.
  Range part(int64_t i, int64_t parts) const {
    return {begin + size() * i / parts, begin + size() * (i + 1) / parts};
  }
};

// Pixels count through the whole batch, and channels within the group.
struct Task {
  int64_t group;
  Range pixels, inputs, outputs;
  bool wants_input;
  void* of_weight;  // laid out as the weight, or null
};

// target[i] = source[2 * i], in the widest vectors that `count` fills.
template <int Size, class Real>
PHI_INLINE void gather_even(const Real* source, int64_t count, Real* target) {
  using V = Vec<Real, Size>;
  constexpr int kCount = Size / sizeof(Real);
  if (count >= kCount) {
    for_each_vector<kCount>(count, [&](int64_t i) PHI_LAMBDA {
      // The two loads overlap, so as to end at the last element.
      const V low = load_bits<V>(source + 2 * i), high = load_bits<V>(source + 2 * i + kCount - 1);
      store_bits(target + i,
                 shuffle<kCount>(low, high, [](int j) { return 2 * j + (j >= kLanesOf<V> / 2); }));
    });
  } else if constexpr (Size > kBlockBytes) {
    gather_even<Size / 2>(source, count, target);
  } else {
    for (int64_t i = 0; i < count; ++i) target[i] = source[2 * i];
  }
}

// target[i] = source[i * step]
template <class Real>
PHI_INLINE void gather_row(const Real* source, int64_t step, int64_t count, Real* target) {
  if (step == 2) return gather_even<kVectorBytes>(source, count, target);
  if (count < kLanes<Real>) {
    for (int64_t i = 0; i < count; ++i) target[i] = source[i * step];
    return;
  }
  for_each_vector<kLanes<Real>>(
      count, [&](int64_t i) PHI_LAMBDA { store(target + i, load_apart(source + i * step, step)); });
}

template <class Real>
class BackwardWorker {
 public:
  BackwardWorker(const ConvBackward& job, const Task& task)
      : job_(job),
        layer_(job.layer),
        task_(task),
        taps_(layer_.weight.pixels()),
        transposes_(layer_.output.channel_stride == 1 && layer_.weight.channels >= kBlockLanes &&
                    taps_ <= kGatheredRows),
        chunk_(smaller(round_up(ceil_div(kGatheredRows, taps_), transposes_ ? kCount : 1),
                       task.outputs.size())),
        tile_(3 * chunk_ * taps_ <= kGatheredRows ? 2 * kTilePixels : kTilePixels),
        pitch_(odd_pitch(tile_)),
        inputs_(task.inputs.size()),
        first_input_(task.group * (layer_.input.channels / layer_.groups) + task.inputs.begin),
        takes_dots_(inputs_ <= kCount / 4),
        input_pitch_(takes_dots_ ? inputs_ : odd_pitch(inputs_)),
        gathered_(chunk_ * taps_ * pitch_),
        of_input_(task.wants_input ? inputs_ * pitch_ : 0),
        pixels_(task.of_weight ? pitch_ * input_pitch_ : 0),
        of_weight_(task.of_weight ? task.outputs.size() * taps_ * input_pitch_ : 0) {
    std::fill_n(gathered_.get(), chunk_ * taps_ * pitch_, 0);
    if (task.of_weight) std::fill_n(pixels_.get(), pitch_ * input_pitch_, 0);
  }

  void run() {
    const int64_t tiles = ceil_div(task_.pixels.size(), tile_);
    const int64_t even = round_up(ceil_div(task_.pixels.size(), tiles), kCount);
    for (int64_t first = task_.pixels.begin; first < task_.pixels.end; first += even) {
      const int64_t count = smaller(even, task_.pixels.end - first);
      find_runs(first, count);
      if (task_.of_weight) stage_input();
      for (int64_t c = task_.outputs.begin; c < task_.outputs.end; c += chunk_) {
        const int64_t channels = smaller(chunk_, task_.outputs.end - c);
        for (const Run& run : runs_) gather_run(run, c, channels);
        if (task_.wants_input) add_to_input(c, channels * taps_, count);
        if (task_.of_weight) add_to_weight(c, channels * taps_, count, first > task_.pixels.begin);
      }
      if (task_.wants_input) write_input();
    }
    if (task_.of_weight) write_weight();
  }

 private:
  static constexpr int kCount = kLanes<Real>;

  // Pixels of one input row, and where they are in the tile.
  struct Run {
    int64_t n, z, y, x, count, column;
  };

  void find_runs(int64_t first, int64_t count) {
    const int64_t* size = layer_.input.size;
    runs_.clear();
    for (int64_t column = 0; column < count; column += runs_.back().count) {
      Digits digits{first + column};
      const int64_t x = digits.take(size[0]), y = digits.take(size[1]), z = digits.take(size[2]);
      runs_.push_back({digits.rest, z, y, x, smaller(size[0] - x, count - column), column});
    }
  }

  // Calls body(channels by pixels, first column, count) for the tile's part of a tensor that is
  // shaped like the input.
  template <class Body>
  void for_each_stretch(const View& view, Body body) const {
    const int64_t step = pixel_step(view);
    for (auto run = runs_.begin(); run != runs_.end();) {
      const Run first = *run++;
      int64_t count = first.count;
      while (step != 0 && run != runs_.end() && run->n == first.n) count += run++->count;
      const int64_t offset =
          first.z * view.stride[2] + first.y * view.stride[1] + first.x * view.stride[0];
      Matrix part = channels_by_x(view, first.n, first_input_, offset);
      if (step != 0) part.column_stride = step;
      body(part, first.column, count);
    }
  }

  void stage_input() {
    for_each_stretch(layer_.input, [&](const Matrix& part, int64_t column, int64_t count) {
      copy_matrix(part,
                  takes_dots_ ? matrix(pixels_.get() + column, pitch_, 1)
                              : matrix(pixels_.get() + column * input_pitch_, 1, input_pitch_),
                  inputs_, count);
    });
  }

  void write_input() const {
    for_each_stretch(job_.of_input, [&](const Matrix& part, int64_t column, int64_t count) {
      copy_matrix(matrix(of_input_.get() + column, pitch_, 1), part, inputs_, count);
    });
  }

  void gather_run(const Run& run, int64_t first_channel, int64_t channels) {
    const View& out = layer_.output;
    const ConvAxis& x = layer_.axis[0];
    const auto* given = static_cast<const Real*>(
        out.at(run.n, task_.group * layer_.weight.channels + first_channel));
    const int64_t step = x.stride * out.stride[0], channel_pitch = taps_ * pitch_;
    for (int64_t t = 0; t < x.kernel; ++t) {
      // The pixels of the run whose tap t lands inside the row.
      const int64_t start = output_of(x, run.x, t);
      const int64_t begin = start < 0 ? smaller(ceil_div(-start, x.stride), run.count) : 0;
      const bool ends_inside = start + (run.count - 1) * x.stride < out.size[0];
      const int64_t end =
          ends_inside ? run.count : larger(ceil_div(out.size[0] - start, x.stride), begin);
      for_each_tap_row(layer_, run.y, run.z, [&](int64_t tap, int64_t offset) PHI_LAMBDA {
        Real* target = gathered_.get() + (tap + t) * pitch_ + run.column;
        const int64_t inside = offset < 0 ? 0 : end - begin,
                      first = offset + (start + begin * x.stride) * out.stride[0];
        if (transposes_ && inside > 0) {
          copy_matrix(matrix(given + first, 1, step), matrix(target + begin, channel_pitch, 1),
                      channels, inside);
          if (inside == run.count) return;
        }
        for (int64_t c = 0; c < channels; ++c, target += channel_pitch) {
          clear(target, begin);
          if (inside > 0 && !transposes_)
            gather_row(given + c * out.channel_stride + first, step, inside, target + begin);
          clear(target + begin + inside, run.count - begin - inside);
        }
      });
    }
  }

  static PHI_INLINE void clear(Real* first, int64_t count) {
    if (count == 1) *first = 0;
    if (count > 1) std::fill_n(first, count, 0);
  }

  void add_to_input(int64_t channel, int64_t rows, int64_t count) {
    const View& weight = layer_.weight;
    const auto* filters = static_cast<const Real*>(weight.at(first_input_, channel));
    multiply<Real>({filters, weight.batch_stride, 1, gathered_.get(), pitch_, of_input_.get(),
                    pitch_, rows, /*adds=*/channel > task_.outputs.begin},
                   inputs_, ceil_div(count, kCount));
  }

  void add_to_weight(int64_t channel, int64_t rows, int64_t count, bool adds) {
    Real* const sums = of_weight_.get() + (channel - task_.outputs.begin) * taps_ * input_pitch_;
    if (!takes_dots_) {
      return multiply<Real>({gathered_.get(), pitch_, 1, pixels_.get(), input_pitch_, sums,
                             input_pitch_, count, adds},
                            rows, ceil_div(inputs_, kCount));
    }
    for (int64_t i = 0; i < rows * inputs_; ++i) {
      const Real sum =
          dot(gathered_.get() + i / inputs_ * pitch_, pixels_.get() + i % inputs_ * pitch_, count);
      sums[i] = adds ? sums[i] + sum : sum;
    }
  }

  static Real dot(const Real* a, const Real* b, int64_t count) {
    Vec<Real> even{}, odd{};
    int64_t i = 0;
    for (; i + 2 * kCount <= count; i += 2 * kCount) {
      even += load(a + i) * load(b + i);
      odd += load(a + i + kCount) * load(b + i + kCount);
    }
    for (; i < count; i += kCount) {
      even += lane_numbers<Real>() < Real(count - i) ? load(a + i) * load(b + i) : Vec<Real>{};
    }
    return sum_of_lanes(even + odd);
  }

  void write_weight() const {
    const int64_t row = layer_.weight.channels * taps_;
    Real* const target =
        static_cast<Real*>(task_.of_weight) + first_input_ * row + task_.outputs.begin * taps_;
    copy_matrix(matrix(of_weight_.get(), 1, input_pitch_), matrix(target, row, 1), inputs_,
                task_.outputs.size() * taps_);
  }

  const ConvBackward& job_;
  const ConvTranspose& layer_;
  const Task& task_;
  const int64_t taps_;
  const bool transposes_;  // a channels-last gradient, for many channels at once
  const int64_t chunk_;    // output channels that are gathered at once
  const int64_t tile_, pitch_;
  const int64_t inputs_, first_input_;
  const bool takes_dots_;  // where the input channels would fill little of a vector
  const int64_t input_pitch_;
  const Scratch<Real> gathered_;   // [output channel, tap, pixel]
  const Scratch<Real> of_input_;   // [input channel, pixel]
  const Scratch<Real> pixels_;     // [pixel, input channel], or for dots the other way
  const Scratch<Real> of_weight_;  // [output channel, tap, input channel]
  std::vector<Run> runs_;
};

template <class Real>
void run_tasks(const ConvBackward& job, const std::vector<Task>& tasks) {
  const double products =
      elements_of(job.layer.input) * job.layer.weight.channels * job.layer.weight.pixels();
  share_tasks(tasks.size(), products / 4, [&](auto for_each_task) {
    for_each_task([&](int64_t i) { BackwardWorker<Real>(job, tasks[i]).run(); });
  });
}

// Few weights: threads share the pixels, and each sums a gradient of the weight for itself.
template <class Real>
void in_one_pass(const ConvBackward& job, Task whole) {
  const ConvTranspose& layer = job.layer;
  const int64_t threads = thread_count(), weights = layer.weight.elements();
  const int64_t wanted =
      layer.groups >= 8 * threads ? 1 : threads / std::gcd(layer.groups, threads);
  constexpr int64_t kMostPartials = 1 << 24;
  const int64_t parts = std::min(
      {wanted, ceil_div(whole.pixels.size(), kTilePixels / 4), 1 + kMostPartials / weights});
  const Scratch<Real> partials(whole.of_weight ? (parts - 1) * weights : 0);
  std::vector<Task> tasks;
  for (int64_t i = 0; i < layer.groups * parts; ++i) {
    Task& task = tasks.emplace_back(whole);
    task.group = i / parts;
    task.pixels = whole.pixels.part(i % parts, parts);
    if (whole.of_weight && i % parts > 0)
      task.of_weight = partials.get() + (i % parts - 1) * weights;
  }
  run_tasks<Real>(job, tasks);
  if (!whole.of_weight || parts == 1) return;
  parallel_for(weights, parts, [&](int64_t first, int64_t last) {
    for (int64_t part = 0; part + 1 < parts; ++part) {
      Real* __restrict sums = static_cast<Real*>(whole.of_weight);
      const Real* __restrict more = partials.get() + part * weights;
      int64_t i = first;
      for (; i + kLanes<Real> <= last; i += kLanes<Real>)
        store(sums + i, load(sums + i) + load(more + i));
      for (; i < last; ++i) sums[i] += more[i];
    }
  });
}

// Many weights: threads share the pixels or input channels for the input's gradient, and then the
// output channels for the weight's. Gathering twice costs little beside the products.
template <class Real>
void in_two_passes(const ConvBackward& job, const Task& whole) {
  constexpr int64_t kCachedWeights = 1 << 16;
  const int64_t groups = job.layer.groups, threads = ceil_div(thread_count(), groups);
  const int64_t stretches = ceil_div(whole.pixels.size(), kTilePixels);
  const int64_t input_parts = smaller(ceil_div(threads, stretches), whole.inputs.size());
  std::vector<Task> tasks;
  for (int64_t i = 0; whole.wants_input && i < groups * stretches * input_parts; ++i) {
    Digits digits{i};
    const Range inputs = whole.inputs.part(digits.take(input_parts), input_parts);
    const Range pixels = whole.pixels.part(digits.take(stretches), stretches);
    tasks.push_back({digits.rest, pixels, inputs, whole.outputs, true, nullptr});
  }
  if (!tasks.empty()) run_tasks<Real>(job, tasks);
  const int64_t cached = ceil_div(job.layer.weight.elements() / groups, kCachedWeights);
  const int64_t parts = smaller(round_up(cached, threads), whole.outputs.size());
  tasks.clear();
  for (int64_t i = 0; whole.of_weight && i < groups * parts; ++i) {
    tasks.push_back({i / parts, whole.pixels, whole.inputs, whole.outputs.part(i % parts, parts),
                     false, whole.of_weight});
  }
  if (!tasks.empty()) run_tasks<Real>(job, tasks);
}

template <class Real>
void backward_as(const ConvBackward& job) {
  constexpr int64_t kFewWeights = 1 << 17;
  const View &input = job.layer.input, &weight = job.layer.weight;
  const Task whole{0,
                   {0, input.batch * input.pixels()},
                   {0, input.channels / job.layer.groups},
                   {0, weight.channels},
                   job.of_input.data != nullptr,
                   job.of_weight.data};
  weight.elements() / job.layer.groups <= kFewWeights ? in_one_pass<Real>(job, whole)
                                                      : in_two_passes<Real>(job, whole);
}

}  // namespace

void backward_by_products(const ConvBackward& job) {
  sums_doubles(job.layer) ? backward_as<double>(job) : backward_as<float>(job);
}

}  // namespace torch_phi::PHI_TARGET
