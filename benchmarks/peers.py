"""ONNX Runtime, OpenVINO and OpenCV, each set up to run one operator as fast as it can."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import cykooz_resizer as fir
import numpy as np
import onnx
import onnxruntime
import openvino
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from benchmarks.case import Run


def runtimes(
    nodes: list[onnx.NodeProto], inputs: dict[str, Tensor], constants: dict[str, Tensor]
) -> dict[str, Run]:
    """The runtimes that can run a graph whose result is named "out". They take planar float32."""
    if not all(x.is_contiguous() and x.dtype == torch.float32 for x in inputs.values()):
        return {}
    feed = {name: tensor.numpy() for name, tensor in inputs.items()}
    float32 = onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        nodes,
        "case",
        [helper.make_tensor_value_info(name, float32, x.shape) for name, x in feed.items()],
        [helper.make_tensor_value_info("out", float32, None)],
        [numpy_helper.from_array(tensor.numpy(), name) for name, tensor in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    found = {}
    for name, prepare in (("ORT", onnx_runtime), ("OpenVINO", open_vino)):
        with contextlib.suppress(Exception):  # each has its own errors for what it lacks
            found[name] = prepare(model.SerializeToString(), feed)
    return found


def onnx_runtime(model: bytes, feed: dict[str, Any]) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4
    # Otherwise its threads keep spinning through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, options)
    return lambda: session.run(None, feed)[0]


def open_vino(model: bytes, feed: dict[str, Any]) -> Run:
    core = openvino.Core()
    settings = {
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return lambda: request.infer(feed, share_inputs=True, share_outputs=True)[0]


def opencv(images: Tensor, size: list[int], call: Callable[[int, Any, Any], Any]) -> dict[str, Run]:
    """Runs call(n, source, target) on each image of a channels-last batch, as OpenCV's users do."""
    pixels = images.movedim(1, -1)
    usable = images.dim() == 4 and images.shape[1] <= 4 and pixels.is_contiguous()
    if not usable or images.dtype not in (torch.float32, torch.uint8):
        return {}
    cv2.setNumThreads(torch.get_num_threads())
    sources = pixels.numpy()
    targets = np.empty((len(sources), *size, sources.shape[-1]), sources.dtype)
    result = targets.transpose(0, 3, 1, 2)

    def run() -> Any:
        for n, source in enumerate(sources):
            call(n, source, targets[n])
        return result

    return {"OpenCV": run}


def fast_image_resize(
    images: Tensor, size: list[int], mode: str, antialias: bool
) -> dict[str, Run]:
    """For a single 8-bit photo. It keeps its own output, whose reading is not timed."""
    pixels = images.movedim(1, -1)
    kinds = {1: fir.PixelType.U8, 3: fir.PixelType.U8x3, 4: fir.PixelType.U8x4}
    filters = {
        "bilinear": fir.FilterType.bilinear,
        "bicubic": fir.FilterType.catmull_rom,
        "lanczos": fir.FilterType.lanczos3,
    }
    usable = images.dtype == torch.uint8 and images.dim() == 4 and len(images) == 1
    if not (usable and pixels.is_contiguous() and images.shape[1] in kinds and mode in filters):
        return {}
    _, height, width, channels = pixels.shape
    if not antialias and (size[0] < height or size[1] < width):  # it always antialiases
        return {}
    source = fir.ImageData(width, height, kinds[channels], pixels.numpy().tobytes())
    target = fir.ImageData(size[1], size[0], kinds[channels])
    pool = fir.ResizerThreadPool(torch.get_num_threads())
    options = fir.ResizeOptions(
        fir.ResizeAlg.convolution(filters[mode]), use_alpha=False, thread_pool=pool
    )
    resize = partial(fir.Resizer().resize, source, target, options)
    resize()
    levels = np.frombuffer(target.get_buffer(), np.uint8).copy()
    result = levels.reshape(1, *size, channels).transpose(0, 3, 1, 2)

    def run() -> Any:
        resize()
        return result

    return {"fast_image_resize": run}
