"""Deformable attention, roi_align, deformable convolution and resize_argmax."""

import math
from functools import partial

import pytest
import reference
import reference_fused as exact
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import (
    FLOATING,
    WILD,
    assert_gradients,
    assert_rounded,
    channel_counts,
    gradients,
    laid_out,
    layouts,
    random,
    seeds,
    threads,
)

from torch_phi import functional as phi

pytestmark = pytest.mark.kernels
dtypes = st.sampled_from([torch.float32] * 2 + FLOATING)
sides = st.sampled_from([1, 2, 3, 7, 20, 37])
few = st.integers(1, 3)
wide_channels = channel_counts | st.sampled_from([32, 64, 83])


def off_the_kinks(shape, reach):
    """Numbers within `reach` of 0 that every type holds, and that are never whole."""
    return (torch.randint(-4 * reach, 4 * reach, shape) + 0.5) / 4


def attention_inputs(shapes, batch=2, queries=9, heads=2, channels=5, points=3):
    value = random((batch, sum(map(math.prod, shapes)), heads, channels))
    shape = (batch, queries, heads, len(shapes), points)
    # An odd number of 128ths is a pixel's centre only in a level of 64 or more.
    return [value, (2 * torch.randint(-16, 80, (*shape, 2)) + 1) / 128, random(shape)]


def with_shapes(function, shapes):
    return lambda value, *points: function(value, shapes, *points)


@given(
    st.lists(st.tuples(sides, sides), min_size=1, max_size=4),
    st.tuples(few, st.sampled_from([1, 5, 70]), few, wide_channels, st.sampled_from([1, 3, 4, 8])),
    dtypes,
    st.tuples(layouts, layouts, layouts),
    st.booleans(),
    seeds,
)
def test_attention_matches_reference(device, shapes, counts, dtype, strides, as_tensor, _):
    inputs = attention_inputs(shapes, *counts)
    inputs = [laid_out(x.to(dtype), each, device) for x, each in zip(inputs, strides, strict=True)]
    given_shapes = torch.tensor(shapes, device=device) if as_tensor else shapes
    ours = with_shapes(phi.deformable_attention, given_shapes)
    expected = with_shapes(exact.deformable_attention, shapes)
    out = ours(*inputs)
    assert out.dtype == dtype and out.is_contiguous()
    assert_rounded(out, expected(*inputs))
    assert_gradients(ours, expected, inputs, laid_out(random(out.shape, dtype), strides[0], device))


def some_boxes(count, images, height, width):
    """Some leave the image, and some are inside out. No sample lies on an edge of a rule."""
    corners = (torch.rand(count, 4, dtype=torch.float64) * 1.6 - 0.3) * torch.tensor(
        [width, height] * 2
    )
    ordered = corners.view(count, 2, 2).sort(1).values.view(count, 4)
    corners = torch.where(torch.rand(count, 1) < 0.8, ordered, corners)
    return torch.cat([torch.randint(images, (count, 1)), corners], 1)


@given(
    st.tuples(few, channel_counts, sides, sides),
    st.sampled_from([1, 2, 9]),
    st.sampled_from([(1, 1), (2, 5), (7, 7), (19, 17)]),
    st.tuples(st.sampled_from([1.0, 0.25, 0.3]), st.sampled_from([-1, 0, 1, 2, 5]), st.booleans()),
    dtypes,
    st.tuples(layouts, layouts),
    seeds,
)
def test_roi_align_matches_reference(device, shape, count, bins, rule, dtype, strides, _):
    x = laid_out(random(shape, dtype), strides[0], device)
    boxes = some_boxes(count, shape[0], shape[2] / rule[0], shape[3] / rule[0])
    boxes = boxes.to(device, torch.promote_types(dtype, torch.float32))
    ours, expected = (lambda x, m=m: m.roi_align(x, boxes, bins, *rule) for m in (phi, exact))
    out = ours(x)
    assert out.dtype == dtype and out.is_contiguous()
    assert_rounded(out, expected(x), 2e-5)
    upstream = laid_out(random(out.shape, dtype), strides[1], device)
    assert_gradients(ours, expected, [x], upstream, 2e-5)


