# Builds the kernels under AddressSanitizer and UBSan, as libraries that only tests load:
# the CPU kernels, and the CUDA kernels' bodies and launch plan as host code.
# Run from the project's root, with PYTHON set.

OUT := build/sanitized
TORCH_HEADERS := $(shell $(PYTHON) -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])")/include
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
FLAGS := -std=c++17 -O1 -g1 -fPIC -fvisibility=hidden -MMD -Wall -Wextra -Werror -Wno-psabi \
  -Icsrc -isystem $(TORCH_HEADERS) $(SANITIZE)
SHARED := csrc/kernels/table.cpp tests/native/install.cpp

cpu_sources := $(wildcard csrc/cpu/*.cpp csrc/cpu/*/*.cpp) csrc/ops/parallel.cpp $(SHARED)
cpu_flags := -march=native -fopenmp -DPHI_TARGET=sanitized
cuda_sources := $(wildcard csrc/cuda/*.cu) $(SHARED)
cuda_flags := -DPHI_TARGET=cuda_on_host

define library
$(OUT)/$(1).so: $$($(1)_sources:%=$(OUT)/$(1)/%.o)
	$$(CXX) -shared $$(SANITIZE) $$($(1)_flags) $$^ -Ltorch_phi -ltorch_phi -Wl,-rpath,$$(CURDIR)/torch_phi -o $$@

$(OUT)/$(1)/%.o: %
	@mkdir -p $$(@D)
	@echo "compiling $$<"
	@$$(CXX) $$(FLAGS) $$($(1)_flags) -x c++ -c $$< -o $$@

-include $$($(1)_sources:%=$(OUT)/$(1)/%.d)
endef

$(eval $(call library,cpu))
$(eval $(call library,cuda))
