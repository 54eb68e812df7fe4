// Shares a resize's output among threads in strips: a few columns, and a run of rows. A thread then
// works out its columns' taps once, and can keep the input rows that the next output row reads too.
#pragma once

#include "cuda/access.h"

namespace torch_phi::PHI_TARGET {

constexpr int kStripColumns = 4;

// A column is an element of a row, so a channels-last pixel has one for each channel.
template <class Index>
struct Strips {
  struct Share {
    Index group, first_row, end_row, z;
    Index input, output;  // the offsets of the input's volume, and of the output's slice
  };

  Radix<Index> groups, strips, depth, planes, pixel;
  Index columns, rows, strip_rows, count, plane_stride, batch_stride;
  Index stride[kMaxRank];  // the input's
  // Whether a thread's columns are neighbours, which it stores as a pack. When shrinking, that
  // would spread a warp's loads over more cache lines than it saves.
  bool are_adjacent;

  // `is_one_pixel` says that a thread's columns must be a pack of channels.
  Strips(const View& input, const View& output, bool channels_last, int width, int most_rows,
         bool is_one_pixel = false)
      : depth(output.size[2]),
        planes(channels_last ? 1 : output.channels),
        pixel(channels_last ? output.channels : 1),
        columns(output.size[0] * pixel.base()),
        rows(output.size[1]),
        plane_stride(input.channel_stride),
        batch_stride(input.batch_stride),
        stride{Index(input.stride[0]), Index(input.stride[1]), Index(input.stride[2])},
        are_adjacent(width * output.element_bytes <= kPackBytes &&
                     is_aligned(output, width, columns) &&
                     (is_one_pixel || input.size[0] <= output.size[0])) {
    groups = Radix<Index>(ceil_div(columns, width));
    const int64_t in_a_row = output.batch * planes.base() * depth.base() * groups.base();
    strip_rows = pieces_per_thread(rows, 2 * in_a_row * rows, most_rows);
    strips = Radix<Index>(ceil_div(rows, strip_rows));
    count = in_a_row * strips.base();
  }

  PHI_DEVICE Share share(Index thread) const {
    Share mine;
    mine.group = groups.take(thread);
    mine.first_row = strips.take(thread) * strip_rows;
    mine.end_row = smaller(mine.first_row + strip_rows, rows);
    mine.output = thread * rows * columns;
    mine.z = depth.take(thread);
    const Index plane = planes.take(thread);
    mine.input = thread * batch_stride + plane * plane_stride;
    return mine;
  }

  // Column i of a thread's `width`. Past the end of the row, the last column is made again.
  PHI_DEVICE Index column(const Share& mine, int i, int width) const {
    return are_adjacent ? mine.group * width + i
                        : smaller(mine.group + i * groups.base(), columns - 1);
  }

  template <class T, int Width>
  PHI_DEVICE void store(T* output, const Share& mine, Index row, const Pack<T, Width>& pack) const {
    T* const target = at(output, mine.output + row * columns);
    if constexpr (sizeof pack <= kPackBytes) {
      if (are_adjacent) return store_pack(at(target, mine.group * Width), pack);
    }
    PHI_UNROLL
    for (int i = 0; i < Width; ++i) {
      const Index column = smaller(mine.group + i * groups.base(), columns - 1);
      store_pack(at(target, column), Pack<T, 1>{pack.element[i]});
    }
  }
};

}  // namespace torch_phi::PHI_TARGET
