# Other builds of the kernels, which only tests load. Run from the project's root, with PYTHON set.

OUT := build/test-kernels
CLANG ?= clang++-19
ARM_CXX ?= aarch64-linux-gnu-g++
TORCH_HEADERS := $(shell $(PYTHON) -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])")/include
FLAGS := -std=c++17 -fPIC -fvisibility=hidden -MMD -MP -Wall -Wextra -Werror -Wno-psabi -Icsrc -isystem $(TORCH_HEADERS)
SANITIZED := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
OPTIMIZED := -O2 -ffp-contract=fast
CPU := $(wildcard csrc/cpu/*.cpp csrc/cpu/*/*.cpp) csrc/kernels/table.cpp
INSTALL := tests/native/install.cpp
LIBRARY := -shared -Ltorch_phi -ltorch_phi -Wl,-rpath,$(CURDIR)/torch_phi

# For this CPU. GCC 12 takes the undefined operands of its own AVX-512 intrinsics for mistakes.
cpu_sources := $(CPU) $(INSTALL)
cpu_compile := $(CXX) $(SANITIZED) -march=native -Wno-uninitialized -Wno-maybe-uninitialized

portable_sources := $(CPU) $(INSTALL)
portable_compile := $(CXX) $(SANITIZED) -DPHI_PORTABLE_BYTES=16

# The CUDA kernels and their launch plans, as host code. Packs are read through other types.
cuda_sources := $(wildcard csrc/cuda/*/*.cu) csrc/kernels/table.cpp tests/native/cuda_on_host.cpp $(INSTALL)
cuda_compile := $(CXX) $(SANITIZED) -fno-strict-aliasing -fcf-protection=none -include tests/native/cuda_on_host.h

clang_sources := $(CPU) $(INSTALL)
clang_compile := $(CLANG) $(OPTIMIZED) -march=native -Wno-pass-failed

remote_sources := tests/native/remote_client.cpp $(INSTALL)
remote_compile := $(CXX) $(OPTIMIZED)

arm_sources := $(CPU) tests/native/remote_server.cpp
arm_compile := $(ARM_CXX) $(OPTIMIZED)

# $(1) names the build, $(2) its namespace and $(3) its file. $(4) is how that is linked.
define build
$(OUT)/$(3): $$($(1)_sources:%=$(OUT)/$(1)/%.o)
	$$($(1)_compile) $$^ $(4) -o $$@

$(OUT)/$(1)/%.o: %
	@mkdir -p $$(@D)
	@echo "compiling $$< for $(1)"
	@$$($(1)_compile) $$(FLAGS) -DPHI_TARGET=$(2) -x c++ -c $$< -o $$@

-include $$($(1)_sources:%=$(OUT)/$(1)/%.d)
endef

$(eval $(call build,cpu,sanitized,cpu.so,$$(LIBRARY)))
$(eval $(call build,portable,portable,portable.so,$$(LIBRARY)))
$(eval $(call build,cuda,cuda_on_host,cuda.so,$$(LIBRARY)))
$(eval $(call build,clang,by_clang,clang.so,$$(LIBRARY)))
$(eval $(call build,remote,remote,remote.so,$$(LIBRARY)))
$(eval $(call build,arm,neon,arm-server,-static))
