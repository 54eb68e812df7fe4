// A thread gathers one output pixel for a few channels. The tables are filled on the device, so
// that nothing is copied from the host and a CUDA graph can replay the call.
#include "core/resize_table.h"
#include "cuda/access.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Real>
struct Tables {
  Table<Real> along[kMaxRank];

  int64_t rows() const { return along[0].rows + along[1].rows + along[2].rows; }

  // The axis of the row-th of all rows. Leaves the row's number in that axis.
  PHI_INLINE int axis_of(int64_t& row) const {
    int a = 0;
    while (row >= along[a].rows) row -= along[a++].rows;
    return a;
  }
};

template <class Real>
struct FillTables {
  Resize job;
  Tables<Real> tables;

  PHI_INLINE void operator()(int64_t row) const {
    const int a = tables.axis_of(row);
    const Table<Real>& table = tables.along[a];
    table.spans[row] = forward_row(job.axis[a], row, table.weights + row * table.width);
  }
};

template <class Real>
struct TransposeTables {
  Tables<Real> forward, tables;

  PHI_INLINE void operator()(int64_t row) const {
    const int a = tables.axis_of(row);
    const Table<Real>&from = forward.along[a], &table = tables.along[a];
    table.spans[row] = transposed_row(from, row, first_reader(from, row), table.width,
                                      table.weights + row * table.width);
  }
};

template <class Real>
Tables<Real> allocate_tables(const Resize& job, bool transposed, Runtime& runtime) {
  Tables<Real> tables;
  int64_t weight_count = 0;
  for (int a = 0; a < kMaxRank; ++a) {
    const ResizeAxis& axis = job.axis[a];
    tables.along[a].rows = transposed ? axis.in : axis.out;
    tables.along[a].width = transposed ? transposed_table_width(axis) : table_width(axis);
    weight_count += tables.along[a].rows * tables.along[a].width;
  }
  Span* spans = allocate<Span>(tables.rows(), runtime);
  Real* weights = allocate<Real>(weight_count, runtime);
  for (Table<Real>& table : tables.along) {
    table.spans = spans;
    table.weights = weights;
    spans += table.rows;
    weights += table.rows * table.width;
  }
  return tables;
}

template <class Real>
Tables<Real> make_tables(const Resize& job, Runtime& runtime) {
  const Tables<Real> forward = allocate_tables<Real>(job, false, runtime);
  launch(forward.rows(), FillTables<Real>{job, forward}, runtime);
  if (!job.transposed) return forward;
  const Tables<Real> turned = allocate_tables<Real>(job, true, runtime);
  launch(turned.rows(), TransposeTables<Real>{forward, turned}, runtime);
  return turned;
}

// Which output pixel and channels a thread takes.
template <class Index>
struct OutputPixels {
  PointThreads<Index> threads;
  Raster<Index> raster;
  int64_t stride;

  OutputPixels(const Resize& job, int width)
      : threads(job.output.batch, ceil_div(job.output.channels, width), job.output.pixels(),
                job.channels_last),
        raster(job.output.size),
        stride(job.channels_last ? job.output.channels : 1) {}
};

template <class Access>
struct Gather {
  using Real = typename Access::Real;
  using Index = OffsetFor<Real>;
  static constexpr int kWidth = Access::kWidth;

  OutputPixels<Index> pixels;
  Tables<Real> tables;
  View input, output;

  struct Band {
    Index offset, step, count;
    const Real* weights;
  };

  template <int Axis>
  PHI_INLINE void sum_along(const Band* bands, int64_t n, int64_t channel, Index offset,
                            Real (&sum)[kWidth]) const {
    const Band& band = bands[Axis];
    PHI_UNROLL
    for (int i = 0; i < kWidth; ++i) sum[i] = 0;
    for (Index k = 0; k < band.count; ++k) {
      Real term[kWidth];
      if constexpr (Axis == 0) {
        Access::load(input, n, channel, offset + band.offset + k * band.step, term);
      } else {
        sum_along<Axis - 1>(bands, n, channel, offset + band.offset + k * band.step, term);
      }
      PHI_UNROLL
      for (int i = 0; i < kWidth; ++i) sum[i] += band.weights[k] * term[i];
    }
    // uint8 is rounded after every pass, with halves going up as in fixed point.
    if (Access::kAnyType && input.dtype == Dtype::Byte) {
      sum[0] = std::floor(clamp(sum[0], 0, 255) + Real(0.5));
    }
  }

