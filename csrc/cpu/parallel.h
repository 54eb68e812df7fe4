// torch's thread pool, without its headers.
#pragma once

#include <c10/util/FunctionRef.h>

#include <cstdint>

#include "kernels/kernels.h"

namespace torch_phi {

PHI_EXPORT int thread_count();

// Splits [0, items) among the threads. `cost` is an item's rough count of multiply-adds; jobs too
// small to repay waking a thread stay on the caller's.
PHI_EXPORT void parallel_for(int64_t items, int64_t cost,
                             c10::function_ref<void(int64_t, int64_t)> body);

}  // namespace torch_phi
