// Separable resizing. Rows flow from one pass to the next through small rings, so no intermediate
// of the full size exists, and the pass that leaves less work for the other goes first.
#include "cpu/parallel.h"
#include "cpu/resize_passes.h"
#include "cpu/resize_planes.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Work>
struct Plan {
  Plan(const Resize& job)
      : volumes(job),
        x(table(job, 0)),
        y(table(job, 1)),
        z(table(job, 2)),
        in_length(job.input.size[0] * volumes.pixel),
        out_length(job.output.size[0] * volumes.pixel) {
    const int64_t rows = volumes.count * larger(job.input.size[1], y->rows()) * z->rows();
    const bool narrow_pixels = volumes.pixel < kLanes<Work> && !x->is_identity;
    if constexpr (std::is_same_v<Work, float>) {
      constexpr int64_t kRowsToRepayPlan = 32;
      if (narrow_pixels && rows >= kRowsToRepayPlan) shuffler = {*x, volumes.pixel, in_length};
    }
    in_strips = narrow_pixels && shuffler.empty() && rows * 4 > kLanes<Work> * volumes.pixel;
    in_one_pass = std::is_floating_point_v<Work> && volumes.pixel >= 2 * kLanes<Work> &&
                  x->shortest > 0 && x->longest == 2 && y->shortest > 0 && y->longest == 2;
    const int64_t moves = (in_length + out_length) * (in_strips ? 3 : 1);
    const int64_t row_cost = moves + x->taps * volumes.pixel;
    const int64_t x_first = static_cast<int64_t>(y->used.size()) * row_cost + y->taps * out_length;
    const int64_t y_first = y->rows() * row_cost + y->taps * in_length;
    // uint8 is rounded between the passes, so their order is part of its result.
    rows_first = std::is_integral_v<Work> || x_first < y_first;
    plane_cost = smaller(x_first, y_first) / 4;

    const int64_t in_area = job.input.size[1] * in_length, out_area = y->rows() * out_length;
    const double z_first = z->taps * (in_area / 4.0) + 1.0 * z->rows() * plane_cost;
    const double z_last = z->taps * (out_area / 4.0) + 1.0 * z->used.size() * plane_cost;
    slices_first = !std::is_integral_v<Work> && !z->is_identity && z_first < z_last;
    slice_cost = (slices_first ? z_first : z_last) / z->rows();
    row_stride = slices_first ? in_length : job.input.stride[1];
  }

  static auto table(const Resize& job, int a) {
    using Weight = typename decltype(TableFor<Work>::weights)::value_type;
    return host_table<Weight>(job.axis[a], job.transposed);
  }

  const Volumes volumes;
  const std::shared_ptr<const TableFor<Work>> x, y, z;
  const int64_t in_length, out_length;
  int64_t row_stride;  // of the planes that the passes along W and H read
  RowShuffler shuffler;
  bool in_strips, in_one_pass, rows_first, slices_first;
  int64_t plane_cost, slice_cost;
};

// Counts through the rows of a stack of planes.
template <class T, class PlaneAt>
class RowCursor {
 public:
  RowCursor(PlaneAt plane_at, int64_t rows_per_plane, int64_t first)
      : plane(first / rows_per_plane),
        row(first % rows_per_plane),
        plane_at_(plane_at),
        rows_(rows_per_plane) {}

  const T* data() {
    if (data_ == nullptr) data_ = static_cast<const T*>(plane_at_(plane));
    return data_;
  }

  void advance() {
    if (++row == rows_) row = 0, ++plane, data_ = nullptr;
  }

  int64_t plane, row;

 private:
  PlaneAt plane_at_;
  int64_t rows_;
  const T* data_ = nullptr;
};

// The passes along W and H. All planes form one tall image, so small ones still fill the strips.
template <class Work>
class PlaneResizer {
 public:
  using PlaneAt = c10::function_ref<const void*(int64_t)>;

  explicit PlaneResizer(const Plan<Work>& plan)
      : plan_(plan),
        y_(*plan.y),
        along_x_(*plan.x, plan.shuffler, plan.volumes.pixel, plan.in_strips),
        slots_(along_x_.height + (plan.rows_first ? y_.longest : 0)),
        // The odd line keeps the rows of a strip out of each other's cache sets.
        pitch_(round_up(plan.rows_first ? plan.out_length : plan.in_length, 128 / sizeof(Work)) +
               64 / sizeof(Work)),
        ring_(plan.x->is_identity || y_.is_identity || plan.in_one_pass ? 0 : slots_ * pitch_),
        taps_(y_.longest) {}

