// The taps of one sample point, wherever its coordinates come from.
#pragma once

#include "core/footprints.h"
#include "core/stencil.h"
#include "cuda/channels.h"

namespace torch_phi::PHI_TARGET {

// values[k] by selection, since a variable index would move the array out of registers.
template <class T, int K>
PHI_DEVICE T pick(const T (&values)[K], int k) {
  T value = values[0];
  PHI_UNROLL
  for (int i = 1; i < K; ++i) value = k == i ? values[i] : value;
  return value;
}

// A point's taps are handled in passes, whose values all fit in registers. Only the tricubic filter
// needs more than one, and takes a slice at a time.
template <class Real, int Rank, int K>
struct Point {
  using Index = OffsetFor<Real>;
  static constexpr int kPasses = kTapCount<Rank, K> > 16 ? K : 1;
  static constexpr int kTaps = kTapCount<Rank, K> / kPasses;

  Taps<Real, Rank, K> taps;  // their offsets count pixels, and they all claim to lie inside
  uint32_t outside;          // bit a * K + k is set if tap k along axis a reads the fill
  bool is_interior;          // the padding plays no part

  static PHI_DEVICE int along(int a, int pass, int t) {
    return kPasses > 1 && a == 2 ? pass : tap_along<K>(a, t);
  }

  PHI_DEVICE Index offset(const Index* stride, int pass, int t) const {
    Index sum = 0;
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) sum += pick(taps.offset[a], along(a, pass, t)) * stride[a];
    return sum;
  }

  PHI_DEVICE Index own_offset(const Index* stride) const {
    return offset(stride, kOwnTap<Rank, K> / kTaps, kOwnTap<Rank, K> % kTaps);
  }

  PHI_DEVICE void offsets(const Index* stride, int pass, Index (&result)[kTaps]) const {
    PHI_UNROLL
    for (int t = 0; t < kTaps; ++t) result[t] = offset(stride, pass, t);
  }

  static PHI_DEVICE Real weight(const Stencil<Real, Rank, K>& stencil, int pass, int t) {
    Real product = pick(stencil.weight[0], along(0, pass, t));
    PHI_UNROLL
    for (int a = 1; a < Rank; ++a) product *= pick(stencil.weight[a], along(a, pass, t));
    return product;
  }

  PHI_DEVICE bool reads_fill(int pass, int t) const {
    uint32_t bits = 0;
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) bits |= 1u << (a * K + along(a, pass, t));
    return outside & bits;
  }

  // Such a point is the fill, has no slope, and need load nothing.
  PHI_DEVICE bool reads_only_fill() const {
    constexpr uint32_t kAllTaps = (1u << K) - 1;
    bool is_outside = false;
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) is_outside |= (~outside & kAllTaps << a * K) == 0;
    return is_outside;
  }

  PHI_DEVICE Stencil<Real, Rank, K> stencil(const int* order) const {
    if (outside == 0) return {taps, order};
    Taps<Real, Rank, K> marked = taps;
    PHI_UNROLL
    for (int i = 0; i < Rank * K; ++i) marked.axis[i / K].inside[i % K] = !(outside >> i & 1);
    return {marked, order};
  }
};

// Only the kernels for any type take derivatives of the sampler, so the others know the order.
template <class A>
struct Order {
  int along[kMaxRank] = {};

  PHI_DEVICE explicit Order(const SamplingRule& rule) {
    PHI_UNROLL
    for (int a = 0; a < kMaxRank; ++a) along[a] = A::kIsTyped ? 0 : rule.order[a];
  }
};

// The sources of coordinates for which a kernel is compiled.
enum class Sources { All, Matrices, Tensors };

template <class Real>
class PointSource {
 public:
  using Index = OffsetFor<Real>;

  explicit PointSource(const Sampling& job)
      : geometry_(job.rule, job.image.size, kPixelSteps, job.out_size),
        coords_(job.coords),
        raster_(job.out_size),
        needs_place_(job.rule.source == Source::Flow ||
                     job.coords.size[1] * job.coords.size[2] > 1) {}

  PHI_DEVICE const SamplingRule& rule() const { return geometry_.rule; }
  PHI_DEVICE const Geometry<Real>& geometry() const { return geometry_; }

