import ctypes
import os

import pytest
import torch
from hypothesis import HealthCheck, settings

import torch_phi  # noqa: F401

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("TORCH_PHI_EXAMPLES", "150")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Set by the Makefile: CPU tensors then go to one of the builds in tests/native.
if library := os.environ.get("TORCH_PHI_TEST_KERNELS"):
    ctypes.CDLL(library).install()
    assert torch.ops.phi._build_info()["cpu"] not in ("baseline", "avx2", "avx512")


@pytest.fixture(params=["cpu", *(["cuda"] if torch.cuda.is_available() else [])], scope="session")
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
