// Resizing into an argmax. A task takes a tile of the output through a few channels at a time, and
// keeps each pixel's largest score so far. Where H grows, its pass is made as scores are compared.
#include <algorithm>

#include "cpu/parallel.h"
#include "cpu/resizing/argmax_by_channels.h"
#include "cpu/resizing/depth_passes.h"
#include "cpu/sampling/channels_last_copy.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int kTogether = 6;  // channels

// The leading channel of each pixel. Scores are rounded to T, as if they had been stored.
template <class T>
class Leaders {
 public:
  using Real = SumFor<T>;
  using Label = OffsetFor<Real>;

  // Each row has whole vectors.
  Leaders(int64_t rows, int64_t width)
      : width_(width),
        pitch_(round_up(width, kLanes<Real>)),
        best_(rows * pitch_),
        labels_(rows * pitch_) {}

  void start(int64_t rows) {
    std::fill_n(best_.get(), rows * pitch_, -INFINITY);
    std::fill_n(labels_.get(), rows * pitch_, 0);
  }

  // The scores of a row are a blend of the rows `upper` and `lower`. Those of the next channel lie
  // `step` further. As in torch, the first of equals wins, and NaN beats every number.
  template <int Count>
  void challenge(int64_t row, Label first_channel, const Real* upper, const Real* lower,
                 int64_t step, Real upper_weight, Real lower_weight) {
    Real* best = best_.get() + row * pitch_;
    Label* labels = labels_.get() + row * pitch_;
    for (int64_t x = 0, end = pitch_; x < end; x += kLanes<Real>) {
      Vec<Real> scores[Count], total{};
      PHI_UNROLL
      for (int i = 0; i < Count; ++i) {
        scores[i] = rounded_scores<T>(upper_weight * load(upper + i * step + x) +
                                      lower_weight * load(lower + i * step + x));
        total += scores[i];
      }
      Vec<Real> leader = load(best + x);
      auto label = load_bits<Vec<Label>>(labels + x);
      const auto compare = [&](auto wins) PHI_LAMBDA {
        PHI_UNROLL
        for (int i = 0; i < Count; ++i) {
          label = wins(scores[i]) ? first_channel + i + Vec<Label>{} : label;
          leader = wins(scores[i]) ? scores[i] : leader;
        }
      };
      if (__builtin_expect(any(total != total), false)) {
        compare([&](auto score) PHI_LAMBDA { return ~(score <= leader) & (leader == leader); });
      } else {
        compare([&](auto score) PHI_LAMBDA { return score > leader; });
      }
      store(best + x, leader);
      store_bits(labels + x, label);
    }
  }

  void write(int64_t row, int64_t* target) const {
    using Wide = Vec<int64_t>;
    const Label* labels = labels_.get() + row * pitch_;
    if (width_ < kLanes<int64_t>) return void(std::copy_n(labels, width_, target));
    for_each_vector<kLanes<int64_t>>(width_, [&](int64_t i) PHI_LAMBDA {
      const auto some = load_bits<Vec<Label, kLanes<int64_t> * sizeof(Label)>>(labels + i);
      store_bits(target + i, __builtin_convertvector(some, Wide));
    });
  }

 private:
  const int64_t width_, pitch_;
  const Scratch<Real> best_;
  const Scratch<Label> labels_;
};

// Tiles share the input rows at their edges, so they have several rows however long those are.
struct Tiling {
  int64_t rows, slices;  // of a tile
  int64_t down, deep;    // tiles along H and along D

  explicit Tiling(const Resize& job) {
    constexpr int64_t kPixels = 4096, kFewestRows = 32, kFewestSlices = 8;
    const int64_t* size = job.output.size;
    deep = ceil_div(size[2], kFewestSlices);
    slices = ceil_div(size[2], deep);
    down = ceil_div(size[1], larger(kPixels / (size[0] * slices), kFewestRows));
    rows = ceil_div(size[1], down);
    down = ceil_div(size[1], rows), deep = ceil_div(size[2], slices);
  }
};

// The job without its pass along H, if that grows.
Resize before_last_pass(Resize job) {
  const int64_t height = smaller(job.axis[1].in, job.axis[1].out);
  if (height < job.axis[1].out) job.axis[1] = copied_axis(height);
  job.output.size[1] = height;
  return job;
}

template <class T>
class TileLabeller {
 public:
  using Work = SumFor<T>;

  TileLabeller(const Resize& job, const ResizePlan<Work>& plan, const HostTable<Work>& last_pass)
      : job_(job),
        plan_(plan),
        last_pass_(last_pass),
        tiling_(job),
        width_(job.output.size[0]),
        // A vector may run past the last row.
        step_(round_up(tiling_.slices * (tiling_.rows + 2) * width_, kLanes<Work>) + kLanes<Work>),
        scores_(kTogether * step_),
        planes_(plan),
        leaders_(tiling_.slices * tiling_.rows, width_) {
    std::fill_n(scores_.get(), kTogether * step_, 0);
  }