def deform_inputs(shape, outputs, kernel, geometry, groups=1, offset_groups=1):
    spare = [
        n + 2 * p - d * (k - 1) - 1
        for n, k, p, d in zip(shape[2:], kernel, *geometry[1:], strict=True)
    ]
    size = [each // stride + 1 for each, stride in zip(spare, geometry[0], strict=True)]
    taps = offset_groups * math.prod(kernel)
    return [
        random(shape),
        off_the_kinks((shape[0], 2 * taps, *size), 3),
        random((outputs, shape[1] // groups, *kernel)),
        random((outputs,)),
        random((shape[0], taps, *size)),
    ]


def deform(geometry, x, offset, weight, bias=None, mask=None):
    return phi.deform_conv2d(x, offset, weight, bias, *geometry, mask)


def exact_deform(geometry, x, offset, weight, bias=None, mask=None):
    return exact.deform_conv2d(x, offset, weight, bias, mask, *geometry)


@given(
    st.tuples(few, st.sampled_from([1, 3, 8, 20]), st.integers(5, 14), st.integers(5, 14)),
    st.sampled_from([1, 5, 16, 70]),
    st.tuples(few, few),
    st.tuples(*(st.tuples(each, each) for each in (few, st.integers(0, 2), st.integers(1, 2)))),
    st.sampled_from([(1, 1), (1, 2), (2, 1), (2, 3)]),
    st.sampled_from([3, 4, 5]),
    dtypes,
    layouts,
    seeds,
)
def test_deform_conv_matches_reference(
    device, shape, outputs, kernel, geometry, groups, operands, dtype, layout, _
):
    shape = (shape[0], shape[1] * math.prod(groups), *shape[2:])
    inputs = deform_inputs(shape, outputs * groups[0], kernel, geometry, *groups)[:operands]
    inputs = [laid_out(x.to(dtype), layout if x.dim() > 1 else "sliced", device) for x in inputs]
    ours, expected = partial(deform, geometry), partial(exact_deform, geometry)
    out = ours(*inputs)
    assert out.dtype == dtype and out.is_contiguous()
    # A GPU rounds the samples to 16 bits for the product.
    slack = 2e-5 if device == "cpu" else max(4 * torch.finfo(dtype).eps, 2e-5)
    assert_rounded(out, expected(*inputs), slack)
    assert_gradients(ours, expected, inputs, random(out.shape, dtype).to(device), slack)


@pytest.mark.parametrize("shape", [(1, 40, 75, 70), (9, 40, 30, 25)])
def test_a_deform_conv_of_several_bands(device, shape):
    geometry = ((1, 1), (1, 1), (1, 1))
    inputs = [x.to(device) for x in deform_inputs(shape, 3, (3, 3), geometry, 1, 2)]
    ours, expected = partial(deform, geometry), partial(exact_deform, geometry)
    assert_rounded(ours(*inputs), expected(*inputs))
    assert_gradients(ours, expected, inputs, random((shape[0], 3, *shape[2:])).to(device))


@given(st.data(), few, few, channel_counts, dtypes, layouts, st.booleans(), seeds)
def test_argmax_matches_reference(device, data, rank, batch, classes, dtype, layout, aligned, _):
    lengths = st.lists(sides | st.just(70 if rank < 3 else 9), min_size=rank, max_size=rank)
    x = laid_out(random((batch, classes, *data.draw(lengths)), dtype), layout, device)
    size, mode = data.draw(lengths), ["linear", "bilinear", "trilinear"][rank - 1]
    labels = phi.resize_argmax(x, size, mode, aligned)
    assert labels.dtype == torch.int64 and labels.shape == (batch, *size)
    scores = reference.interpolate(x, size, None, mode, aligned)
    shortfall = scores.amax(1) - scores.gather(1, labels.cpu()[:, None])[:, 0]
    assert shortfall.max() <= max(torch.finfo(dtype).eps, 1e-12 if dtype == torch.double else 2e-6)


@pytest.mark.parametrize("dtype", [*FLOATING, torch.uint8])
def test_argmax_breaks_ties_and_takes_nan_as_torch_does(device, dtype):
    x = torch.randint(3, (2, 7, 9, 11)).to(device, dtype)
    if dtype.is_floating_point:
        x[0, 2:4, 4, 5], x[1, 0] = math.nan, -1000
    size = [36, 44]  # whose weights, and so whose scores, are exact
    assert torch.equal(
        phi.resize_argmax(x, size), phi.interpolate(x, size, None, "bilinear").argmax(1)
    )


def test_places_that_are_not_finite_or_vast_lie_outside(device):
    shapes = [(5, 6), (1, 3)]
    inputs = [x.to(device) for x in attention_inputs(shapes, queries=8, channels=16)]
    inputs[1][..., 0] = WILD.view(8, 1, 1, 1).to(device)
    geometry = ((1, 1), (0, 0), (1, 1))
    layer = [x.to(device) for x in deform_inputs((1, 4, 5, 9), 2, (2, 2), geometry)[:3]]
    layer[1][:, ::2] = WILD.to(device)
    calls = [
        (with_shapes(phi.deformable_attention, shapes), inputs),
        (partial(deform, geometry), layer),
    ]
    for call, operands in calls:
        out = call(*operands)
        assert not any(x.any() for x in (out, *gradients(call, operands, torch.ones_like(out))))


@pytest.mark.parametrize("ratio", [-1, 2])
@pytest.mark.parametrize("aligned", [False, True])
def test_boxes_that_are_not_finite_or_vast_give_nothing(device, ratio, aligned):
    ends = torch.cartesian_prod(*[torch.cat([WILD, torch.tensor([1.0])])] * 2)[:-1]
    boxes = torch.stack([0 * ends[:, 0].nan_to_num(), ends[:, 0], ends[:, 0], *ends.T[[1, 1]]], 1)
    starts_inside = (ends[:, 0] == 1) & (ends[:, 1] < 0) & (not aligned)  # widened to a pixel
    call = partial(
        phi.roi_align,
        boxes=boxes[~starts_inside].to(device),
        output_size=2,
        sampling_ratio=ratio,
        aligned=aligned,
    )
    x = torch.ones(1, 5, 6, 7, device=device)
    out = call(x)
    assert out.abs().max() < 1e-12 and gradients(call, [x], torch.ones_like(out))[0].max() < 1e-12


def test_a_box_far_larger_than_the_image_counts_every_sample(device):
    x, boxes = (
        random((1, 2, 4, 5), torch.float64),
        torch.tensor([[0, -900.3, -70.1, 1500.2, 333.3]]),
    )
    assert_rounded(
        1e4 * phi.roi_align(x.to(device), boxes.to(device), 3),
        1e4 * exact.roi_align(x, boxes, (3, 3)),
    )


def test_a_nan_pixel_reaches_only_the_sums_that_weigh_it(device):
    value = torch.ones(1, 4, 1, 16, device=device)
    value[0, 0] = math.nan
    locations = torch.tensor([[-3.0, -3.0], [0.75, 0.25], [0.5, 0.5]], device=device)
    weights = torch.ones(1, 3, 1, 1, 1, device=device)
    out = phi.deformable_attention(value, [(2, 2)], locations.view(1, 3, 1, 1, 1, 2), weights)
    assert out[0, :2, 0].tolist() == [0, 1] and out[0, 2].isnan().all()
    boxes = torch.tensor([[0, -9, -9, -5, -5], [0, 1, 0, 2, 1.0]], device=device)
    image = value.view(1, 2, 2, 16).movedim(3, 1)
    assert phi.roi_align(image, boxes, 1, aligned=True)[:, 0].flatten().tolist() == [0, 1]


@pytest.mark.skipif("cuda" in torch.ops.phi._build_info()["cpu"], reason="CUDA adds with atomics")
def test_gradients_have_the_same_bits_at_any_thread_count():
    shapes, geometry = [(20, 30), (9, 8)], ((1, 1), (1, 1), (1, 1))
    boxes = some_boxes(200, 1, 30, 40).float()
    layer = deform_inputs((1, 48, 30, 30), 4, (3, 3), geometry)
    calls = [
        (with_shapes(phi.deformable_attention, shapes), attention_inputs(shapes, 1, 900, 1, 64)),
        (partial(phi.roi_align, boxes=boxes, output_size=7), [random((1, 40, 30, 40))]),
        (lambda x, offset: deform(geometry, x, offset, layer[2]), layer[:2]),
    ]
    for call, inputs in calls:
        upstream, results = torch.rand_like(call(*inputs)), []
        for count in (1, 2, 7):
            with threads(count):
                results.append([call(*inputs), *gradients(call, inputs, upstream)])
        torch.testing.assert_close(results[1:], [results[0]] * 2, rtol=0, atol=0)


def test_empty_inputs(device):
    shapes, geometry = [(3, 4)], ((1, 1), (1, 1), (1, 1))
    attend, x = with_shapes(phi.deformable_attention, shapes), random((2, 3, 4, 5))
    calls = [
        (attend, attention_inputs(shapes, batch=0), (0, 9, 10)),
        (attend, attention_inputs(shapes, queries=0), (2, 0, 10)),
        (attend, attention_inputs(shapes, points=0), (2, 9, 10)),
        (attend, attention_inputs(shapes, channels=0), (2, 9, 0)),
        (lambda x: phi.roi_align(x, [x.new_zeros(0, 4)] * 2, 3), [x], (0, 3, 3, 3)),
        (partial(deform, geometry), deform_inputs((0, 4, 5, 6), 2, (3, 3), geometry), (0, 2, 5, 6)),
    ]
    for call, inputs, shape in calls:
        inputs = [each.to(device) for each in inputs]
        out = call(*inputs)
        assert out.shape == shape and not out.any()
        assert not any(each.any() for each in gradients(call, inputs, torch.ones_like(out)))
    assert phi.resize_argmax(x[:0].to(device), [8, 8]).shape == (0, 8, 8)


@pytest.mark.parametrize("channels", [1, 3, 9])
def test_labels_of_a_long_signal(device, channels):
    x = torch.randint(9, (2, channels, 20_000)).float().to(device)
    expected = reference.interpolate(x, [80_000], mode="linear").argmax(1)
    assert torch.equal(phi.resize_argmax(x, 80_000, "linear").cpu(), expected)
