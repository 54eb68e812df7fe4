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

# Set by `make host-cuda`: CPU tensors then go to the CUDA kernels, built for the host.
if host_cuda := os.environ.get("TORCH_PHI_HOST_CUDA"):
    ctypes.CDLL(host_cuda).install()


@pytest.fixture(params=["cpu", *(["cuda"] if torch.cuda.is_available() else [])], scope="session")
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