  // Writes rows [first, last) of the tall output, of which row 0 is at `out`.
  template <class From, class To>
  void resize(PlaneAt plane_at, int64_t first, int64_t last, To* out) {
    RowCursor<From, PlaneAt> cursor(plane_at, y_.rows(), first);
    To* target = out + first * plan_.out_length;
    if (plan_.in_one_pass) {
      if constexpr (std::is_floating_point_v<Work>) both_ways(cursor, last - first, target);
    } else if (plan_.x->is_identity) {
      for (int64_t r = first; r < last; ++r, target += plan_.out_length)
        down_columns(cursor, target);
    } else if (plan_.rows_first && !y_.is_identity) {
      rows_then_columns<From>(plane_at, first, last, target);
    } else {
      columns_then_rows(cursor, last - first, target);
    }
  }

 private:
  static constexpr int kRows = kLanes<Work>;

  Work* slot(int64_t i) const { return ring_.get() + i * pitch_; }

  template <class From, class To>
  void down_columns(RowCursor<From, PlaneAt>& cursor, To* target) {
    const Span span = y_.spans[cursor.row];
    const auto rows = reinterpret_cast<const From**>(taps_.get());
    for (int64_t k = 0; k < span.count; ++k) {
      rows[k] = cursor.data() + (span.first + k) * plan_.row_stride;
    }
    blend_rows<Work>(y_, cursor.row, rows, plan_.in_length, target);
    cursor.advance();
  }

  template <class From, class To>
  void both_ways(RowCursor<From, PlaneAt>& cursor, int64_t rows, To* target) {
    while (rows > 0) {
      const int64_t j = cursor.row;
      const Span span = y_.spans[j];
      const bool twins = rows > 1 && j + 1 < y_.rows() && y_.spans[j + 1].first == span.first &&
                         y_.spans[j + 1].count == span.count;
      const auto blend =
          twins ? blend_both_ways<2, Work, From, To> : blend_both_ways<1, Work, From, To>;
      blend(*plan_.x, y_, j, cursor.data() + span.first * plan_.row_stride,
            cursor.data() + (span.end() - 1) * plan_.row_stride, plan_.volumes.pixel, target);
      for (int r = 0; r <= twins; ++r, --rows, target += plan_.out_length) cursor.advance();
    }
  }

  template <class From, class To>
  void columns_then_rows(RowCursor<From, PlaneAt>& cursor, int64_t rows, To* target) {
    const From* inputs[kRows];
    const Work* blended[kRows];
    To* targets[kRows];
    for (; rows > 0; rows -= along_x_.height) {
      const int count = smaller<int64_t>(along_x_.height, rows);
      for (int r = 0; r < count; ++r, target += plan_.out_length) {
        targets[r] = target;
        if (y_.is_identity) {
          inputs[r] = cursor.data() + cursor.row * plan_.row_stride;
          cursor.advance();
        } else {
          blended[r] = slot(r);
          down_columns(cursor, slot(r));
        }
      }
      y_.is_identity ? along_x_.resize(inputs, targets, count)
                     : along_x_.resize(blended, targets, count);
    }
  }

  // Input rows are numbered among those in use, through all planes.
  template <class From, class To>
  void rows_then_columns(PlaneAt plane_at, int64_t first, int64_t last, To* target) {
    const int64_t used = y_.used.size(), height = y_.rows();
    const auto first_input = [&](int64_t row) {
      return row / height * used + y_.first_used[row % height];
    };
    const int64_t end = first_input(last - 1) + y_.spans[(last - 1) % height].count;
    int64_t made = first_input(first), next_slot = 0;
    RowCursor<From, PlaneAt> cursor(plane_at, used, made);
    const From* sources[kRows];
    Work* resized[kRows];
    const auto rows = reinterpret_cast<const Work**>(taps_.get());

    int64_t j = first % height, plane_start = first / height * used;
    for (int64_t row = first; row < last; ++row, target += plan_.out_length) {
      const int64_t start = plane_start + y_.first_used[j], count = y_.spans[j].count;
      while (made < start + count) {
        const int batch = smaller<int64_t>(along_x_.height, end - made);
        for (int r = 0; r < batch; ++r, cursor.advance()) {
          sources[r] = cursor.data() + y_.used[cursor.row] * plan_.row_stride;
          resized[r] = slot(next_slot);
          if (++next_slot == slots_) next_slot = 0;
        }
        along_x_.resize(sources, resized, batch);
        made += batch;
      }
      for (int64_t k = 0, i = next_slot - (made - start); k < count; ++k, ++i) {
        rows[k] = slot(i < 0 ? i + slots_ : i);
      }
      blend_rows<Work>(y_, j, rows, plan_.out_length, target);
      if (++j == height) j = 0, plane_start += used;
    }
  }

