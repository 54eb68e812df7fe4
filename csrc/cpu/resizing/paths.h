// Every choice among the resizer's paths. docs/architecture.md has the map.
#pragma once

#include "cpu/resizing/tables.h"
#include "cpu/resizing/volumes.h"

namespace torch_phi::PHI_TARGET {

// What a choice needs to know of the type that lies between passes.
struct WorkType {
  int lanes;
  bool is_fixed_point;
};

// How a job with a single axis to resize is split.
enum class Signal {
  Whole,      // like any other job
  Segments,   // in pieces, each with a table of its own
  Scattered,  // a transpose without its table
};

// How the pass along W is made.
enum class Rows {
  Pixels,      // one after another, with vectors along the channels
  Transposed,  // a vector's worth of rows at a time
  Shuffled,    // with vectors along the row
};

// How a plane is resized.
enum class Planes {
  RowsFirst,      // along W and then along H, through a ring of rows
  ColumnsFirst,   // along H and then along W
  SharedColumns,  // the same, for too few rows to share among threads
  Bilinear,       // both at once, for two taps on each axis
  Halved,         // both at once, for uint8 at half its size
  Shuffled,       // a small plane as one row
  Direct,         // each output as one sum over all its taps
};

struct RowChoice {
  Rows rows;
  int64_t cost;  // of a row, in elements of the pass along H
};

struct PlaneChoice {
  Planes planes;
  bool slices_first;  // whether the pass along D comes before the others
  int64_t plane_cost, slice_cost;
};

// Whether the next narrower build of the kernels should take this job.
bool resizes_narrower(const Resize& job);

Signal choose_signal(const Resize& job, bool can_scatter);

// Whether a shuffler is worth planning. Only its plan tells whether it applies.
bool may_shuffle_rows(const TableSpans& x, const Volumes& volumes, int64_t rows, WorkType work);
bool may_shuffle_planes(const TableSpans& x, const TableSpans& y, const TableSpans& z,
                        const Volumes& volumes);
bool may_shuffle_nearest(int64_t rows);

RowChoice choose_rows(const TableSpans& x, const Volumes& volumes, int64_t rows, WorkType work,
                      bool can_shuffle);
PlaneChoice choose_planes(const TableSpans& x, const TableSpans& y, const TableSpans& z,
                          const Volumes& volumes, WorkType work, int64_t row_cost, bool can_shuffle,
                          bool by_tiles);
bool shuffles_nearest_rows(bool can_shuffle);

// Whether resize_argmax has its vectors over channels, and not over pixels.
bool labels_by_channels(const Resize& job);

// Whether nearest resizing takes each small plane as one row.
bool takes_planes_as_rows(const Resize& job);

}  // namespace torch_phi::PHI_TARGET
