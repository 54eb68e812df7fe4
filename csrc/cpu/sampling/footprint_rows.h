// An antialiased warp's sums by rows. A point adds up a piece of each of its rows, and then weighs
// that sum along x. A piece holds whole pixels, and short pieces share a vector.
#pragma once

#include "cpu/sampling/footprint_plan.h"
#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {

template <class Real, class T>
class FootprintRows {
 public:
  using V = Vec<Real>;

  FootprintRows(const Sampling& job, const FootprintPlan<Real>& plan)
      : job_(job),
        plan_(plan),
        pixel_(clamp<int64_t>(job.image.stride[0], 1, kCount)),
        lane_pixels_(from_lanes<Real>([this](int i) { return i / pixel_; })),
        lane_channels_(from_lanes<Real>([this](int i) { return i % pixel_; })) {}

  // Stores a vector of sums for each channel, `pitch` apart. Returns the points that it cannot do.
  MaskOf<V> sum(const T* image, Real* sums, int64_t pitch) {
    if constexpr (std::is_same_v<Real, float>) {
      const int64_t needed = plan_.columns().count * pixel_;
      if (needed <= 4) return sum_in_pieces<4>(image, sums, pitch);
      if constexpr (kCount > 8) {
        if (needed <= 8) return sum_in_pieces<8>(image, sums, pitch);
      }
    }
    return sum_in_pieces<kCount>(image, sums, pitch);
  }

 private:
  static constexpr int kCount = kLanes<Real>;
  // Vectors that are summed side by side, so that they do not wait for each other.
  static constexpr int kTogether = kCount < 4 ? kCount : 4;

  // Piece b of vector i belongs to point b * Piece + i. This gives its lanes that point's number.
  template <int Piece>
  static PHI_INLINE V spread(const Real* numbers, int i) {
    if constexpr (Piece == kCount) {
      return splat<V>(numbers[i]);
    } else {
      return isa::lookup(load(numbers), isa::lookup_index((lane_numbers<int32_t>() & -Piece) + i));
    }
  }

  // Repeats the first piece.
  template <int Piece>
  static PHI_INLINE V repeat(V x) {
    return shuffle<kCount>(x, x, [](int i) { return i % Piece; });
  }

  template <int Piece, class Address>
  static PHI_INLINE V load_vector(Address address) {
    if constexpr (Piece == kCount) {
      return load(address(0));
    } else {
      const auto bits = isa::load_pieces<Piece * sizeof(T), kCount / Piece>(address);
      return load(reinterpret_cast<const T*>(&bits));
    }
  }

  // Each point's lane gets the sum of its piece, which `Count` of the vectors share out.
  template <int Piece, int Count = Piece>
  static PHI_INLINE V sum_pieces(const V* vectors) {
    if constexpr (Piece == kCount) {
      return sum_each(vectors);
    } else if constexpr (Count == 1) {
      return vectors[0];
    } else {
      const V a = sum_pieces<Piece, Count / 2>(vectors);
      const V b = sum_pieces<Piece, Count / 2>(vectors + Count / 2);
      static constexpr auto kEven = [](int i) {
        return i / Piece * Piece + 2 * i % Piece + i % Piece / (Piece / 2) * kCount;
      };
      return shuffle<kCount>(a, b, kEven) +
             shuffle<kCount>(a, b, [](int i) { return kEven(i) + 1; });
    }
  }

  template <int Piece>
  MaskOf<V> sum_in_pieces(const T* image, Real* sums, int64_t pitch) {
    const WideSpan<V>& span = plan_.spans[0];
    const int pixels = Piece / pixel_;
    const int width = job_.image.size[0];
    const int pieces = Piece < kCount ? 1 : ceil_div(plan_.columns().count, pixels);
    const int last_start = width - pieces * pixels - (pixels * pixel_ < Piece);
    if (last_start < 0) return ~MaskOf<V>{};
    const V start = clamp(span.first, 0, last_start), end = start + Real(pieces * pixels);
    V low = span.first, high = span.first + span.count;
    if (job_.rule.padding == Padding::Constant) {
      low = clamp(low, 0, width), high = clamp(high, 0, width);
    }
    MaskOf<V> needs_taps = (low < start) | (high > end);
    if (!any(~needs_taps)) return needs_taps;

    find_starts(Arithmetic<V>::to_offset(start) * pixel_);
    const size_t room = size_t{1} * pieces * Piece * kCount;
    if (column_weights_.size() < room) column_weights_.resize(room);
    const bool is_plain = !job_.rule.is_differentiated();
    is_plain ? weigh_columns<Piece>(start, pixels, pieces)
             : copy_columns<Piece>(start, pixels, pieces, needs_taps);
    const V scale = is_plain ? plan_.column_scale : splat<V>(1);
    const V lane_channels = repeat<Piece>(lane_channels_);
    for (int64_t c = 0; c < job_.image.channels; c += pixel_) {
      V totals[Piece];
      for (int i = 0; i < Piece; i += kTogether) {
        sum_rows<Piece>(image + c * job_.image.channel_stride, i, pixels, pieces, totals + i);
      }
      for (int j = 0; j < pixel_; ++j) {
        V own[Piece];
        PHI_UNROLL
        for (int i = 0; i < Piece; ++i) own[i] = lane_channels == Real(j) ? totals[i] : V{};
        const V sum = sum_pieces<Piece>(own) * scale;
        needs_taps |= sum != sum;  // which may come from a pixel without weight
        store(sums + (c + j) * pitch, sum);
      }
    }
    return needs_taps;
  }

