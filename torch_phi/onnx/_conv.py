"""The transposed convolutions as ConvTranspose."""

from collections.abc import Sequence

from onnxscript import opset20 as op

from torch_phi._options import Activation, ConvOptions
from torch_phi.onnx._graph import FLOAT, Value, integers


def conv_transpose(input: Value, weight: Value, bias: Value, options: Sequence[int]) -> Value:
    rule = ConvOptions(*options)
    rank = len(weight.shape) - 2
    strides, dilations, before, after = map(list, zip(*rule.axes(rank), strict=True))
    # Runtimes want less output padding than the stride, so whole strides become pixels of zero.
    added = [divmod(max(-cut, 0), stride) for cut, stride in zip(after, strides, strict=True)]
    zeros = [pixels for pixels, _ in added]
    out = op.ConvTranspose(
        op.Pad(input, integers(*[0] * (rank + 4), *zeros)) if any(zeros) else input,
        weight,
        bias,
        strides=strides,
        dilations=dilations,
        pads=before + [max(cut, 0) for cut in after],
        output_padding=[rest for _, rest in added],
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