  PHI_INLINE void operator()(int64_t thread) const {
    const auto mine = pixels.threads.share(thread);
    Index place[kMaxRank];
    pixels.raster.split(mine.point, place);
    Band bands[kMaxRank];
    PHI_UNROLL
    for (int a = 0; a < kMaxRank; ++a) {
      const Table<Real>& table = tables.along[a];
      const Span span = table.spans[place[a]];
      bands[a] = {Index(span.first * input.stride[a]), Index(input.stride[a]), Index(span.count),
                  table.weights + place[a] * table.width};
    }
    const auto& threads = pixels.threads;
    for (int64_t unit = mine.first_unit; unit < threads.units; unit += threads.groups.base()) {
      Real sum[kWidth];
      sum_along<kMaxRank - 1>(bands, mine.n, unit * kWidth, 0, sum);
      Access::store(output, mine.n, unit * kWidth, mine.point * pixels.stride, sum);
    }
  }
};

template <class Index, class Unit>
struct Pick {
  OutputPixels<Index> pixels;
  Resize job;

  PHI_INLINE void operator()(int64_t thread) const {
    const auto mine = pixels.threads.share(thread);
    Index place[kMaxRank];
    pixels.raster.split(mine.point, place);
    int64_t offset = 0;
    PHI_UNROLL
    for (int a = 0; a < kMaxRank; ++a) {
      if (job.axis[a].in > 1) offset += nearest_pixel(job.axis[a], place[a]) * job.input.stride[a];
    }
    copy_channels(pixels.threads, mine.first_unit, job.input.at(mine.n, 0, offset),
                  job.input.channel_stride, job.output.at(mine.n, 0, mine.point * pixels.stride),
                  job.output.channel_stride, Unit{});
  }
};

bool needs_64_bits(const Resize& job) {
  const View& out = job.output;
  return out.batch * out.channels * out.pixels() > kMost32BitThreads ||
         job.input.plane_reach() >= INT32_MAX || job.input.pixels() >= INT32_MAX;
}

bool has_long_sums(const Resize& job) {
  for (const ResizeAxis& axis : job.axis) {
    const int64_t width = job.transposed ? transposed_table_width(axis) : table_width(axis);
    if (width > kLongestPlainSum) return true;
  }
  return false;
}

template <class Index, class Unit>
void launch_pick(const Resize& job, Runtime& runtime) {
  const OutputPixels<Index> pixels(job, sizeof(Unit) / job.input.element_bytes);
  launch(pixels.threads.count, Pick<Index, Unit>{pixels, job}, runtime);
}

}  // namespace

void resize(const Resize& job, Runtime& runtime) {
  const bool double_precision =
      job.input.dtype == Dtype::Double || needs_64_bits(job) || has_long_sums(job);
  visit_access<true, true>(job.input, job.output, double_precision, [&](auto access) {
    using Body = Gather<decltype(access)>;
    const Body body{
        {job, Body::kWidth}, make_tables<typename Body::Real>(job, runtime), job.input, job.output};
    launch(body.pixels.threads.count, body, runtime);
  });
}

void resize_nearest(const Resize& job, Runtime& runtime) {
  visit_copy_unit(job.input, job.output, [&](auto* unit) {
    using Unit = Pointee<decltype(unit)>;
    needs_64_bits(job) ? launch_pick<int64_t, Unit>(job, runtime)
                       : launch_pick<int32_t, Unit>(job, runtime);
  });
}

}  // namespace torch_phi::PHI_TARGET
