"""The transposed convolutions as ConvTranspose."""

from collections.abc import Sequence

from onnxscript import opset20 as op

from torch_phi._options import Activation, ConvOptions
from torch_phi.onnx._graph import FLOAT, Value, integers


def conv_transpose(input: Value, weight: Value, bias: Value, options: Sequence[int]) -> Value:
    rule = ConvOptions(*options)
    # Runtimes want less output padding than the stride, so whole strides become pixels of zero.
    rows, below = divmod(max(-rule.bottom, 0), rule.stride_h)
    columns, beside = divmod(max(-rule.right, 0), rule.stride_w)
    out = op.ConvTranspose(
        op.Pad(input, integers(*[0] * 6, rows, columns)) if rows or columns else input,
        weight,
        bias,
        strides=[rule.stride_h, rule.stride_w],
        dilations=[rule.dilation_h, rule.dilation_w],
        pads=[rule.top, rule.left, max(rule.bottom, 0), max(rule.right, 0)],
        output_padding=[below, beside],
        group=rule.groups,
    )
    activations = {
        Activation.RELU: op.Relu,
        Activation.TANH: op.Tanh,
        Activation.SIGMOID: op.Sigmoid,
    }
    return activations[Activation(rule.activation)](out) if rule.activation else out


def conv_transpose_measured(
    input: Value, weight: Value, bias: Value, options: Sequence[int], dtype: int
) -> tuple[Value, Value]:
    out = op.Cast(conv_transpose(op.Cast(input, to=FLOAT), weight, bias, options), to=dtype)
    return out, op.Reshape(op.ReduceMax(op.Abs(op.Cast(out, to=FLOAT))), integers(1))
