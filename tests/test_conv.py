"""Transposed convolution, in float and with int16 filters."""

import itertools
import math
from functools import partial

import pytest
import reference
import torch
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st
from support import (
    FLOATING,
    assert_gradients,
    assert_rounded,
    channels_last,
    laid_out,
    layouts,
    random,
    seeds,
    with_scripted,
)

import torch_phi
from torch_phi import functional as phi

pytestmark = pytest.mark.kernels
ACTIVATIONS = [None, "relu", "tanh", "sigmoid"]


@st.composite
def conv_calls(draw, dtypes, ranks=(2,)):
    draw(seeds)
    rank = draw(st.sampled_from(ranks))

    def each(low, high):
        return [draw(st.integers(low, high)) for _ in range(rank)]

    groups = draw(st.sampled_from([1, 1, 2, 5, 19]))
    most = 40 if groups < 3 else 3
    inputs, outputs = draw(st.integers(1, most)), draw(st.integers(1, most))
    size, kernel, stride = (
        each(1, [90, 13, 6][rank - 1]),
        each(1, [9, 5, 3][rank - 1]),
        each(1, [6, 3, 3][rank - 1]),
    )
    dilation = each(1, 3) if draw(st.booleans()) else [1] * rank
    extra = [draw(st.integers(0, max(s, d) - 1)) for s, d in zip(stride, dilation, strict=True)]
    padding = each(0, 3) + each(0, 3)
    for a in range(rank):
        full = (size[a] - 1) * stride[a] + dilation[a] * (kernel[a] - 1) + 1 + extra[a]
        assume(full > sum(padding[2 * a : 2 * a + 2]))
    dtype = draw(st.sampled_from(dtypes))
    tensors = [
        random((draw(st.integers(1, 3)), groups * inputs, *size), dtype),
        random((groups * inputs, outputs, *kernel), dtype) / math.sqrt(inputs),
        random((groups * outputs,), dtype),
    ]
    options = (stride, padding, extra, groups, dilation, draw(st.sampled_from(ACTIVATIONS)))
    return tensors, [draw(layouts), draw(layouts)], options


def prepare(call, device):
    (x, weight, bias), layout, options = call
    return (
        laid_out(x, layout[0], device),
        laid_out(weight, layout[1], device),
        bias.to(device),
        options,
    )


@pytest.fixture(autouse=True)
def no_tf32():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@given(call=conv_calls([torch.float32] * 3 + FLOATING), has_bias=st.booleans())
def test_native_values_match_reference(device, call, has_bias):
    x, weight, bias, options = prepare(call, device)
    inputs = (x, weight, bias if has_bias else None)
    out = phi.conv_transpose2d(*inputs, *options, backend="native")
    assert out.dtype == x.dtype
    assert_rounded(out, reference.conv_transpose2d(*inputs, *options))


@given(call=conv_calls([torch.float64]))
def test_values_and_gradients_by_default(device, call):
    *inputs, options = prepare(call, device)
    out = phi.conv_transpose2d(*inputs, *options)
    assert_rounded(out, reference.conv_transpose2d(*inputs, *options))
    assert_gradients(
        lambda *tensors: phi.conv_transpose2d(*tensors, *options),
        lambda *tensors: reference.conv_transpose2d(*tensors, *options),
        inputs,
        torch.rand_like(out),
    )


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize(
    ("shape", "outputs", "kernel", "stride", "padding", "groups"),
    [
        ((7, 128, 16, 15), 64, (4, 4), (2, 2), (1, 1, 1, 1), 1),
        ((2, 134, 19, 23), 70, (3, 3), (2, 2), (1, 0, 0, 2), 1),
        ((1, 256, 12, 24), 64, (6, 4), (3, 2), (4, 1, 3, 0), 2),
        ((1, 200, 6, 40), 37, (2, 2), (2, 2), (0, 0, 0, 0), 1),
        ((1, 6, 5, 600), 1, (9, 9), (3, 3), (4, 4, 3, 3), 1),
        ((2, 40, 50, 33), 1, (4, 4), (2, 2), (1, 1, 1, 1), 40),
        ((1, 203, 3, 2), 77, (4, 4), (2, 2), (1, 1, 1, 0), 1),
        ((13, 100, 1, 2), 45, (3, 5), (1, 1), (0, 0, 0, 0), 1),
        ((2, 77, 9, 31), 1, (5, 3), (2, 3), (1, 2, 0, 1), 77),
        ((2, 30, 9, 45), 40, (5, 5), (2, 2), (2, 1, 2, 1), 2),
        ((1, 16, 40, 50), 12, (2, 2), (2, 2), (0, 0, 0, 0), 1),
        ((1, 2, 3, 3), 2, (2, 70), (40, 1), (0, 0, 0, 0), 1),
    ],
)
def test_large_layers(device, shape, outputs, kernel, stride, padding, groups, layout):
    """The first three are Winograd's, and must be within 1e-5 of the largest output."""
    x = laid_out(torch.randn(shape), layout, device)
    weight, bias = torch.randn(shape[1], outputs, *kernel), torch.randn(groups * outputs)
    arguments = (
        x,
        weight.to(device),
        bias.to(device),
        stride,
        padding,
        (0, 0),
        groups,
        (1, 1),
        "relu",
    )
    expected = reference.conv_transpose2d(*arguments)
    for backend in ("native", "auto"):
        out = phi.conv_transpose2d(*arguments, backend=backend)
        assert_rounded(out, expected, 5e-6)
        assert out.is_contiguous() == (layout == "contiguous" or out.shape[1] == 1)


