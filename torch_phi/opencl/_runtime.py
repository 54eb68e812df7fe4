"""OpenCL devices, and one launch of the sampler on images that fit them."""

import functools
import importlib
import threading
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

LANES = 4
DRIVER_HINT = (
    "install your GPU's OpenCL driver. For the CPU, install your system's PoCL package, "
    "or on a CPU from before 2022: pip install pocl-binary-distribution"
)


def pyopencl() -> Any:
    try:
        return importlib.import_module("pyopencl")
    except ImportError as error:
        raise ImportError("torch_phi.opencl needs pyopencl: pip install pyopencl") from error


@functools.cache
def devices() -> tuple[Any, ...]:
    """The ``pyopencl.Device`` objects that support images, GPUs first.

    >>> all(device.image_support for device in devices())
    True
    """
    cl = pyopencl()
    try:
        found = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error as error:
        raise RuntimeError(f"there is no OpenCL platform: {DRIVER_HINT}") from error
    usable = [device for device in found if device.image_support]
    if not usable:
        raise RuntimeError(f"no OpenCL device supports images: {DRIVER_HINT}")
    return tuple(sorted(usable, key=lambda device: not device.type & cl.device_type.GPU))


def to_texels(tensor: Tensor) -> Tensor:
    """[N, C, H, W] as [N * H, W * ceil(C / 4), 4]."""
    padded = F.pad(tensor, (0, 0, 0, 0, 0, -tensor.shape[1] % LANES))
    blocks = padded.unflatten(1, (-1, LANES)).permute(0, 3, 1, 4, 2)
    return blocks.contiguous().flatten(2, 3).flatten(0, 1)


class Sampler:
    """The compiled program of one device."""

    def __init__(self, device: Any) -> None:
        cl = self.cl = pyopencl()
        self.name: str = device.name
        self.max_width: int = device.image2d_max_width
        self.max_height: int = device.image2d_max_height
        self.max_texels: int = device.max_mem_alloc_size // (LANES * 4)
        self.context = cl.Context([device])
        self.queue = cl.CommandQueue(self.context)
        source = Path(__file__).with_name("grid_sample.cl").read_text()
        self.kernel = cl.Program(self.context, source).build().grid_sample
        self.kernel.set_scalar_arg_dtypes([None] * 3 + ["int32"] * 7)
        self.lock = threading.Lock()  # a kernel object holds its arguments

    def image(self, texels: Tensor, flags: int) -> Any:
        cl = self.cl
        kind = (
            cl.channel_type.FLOAT if texels.dtype == torch.float32 else cl.channel_type.HALF_FLOAT
        )
        layout = cl.ImageFormat(cl.channel_order.RGBA, kind)
        host = texels.numpy() if flags & cl.mem_flags.COPY_HOST_PTR else None
        return cl.create_image(self.context, flags, layout, texels.shape[1::-1], hostbuf=host)

    def upload(self, tensor: Tensor) -> Any:
        flags = self.cl.mem_flags
        return self.image(to_texels(tensor), flags.READ_ONLY | flags.COPY_HOST_PTR)

    def sample(
        self, source: Any, size: tuple[int, int], grid: Tensor, options: list[int], out: Tensor
    ) -> None:
        """Fills `out` from `source`, an uploaded image whose planes are `size` = (H, W)."""
        batch, channels, height, width = out.shape
        blocks = -(-channels // LANES)
        texels = out.new_empty(batch * height, blocks * width, LANES)
        points, target = self.upload(grid), self.image(texels, self.cl.mem_flags.WRITE_ONLY)
        items = (blocks * width, -(-height // LANES), batch)
        with self.lock:
            sizes = (size[1], size[0], width, height)
            self.kernel(self.queue, items, None, source, points, target, *sizes, *options)
        self.cl.enqueue_copy(self.queue, texels.numpy(), target, origin=(0, 0), region=target.shape)
        planes = texels.view(batch, height, blocks, width, LANES).permute(0, 2, 4, 1, 3)
        out.copy_(planes.flatten(1, 2)[:, :channels])


@functools.cache
def sampler_on(device: Any) -> Sampler:
    return Sampler(device)
