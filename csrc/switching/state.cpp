#include "switching/state.h"

#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/function.h>
#include <torch/library.h>

#include <atomic>

#include "switching/replacement.h"

namespace torch_phi::switching {
namespace {

// Nothing here takes a lock, which a forked worker could inherit in its locked state.
std::atomic<bool> enabled = false;
thread_local int override_depth = 0;

// In the order of Function and of Outcome.
constexpr const char* kFunctions[] = {"affine_grid",      "grid_sample",      "interpolate",
                                      "conv_transpose1d", "conv_transpose2d", "conv_transpose3d",
                                      "roi_align",        "deform_conv2d"};
constexpr const char* kOutcomes[] = {
    "served",
    "a quantized tensor",
    "torch_phi was built without CUDA",
    "a fractional scale keeps or doubles a length",
    "an empty tensor",
    "unsupported or invalid arguments",
    "checkpointing under autocast would repeat it outside override()",
};
std::atomic<int64_t> counts[std::size(kFunctions)][std::size(kOutcomes)];

// A note that is overwritten only sends that node's backward to torch.
std::atomic<uint64_t> noted_nodes[1 << 14];

uint64_t node_key(uint64_t thread, uint64_t sequence_number) {
  constexpr uint64_t kSpread = 0x9e3779b97f4a7c15;  // 2^64 over the golden ratio
  return thread * kSpread + sequence_number;
}

std::atomic<uint64_t>& place_of(uint64_t key) {
  return noted_nodes[key % std::size(noted_nodes)];
}

c10::Dict<std::string, c10::Dict<std::string, int64_t>> usage(bool reset) {
  c10::Dict<std::string, c10::Dict<std::string, int64_t>> table;
  for (size_t function = 0; function < std::size(kFunctions); ++function) {
    c10::Dict<std::string, int64_t> row;
    for (size_t outcome = 0; outcome < std::size(kOutcomes); ++outcome) {
      std::atomic<int64_t>& calls = counts[function][outcome];
      row.insert(kOutcomes[outcome], reset ? calls.exchange(0) : calls.load());
    }
    table.insert(kFunctions[function], row);
  }
  return table;
}

}  // namespace

bool is_on() {
  return is_enabled_everywhere() || override_depth > 0;
}

bool is_enabled_everywhere() {
  return enabled.load(std::memory_order_relaxed);
}

void note_newest_node() {
  const uint64_t key =
      node_key(at::RecordFunction::currentThreadId(), at::sequence_number::peek() - 1);
  place_of(key).store(key, std::memory_order_relaxed);
}

bool is_in_noted_node() {
  const auto node = torch::autograd::get_current_node();
  if (!node) return false;
  const uint64_t key = node_key(node->thread_id(), node->sequence_nr());
  return place_of(key).load(std::memory_order_relaxed) == key;
}

void count(Function function, Outcome outcome) {
  counts[int(function)][int(outcome)].fetch_add(1, std::memory_order_relaxed);
}

// Plain functions, since a tracer would record an operator into the user's graph.
extern "C" __attribute__((visibility("default"))) void torch_phi_enable(bool on) {
  if (on) install_replacements();
  enabled = on;
}

extern "C" __attribute__((visibility("default"))) void torch_phi_override(bool enter) {
  if (enter) install_replacements();
  // A generator can leave its block on another thread than the one that entered it.
  override_depth = std::max(override_depth + (enter ? 1 : -1), 0);
}

TORCH_LIBRARY_FRAGMENT(phi, library) {
  library.def("_usage(bool reset) -> Dict(str, Dict(str, int))", usage);
}

}  // namespace torch_phi::switching
