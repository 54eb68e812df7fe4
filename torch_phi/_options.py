"""The ``options`` lists of the inner operators, as the headers in ``csrc/ops`` encode them.

Stored programs hold these lists, so an entry that a list lacks is 0.
"""

from enum import IntEnum
from typing import NamedTuple

Source = IntEnum("Source", "GRID PIXELS FLOW AFFINE PROJECTIVE", start=0)
Padding = IntEnum("Padding", "CONSTANT BORDER REFLECTION CIRCULAR", start=0)
SamplingFilter = IntEnum("SamplingFilter", "NEAREST LINEAR LABEL CUBIC SPLINE")
Filter = IntEnum(
    "Filter", "NEAREST LINEAR CUBIC AREA LANCZOS COVERAGE TWO_TAP_COVERAGE SPLINE", start=0
)
Alignment = IntEnum("Alignment", "CENTRES CORNERS ORIGIN EXACT_CENTRES", start=0)
Unchanged = IntEnum("Unchanged", "RESAMPLE COPY_EACH COPY_IF_ALL", start=0)
Activation = IntEnum("Activation", "NONE RELU TANH SIGMOID", start=0)


class SamplerOptions(NamedTuple):
    source: int
    filter: int
    padding: int = 0
    align_corners: int = 0
    channels_last: int = 0
    backend: int = 0
    order_x: int = 0
    order_y: int = 0
    order_z: int = 0
    matrix_in_pixels: int = 0
    antialias: int = 0
    margin: int = 0
    width_order_x: int = 0
    width_order_y: int = 0
    width_order_z: int = 0


class ResizeOptions(NamedTuple):
    filter: int
    alignment: int = 0
    antialias: int = 0
    unchanged: int = 0
    channels_last: int = 0
    backend: int = 0
    transposed: int = 0
    margin: int = 0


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
    activation: int = 0
    channels_last: int = 0
    backend: int = 0
    stride_d: int = 0
    dilation_d: int = 0
    front: int = 0
    back: int = 0

    def axes(self, rank: int) -> list[tuple[int, int, int, int]]:
        """The stride, the dilation and the two paddings of each spatial axis."""
        return [
            (self.stride_d, self.dilation_d, self.front, self.back),
            (self.stride_h, self.dilation_h, self.top, self.bottom),
            (self.stride_w, self.dilation_w, self.left, self.right),
        ][-rank:]
