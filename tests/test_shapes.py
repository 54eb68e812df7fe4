"""flatten, reshape and cast."""

import itertools

import numpy as np
import pytest
import torch

from torch_phi import functional as phi

TYPES = [
    *(torch.float64, torch.float32, torch.float16, torch.bfloat16),
    *(torch.int16, torch.int32, torch.int64, torch.uint8, torch.bool),
    *(torch.complex64, torch.complex128),
]


@pytest.mark.parametrize(
    ("shape", "axes", "expected"),
    [
        ((2, 3, 4), (), (24,)),
        ((2, 3, 4), (-2, 2), (2, 12)),
        ((2, 3), (1, 1), (2, 3)),
        ((), (0, -1), (1,)),
    ],
)
def test_flatten_is_a_view(device, shape, axes, expected):
    x = torch.rand(shape, device=device)
    out, xshape = torch.ops.phi.flatten_with_xshape(x, *axes)
    assert out.shape == phi.flatten(x, *axes).shape == expected
    assert out.data_ptr() == x.data_ptr() and xshape.shape == (0, *shape)


@pytest.mark.parametrize(
    ("shape", "given", "expected"),
    [
        ((2, 3, 4), [0, -1], (2, 12)),
        ((2, 3, 4), [-1, 0, 2], (4, 3, 2)),
        ((1, 1), [], ()),
        ((0, 3, 4), [4, 0], (4, 0)),
        ((0, 3, 4), [-1, 5], (0, 5)),
        ((0, 3, 4), [0, -1, 2], (0, 6, 2)),
    ],
)
def test_reshape_is_a_view(device, shape, given, expected):
    x = torch.rand(shape, device=device)
    out, xshape = torch.ops.phi.reshape_with_xshape(x, given)
    assert out.shape == phi.reshape(x, given).shape == expected
    assert out.data_ptr() == x.data_ptr() and xshape.shape == (0, *shape)


def test_strided_tensors_are_copied_in_order(device):
    x = torch.arange(6, device=device).view(2, 3).t()
    assert phi.flatten(x).tolist() == phi.reshape(x, [-1]).tolist() == [0, 3, 1, 4, 2, 5]


def test_cast_between_every_pair_of_types(device):
    for source, target in itertools.product(TYPES, TYPES):
        x = torch.tensor([0, 1, 2.75, 100], device=device).to(source)
        values = np.array(x.tolist()).real
        expected = values != 0 if target == torch.bool else values
        if not (target.is_floating_point or target.is_complex):
            expected = np.trunc(expected * 1.0)
        out = phi.cast(x, target)
        assert out.dtype == target and out.data_ptr() != x.data_ptr()
        assert out.tolist() == expected.tolist()


def test_cast_at_the_edges(device):
    def cast(values, target):
        return phi.cast(torch.tensor(values, device=device), target).tolist()

    assert cast([-2.9, 2.9], torch.int32) == [-2, 2]
    assert cast([257, -1], torch.uint8) == [1, 255]
    assert cast([2049.0, 1e9], torch.float16) == [2048, float("inf")]
    assert cast([2j, 0j, complex("nan")], torch.bool) == [True, False, True]
    assert cast([1 + 2j], torch.float32) == [1]
