"""A random call and stock's, through each interface that users have."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import torch_phi
from benchmarks.case import Function, Run
from benchmarks.random_calls import Call

Runs = tuple[Run, Run]  # ours, and stock's


class Wrapped(torch.nn.Module):
    def __init__(self, function: Function, held: list[Tensor] | None = None) -> None:
        super().__init__()
        self.function = function
        self.held = torch.nn.ParameterList(held)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs, *self.held._parameters.values())


def with_options(function: Any, call: Call) -> Function:
    options = tuple(call.options.values())
    return lambda *tensors: function(*tensors, *options)


def bound(functions: tuple[Any, Any], tensors: list[Tensor]) -> Runs:
    return partial(functions[0], *tensors), partial(functions[1], *tensors)


def operator(call: Call) -> Runs:
    ours = with_options(getattr(torch.ops.phi, call.operator), call)
    return bound((ours, call.stock), call.tensors)


def function(call: Call) -> Runs:
    return bound((with_options(call.wrapper, call), call.stock), call.tensors)


def module(call: Call, scripted: bool = False) -> Runs:
    count = len(call.tensors) - call.held
    inputs = call.tensors[:count]
    modules = (call.module, Wrapped(call.stock, call.tensors[count:]))
    if scripted:
        jit: Any = torch.jit
        modules = (jit.script(modules[0]), jit.trace(modules[1], inputs, check_trace=False))
    return bound(modules, inputs)


def overridden(call: Call) -> Runs:
    return bound((torch_phi.override()(call.stock), call.stock), call.tensors)


class Switch:
    """Flips only between turns, whose warm-up is not timed."""

    is_on = False

    @classmethod
    def set(cls, on: bool) -> None:
        if on != cls.is_on:
            (torch_phi.enable if on else torch_phi.disable)()
            cls.is_on = on

    @classmethod
    def run(cls, on: bool, function: Function, *tensors: Tensor) -> Tensor:
        cls.set(on)
        return function(*tensors)


def enabled(call: Call) -> Runs:
    ours, stock = (partial(Switch.run, on, call.stock) for on in (True, False))
    return bound((ours, stock), call.tensors)


def fused(call: Call) -> Runs:
    assert call.layers is not None
    layers = call.layers.eval().requires_grad_(False)
    return bound((torch_phi.fuse(layers), layers), call.tensors[:1])


def in_graph(call: Call) -> Function:
    """The graph passes find torch's own calls. Other operators must be called by name."""
    return call.stock if call.in_stock else with_options(call.wrapper, call)


def compiled(call: Call) -> Runs:
    torch.compiler.reset()
    ours = torch.compile(Wrapped(in_graph(call)), backend="torch_phi", dynamic=False)
    return bound((ours, torch.compile(Wrapped(call.stock), dynamic=False)), call.tensors)


def exported(call: Call) -> Runs:
    ours, stock = (
        torch.export.export(Wrapped(each), tuple(call.tensors))
        for each in (in_graph(call), call.stock)
    )
    return bound((torch_phi.fuse(ours).module(), stock.module()), call.tensors)


def interfaces_of(call: Call) -> dict[str, Callable[[Call], Runs]]:
    has_graph = call.is_torch and call.wrapper is not None
    is_scriptable = call.is_torch and call.module is not None and hasattr(torch.jit, "script")
    choices: list[tuple[str, Callable[[Call], Runs], bool]] = [
        ("torch.ops", operator, call.has_plain_operator),
        ("function", function, call.wrapper is not None),
        ("module", module, call.module is not None),
        ("TorchScript", partial(module, scripted=True), is_scriptable),
        ("override", overridden, call.in_stock),
        ("enable", enabled, call.in_stock),
        ("fuse", fused, call.layers is not None),
        ("torch.compile", compiled, has_graph),
        ("export", exported, has_graph),
    ]
    return {name: build for name, build, applies in choices if applies}