@given(call=conv_calls(FLOATING), depthwise=st.booleans())
def test_channels_last_layers(device, call, depthwise):
    x, weight, bias, (stride, padding, extra, groups, *rest) = prepare(call, device)
    if depthwise:
        weight, groups, bias = weight[:, :1], x.shape[1], random(x.shape[1:2], x.dtype).to(device)
    arguments = (channels_last(x), weight, bias, stride, padding, extra, groups, *rest)
    out = phi.conv_transpose2d(*arguments, backend="native")
    assert_rounded(out, reference.conv_transpose2d(*arguments))


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_bad_pixel_reaches_only_its_own_outputs(device, bad):
    x, weight = torch.rand(2, 128, 16, 16), torch.rand(128, 32, 4, 4) + 0.1
    x[1, 5, 6, 7] = bad
    out = phi.conv_transpose2d(x.to(device), weight.to(device), None, 2, 1, backend="native")
    expected = reference.conv_transpose2d(x, weight, None, (2, 2), [1] * 4, (0, 0), 1, (1, 1))
    torch.testing.assert_close(out.cpu(), expected.float(), equal_nan=True, rtol=1e-5, atol=0)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("activation", [None, "relu", "tanh"])
@pytest.mark.parametrize("outlier", [-1e9, 1e9, 3e3])
@pytest.mark.parametrize(("kernel", "stride"), [(2, 1), (4, 2), (3, 2)])
def test_an_outlier_reaches_only_its_own_outputs(
    device, kernel, stride, outlier, activation, layout
):
    x, weight = torch.randn(1, 64, 32, 32), torch.rand(64, 64, kernel, kernel) / 8
    x[..., 20:, :] = 0
    marks = torch.zeros(1, 1, 32, 32)
    for row, column in [(9, 13), (0, 31), (27, 4)]:
        x[0, 5, row, column], marks[0, 0, row, column] = outlier, 1
    options = ((stride, stride), [0] * 4, (0, 0), 1, (1, 1), activation)
    expected = reference.conv_transpose2d(x, weight, None, *options)
    given = (laid_out(x, layout, device), weight.to(device), None, *options)
    out = phi.conv_transpose2d(*given, backend="native").cpu()
    assert_rounded(out, expected)
    beyond = (F.conv_transpose2d(marks, torch.ones(1, 1, kernel, kernel), stride=stride) == 0)[0, 0]
    assert_rounded(out[..., beyond], expected[..., beyond])


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid"])
def test_the_error_bound_holds_where_the_activation_hides_large_sums(device, activation):
    x, weight = torch.randn(1, 64, 32, 32), torch.rand(64, 64, 2, 2) / 8
    x[:, 0], weight[0, 3] = torch.rand(32, 32).round(), -1e6
    options = ((1, 1), [0] * 4, (0, 0), 1, (1, 1), activation)
    out = phi.conv_transpose2d(x.to(device), weight.to(device), None, *options, backend="native")
    assert_rounded(out, reference.conv_transpose2d(x, weight, None, *options))


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize(("channels", "side"), [(64, 32), (3, 32), (64, 2)])
def test_an_infinite_weight_reaches_only_its_own_outputs(device, channels, side, layout):
    x, weight = torch.rand(1, channels, side, side) + 1, torch.rand(channels, channels, 2, 2)
    weight[1, 2, 0, 1] = math.inf
    out = phi.conv_transpose2d(laid_out(x, layout, device), weight.to(device), backend="native")
    expected = reference.conv_transpose2d(x, weight, None, (1, 1), [0] * 4, (0, 0), 1, (1, 1))
    torch.testing.assert_close(out.cpu(), expected.float(), rtol=1e-5, atol=0)


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_torchs_convolution_gets_strides_that_it_reads_rightly(device, order):
    x = laid_out(torch.randn(3, 195, 15, 25), "channels_last", device)
    stored = [length for _, length in sorted(zip(order, (195, 15, 1, 4), strict=True))]
    weight = torch.randn(stored, device=device).permute(order)
    options = {"stride": (4, 2), "padding": [1] * 4, "groups": 3, "dilation": (1, 1)}
    ours, exact = (
        partial(module.conv_transpose2d, bias=None, output_padding=(0, 0), **options)
        for module in (phi, reference)
    )
    out = ours(x, weight)
    assert_rounded(out, exact(x, weight))
    assert_gradients(ours, exact, [x, weight], torch.rand_like(out))


