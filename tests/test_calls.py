"""The short way from Python to the operators must not differ from torch's own binding."""

import weakref

import numpy as np
import pytest
import torch
from support import random

ops = torch.ops.phi
X, GRID, WEIGHT = random((2, 3, 4, 5)), random((2, 6, 7, 2)), random((3, 2, 3, 3))


class Marked(torch.Tensor):
    pass


def outcome(function, arguments, options):
    try:
        results = function(*arguments, **options)
    except Exception as error:
        return type(error)
    results = results if isinstance(results, tuple) else (results,)
    return [(type(each), each.dtype, each.stride(), each.tolist()) for each in results]


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("grid_sampler", (X, GRID), {}),
        ("grid_sampler", (X,), {"padding_mode": "constant", "grid": GRID, "fill": 2}),
        ("grid_sampler", (X, GRID, "nearest", "border", 1), {}),
        ("grid_sampler", (X, GRID, np.str_("bicubic")), {"fill": np.float32(0)}),
        ("grid_sampler", (X.as_subclass(Marked), torch.nn.Parameter(GRID)), {}),
        ("grid_sampler", (X,), {}),
        ("grid_sampler", (X, None), {}),
        ("grid_sampler", (X, GRID, None), {}),
        ("grid_sampler", (X, GRID, "\ud800"), {}),
        ("grid_sampler", (X, GRID), {"grid": GRID}),
        ("grid_sampler", (X, GRID), {"padding": "zeros"}),
        ("interpolate", (X, torch.Size([3, 9])), {}),
        ("interpolate", (X, (np.int64(3), torch.tensor(9))), {}),
        ("interpolate", (X, None, [2, 1.5]), {}),
        ("interpolate", (X, 3), {}),
        ("interpolate", (X, [3.0, 9.0]), {}),
        ("interpolate", (X, [2**64, 1]), {}),
        ("interpolate", (X, [-(2**63), 1]), {}),
        ("conv2d_transpose", (X, WEIGHT, None, 2, (1, 0, 0, 2)), {"activation": "tanh"}),
        ("conv2d_transpose", (X, WEIGHT), {"groups": True}),
        ("bilinear_interp", (X,), {"size_tensor": [torch.tensor(3), torch.tensor(2)]}),
        ("nearest_interp", (X,), {"scale": [2]}),
        ("flatten_with_xshape", (X, 1), {}),
        ("flatten", (X, 9), {}),
        ("flatten", (X, 1, 2, 3), {}),
        ("cast", (X, torch.int8), {}),
        ("cast", (X, "int8"), {}),
    ],
)
def test_both_bindings_agree(name, arguments, options):
    operator = getattr(ops, name)
    assert operator._op.__name__ == "shortcut"
    assert outcome(operator, arguments, options) == outcome(operator.default, arguments, options)


def test_modes_and_the_profiler_see_the_call():
    seen = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    with Watch():
        ops.grid_sampler(X, GRID)
    assert seen == [ops.grid_sampler]
    with torch.autograd.profiler.profile() as profile:
        ops.grid_sampler(X, GRID)
    assert "phi::grid_sampler" in [event.name for event in profile.function_events]


def test_a_call_keeps_no_references():
    x = X.clone()
    tensors = [x, ops.interpolate(x, [3, 3]), *ops.flatten_with_xshape(x, 1)]
    watched = list(map(weakref.ref, tensors))
    del x, tensors
    assert [each() for each in watched] == [None] * 4
