# Every target sets up .venv and builds what it needs, except the gpu- ones, which work offline.
# TORCH picks the torch for a new .venv, as in `make test TORCH=torch==2.13.0`. VENV names another.

PYTHON ?= python3
TORCH ?= torch torchvision
VENV ?= $(CURDIR)/.venv
RUN := PATH="$(VENV)/bin:$$PATH"
export MAX_JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
PIP := $(RUN) python -m pip install -q
# Two processes of tests share the cores, so waiting threads must not spin.
PYTEST := OMP_WAIT_POLICY=passive $(RUN) python -m pytest -q
CXX_FILES = $(shell find csrc examples tests -name '*.cpp' -o -name '*.h' -o -name '*.cu' -o -name '*.cl')

.PHONY: demo train test sanitize test-clang test-arm lint format bench sweep gpu-check gpu-build gpu-test gpu-bench build

demo: build $(VENV)/.demo
	@$(RUN) python examples/demo.py $(if $(IMAGE),"$(IMAGE)")

train: build $(VENV)/.demo
	@$(RUN) python examples/train_transformer.py $(if $(IMAGE),"$(IMAGE)")

# The later runs are of the kernels that CPUs with narrower vectors get.
test: build $(VENV)/.test
	$(PYTEST) -n 2
	ATEN_CPU_CAPABILITY=avx2 $(PYTEST) -n 2 -m kernels
	ATEN_CPU_CAPABILITY=default $(PYTEST) -n 2 -m kernels

KERNELS := build/test-kernels
BUILD_KERNELS = $(MAKE) -j$(MAX_JOBS) -f tests/native/Makefile PYTHON=$(VENV)/bin/python

sanitize: sanitize-cpu sanitize-portable sanitize-cuda

# libstdc++ is preloaded too, or AddressSanitizer cannot follow C++ exceptions.
sanitize-%: build $(VENV)/.test
	$(BUILD_KERNELS) $(KERNELS)/$*.so
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0 TORCH_PHI_TEST_KERNELS=$(KERNELS)/$*.so \
	  $(PYTEST) -n 2 -m kernels --capture=sys

# Needs clang++-19, or another in CLANG.
test-clang: build $(VENV)/.test
	$(BUILD_KERNELS) $(KERNELS)/clang.so
	TORCH_PHI_TEST_KERNELS=$(KERNELS)/clang.so $(PYTEST) -n 2 -m kernels

# Needs aarch64-linux-gnu-g++ and qemu-aarch64.
test-arm: build $(VENV)/.test
	$(BUILD_KERNELS) $(KERNELS)/remote.so $(KERNELS)/arm-server
	TORCH_PHI_TEST_KERNELS=$(KERNELS)/remote.so \
	  TORCH_PHI_TEST_SERVER="qemu-aarch64 $(KERNELS)/arm-server" $(PYTEST) -n 2 -m kernels

lint: $(VENV)/.lint
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	@$(RUN) clang-format --dry-run --Werror $(CXX_FILES)

format: $(VENV)/.lint
	$(RUN) ruff check --fix-only .
	$(RUN) ruff format .
	@$(RUN) clang-format -i $(CXX_FILES)

bench: build $(VENV)/.bench
	@$(RUN) python -m benchmarks $(ARGS)

sweep: build $(VENV)/.bench
	@$(RUN) python -m benchmarks.sweep $(ARGS)

GPU_PATH = PYTHONPATH=$(CURDIR)$${PYTHONPATH:+:$$PYTHONPATH}
GPU_PYTHON = $(GPU_PATH) $(PYTHON)
gpu-check: gpu-test gpu-bench gpu-memcheck gpu-racecheck

gpu-build:
	$(PYTHON) -c "import torch; assert torch.cuda.is_available(), 'this needs a GPU'"
	TORCH_PHI_CUDA=1 $(PYTHON) setup.py -q build_ext --inplace

gpu-test: gpu-build
	$(GPU_PYTHON) -m pytest -q -rs -k "cuda or gpu" $$($(PYTHON) -c "import xdist; print('-n 8')" 2>/dev/null)

gpu-bench: gpu-build
	$(GPU_PYTHON) -m benchmarks.gpu

gpu-memcheck gpu-racecheck: gpu-%: gpu-build
	PYTORCH_NO_CUDA_MEMORY_CACHING=1 TORCH_PHI_EXAMPLES=15 $(GPU_PATH) \
	  compute-sanitizer --tool $* --error-exitcode 1 --kernel-name kns=torch_phi \
	  $(PYTHON) -m pytest -q -m kernels -k "cuda and (reference or transpose or copies_any_type or forced)"

build: $(VENV)/.installed
	@mkdir -p build
	@$(RUN) python setup.py build_ext --inplace > build/log 2>&1 || { cat build/log; exit 1; }

$(VENV)/.base: pyproject.toml
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(PIP) "pip>=25.1"
	$(PIP) $(TORCH) --group build
	@touch $@

# Without isolation, so that this build and later ones share their object files.
$(VENV)/.installed: $(VENV)/.base
	@echo "Compiling torch_phi, which takes a few minutes."
	$(PIP) --no-build-isolation --editable .
	@touch $@

$(VENV)/.%: $(VENV)/.base
	$(PIP) --group $*
	@touch $@

.PRECIOUS: $(VENV)/.%