  // Calls body(point, share) for each of the thread's points, idle ones too. A kernel for
  // matrices alone gives a thread several, and reads its theta once.
  template <int Rank, int K, Sources Which, class Body>
  PHI_DEVICE void for_each_point(const PointThreads<Index>& threads, Body body) const {
    if constexpr (Which == Sources::Matrices) {
      Maps<Rank> maps;
      read_maps(threads.mine().n, maps);
      PHI_UNROLL_BY(1)
      for (int step = 0; step < threads.steps; ++step) {
        const auto mine = threads.mine(step);
        Real coordinate[Rank];
        apply_maps(maps, mine.point, coordinate);
        body(taps_at<Rank, K>(coordinate), mine);
      }
    } else {
      const auto mine = threads.mine();
      body(locate_point<Rank, K, Which>(mine.n, mine.point), mine);
    }
  }

  template <Sources Which>
  PHI_DEVICE bool has_matrix() const {
    return Which == Sources::All ? geometry_.rule.has_matrix() : Which == Sources::Matrices;
  }

  template <int Rank, int K, Sources Which = Sources::All>
  PHI_DEVICE Point<Real, Rank, K> locate_point(Index n, Index number) const {
    Real coordinate[Rank];
    if (has_matrix<Which>()) {
      Maps<Rank> maps;
      read_maps(n, maps);
      apply_maps(maps, number, coordinate);
    } else {
      read_coordinates(n, number, coordinate);
    }
    return taps_at<Rank, K>(coordinate);
  }

  // For an antialiased warp.
  template <int Rank>
  PHI_DEVICE void read_footprint(Index n, Index number, Real (&centre)[Rank],
                                 Real (&width)[Rank]) const {
    if (!geometry_.rule.has_matrix()) {
      read_coordinates(n, number, centre);
      return read_coordinates(n, number, width, Rank);
    }
    Maps<Rank> maps;
    read_maps(n, maps);
    const Real divisor = apply_maps(maps, number, centre);
    PHI_UNROLL
    for (int d = 0; d < Rank; ++d) {
      width[d] = footprint_width(geometry_, maps.row[d], maps.divisor, d, centre[d], divisor);
    }
  }

 private:
  static constexpr int64_t kPixelSteps[kMaxRank] = {1, 1, 1};

  template <int Rank>
  struct Maps {
    PixelMap<Real> row[Rank], divisor{};
  };

  PHI_DEVICE bool divides() const { return geometry_.rule.source == Source::Projective; }

  template <int Rank>
  PHI_DEVICE void read_maps(Index n, Maps<Rank>& maps) const {
    coords_.visit([&](const auto* data) {
      const auto read = [&](int row, int d) {
        return PixelMap<Real>(geometry_, Rank, d, [&](int a) {
          return widen<Real>(*at(data, coords_.plane(n, row) + a * coords_.stride[0]));
        });
      };
      PHI_UNROLL
      for (int d = 0; d < Rank; ++d) maps.row[d] = read(d, d);
      if (divides()) maps.divisor = read(Rank, kDivisor);
    });
  }

  // Returns the divisor.
  template <int Rank>
  PHI_DEVICE Real apply_maps(const Maps<Rank>& maps, Index number, Real (&coordinate)[Rank]) const {
    Index place[kMaxRank];
    raster_.template split<Rank>(number, place);
    const auto apply = [&](const PixelMap<Real>& map) {
      return map.position(geometry_.out, Real(place[0]), Real(place[1]), Real(place[2]));
    };
    PHI_UNROLL
    for (int d = 0; d < Rank; ++d) coordinate[d] = apply(maps.row[d]);
    if (!divides()) return 1;
    const Real divisor = apply(maps.divisor);
    PHI_UNROLL
    for (int d = 0; d < Rank; ++d) coordinate[d] = coordinate[d] / divisor + geometry_.shift[d];
    return divisor;
  }

  template <int Rank>
  PHI_DEVICE void read_coordinates(Index n, Index number, Real (&coordinate)[Rank],
                                   int first = 0) const {
    const Index* stride = coords_.stride;
    Index offset = number * stride[0];
    // Adding to -0 changes no number, not even the sign of a zero.
    PHI_UNROLL
    for (Real& each : coordinate) each = Real(-0.0);
    if (needs_place_) {
      Index place[kMaxRank];
      raster_.split(number, place);
      offset = place[0] * stride[0] + place[1] * stride[1] + place[2] * stride[2];
      PHI_UNROLL
      for (int d = 0; d < Rank; ++d) {
        if (geometry_.rule.source == Source::Flow) coordinate[d] = Real(place[d]);
      }
    }
    coords_.visit([&](const auto* data) {
      PHI_UNROLL
      for (int d = 0; d < Rank; ++d)
        coordinate[d] += widen<Real>(*at(data, coords_.plane(n, first + d) + offset));
    });
  }