  const Plan<Work>& plan_;
  const TableFor<Work>& y_;
  const RowResizer<Work> along_x_;
  const int64_t slots_, pitch_;
  const Scratch<Work> ring_;
  const Scratch<const void*> taps_;
};

// Writes slices [first, last) of all volumes, from a ring of slices resized along W and H.
template <class Work, class T>
void planes_then_depth(const Plan<Work>& plan, int64_t first, int64_t last, T* out) {
  const TableFor<Work>& z = *plan.z;
  const int64_t height = plan.y->rows(), area = height * plan.out_length;
  PlaneResizer<Work> planes(plan);
  const Scratch<Work> ring(z.longest * area);
  std::vector<const Work*> slices(z.longest);
  int64_t made = 0;
  for (int64_t slice = first; slice < last; ++slice) {
    const int64_t volume = slice / z.rows(), j = slice % z.rows();
    const Span span = z.spans[j];
    if (j == 0) made = 0;
    for (int64_t i = span.first; i < span.end(); ++i) {
      Work* resized = ring.get() + i % z.longest * area;
      slices[i - span.first] = resized;
      if (i < made) continue;
      planes.template resize<T>([&](int64_t) { return plan.volumes.slice(volume, i); }, 0, height,
                                resized);
      made = i + 1;
    }
    blend_rows<Work>(z, j, slices.data(), area, out + slice * area);
  }
}

// The same, blending the input's slices first.
template <class Work, class T>
void depth_then_planes(const Plan<Work>& plan, int64_t first, int64_t last, T* out) {
  const TableFor<Work>& z = *plan.z;
  const View& input = plan.volumes.input;
  const int64_t height = plan.y->rows();
  PlaneResizer<Work> planes(plan);
  const Scratch<Work> blended(input.size[1] * plan.in_length);
  std::vector<const T*> rows(z.longest);
  // Rows that follow one another in memory are blended as one.
  const int64_t step = input.stride[1] == plan.in_length ? input.size[1] : 1;
  for (int64_t slice = first; slice < last; ++slice) {
    const int64_t j = slice % z.rows();
    const T* start = static_cast<const T*>(plan.volumes.slice(slice / z.rows(), z.spans[j].first));
    for (int64_t y = 0; y < input.size[1]; y += step) {
      for (int64_t k = 0; k < z.spans[j].count; ++k)
        rows[k] = start + k * input.stride[2] + y * input.stride[1];
      blend_rows<Work>(z, j, rows.data(), step * plan.in_length,
                       blended.get() + y * plan.in_length);
    }
    planes.template resize<Work>([&](int64_t) -> const void* { return blended.get(); }, 0, height,
                                 out + slice * height * plan.out_length);
  }
}

template <class Work, class T>
void resize_as(const Resize& job) {
  const Plan<Work> plan(job);
  T* out = static_cast<T*>(job.output.data);
  const int64_t depth = plan.z->rows(), height = plan.y->rows();
  const int64_t planes = plan.volumes.count * depth;
  if (!plan.z->is_identity) {
    const auto run = plan.slices_first ? depth_then_planes<Work, T> : planes_then_depth<Work, T>;
    return parallel_for(planes, plan.slice_cost,
                        [&](int64_t first, int64_t last) { run(plan, first, last, out); });
  }
  const auto plane_at = [&](int64_t plane) {
    return plan.volumes.slice(plane / depth, plane % depth);
  };
  parallel_for(planes * height, plan.plane_cost / height, [&](int64_t first, int64_t last) {
    PlaneResizer<Work>(plan).template resize<T>(plane_at, first, last, out);
  });
}

// With more taps than this, 16-bit weights are too coarse.
bool suits_fixed_point(const Resize& job) {
  constexpr int64_t kMostTaps = 4096;
  return table_width(job.axis[0]) <= kMostTaps && table_width(job.axis[1]) <= kMostTaps &&
         table_width(job.axis[2]) <= kMostTaps;
}

}  // namespace

void resize(const Resize& job, Runtime&) {
  if (job.input.dtype == Dtype::Byte && suits_fixed_point(job)) {
    return resize_as<uint8_t, uint8_t>(job);
  }
  visit_blendable(job.input.dtype, [&](auto* type) {
    using T = Pointee<decltype(type)>;
    resize_as<SumFor<T>, T>(job);
  });
}

}  // namespace torch_phi::PHI_TARGET
