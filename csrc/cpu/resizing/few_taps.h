// Volumes so small, or read so sparsely, that setting up the passes would cost more than they save.
// Each output is then one sum over all its taps.
#pragma once

#include "cpu/parallel.h"
#include "cpu/resizing/plan.h"

namespace torch_phi::PHI_TARGET {

template <class Work>
bool has_few_taps(const ResizePlan<Work>& plan) {
  constexpr double kMostTaps = 8192, kCyclesPerRow = 40, kCyclesPerTap = 1.5;
  const double taps = static_cast<double>(plan.x->taps) * plan.y->taps * plan.z->taps;
  const double outputs = static_cast<double>(plan.out_length) * plan.y->rows() * plan.z->rows();
  const double rows =
      static_cast<double>(plan.y->used.size() + plan.y->rows()) * plan.z->used.size();
  const double listing = 6 * taps / plan.volumes.count;
  const double longest = static_cast<double>(plan.x->longest) * plan.y->longest * plan.z->longest;
  return taps + outputs <= kMostTaps && longest <= kLongestPlainSum &&
         kCyclesPerTap * taps * plan.volumes.pixel + 3 * outputs + listing < kCyclesPerRow * rows;
}

template <class Work, class T>
void resize_by_taps(const ResizePlan<Work>& plan, T* out) {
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
