// Runs an AOTInductor package that uses torch_phi, with no Python, on a tensor of ones.
//
//     run_package libtorch_phi.so model.pt2 1 3 224 224
#include <ATen/ops/ones.h>
#include <dlfcn.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <iostream>

int main(int count, char** arguments) {
  if (count < 4) {
    std::cerr << "usage: " << arguments[0] << " LIBRARY MODEL SIZE...\n";
    return 2;
  }
  // Loading the library registers the phi:: operators.
  if (dlopen(arguments[1], RTLD_NOW) == nullptr) {
    std::cerr << dlerror() << "\n";
    return 1;
  }
  std::vector<int64_t> shape;
  for (int i = 3; i < count; ++i) shape.push_back(std::stoll(arguments[i]));
  torch::inductor::AOTIModelPackageLoader model(arguments[2]);
  const at::Tensor out = model.run({at::ones(shape)})[0];
  std::cout << "shape " << out.sizes() << ", sum " << out.sum().item<double>() << "\n";
}
