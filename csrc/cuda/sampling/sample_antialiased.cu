// Antialiased warps and their transpose. A thread takes a few channels of one point through all of
// its taps, and works each weight out where it is used.
#include "core/footprints.h"
#include "cuda/sampling/image_sums.h"
#include "cuda/sampling/point_source.h"
#include "cuda/together.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real, class Number, int Rank>
class Footprint {
 public:
  using Index = OffsetFor<Real>;

  PHI_DEVICE Footprint(const PointSource<Real>& source, const FootprintLimit<Real>& limit, Index n,
                       Index number)
      : geometry_(source.geometry()) {
    Real centres[Rank], widths[Rank];
    source.read_footprint(n, number, centres, widths);
    find_spans(geometry_, Rank, limit, centres, widths, spans_);
    Real inside = 1;
    bool reads_fill = false;
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) {
      filters_[a] = {spans_[a], geometry_.rule, a};
      const bool has_fill = geometry_.rule.padding == Padding::Constant;
      Number total{}, kept{};
      PHI_UNROLL_BY(1)
      for (int k = 0, count = spans_[a].count; k < count; ++k) {
        const Real pixel = spans_[a].first + k;
        const Number weight = filters_[a].weight(pixel);
        total = total + weight;
        if (!has_fill || (pixel >= 0 && pixel < geometry_.image[a].size)) kept = kept + weight;
      }
      scales_[a] = reciprocal(total);
      const Real share = filters_[a].result(kept * scales_[a]);
      reads_fill |= share != filters_[a].result(total * scales_[a]);
      inside *= share;
    }
    fill_weight = reads_fill ? !geometry_.rule.is_differentiated() - inside : 0;
  }

  // Calls body(offset, weight) for each tap in the image that has a weight.
  template <int Axis = Rank - 1, class Body>
  PHI_DEVICE void for_each_tap(const Index* stride, Body body, Index offset = 0,
                               Real outer = 1) const {
    const ImageAxis<Real>& axis = geometry_.image[Axis];
    PHI_UNROLL_BY(1)
    for (int k = 0, count = spans_[Axis].count; k < count; ++k) {
      Real pixel = spans_[Axis].first + k;
      const Real weight = filters_[Axis].result(filters_[Axis].weight(pixel) * scales_[Axis]);
      if (weight == 0) continue;
      if (pixel < 0 || pixel > axis.last) {
        if (geometry_.rule.padding == Padding::Constant) continue;
        pixel = locate<1>(pixel, axis, geometry_.rule.padding).index[0];
      }
      const Index place = offset + Index(pixel) * stride[Axis];
      if constexpr (Axis == 0) {
        body(place, outer * weight);
      } else {
        for_each_tap<Axis - 1>(stride, body, place, outer * weight);
      }
    }
  }

  Real fill_weight;

 private:
  const Geometry<Real>& geometry_;
  WideSpan<Real> spans_[Rank];
  WideFilter<Real, Number> filters_[Rank];
  Number scales_[Rank];
};

template <class Real, class Number, int Rank>
struct Gather {
  using Index = OffsetFor<Real>;
  using A = Access<AnyBlendable, Real, kChannelsApart, false>;

  PointSource<Real> source;
  FootprintLimit<Real> limit;
  PointThreads<Index> threads;
  Array<AnyBlendable, Index> image, out;
  Real fill;

  PHI_DEVICE void operator()() const {
    const auto mine = threads.mine();
    if (mine.is_idle) return;
    const Footprint<Real, Number, Rank> footprint(source, limit, mine.n, mine.point);
    const Index first = mine.first_round * A::kWidth;
    const int channels = smaller<Index>(image.channels - first, A::kWidth);
    Real sums[A::kWidth];
    PHI_UNROLL
    for (Real& sum : sums) sum = weighted(footprint.fill_weight, fill);
    footprint.for_each_tap(image.stride, [&](Index offset, Real weight) {
      image.visit([&](const auto* data) {
        PHI_UNROLL
        for (int i = 0; i < A::kWidth; ++i) {
          if (i < channels)
            sums[i] += weight * to_real<Real>(*at(data, image.plane(mine.n, first + i) + offset));
        }
      });
    });
    PHI_UNROLL
    for (int i = 0; i < A::kWidth; ++i) {
      if (i < channels)
        out.write(out.plane(mine.n, first + i) + mine.point * out.stride[0], sums[i]);
    }
  }
};

