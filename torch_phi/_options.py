"""The ``options`` lists of the inner operators, as the headers in ``csrc/ops`` encode them."""

from enum import IntEnum
from typing import NamedTuple

Source = IntEnum("Source", "GRID PIXELS FLOW AFFINE", start=0)
Padding = IntEnum("Padding", "CONSTANT BORDER REFLECTION CIRCULAR", start=0)
Filter = IntEnum("Filter", "NEAREST LINEAR CUBIC AREA LANCZOS COVERAGE", start=0)
Alignment = IntEnum("Alignment", "CENTRES CORNERS ORIGIN EXACT_CENTRES", start=0)
Unchanged = IntEnum("Unchanged", "RESAMPLE COPY_EACH COPY_IF_ALL", start=0)
Activation = IntEnum("Activation", "NONE RELU TANH SIGMOID", start=0)


class SamplerOptions(NamedTuple):
    source: int
    taps: int
    padding: int
    align_corners: int
    channels_last: int
    backend: int
    order_x: int
    order_y: int
    order_z: int


class ResizeOptions(NamedTuple):
    filter: int
    alignment: int
    antialias: int
    unchanged: int
    channels_last: int
    backend: int = 0
    transposed: int = 0


class ConvOptions(NamedTuple):
    stride_h: int
    stride_w: int
    dilation_h: int
    dilation_w: int
    top: int
    left: int
    bottom: int
    right: int
    groups: int
    activation: int
    channels_last: int
    backend: int