  template <int Rank, int K>
  PHI_DEVICE Point<Real, Rank, K> taps_at(const Real (&coordinate)[Rank]) const {
    Point<Real, Rank, K> point;
    point.taps.is_spline = K == 4 && geometry_.rule.filter == Filter::Spline;
    point.outside = 0;
    point.is_interior = true;
    PHI_UNROLL
    for (int a = 0; a < Rank; ++a) locate_along(a, coordinate[a], point);
    if (!point.is_interior && !is_finite_point<Rank>(coordinate)) {
      PHI_UNROLL
      for (int a = 0; a < Rank; ++a) point.taps.axis[a].gain = 0;
    }
    return point;
  }

  template <int Rank, int K>
  PHI_DEVICE void locate_along(int a, Real coordinate, Point<Real, Rank, K>& point) const {
    const ImageAxis<Real>& axis = geometry_.image[a];
    AxisTaps<Real, K>& taps = point.taps.axis[a];
    const Real position = axis.position(coordinate);
    // Most points lie well inside, where every padding gives the same.
    if (position > kLeadingTaps<K> && position < axis.last - kLeadingTaps<K>) {
      const Real cell = cell_of<K>(position);
      taps.fraction = position - cell;
      taps.gain = axis.gain;
      PHI_UNROLL
      for (int k = 0; k < K; ++k) point.taps.offset[a][k] = Index(cell) + k - kLeadingTaps<K>;
    } else {
      const Padding padding = geometry_.rule.padding;
      taps = padding == Padding::Constant ? locate<K>(coordinate, axis, Padding::Constant)
                                          : locate<K>(coordinate, axis, padding);
      point.is_interior = false;
      PHI_UNROLL
      for (int k = 0; k < K; ++k) {
        point.taps.offset[a][k] = static_cast<Index>(taps.index[k]);
        if (!taps.inside[k]) point.outside |= 1u << (a * K + k);
      }
    }
    PHI_UNROLL
    for (bool& inside : taps.inside) inside = true;
  }

  Geometry<Real> geometry_;
  Array<AnyFloating, Index> coords_;
  Raster<Index> raster_;
  bool needs_place_;
};

// Double precision is also how the kernels get 64-bit indices.
inline bool needs_double(const Sampling& job) {
  const View& values = job.values;
  // At most a thread for each channel, in whole sets of lanes.
  const double most_threads = 1.0 * values.batch * (values.size[0] + kMostBlockThreads) *
                              round_up(values.channels, power_of_two_from(values.channels, 16));
  return job.double_precision || most_threads > kMost32Bit || !suits_32_bits(job.image) ||
         !suits_32_bits(job.coords) || !suits_32_bits(values);
}

// Kernels know one fill, so a colour takes a launch for each channel.
inline void for_each_channel(const Sampling& job, Runtime& runtime,
                             void (*run)(const Sampling&, Runtime&)) {
  for (int64_t c = 0; c < job.image.channels; ++c) {
    run(only_channel(job, c, job.colour[c], job.colour_bits[c]), runtime);
  }
}

// The stencils that have kernels for each common type and layout.
template <int Rank, int K>
constexpr bool kIsCommon = Rank == 2 || (Rank == 3 && K < 4);

// Calls visitor(sources) with a compile-time constant. The commonest warps have kernels of their
// own for matrices, since a grey image leaves little work beside finding the points.
template <class A, int Rank, int K, class Visitor>
void visit_source(const Sampling& job, Visitor visitor) {
  if constexpr (Rank == 2 && K == 2 && A::kIsTyped && !A::kIsPacked &&
                sizeof(typename A::Real) == 4) {
    const bool has_matrix = job.rule.has_matrix();
    visit_constant<Sources::Matrices, Sources::Tensors>(
        has_matrix ? Sources::Matrices : Sources::Tensors, visitor);
  } else {
    visit_constant<Sources::All>(Sources::All, visitor);
  }
}

template <Sources Which>
constexpr int kMostSteps = Which == Sources::Matrices ? 8 : 1;

// Calls visitor(rank, taps) with compile-time constants.
template <int... Ks, class Visitor>
auto visit_stencil(const Sampling& job, Visitor visitor) {
  return visit_constant<1, 2, 3>(job.rank, [&](auto rank) {
    return visit_constant<Ks...>(job.rule.taps(), [&](auto k) { return visitor(rank, k); });
  });
}

}  // namespace torch_phi::PHI_TARGET
