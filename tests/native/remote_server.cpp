// Runs the jobs that arrive on its standard input. It needs none of torch's libraries.
#include <memory>

#include "core/lanes.h"
#include "cpu/parallel.h"
#include "kernels/paths.h"
#include "remote.h"

namespace torch_phi {

namespace PHI_TARGET {
extern const Kernels kKernels;
}

namespace {

int threads = 1;

// The CPU's kernels borrow nothing.
struct NoRuntime final : Runtime {
  void* allocate(int64_t) override { std::abort(); }
  void* stream() const override { return nullptr; }
  bool deterministic() const override { return false; }
};

bool run(const remote::Call& call) {
  using remote::Entry;
  const Kernels& kernels = PHI_TARGET::kKernels;
  NoRuntime runtime;
  switch (call.entry) {
    case Entry::Sample:
      kernels.sample(call.sampling, runtime);
      break;
    case Entry::SampleNearest:
      kernels.sample_nearest(call.sampling, runtime);
      break;
    case Entry::Scatter:
      kernels.scatter(call.sampling, runtime);
      break;
    case Entry::CoordsGradient:
      kernels.coords_gradient(call.sampling, call.gradients.coords, runtime);
      break;
    case Entry::SampleBackward:
      kernels.sample_backward(call.sampling, call.gradients, runtime);
      break;
    case Entry::Grid:
      kernels.affine_grid(call.grid, runtime);
      break;
    case Entry::ThetaGradient:
      kernels.theta_gradient(call.grid, runtime);
      break;
    case Entry::Resize:
      kernels.resize(call.resize, runtime);
      break;
    case Entry::ResizeNearest:
      kernels.resize_nearest(call.resize, runtime);
      break;
    case Entry::Conv:
      kernels.conv_transpose(call.conv, runtime);
      break;
    case Entry::ConvGradients:
      return kernels.conv_backward(call.backward, runtime);
    case Entry::ConvBeatsLibrary:
      return kernels.conv_beats_library(call.conv);
    case Entry::SampleLabels:
      kernels.sample_labels(call.sampling, runtime);
      break;
    case Entry::SampleAntialiased:
      kernels.sample_antialiased(call.sampling, runtime);
      break;
    case Entry::ScatterAntialiased:
      kernels.scatter_antialiased(call.sampling, runtime);
      break;
    case Entry::SplineFilter:
      kernels.spline_filter(call.lines, runtime);
      break;
    case Entry::Sums:
      kernels.sum_samples(call.sums, runtime);
      break;
    case Entry::SumsBackward:
      kernels.sum_samples_backward(call.sums, call.of_sums, runtime);
      break;
    case Entry::Deform:
      return kernels.deform_conv(call.deform, runtime);
    case Entry::ResizeArgmax:
      kernels.resize_argmax(call.resize, runtime);
      break;
  }
  return true;
}

}  // namespace

int thread_count() {
  return threads;
}

// The shares of the client's threads, one after another.
void parallel_for(int64_t items, int64_t, c10::function_ref<void(int64_t, int64_t)> body) {
  const int64_t share = (items + threads - 1) / threads;
  for (int64_t first = 0; first < items; first += share)
    body(first, std::min(first + share, items));
}

bool watched_paths::is_on() {
  return false;
}

bool watched_paths::is_forced(const char*, const char*) {
  return false;
}

void watched_paths::note(const char*, const char*) {}

}  // namespace torch_phi

int main() {
  using namespace torch_phi::remote;
  for (Call call; transfer(read, STDIN_FILENO, &call, sizeof call);) {
    torch_phi::threads = call.threads;
    const std::vector<Memory> memory = memory_of(call);
    std::vector<std::unique_ptr<char[]>> blocks;
    for (const Memory& each : memory) {
      *each.pointer = blocks.emplace_back(new char[each.bytes]).get();
      transfer(read, STDIN_FILENO, *each.pointer, each.bytes);
    }
    bool answer = torch_phi::run(call);
    for (const Memory& each : memory) {
      if (each.is_result) transfer(write, STDOUT_FILENO, *each.pointer, each.bytes);
    }
    transfer(write, STDOUT_FILENO, &answer, 1);
  }
}
