#include "cpu/parallel.h"

#include <ATen/Parallel.h>

#include <algorithm>

namespace torch_phi {

int thread_count() {
  return at::get_num_threads();
}

void parallel_for(int64_t items, int64_t cost, c10::function_ref<void(int64_t, int64_t)> body) {
  constexpr int64_t kCostPerThread = 40'000;
  at::parallel_for(0, items, std::max<int64_t>(kCostPerThread / std::max<int64_t>(cost, 1), 1),
                   body);
}

}  // namespace torch_phi
