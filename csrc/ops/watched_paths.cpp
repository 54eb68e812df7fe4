// The private hook with which tests and benchmarks report and force the kernels' paths.
#include <torch/library.h>

#include <atomic>
#include <mutex>
#include <set>

#include "kernels/paths.h"

namespace torch_phi::watched_paths {
namespace {

// For the whole process, since some paths are chosen on worker threads.
std::atomic<bool> watching = false;
std::mutex mutex;
std::set<std::string> forced, taken;

std::string full_name(const char* step, const char* name) {
  return c10::str(step, ":", name);
}

void start(std::vector<std::string> paths) {
  const std::lock_guard lock(mutex);
  forced = {paths.begin(), paths.end()};
  taken.clear();
  watching = true;
}

std::vector<std::string> stop() {
  const std::lock_guard lock(mutex);
  watching = false;
  return {taken.begin(), taken.end()};
}

}  // namespace

bool is_on() {
  return watching.load(std::memory_order_relaxed);
}

bool is_forced(const char* step, const char* name) {
  const std::lock_guard lock(mutex);
  return forced.count(full_name(step, name));
}

void note(const char* step, const char* name) {
  const std::lock_guard lock(mutex);
  taken.insert(full_name(step, name));
}

TORCH_LIBRARY_FRAGMENT(phi, library) {
  // Paths are named "step:path". A forced one is taken wherever it applies.
  library.def("_watch_paths(str[] forced) -> ()", start);
  library.def("_paths_taken() -> str[]", stop);
}

}  // namespace torch_phi::watched_paths
