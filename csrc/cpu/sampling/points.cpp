#include "cpu/sampling/points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real>
void read_mapped(const Sampling& job, const Geometry<Real>& geometry, int64_t n, int64_t begin,
                 Points<Real>& points) {
  const Extent<Real> out[] = {geometry.out[0], geometry.out[1], geometry.out[2]};
  read_theta(job, geometry, n, points);
  const auto apply = [&](const PixelMap<Real> map, Real* target) {
    for_each_row_stretch(job.out_size, begin, points.count,
                         [&](int p, int length, int64_t x, int64_t y, int64_t z) {
                           tabulate(target + p, length, x,
                                    [=](Vec<Real> xs, int) { return map.position(out, xs, y, z); });
                         });
  };
  for (int d = 0; d < job.rank; ++d) apply(points.maps[d], points.along[d]);
  if (job.rule.source != Source::Projective) return;
  apply(points.maps[kDivisor], points.divisors);
  for (int d = 0; d < job.rank; ++d) {
    for (int p = 0; p < points.count; p += kLanes<Real>) {
      store(points.along[d] + p,
            load(points.along[d] + p) / load(points.divisors + p) + geometry.shift[d]);
    }
  }
}

template <class Real>
void read_dense(const Sampling& job, int64_t n, int64_t begin, Points<Real>& points) {
  const View& coords = job.coords;
  const auto read = [&](int p, int length, int64_t x, int64_t y, int64_t z) {
    const int64_t offset = x * coords.stride[0] + y * coords.stride[1] + z * coords.stride[2];
    copy_matrix(channels_by_x(coords, n, 0, offset), points.as_matrix(p), job.rank, length);
    if (job.rule.source != Source::Flow) return;
    for (int d = 0; d < job.rank; ++d) {
      Real* flow = points.along[d] + p;
      const auto row = splat<Vec<Real>>(d == 1 ? y : z);
      tabulate(flow, length, x,
               [=](Vec<Real> xs, int i) { return load(flow + i) + (d == 0 ? xs : row); });
    }
  };
  for_each_row_stretch(job.out_size, begin, points.count, read);
}

}  // namespace

template <class Real>
void read_theta(const Sampling& job, const Geometry<Real>& geometry, int64_t n,
                Points<Real>& points) {
  if (std::exchange(points.mapped_item, n) == n) return;
  const View& theta = job.coords;
  for (int row = 0; row < job.rank + (job.rule.source == Source::Projective); ++row) {
    const int d = row < job.rank ? row : kDivisor;
    points.maps[d] = {geometry, job.rank, d, [&](int a) {
                        return load_any<Real>(theta.at(n, row), theta.dtype, a * theta.stride[0]);
                      }};
  }
}

template void read_theta(const Sampling&, const Geometry<double>&, int64_t, Points<double>&);
template void read_theta(const Sampling&, const Geometry<float>&, int64_t, Points<float>&);

template <class Real>
void read_points(const Sampling& job, const Geometry<Real>& geometry, int64_t n, int64_t begin,
                 int count, Points<Real>& points) {
  points.count = count;
  if (job.rule.has_matrix()) {
    read_mapped(job, geometry, n, begin, points);
  } else {
    read_dense(job, n, begin, points);
  }
  if (count % kLanes<float> == 0) return;
  for (int d = 0; d < job.rank; ++d) {
    for (int i = 0; i < kLanes<float>; i += kLanes<Real>) {
      store(points.along[d] + count + i, Vec<Real>{});
    }
  }
}

template void read_points(const Sampling&, const Geometry<float>&, int64_t, int64_t, int,
                          Points<float>&);
template void read_points(const Sampling&, const Geometry<double>&, int64_t, int64_t, int,
                          Points<double>&);

}  // namespace torch_phi::PHI_TARGET