  PHI_INLINE void find_starts(OffsetOf<V> column) {
    const WideTaps<Real>& rows = plan_.rows();
    if (starts_.size() < rows.offsets.size()) starts_.resize(rows.offsets.size());
    const OffsetFor<Real>* offsets = rows.offsets.data();
    OffsetFor<Real>* starts = starts_.data();
    for (int64_t r = 0, end = rows.count * kCount; r < end; r += kCount) {
      store_bits(starts + r, load_bits<OffsetOf<V>>(offsets + r) + column);
    }
  }

  template <int Piece>
  PHI_INLINE void weigh_columns(V start, int pixels, int pieces) {
    WideFilter<V> filter(plan_.spans[0], job_.rule, 0);
    Real centres[kCount], inverse_widths[kCount], sharpnesses[kCount];
    store(centres, filter.centre - start);
    store(inverse_widths, filter.inverse_width);
    store(sharpnesses, filter.sharpness);
    // Spare lanes are put out of any filter's reach.
    const V places = repeat<Piece>(lane_pixels_ < Real(pixels) ? lane_pixels_ : splat<V>(0x1p40));
    Real* target = column_weights_.data();
    for (int v = 0; v < pieces; ++v) {
      for (int i = 0; i < Piece; ++i, target += kCount) {
        filter.centre = spread<Piece>(centres, i);
        filter.inverse_width = spread<Piece>(inverse_widths, i);
        filter.sharpness = spread<Piece>(sharpnesses, i);
        store(target, filter.weight(places + Real(v * pixels)));
      }
    }
  }

  // The same from the plan, which lists the weights of a derivative.
  template <int Piece>
  void copy_columns(V start, int pixels, int pieces, MaskOf<V> needs_taps) {
    Real* all = column_weights_.data();
    std::fill_n(all, pieces * Piece * kCount, 0);
    const WideTaps<Real>& columns = plan_.columns();
    const V first = plan_.spans[0].first - start;
    for (int point = 0; point < kCount; ++point) {
      if (needs_taps[point]) continue;
      Real* piece = all + point % Piece * kCount + point / Piece * Piece;
      int64_t k = -first[point];
      for (int v = 0; v < pieces; ++v, piece += Piece * kCount) {
        for (int x = 0; x < pixels; ++x, ++k) {
          if (k < 0 || k >= columns.count) continue;
          std::fill_n(piece + x * pixel_, pixel_, columns.weights[k * kCount + point]);
        }
      }
    }
  }

  // For the vectors from i.
  template <int Piece>
  PHI_INLINE void sum_rows(const T* plane, int i, int pixels, int pieces, V* totals) const {
    const OffsetFor<Real>* starts = starts_.data() + i;
    const Real *weights = plan_.rows().weights.data(), *across = &column_weights_[i * kCount];
    const int64_t end = plan_.rows().count * kCount, upcoming = plan_.next_row_offset;
    V total[kTogether] = {};
    for (int v = 0; v < pieces; ++v, plane += pixels * pixel_, across += Piece * kCount) {
      V sum[kTogether] = {};
      for (int64_t r = 0; r < end; r += kCount) {
        prefetch_far(plane + starts[r], upcoming);
        prefetch_far(plane + starts[r + (Piece < kCount) * kCount / 2 + kTogether / 2], upcoming);
        PHI_UNROLL
        for (int j = 0; j < kTogether; ++j) {
          sum[j] += spread<Piece>(weights + r, i + j) * load_vector<Piece>([&](int b) PHI_LAMBDA {
                      return plane + starts[r + b * Piece + j];
                    });
        }
      }
      PHI_UNROLL
      for (int j = 0; j < kTogether; ++j) total[j] += sum[j] * load(across + j * kCount);
    }
    PHI_UNROLL
    for (int j = 0; j < kTogether; ++j) totals[j] = total[j];
  }

  const Sampling& job_;
  const FootprintPlan<Real>& plan_;
  const int pixel_;  // elements in a pixel
  const V lane_pixels_, lane_channels_;
  std::vector<OffsetFor<Real>> starts_;  // laid out as the plan's rows
  std::vector<Real> column_weights_;
};

}  // namespace torch_phi::PHI_TARGET
