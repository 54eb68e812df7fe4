// Our kernels, registered over torch's in its dispatcher. That is below autograd, autocast, tensor
// subclasses and tracers, so they all see torch's operators as before, and every caller is reached.
//
// They are registered at the first enable() or override(), and stay: the dispatcher's tables cannot
// be changed safely while other threads read them. When switched off, each calls torch's kernel.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <torch/library.h>

#include <functional>

#include "switching/state.h"

namespace torch_phi::switching {

// The results of a call, or the reason to leave it to torch.
struct Answer {
  Answer(Outcome reason) : outcome(reason) {}
  Answer(at::Tensor result) : results{std::move(result)} {}
  Answer(std::initializer_list<at::Tensor> several) : results(several) {}

  Outcome outcome = Outcome::Served;
  c10::SmallVector<at::Tensor, 2> results;
};

using Arguments = c10::ArrayRef<c10::IValue>;

enum class Pass { Forward, Backward };

// Where a replacement is registered. Above autograd, it brings derivatives that torch's lacks.
enum class Level { Device, Autograd, Both };

struct Replacement {
  std::string name;  // without its namespace. One that this torch lacks is skipped.
  Function function;
  Pass pass;
  std::function<Answer(Arguments)> answer;
  Level level = Level::Device;
};

std::vector<Replacement> sampling_replacements();
std::vector<Replacement> resizing_replacements();
std::vector<Replacement> vision_replacements();
void replace_convolution(torch::Library& library);

void install_replacements();

// Served, unless no kernel of ours could take this tensor.
Outcome outcome_for(const at::Tensor& tensor);

// Whatever our operators refuse goes to torch, which runs it or raises its own error.
template <class Run>
Answer attempt(const Run& run) {
  try {
    return run();
  } catch (const c10::Error&) {
    return Outcome::Unsupported;
  }
}

}  // namespace torch_phi::switching
