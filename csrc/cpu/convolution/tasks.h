// Shares a layer's tasks among the threads.
#pragma once

#include <atomic>
#include <vector>

#include "cpu/parallel.h"
#include "cpu/simd/vectors.h"

namespace torch_phi::PHI_TARGET {

// Each thread has a run of neighbouring tasks, and afterwards takes what is left of the others'.
// Cores differ in speed, and a long sum of products would wait for the slowest.
class TaskQueue {
 public:
  TaskQueue(int64_t tasks, int64_t threads) : runs_(threads) {
    for (int64_t i = 0; i < threads; ++i) {
      runs_[i].next = tasks * i / threads;
      runs_[i].end = tasks * (i + 1) / threads;
    }
  }

  // Calls body(task) until none is left.
  template <class Body>
  void drain(int64_t thread, Body body) {
    for (size_t i = 0; i < runs_.size(); ++i) {
      Run& run = runs_[(thread + i) % runs_.size()];
      for (int64_t task; (task = run.next.fetch_add(1, std::memory_order_relaxed)) < run.end;)
        body(task);
    }
  }

 private:
  struct alignas(kCacheLine) Run {
    std::atomic<int64_t> next;
    int64_t end;
  };

  std::vector<Run> runs_;
};

// Calls work(for_each_task) once on each thread that the job's `cycles` can repay. That makes its
// scratch, and calls for_each_task(body).
template <class ThreadWork>
void share_tasks(int64_t tasks, double cycles, ThreadWork work) {
  const int64_t threads = smaller<int64_t>(tasks, thread_count());
  TaskQueue queue(tasks, threads);
  // The bound keeps the cost within an int64.
  parallel_for(threads, smaller(cycles / threads, 1e15), [&](int64_t thread, int64_t) {
    work([&](auto body) { queue.drain(thread, body); });
  });
}

}  // namespace torch_phi::PHI_TARGET
