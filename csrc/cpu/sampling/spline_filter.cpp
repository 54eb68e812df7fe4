// The B-spline's prefilter, as two recursions that run opposite ways. Vectors run over lines.
#include <algorithm>

#include "cpu/matrix_copy.h"
#include "cpu/parallel.h"
#include "cpu/sampling/channel_runs.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

// A stretch of some lines, with room at both ends for the recursions to settle.
template <class Real>
class LineTile {
 public:
  static constexpr int64_t kLines = 4 * kLanes<Real>, kLongest = 256, kReach = kSplineReach<Real>;

  explicit LineTile(const SplineLines& job)
      : job_(job),
        room_((smaller(job.input.size[1], kLongest) + 2 * kReach) * kLines),
        pixels_(room_),
        sums_(room_) {
    std::fill_n(pixels_.get(), room_, 0);
  }

  // For pixels [first, last) of `lines` lines, which start at `offset` and are `step` apart.
  void filter(int64_t offset, int64_t step, int64_t lines, int64_t first, int64_t last) {
    const int64_t stride = job_.input.stride[1], length = job_.input.size[1];
    const auto in = [&](const View& view, int64_t i) {
      return Matrix{view.at(0, 0, offset + i * stride), view.dtype, stride, step};
    };
    const auto row = [&](const Scratch<Real>& rows, int64_t i) {
      return rows.get() + (i - first + kReach) * kLines;
    };
    const int64_t low = larger<int64_t>(first - kReach, 0), high = smaller(last + kReach, length);
    copy_matrix(in(job_.input, low), matrix(row(pixels_, low), kLines, 1), high - low, lines);
    for (int64_t i = first - kReach; i < last + kReach; ++i) {
      const int64_t source = extended_pixel(job_, i);
      if (source == i) continue;
      if (source >= low && source < high) {
        Run::at(row(pixels_, source)).store(row(pixels_, i));
      } else {
        copy_matrix(in(job_.input, source), matrix(row(pixels_, i), kLines, 1), 1, lines);
      }
    }
    for (int64_t i = first - kReach; job_.transposed && i < last + kReach; ++i) {
      scale(row(pixels_, i), transposing_factor(job_, extended_pixel(job_, i)));
    }
    recur(last - first);
    for (int64_t i = first; job_.transposed && i < last; ++i) {
      scale(row(sums_, i), Real(1) / transposing_factor(job_, i));
    }
    copy_matrix(matrix(row(sums_, first), kLines, 1), in(job_.output, first), last - first, lines);
  }

 private:
  using Run = ChannelRun<Real, kLines>;

  static void scale(Real* row, Real factor) { Run::at(row).times(factor).store(row); }

  void recur(int64_t length) {
    const Real *pixels = pixels_.get(), pole = kSplinePole, gain = kSplineGain;
    Real* sums = sums_.get();
    Run before{}, after{};
    for (int64_t i = 0; i < (kReach + length) * kLines; i += kLines) {
      Run sum = Run::at(pixels + i);
      sum.add(pole, before);
      sum.store(sums + i);
      before = sum;
    }
    for (int64_t i = (2 * kReach + length - 1) * kLines; i >= kReach * kLines; i -= kLines) {
      if (i < (kReach + length) * kLines) {
        Run coefficient = Run::at(sums + i).times(gain);
        coefficient.add(gain * pole, after);
        coefficient.store(sums + i);
      }
      Run sum = Run::at(pixels + i);
      sum.add(pole, after);
      after = sum;
    }
  }

  const SplineLines& job_;
  const int64_t room_;
  const Scratch<Real> pixels_, sums_;
};

template <class Real>
void filter_lines(const SplineLines& job) {
  using Tile = LineTile<Real>;
  const View& view = job.input;
  // A tile's lines are neighbours in memory, unless too few are.
  const int across = view.size[0] >= smaller<int64_t>(kLanes<Real>, view.size[2]) ? 0 : 2;
  const int64_t lines = view.size[across], others = view.size[2 - across], length = view.size[1];
  const int64_t groups = ceil_div(lines, Tile::kLines),
                stretches = ceil_div(length, Tile::kLongest);
  const int64_t cost = length / stretches * Tile::kLines * 4;
  parallel_for(others * groups * stretches, cost, [&](int64_t first, int64_t last) {
    Tile tile(job);
    for (int64_t task = first; task < last; ++task) {
      const int64_t i = task % stretches, set = task / stretches;
      const int64_t group = across == 0 ? set % groups : set / others;
      const int64_t other = across == 0 ? set / groups : set % others;
      const int64_t from = lines * group / groups, to = lines * (group + 1) / groups;
      tile.filter(from * view.stride[across] + other * view.stride[2 - across], view.stride[across],
                  to - from, length * i / stretches, length * (i + 1) / stretches);
    }
  });
}

}  // namespace

void spline_filter(const SplineLines& job, Runtime&) {
  job.input.dtype == Dtype::Double ? filter_lines<double>(job) : filter_lines<float>(job);
}

}  // namespace torch_phi::PHI_TARGET
