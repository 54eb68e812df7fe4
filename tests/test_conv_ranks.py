"""Transposed convolution at every rank: its methods, its gradients, and switching to it."""

import copy
from functools import partial

import pytest
import reference
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import (
    FLOATING,
    assert_gradients,
    assert_rounded,
    channels_last,
    enabled,
    gradients,
    laid_out,
    layouts,
    operators_run,
    pickled,
    random,
    threads,
    with_scripted,
)
from test_conv import conv_calls, no_tf32, prepare  # noqa: F401

import torch_phi
from benchmarks.paths import forcing
from torch_phi import functional as phi

RANKS = (1, 2, 3)
every_rank = pytest.mark.parametrize("rank", RANKS)


def of_rank(module, x):
    return getattr(module, f"conv_transpose{x.dim() - 2}d")


@pytest.mark.kernels
@given(
    call=conv_calls([torch.float32] * 3 + FLOATING, RANKS),
    method=st.sampled_from(["direct", "columns", "panels", "depthwise", "winograd", "definition"]),
)
def test_each_method_matches_reference(device, call, method):
    x, weight, bias, (stride, padding, extra, groups, *rest) = prepare(call, device)
    if method in ("panels", "depthwise"):
        x = channels_last(x)
    if method == "depthwise":
        weight, groups, bias = weight[:, :1], x.shape[1], random(x.shape[1:2], x.dtype).to(device)
    arguments = (x, weight, bias, stride, padding, extra, groups, *rest)
    with forcing(f"convolution.method:{method}"):
        out = of_rank(phi, x)(*arguments, backend="native")
    assert_rounded(out, reference.conv_transpose(*arguments))


@pytest.mark.kernels
@given(call=conv_calls([torch.float32, torch.float64], RANKS), layout=layouts)
def test_values_and_gradients_by_default(device, call, layout):
    *inputs, (*geometry, activation) = prepare(call, device)
    # In float32 a sum near 0 could fall on the other side of a ReLU's kink.
    options = (*geometry, "tanh" if activation == "relu" else activation)
    ours = lambda *tensors: of_rank(phi, inputs[0])(*tensors, *options)  # noqa: E731
    exact = lambda *tensors: reference.conv_transpose(*tensors, *options)  # noqa: E731
    out = ours(*inputs)
    assert_rounded(out, exact(*inputs))
    assert_gradients(ours, exact, inputs, laid_out(random(out.shape, out.dtype), layout, device))


@pytest.mark.kernels
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize(
    ("shape", "outputs", "kernel", "stride", "groups"),
    [
        ((2, 130, 700), 70, 16, 8, 1),
        ((1, 40, 3001), 1, 16, 8, 1),
        ((3, 37, 1000), 1, 5, 2, 37),
        ((2, 200, 5, 7), 90, 4, 2, 1),
        ((3, 6, 40, 51), 2, 9, 3, 2),
        ((2, 35, 21, 50), 1, 4, 2, 35),
        ((1, 33, 9, 18, 20), 3, 3, 2, 1),
        ((2, 150, 4, 5, 3), 50, 3, 2, 1),
        ((1, 20, 5, 9, 33), 1, 2, 2, 20),
    ],
)
def test_layers_of_several_tiles(device, shape, outputs, kernel, stride, groups, layout):
    rank = len(shape) - 2
    inputs = [
        laid_out(random(shape), layout, device),
        random((shape[1], outputs, *[kernel] * rank)).to(device),
    ]
    options = ([stride] * rank, [1] * 2 * rank, [1] * rank, groups, [1] * rank)
    ours = lambda x, weight: of_rank(phi, x)(x, weight, None, *options)  # noqa: E731
    exact = lambda x, weight: reference.conv_transpose(x, weight, None, *options)  # noqa: E731
    upstream = torch.rand_like(ours(*inputs)) - 0.5
    for count in (1, 5):
        with threads(count):
            assert_rounded(ours(*inputs), exact(*inputs))
            assert_gradients(ours, exact, inputs, upstream)
    both = gradients(ours, inputs, upstream)
    for i, alone in enumerate([partial(ours, weight=inputs[1]), partial(ours, inputs[0])]):
        assert_rounded(gradients(alone, [inputs[i]], upstream)[0], both[i].cpu().double())


def torch_layer(rank, *arguments, **options):
    return getattr(torch.nn, f"ConvTranspose{rank}d")(*arguments, **options)


def decoder(rank):
    norm = getattr(torch.nn, f"BatchNorm{rank}d")(6)
    norm.running_mean.normal_(), norm.running_var.uniform_(0.5, 2)
    return torch.nn.Sequential(torch_layer(rank, 4, 6, 3, 2, 1, 1), norm, torch.nn.ReLU()).eval()