@pytest.mark.parametrize(
    ("shape", "padding", "expected"),
    [((2, 4, 1, 5), (2, 1), (2, 3, 0, 6)), ((0, 4, 0, 5), 0, (0, 3, 3, 8))],
)
def test_an_empty_output(device, shape, padding, expected):
    inputs = [
        torch.ones(each, device=device, requires_grad=True) for each in (shape, (4, 3, 4, 4), (3,))
    ]
    out = phi.conv_transpose2d(*inputs, padding=padding)
    assert out.shape == expected
    for tensor, slope in zip(inputs, torch.autograd.grad(out.sum(), inputs), strict=True):
        assert torch.equal(slope, torch.zeros_like(tensor))


@given(call=conv_calls([torch.float64]))
def test_the_geometry_given_to_aten(device, call):
    """Complex layers always go to torch's convolution."""
    x, weight, bias, options = prepare(call, device)
    out = phi.conv_transpose2d(x.cdouble(), weight.cdouble(), bias.cdouble(), *options[:-1])
    assert_rounded(out.real, reference.conv_transpose2d(x, weight, bias, *options[:-1]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("activation", ACTIVATIONS[1:])
def test_activations_are_accurate_everywhere(device, activation, dtype):
    magnitudes = torch.cat([torch.logspace(-30, 30, 601), torch.tensor([0, math.inf, math.nan])])
    x = torch.cat([magnitudes, -magnitudes]).view(1, 1, 1, -1).to(device, dtype)
    out = phi.conv_transpose2d(x, x.new_ones(1, 1, 1, 1), activation=activation, backend="native")
    expected = getattr(torch, activation)(x.double()).to(dtype)
    limits = torch.finfo(dtype)
    torch.testing.assert_close(
        out, expected, rtol=8 * limits.eps, atol=8 * limits.tiny, equal_nan=True
    )


@pytest.mark.parametrize(
    ("kernel", "stride", "dilation"), [(3, 2, 1), (4, 2, 1), (1, 3, 1), (3, 2, 2)]
)
def test_same_padding_multiplies_the_size(device, kernel, stride, dilation):
    x, weight = random((1, 2, 5, 6)).to(device), random((2, 3, kernel, kernel)).to(device)
    out = phi.conv_transpose2d(x, weight, stride=stride, padding="same", dilation=dilation)
    full = F.conv_transpose2d(
        x, weight, stride=stride, output_padding=stride - 1, dilation=dilation
    )
    cut = max(dilation * (kernel - 1) + 1 - stride, 0) // 2
    torch.testing.assert_close(out, full[..., cut : cut + 5 * stride, cut : cut + 6 * stride])


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64, torch.int64])
@pytest.mark.parametrize("shape", [(2, 4, 5), (0, 2, 4, 5)])
def test_unbatched_empty_and_other_types_follow_stock(shape, dtype):
    x, weight = (random(shape) * 9).to(dtype), (random((2, 3, 3, 3)) * 9).to(dtype)
    out = phi.conv_transpose2d(x, weight, stride=2, padding="valid")
    torch.testing.assert_close(out, F.conv_transpose2d(x, weight, stride=2), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(("inputs", "outputs"), [(0, 2), (2, 0)])
def test_an_empty_channel_axis(device, inputs, outputs):
    shapes = [(1, inputs, 3, 3), (inputs, outputs, 2, 2), (outputs,)]
    x, weight, bias = (torch.ones(shape, device=device, requires_grad=True) for shape in shapes)
    out = phi.conv_transpose2d(x, weight, bias)
    out.sum().backward()
    assert torch.equal(out, x.new_ones(1, outputs, 4, 4))
    assert not x.grad.any() and (bias.grad == 16).all()


def test_a_weight_with_ambiguous_strides_has_a_gradient(device):
    x = laid_out(random((2, 1, 3, 3), torch.float64), "cropped", device)
    weight = laid_out(random((1, 2, 1, 2), torch.float64), "reversed", device).requires_grad_()
    phi.conv_transpose2d(x, weight).sum().backward()
    torch.testing.assert_close(weight.grad, x.sum().expand_as(weight))


def test_an_edit_through_data_is_seen(device):
    layer = torch_phi.nn.ConvTranspose2d(128, 32, 4, 2, 1, bias=False, device=device)
    x = torch.rand(2, 128, 16, 16, device=device)
    before = layer(x)
    layer.weight.data *= 2
    torch.testing.assert_close(layer(x), 2 * before)


@pytest.mark.parametrize("padding", [(1,), (2, 0), (0, 1, 2, 1)])
def test_a_layer_follows_an_edit_of_its_padding(padding):
    layer, x = torch_phi.nn.ConvTranspose2d(2, 3, 4, 2), random((1, 2, 5, 6))
    layer.padding = padding
    expected = phi.conv_transpose2d(x, layer.weight, layer.bias, 2, padding, (1, 0))
    for module in with_scripted(layer):
        assert torch.equal(module(x, output_size=list(expected.shape)), expected)


def test_one_channel_expanded_to_many(device):
    x = laid_out(random((1, 16, 8, 8)), "grey", device)
    weight = channels_last(random((16, 16, 2, 2))).to(device)
    expected = reference.conv_transpose2d(x, weight, None, (2, 2), [0] * 4, (0, 0), 1, (1, 1))
    assert_rounded(phi.conv_transpose2d(x, weight, stride=2, backend="native"), expected)


def test_quantize_filter(device):
    weight = torch.tensor([-32767, 0.5, 1.5, 2.5, 100.4], device=device).view(1, 1, 1, 5)
    levels, largest = phi.quantize_filter(weight)
    assert levels.dtype == torch.int16 and levels.flatten().tolist() == [-32767, 0, 2, 2, 100]
    assert largest.dtype == torch.float32 and largest.tolist() == [32767]
    levels, largest = phi.quantize_filter(weight * 0)
    assert (levels == 32767).all() and largest.tolist() == [0]


@pytest.mark.parametrize("largest", [1e-35, 1e-42, 3e38])
def test_quantizing_over_an_extreme_range(device, largest):
    values = torch.tensor([1, 0, -0.25], device=device).view(1, 1, 1, 3) * largest
    levels, found = phi.quantize_filter(values)
    assert levels.flatten().tolist() == (values.double() * 32767 / found).round().flatten().tolist()
    one = phi.quantize_filter(values.new_ones(1, 1, 1, 1))
    out, _ = phi.conv_transpose2d_int16(values, *one, x_max=found)
    torch.testing.assert_close(out, values, rtol=1e-4, atol=1e-40)


@given(call=conv_calls([torch.float32, torch.float16]), x_max=st.sampled_from([None, 0.5, 4.0]))
def test_int16_matches_reference(device, call, x_max):
    x, weight, bias, options = prepare(call, device)
    levels, largest = phi.quantize_filter(weight)
    given_max = x_max and torch.tensor([x_max], device=device)
    out, out_max = phi.conv_transpose2d_int16(x, levels, largest, bias.float(), *options, given_max)
    assert out.dtype == x.dtype
    assert out_max.dtype == torch.float32 and out_max.tolist() == [out.abs().max().item()]
    if x_max:
        x = (x.float() * (32767 / x_max)).round().clamp(-32767, 32767).double() * x_max / 32767
    effective = levels.double() * largest.double() / 32767
    assert_rounded(out, reference.conv_transpose2d(x, effective, bias, *options))


@pytest.mark.parametrize("outputs", [32, 45])
def test_int16_maximum_of_a_winograd_layer(device, outputs):
    x, weight = torch.randn(3, 128, 15, 18), torch.randn(128, outputs, 4, 4)
    quantized = phi.quantize_filter(weight.to(device))
    out, out_max = phi.conv_transpose2d_int16(x.to(device), *quantized, stride=2, padding=3)
    assert out_max.item() == out.abs().max().item()


def test_int16_keeps_its_bits_in_torchs_convolution(device):
    """So few pixels beside so many channels-last weights go to torch on the CPU too."""
    x, weight = random((2, 256, 1, 2)), channels_last(random((256, 256, 4, 4)))
    levels, largest = phi.quantize_filter(weight.to(device))
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
        out, out_max = phi.conv_transpose2d_int16(x.to(device), levels, largest)
    effective = levels.cpu().double() * largest.item() / 32767
    assert_rounded(out, F.conv_transpose2d(x.double(), effective))
    assert out_max.item() == out.abs().max().item()


def test_int16_takes_the_zero_maximum_of_a_silent_layer(device):
    x, quantized = (
        torch.zeros(1, 1, 2, 2, device=device),
        phi.quantize_filter(torch.ones(1, 1, 1, 1, device=device)),
    )
    out, out_max = phi.conv_transpose2d_int16(x, *quantized, x_max=x.new_zeros(1))
    assert torch.equal(out, x) and out_max.item() == 0


def test_int16_has_no_gradient():
    x = torch.ones(1, 1, 2, 2, requires_grad=True)
    out, _ = phi.conv_transpose2d_int16(x, *phi.quantize_filter(torch.ones(1, 1, 1, 1)))
    with pytest.raises(RuntimeError, match="for inference"):
        out.sum().backward()
