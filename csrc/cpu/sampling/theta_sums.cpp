#include "cpu/sampling/theta_sums.h"

#include "cpu/parallel.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

// Points are summed in runs of a fixed length, and the runs in order.
constexpr int64_t kRun = 2048;
static_assert(kRun % kTile == 0);

struct Moments {
  double sum[kMaxRank][kMaxRank + 1];
};

template <class Real>
__attribute__((noinline)) void add_moments(const AffineGrid& job, int64_t begin,
                                           Points<Real>& gradient, Moments& moments) {
  using V = Vec<Real>;
  const int count = gradient.count;
  Points<Real> place;
  for (int a = 0; a < job.rank; ++a) {
    const Extent<Real> axis(job.out_size[a], job.align_corners);
    for_each_row_stretch(
        job.out_size, begin, count, [&](int p, int length, auto x, auto y, auto z) {
          const V row = splat<V>(axis.normalise(static_cast<Real>(a == 1 ? y : z)));
          tabulate(place.along[a] + p, length, x,
                   [=](V xs, int) { return a == 0 ? axis.normalise(xs) : row; });
        });
    store(place.along[a] + count, V{});
  }
  for (int d = 0; d < job.rank; ++d) {
    store(gradient.along[d] + count, V{});
    V sums[kMaxRank] = {}, total{};
    for (int p = 0; p < count; p += kLanes<Real>) {
      const V value = load(gradient.along[d] + p);
      total += value;
      PHI_UNROLL
      for (int a = 0; a < kMaxRank; ++a) {
        if (a < job.rank) sums[a] += value * load(place.along[a] + p);
      }
    }
    for (int a = 0; a < job.rank; ++a) moments.sum[d][a] += sum_of_lanes(sums[a]);
    moments.sum[d][job.rank] += sum_of_lanes(total);
  }
}

template <class Real>
void sum_grid(const AffineGrid& job) {
  sum_into_theta<Real>(job, 4 * job.rank, [&](int64_t n, int64_t begin, Points<Real>& gradient) {
    copy_matrix(channels_by_x(job.grid, n, 0, begin * job.grid.stride[0]), gradient.as_matrix(),
                job.rank, gradient.count);
  });
}

}  // namespace

template <class Real>
void sum_into_theta(const AffineGrid& job, int64_t point_cost, PointGradients<Real> gradients) {
  const View& theta = job.theta;
  const int64_t points = job.grid.size[0], runs = ceil_div(points, kRun);
  const Scratch<Moments> partial(theta.batch * runs);
  parallel_for(theta.batch * runs, smaller(points, kRun) * point_cost, [&](auto first, auto last) {
    Points<Real> gradient;
    for (int64_t run = first; run < last; ++run) {
      Moments moments{};
      const int64_t start = run % runs * kRun, end = smaller(start + kRun, points);
      for (int64_t begin = start; begin < end; begin += kTile) {
        gradient.count = smaller<int64_t>(kTile, end - begin);
        gradients(run / runs, begin, gradient);
        add_moments(job, begin, gradient, moments);
      }
      partial.get()[run] = moments;
    }
  });
  for (int64_t n = 0; n < theta.batch; ++n) {
    for (int d = 0; d < job.rank; ++d) {
      for (int a = 0; a <= job.rank; ++a) {
        double sum = 0;
        for (int64_t run = 0; run < runs; ++run) sum += partial.get()[n * runs + run].sum[d][a];
        store_any(theta.at(n, d), theta.dtype, a * theta.stride[0], sum);
      }
    }
  }
}

template void sum_into_theta(const AffineGrid&, int64_t, PointGradients<float>);
template void sum_into_theta(const AffineGrid&, int64_t, PointGradients<double>);

void theta_gradient(const AffineGrid& job, Runtime&) {
  job.grid.dtype == Dtype::Double ? sum_grid<double>(job) : sum_grid<float>(job);
}

}  // namespace torch_phi::PHI_TARGET