@every_rank
def test_a_module_follows_torchs(rank):
    stock, x = torch_layer(rank, 4, 6, 3, 2, 1, groups=2), random((2, 4, *[5] * rank))
    ours = getattr(torch_phi.nn, type(stock).__name__)(4, 6, 3, 2, 1, groups=2, activation="tanh")
    ours.load_state_dict(stock.state_dict())
    assert isinstance(ours, type(stock))
    for module in [*with_scripted(ours), pickled(ours)]:
        torch.testing.assert_close(module(x[0]), stock(x[0]).tanh())
        torch.testing.assert_close(module(x, [10] * rank), stock(x, [10] * rank).tanh())
    same = type(ours)(4, 6, 5, 3, "same")
    assert same(x).shape == (2, 6, *[15] * rank)


@every_rank
@pytest.mark.parametrize("weight_layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("batch", [1, 3])
def test_switched_layers_give_stocks_values_and_strides(rank, batch, layout, weight_layout):
    stock, x = torch_layer(rank, 8, 6, 4, 2, 1), laid_out(random((batch, 8, *[7] * rank)), layout)
    stock.weight.data = laid_out(stock.weight.data, weight_layout)
    upstream = torch.rand_like(stock(x))

    def step(layer):
        leaf = x.detach().requires_grad_()
        out = layer(leaf)
        return out, *torch.autograd.grad(out, [leaf, *layer.parameters()], upstream)

    expected = step(stock)
    torch_phi.usage(reset=True)
    with enabled():
        switched = step(stock)
        assert not [name for name in operators_run(lambda: step(stock)) if "mkldnn" in name]
    assert torch_phi.usage()[f"conv_transpose{rank}d"].left == 0
    for results in (switched, step(torch_phi.convert(copy.deepcopy(stock)))):
        torch.testing.assert_close(results, expected, rtol=1e-4, atol=1e-3)
        assert [each.stride() for each in results] == [each.stride() for each in expected]


@every_rank
def test_fuse_merges_a_layer_with_its_norm_and_activation(rank):
    model, x = decoder(rank), random((2, 4, *[9] * rank))
    program = torch_phi.fuse(torch.export.export(model, (x,)))
    for fused in (torch_phi.fuse(model), program.module()):
        torch.testing.assert_close(fused(x), model(x))
        names = operators_run(partial(fused, x))
        assert "phi::_conv_transpose_merged" in names and "aten::relu" not in names


def test_a_volume_that_torch_would_not_give_to_onednn_keeps_torchs_layout():
    stock = torch.nn.ConvTranspose3d(4, 4, 2, 1, dilation=2, output_padding=1)
    x = channels_last(random((2, 4, 5, 5, 5)))
    expected = stock(x).stride()
    assert torch_phi.convert(stock)(x).stride() == expected


def test_a_gradient_of_zeros_that_has_no_memory():
    x = random((2, 4, 5, 5)).requires_grad_()
    torch_phi.nn.ConvTranspose2d(4, 3, 3)(x).sgn().sum().backward()
    assert not x.grad.any()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_gradients_of_a_dilated_16_bit_layer(dtype):
    """torch's gradient of this weight is sometimes wrong."""
    inputs = [channels_last(random((2, 16, 2, 1, 1), dtype)), random((16, 17, 2, 1, 3), dtype)]
    options = (None, (1, 1, 3), (0, 0, 0, 0, 1, 1), (0, 0, 1), 1, (1, 2, 1))
    ours = lambda x, weight: phi.conv_transpose3d(x, weight, *options)  # noqa: E731
    exact = lambda x, weight: reference.conv_transpose(x, weight, *options)  # noqa: E731
    assert_gradients(ours, exact, inputs, torch.rand_like(ours(*inputs)))


def test_a_norm_is_not_merged_where_it_runs_along_a_signal():
    model, x = decoder(1), random((4, 3))
    torch.testing.assert_close(torch_phi.fuse(model)(x), model(x))


@every_rank
def test_bad_arguments_name_their_rank(rank):
    x, weight = torch.ones(1, 2, *[3] * rank), torch.ones(2, 2, *[2] * rank)
    for arguments, options, message in [
        ((x, weight[..., None]), {}, "weight must have shape"),
        ((x[..., None], weight), {}, "input must have shape"),
        ((x, weight), {"stride": [1] * 4}, "stride must be one number or"),
        ((x, weight), {"padding": [0] * 5}, "padding must be one number"),
    ]:
        with pytest.raises(RuntimeError, match=f"conv_transpose{rank}d: {message}"):
            of_rank(phi, x)(*arguments, **options)
        with pytest.raises(RuntimeError):
            of_rank(F, x)(*arguments, **options)
