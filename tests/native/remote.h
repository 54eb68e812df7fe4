// Runs the kernels in another process, so that the tests can check a build for another CPU under an
// emulator. A job and the memory that it refers to go down one pipe, and its results come back.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "kernels/kernels.h"

namespace torch_phi::remote {

enum class Entry {
  Sample,
  SampleNearest,
  SampleLabels,
  SampleAntialiased,
  Scatter,
  ScatterAntialiased,
  CoordsGradient,
  SampleBackward,
  Grid,
  ThetaGradient,
  Resize,
  ResizeNearest,
  SplineFilter,
  Conv,
  ConvGradients,
  ConvBeatsLibrary,
  Sums,
  SumsBackward,
  Deform,
  ResizeArgmax,
};

// The arguments of any entry. Both sides lay it out alike, as 64-bit and little-endian.
struct Call {
  Entry entry;
  int threads;
  Sampling sampling;
  SamplingGradients gradients;
  AffineGrid grid;
  Resize resize;
  ConvTranspose conv;
  ConvBackward backward;
  SampleSums sums;
  SumsGradients of_sums;
  DeformConv deform;
  SplineLines lines;
};

struct Memory {
  void** pointer;
  int64_t bytes;
  bool is_result;
};

inline Memory memory_of(View& view, bool is_result) {
  return {&view.data, (view.reach() + 1) * view.element_bytes, is_result};
}

inline std::vector<Memory> memory_of(Call& call) {
  const Entry entry = call.entry;
  if (entry <= Entry::SampleBackward) {
    std::vector<Memory> all{memory_of(call.sampling.image, entry == Entry::Scatter ||
                                                               entry == Entry::ScatterAntialiased),
                            memory_of(call.sampling.coords, false),
                            memory_of(call.sampling.values, entry < Entry::Scatter)};
    if (entry >= Entry::CoordsGradient) all.push_back(memory_of(call.gradients.coords, true));
    if (entry == Entry::SampleBackward) all.push_back(memory_of(call.gradients.image, true));
    return all;
  }
  if (entry <= Entry::ThetaGradient) {
    return {memory_of(call.grid.theta, entry == Entry::ThetaGradient),
            memory_of(call.grid.grid, entry == Entry::Grid)};
  }
  if (entry <= Entry::ResizeNearest || entry == Entry::ResizeArgmax) {
    return {memory_of(call.resize.input, false), memory_of(call.resize.output, true)};
  }
  if (entry == Entry::SplineFilter) {
    return {memory_of(call.lines.input, false), memory_of(call.lines.output, true)};
  }
  if (entry == Entry::ConvBeatsLibrary) return {};
  if (entry >= Entry::Sums) {
    SampleSums& job = entry == Entry::Deform ? call.deform.samples : call.sums;
    std::vector<Memory> all;
    const auto add = [&](std::initializer_list<View*> views, bool are_results) {
      for (View* view : views) {
        if (view->data) all.push_back(memory_of(*view, are_results));
      }
    };
    add({&job.image, &job.places, &job.weights, &call.deform.weight, &call.deform.bias}, false);
    add({&job.sums}, entry == Entry::Sums);
    add({&call.of_sums.image, &call.of_sums.places, &call.of_sums.weights, &call.deform.output},
        true);
    return all;
  }
  if (entry == Entry::ConvGradients) {
    ConvBackward& job = call.backward;
    std::vector<Memory> all{memory_of(job.layer.input, false), memory_of(job.layer.weight, false),
                            memory_of(job.layer.output, false)};
    for (View* gradient : {&job.of_input, &job.of_weight}) {
      if (gradient->data) all.push_back(memory_of(*gradient, true));
    }
    return all;
  }
  ConvTranspose& conv = call.conv;
  std::vector<Memory> all{memory_of(conv.input, false), memory_of(conv.weight, false),
                          memory_of(conv.output, true)};
  const int64_t bias_bytes = conv.output.channels * conv.weight.element_bytes;
  if (conv.bias) all.push_back({const_cast<void**>(&conv.bias), bias_bytes, false});
  if (conv.largest_bits) all.push_back({reinterpret_cast<void**>(&conv.largest_bits), 4, true});
  return all;
}

// Moves all the bytes with read or write. False once the other side has gone.
template <class Move>
bool transfer(Move move, int pipe, void* data, int64_t bytes) {
  for (int64_t done = 0, moved; done < bytes; done += moved) {
    moved = move(pipe, static_cast<char*>(data) + done, bytes - done);
    if (moved <= 0) return false;
  }
  return true;
}

}  // namespace torch_phi::remote
