// Runs a grid's blocks one at a time, and a block's threads as fibers. Each warp goes as far as it
// can before the next starts, and shared memory starts as NaN, so a missing barrier shows.
#include <sanitizer/asan_interface.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

Dimension threadIdx, blockIdx, blockDim;

constexpr size_t kSharedBytes = 48 << 10;

namespace torch_phi::PHI_TARGET {
uint4 shared_words[kSharedBytes / sizeof(uint4)];
}

namespace {

constexpr unsigned kWarp = 32, kMostThreads = 256;

enum class State { Ready, InShuffle, AtBarrier, Done };

// Where to resume. swapcontext would make a system call at every switch.
using Place = void* [5];

struct Fiber {
  Place place;
  State state;
  uint64_t given, taken;
  int source;
};

Fiber fibers[kMostThreads];
Place scheduler;
const std::function<void()>* body;

[[gnu::noipa, gnu::no_sanitize_address]] void jump(Place to) {
  __builtin_longjmp(to, 1);
}

[[gnu::noipa, gnu::no_sanitize_address]] void switch_over(Place from, Place to) {
  if (__builtin_setjmp(from) == 0) jump(to);
}

void pause_as(State state) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  switch_over(fiber.place, scheduler);
}

void serve() {
  for (;;) {
    pause_as(State::Done);
    (*body)();
  }
}

[[gnu::noipa, gnu::no_sanitize_address]] void start(const ucontext_t& context) {
  if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
}

void make_fibers() {
  constexpr size_t kStackBytes = 256 << 10;
  for (threadIdx.x = 0; threadIdx.x < kMostThreads; ++threadIdx.x) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {std::malloc(kStackBytes), 0, kStackBytes};
    context.uc_link = nullptr;
    makecontext(&context, serve, 0);
    start(context);
  }
}

// Until its lanes are all done or at a barrier.
void run_warp(unsigned first, unsigned shift) {
  Fiber* const lanes = fibers + first;
  for (;;) {
    unsigned shuffling = 0;
    for (unsigned i = 0; i < kWarp; ++i) {
      const unsigned lane = (i + shift) % kWarp;
      threadIdx.x = first + lane;
      if (lanes[lane].state == State::Ready) switch_over(scheduler, lanes[lane].place);
      shuffling += lanes[lane].state == State::InShuffle;
    }
    if (shuffling == 0) return;
    if (shuffling < kWarp) {
      std::fputs("only some lanes of a warp came to a shuffle\n", stderr);
      std::abort();
    }
    for (unsigned lane = 0; lane < kWarp; ++lane) {
      const auto source = static_cast<unsigned>(lanes[lane].source);
      lanes[lane].taken = lanes[source < kWarp ? source : lane].given;
      lanes[lane].state = State::Ready;
    }
  }
}

void run_block(unsigned shift) {
  const unsigned threads = blockDim.x, warps = threads / kWarp;
  for (unsigned waiting = threads; waiting > 0;) {
    if (waiting < threads) {
      std::fputs("only some threads of a block came to a barrier\n", stderr);
      std::abort();
    }
    for (unsigned i = 0; i < threads; ++i) fibers[i].state = State::Ready;
    for (unsigned warp = 0; warp < warps; ++warp) run_warp((warp + shift) % warps * kWarp, shift);
    waiting = 0;
    for (unsigned i = 0; i < threads; ++i) waiting += fibers[i].state == State::AtBarrier;
  }
}

}  // namespace

void __syncthreads() {
  pause_as(State::AtBarrier);
}

uint64_t exchange(uint64_t bits, int lane) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.given = bits;
  fiber.source = lane;
  pause_as(State::InShuffle);
  return fiber.taken;
}

const char* run_grid(unsigned blocks, unsigned threads, size_t shared_bytes,
                     const std::function<void()>& thread) {
  if (blocks == 0 || threads == 0 || threads % kWarp != 0 || threads > kMostThreads ||
      shared_bytes > kSharedBytes) {
    return "invalid configuration";
  }
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  static unsigned launches = 0;
  if (launches++ == 0) make_fibers();
  char* const shared = reinterpret_cast<char*>(torch_phi::PHI_TARGET::shared_words);
  ASAN_POISON_MEMORY_REGION(shared, kSharedBytes);
  ASAN_UNPOISON_MEMORY_REGION(shared, shared_bytes);
  body = &thread;
  blockDim.x = threads;
  // A GPU promises no order, so each launch takes another one.
  const unsigned shift = launches * 97;
  for (unsigned block = 0; block < blocks; ++block) {
    blockIdx.x = (block + shift) % blocks;
    std::memset(shared, 0xff, shared_bytes);
    run_block(shift);
  }
  return nullptr;
}