template <class Real, class Number, int Rank>
struct Spread {
  using Index = OffsetFor<Real>;

  PointSource<Real> source;
  FootprintLimit<Real> limit;
  PointThreads<Index> threads;
  Array<AnyFloating, Index> upstream;
  Array<Real, Index> sums;
  FixedPoint fixed;

  PHI_DEVICE void operator()() const {
    const auto mine = threads.mine();
    if (mine.is_idle) return;
    const Index c = mine.first_round, plane = sums.plane(mine.n, c);
    Real given =
        upstream.template read<Real>(upstream.plane(mine.n, c) + mine.point * upstream.stride[0]);
    if (given == 0) return;
    const bool is_exact = fixed.sums != nullptr && is_finite(given);
    if (is_exact) given = std::ldexp(given, fixed.shift(fixed.plane_of(mine.n, c)));
    const Footprint<Real, Number, Rank> footprint(source, limit, mine.n, mine.point);
    footprint.for_each_tap(sums.stride, [&](Index offset, Real weight) {
      if (is_exact) {
        atomic_add<unsigned long long>(fixed.sums + plane + offset, std::llrint(weight * given));
      } else {
        atomic_add(at(static_cast<Real*>(sums.address), plane + offset), weight * given);
      }
    });
  }
};

// Calls visitor(real, number, rank) with values of those types. Derivatives take float64.
template <class Visitor>
void visit_arithmetic(const Sampling& job, Visitor visitor) {
  visit_constant<1, 2, 3>(job.rank, [&](auto rank) {
    if (job.rule.is_differentiated()) return visitor(double{}, Jet<double>{}, rank);
    needs_double(job) ? visitor(double{}, double{}, rank) : visitor(float{}, float{}, rank);
  });
}

template <class Real>
FootprintLimit<Real> limit_of(const Sampling& job) {
  return {job.rule.padding, job.rank, 1.0 * job.image.pixels(), 1.0 * job.values.size[0]};
}

template <class Real>
PointThreads<OffsetFor<Real>> threads_of(const View& values, int channels_each) {
  return {values.batch,
          values.channels,
          values.size[0],
          {channels_each, /*lanes=*/1, /*most_rounds=*/1}};
}

}  // namespace

void sample_antialiased(const Sampling& job, Runtime& runtime) {
  if (job.has_colour) return for_each_channel(job, runtime, sample_antialiased);
  visit_arithmetic(job, [&](auto real, auto number, auto rank) {
    using Real = decltype(real);
    const auto threads = threads_of<Real>(job.values, kChannelsApart);
    const Gather<Real, decltype(number), decltype(rank)::value> body{
        PointSource<Real>(job), limit_of<Real>(job), threads, job.image, job.values,
        Real(job.fill)};
    launch(threads_for(threads.count), body, runtime);
  });
}

void scatter_antialiased(const Sampling& job, Runtime& runtime) {
  visit_arithmetic(job, [&](auto real, auto number, auto rank) {
    using Real = decltype(real);
    const ImageSums sums = start_sums(job, kDtypeOf<Real>, /*interleaved=*/false, runtime);
    const auto threads = threads_of<Real>(job.values, 1);
    const Spread<Real, decltype(number), decltype(rank)::value> body{
        PointSource<Real>(job), limit_of<Real>(job), threads, job.values, sums.reals, sums.fixed};
    launch(threads_for(threads.count), body, runtime);
    finish_sums(sums, job.image, runtime);
  });
}

}  // namespace torch_phi::PHI_TARGET
