// A table of kernels that passes each job to the program in TORCH_PHI_TEST_SERVER.
#include <mutex>
#include <stdexcept>

#include "cpu/parallel.h"
#include "kernels/conv_gather.h"
#include "remote.h"

namespace torch_phi::remote {
namespace {

class Server {
 public:
  Server() {
    int down[2], up[2];
    if (pipe(down) != 0 || pipe(up) != 0) throw std::runtime_error("no pipes for the server");
    const char* command = std::getenv("TORCH_PHI_TEST_SERVER");
    if (fork() == 0) {
      dup2(down[0], STDIN_FILENO), dup2(up[1], STDOUT_FILENO);
      close(down[1]), close(up[0]);
      execl("/bin/sh", "sh", "-c", command, nullptr);
      _exit(1);
    }
    close(down[0]), close(up[1]);
    to_ = down[1], from_ = up[0];
  }

  bool run(Call call) {
    const std::lock_guard lock(mutex_);
    call.threads = thread_count();
    const std::vector<Memory> memory = memory_of(call);
    bool is_alive = transfer(write, to_, &call, sizeof call), answer = false;
    for (const Memory& each : memory) is_alive &= transfer(write, to_, *each.pointer, each.bytes);
    for (const Memory& each : memory) {
      if (each.is_result) is_alive &= transfer(read, from_, *each.pointer, each.bytes);
    }
    if (!(is_alive && transfer(read, from_, &answer, 1))) throw std::runtime_error("server died");
    return answer;
  }

 private:
  std::mutex mutex_;
  int to_, from_;
};

template <class Job>
bool send(Entry entry, Job Call::* member, const Job& job, const SamplingGradients& gradients = {},
          const SumsGradients& of_sums = {}) {
  static Server server;
  Call call{};
  call.entry = entry;
  call.*member = job;
  call.gradients = gradients;
  call.of_sums = of_sums;
  return server.run(call);
}

template <Entry Which, auto Member>
constexpr auto kSend = [](const auto& job, Runtime&) { send(Which, Member, job); };

}  // namespace

extern const Kernels kKernels = {
    "remote",
    kSend<Entry::Sample, &Call::sampling>,
    kSend<Entry::SampleNearest, &Call::sampling>,
    kSend<Entry::Scatter, &Call::sampling>,
    [](const Sampling& job, const View& gradient, Runtime&) {
      send(Entry::CoordsGradient, &Call::sampling, job, {{}, gradient});
    },
    [](const Sampling& job, const SamplingGradients& gradients, Runtime&) {
      send(Entry::SampleBackward, &Call::sampling, job, gradients);
    },
    kSend<Entry::Grid, &Call::grid>,
    kSend<Entry::ThetaGradient, &Call::grid>,
    kSend<Entry::Resize, &Call::resize>,
    kSend<Entry::ResizeNearest, &Call::resize>,
    kSend<Entry::Conv, &Call::conv>,
    [](const ConvTranspose& job) { return send(Entry::ConvBeatsLibrary, &Call::conv, job); },
    sum_type,
    [](const ConvBackward& job, Runtime&) {
      return send(Entry::ConvGradients, &Call::backward, job);
    },
    kSend<Entry::Sums, &Call::sums>,
    [](const SampleSums& job, const SumsGradients& gradients, Runtime&) {
      send(Entry::SumsBackward, &Call::sums, job, {}, gradients);
    },
    [](const DeformConv& job, Runtime&) { return send(Entry::Deform, &Call::deform, job); },
    kSend<Entry::ResizeArgmax, &Call::resize>,
    kSend<Entry::SampleLabels, &Call::sampling>,
    kSend<Entry::SampleAntialiased, &Call::sampling>,
    kSend<Entry::ScatterAntialiased, &Call::sampling>,
    kSend<Entry::SplineFilter, &Call::lines>,
};

}  // namespace torch_phi::remote
