// Volumes so small, or read so sparsely, that setting up the passes would cost more than they save.
#pragma once

#include "cpu/parallel.h"
#include "cpu/resizing/plan.h"

namespace torch_phi::PHI_TARGET {

// Each plane is shuffled as one row.
template <class T>
void shuffle_planes(const ResizePlan<float>& plan, T* out) {
  const int64_t depth = plan.z->rows(), area = plan.y->rows() * plan.out_length;
  parallel_for(plan.volumes.count * depth, area, [&](int64_t first, int64_t last) {
    for (int64_t plane = first; plane < last; plane += kShuffledRows) {
      const T* sources[kShuffledRows];
      T* targets[kShuffledRows];
      for (int r = 0; r < kShuffledRows; ++r) {
        const int64_t own = smaller(plane + r, last - 1);
        sources[r] = static_cast<const T*>(plan.volumes.slice(own / depth, own % depth));
        targets[r] = out + own * area;
      }
      plan.whole_plane.resize(sources, targets, targets[kShuffledRows - 1] + area);
    }
  });
}

// Each output is one sum over all its taps.
template <class Work, class T>
void sum_directly(const ResizePlan<Work>& plan, T* out) {
  struct Tap {
    int64_t offset;
    Work weight;
  };
  const TableFor<Work>* tables[] = {plan.x.get(), plan.y.get(), plan.z.get()};
  const View& input = plan.volumes.input;
  std::vector<Tap> taps;
  std::vector<size_t> ends;  // of each output pixel's taps
  const auto each_tap = [&](int a, int64_t j, Tap outer, auto body) {
    const Span span = tables[a]->spans[j];
    for (int64_t k = 0; k < span.count; ++k) {
      body(Tap{outer.offset + (span.first + k) * input.stride[a],
               outer.weight * tables[a]->row(j)[k]});
    }
  };
  const int64_t width = plan.x->rows(), height = plan.y->rows();
  for (int64_t p = 0; p < width * height * plan.z->rows(); ++p) {
    each_tap(2, p / width / height, {0, 1}, [&](Tap slice) {
      each_tap(1, p / width % height, slice, [&](Tap row) {
        each_tap(0, p % width, row, [&](Tap tap) { taps.push_back(tap); });
      });
    });
    ends.push_back(taps.size());
  }

  const int64_t pixel = plan.volumes.pixel;
  parallel_for(plan.volumes.count, 2 * (taps.size() + ends.size()) * pixel,
               [&](int64_t first, int64_t last) {
                 T* target = out + first * ends.size() * pixel;
                 for (int64_t volume = first; volume < last; ++volume) {
                   const T* source = static_cast<const T*>(plan.volumes.slice(volume, 0));
                   size_t begin = 0;
                   for (const size_t end : ends) {
                     for (int64_t c = 0; c < pixel; ++c) {
                       Work sum = 0;
                       for (size_t t = begin; t < end; ++t)
                         sum += taps[t].weight * widen<Work>(source[taps[t].offset + c]);
                       *target++ = narrow<T>(sum);
                     }
                     begin = end;
                   }
                 }
               });
}

}  // namespace torch_phi::PHI_TARGET