  void label(int64_t n, int64_t tile) {
    const View& out = job_.output;
    const int64_t z = tile / tiling_.down * tiling_.slices, y = tile % tiling_.down * tiling_.rows;
    const Slab slab{z, smaller(z + tiling_.slices, out.size[2]), y,
                    smaller(y + tiling_.rows, out.size[1])};
    const int64_t rows = slab.last_row - y, all_rows = (slab.last - z) * rows;
    leaders_.start(all_rows);
    for (int64_t c = 0, channels = job_.input.channels; c < channels; c += kTogether) {
      visit_constant<6, 5, 4, 3, 2, 1>(smaller<int64_t>(kTogether, channels - c), [&](auto count) {
        take_channels<decltype(count)::value>(n * channels + c, c, slab);
      });
    }
    for (int64_t i = 0; i < all_rows; ++i) {
      const int64_t row = (z + i / rows) * out.size[1] + y + i % rows;
      leaders_.write(i, static_cast<int64_t*>(out.at(n, 0, row * width_)));
    }
  }

 private:
  template <int Count>
  void take_channels(int64_t volume, int64_t c, Slab slab) {
    const int64_t top = last_pass_.spans[slab.first_row].first;
    const int64_t bottom = last_pass_.spans[slab.last_row - 1].end(),
                  area = (bottom - top) * width_;
    for (int i = 0; i < Count; ++i) {
      resize(volume + i, {slab.first, slab.last, top, bottom}, scores_.get() + i * step_, area);
    }
    for (int64_t slice = 0, row = 0; slice < slab.last - slab.first; ++slice) {
      for (int64_t j = slab.first_row; j < slab.last_row; ++j, ++row) {
        const Span span = last_pass_.spans[j];
        const Work* upper = scores_.get() + slice * area + (span.first - top) * width_;
        // Two halves of one row are that row, even where it is infinite.
        const Work halves[] = {0.5, 0.5}, *weights = span.count == 2 ? last_pass_.row(j) : halves;
        leaders_.template challenge<Count>(row, c, upper, upper + (span.count - 1) * width_, step_,
                                           weights[0], weights[1]);
      }
    }
  }

  void resize(int64_t volume, Slab slab, Work* target, int64_t area) {
    if (plan_.z->is_identity) {
      for (int64_t z = slab.first; z < slab.last; ++z, target += area) {
        planes_.template resize<T>([&](int64_t) { return plan_.volumes.slice(volume, z); },
                                   slab.first_row, slab.last_row, target);
      }
    } else {
      slab.first += volume * plan_.z->rows(), slab.last += volume * plan_.z->rows();
      resize_slab<T>(plan_, planes_, slab, target, area);
    }
  }

  const Resize& job_;
  const ResizePlan<Work>& plan_;
  const HostTable<Work>& last_pass_;
  const Tiling tiling_;
  const int64_t width_, step_;
  const Scratch<Work> scores_;
  PlaneResizer<Work> planes_;
  Leaders<T> leaders_;
};

template <class T>
void label_tiles(const Resize& job) {
  const Resize first_passes = before_last_pass(job);
  const ResizePlan<SumFor<T>> plan(first_passes, /*by_tiles=*/true);
  const ResizeAxis& height = job.axis[1];
  const auto last_pass =
      host_table<SumFor<T>>(height.in < height.out ? height : copied_axis(height.out), false);
  const Tiling tiling(job);
  const int64_t tiles = tiling.deep * tiling.down;
  const int64_t cost = job.output.pixels() / tiles * job.input.channels;
  parallel_for(job.output.batch * tiles, cost, [&](int64_t first, int64_t last) {
    TileLabeller<T> labeller(job, plan, *last_pass);
    for (int64_t task = first; task < last; ++task) labeller.label(task / tiles, task % tiles);
  });
}

template <class T>
void label(const Resize& job) {
  if (!labels_by_channels(job)) return label_tiles<T>(job);
  if (job.input.channel_stride == 1) return label_pixels<T, T>(job, job.input, 0);
  with_interleaved_images(job.input, [&](const View& images, int64_t first_item) {
    label_pixels<T, SumFor<T>>(job, images, first_item);
  });
}

}  // namespace

void resize_argmax(const Resize& job, Runtime&) {
  visit_floating(job.input.dtype,
                 [&](auto* type) { label<Pointee<decltype(type)>>(without_unit_axes(job)); });
}

}  // namespace torch_phi::PHI_TARGET
