"""Calls of the operators from eager code, where arguments can be of any type."""

from typing import Any

import torch
from torch.fx import Proxy

DEVICES = ("cpu", "meta", "cuda") if "cuda" in torch.ops.phi._build_info() else ("cpu", "meta")


def is_served(tensor: torch.Tensor) -> bool:
    """Whether our operators take this kind of tensor. A trace by ``torch.fx`` counts as one."""
    return isinstance(tensor, Proxy) or (
        (tensor.is_cpu or tensor.device.type in DEVICES)
        and tensor.layout == torch.strided
        and not tensor.is_quantized
        and not tensor.is_nested
    )


def call(operator: Any, arguments: tuple[Any, ...]) -> Any:
    """torch's binding raises RuntimeError for an argument of the wrong type. This raises what
    ``torch.nn.functional`` would."""
    try:
        return operator(*arguments)
    except (RuntimeError, ValueError):
        misfit = first_misfit(operator, arguments)
        if misfit is None:
            raise
        i, name, kind = misfit
        value = arguments[i]
        if "str" in kind:  # as text, it is refused like any other unknown choice
            return call(operator, (*arguments[:i], repr(value), *arguments[i + 1 :]))
        given = repr(value) if isinstance(value, (list, tuple)) else type(value).__name__
        raise TypeError(f"{operator.__name__}: {name} must be {kind}, but got {given}") from None


def first_misfit(operator: Any, arguments: tuple[Any, ...]) -> tuple[int, str, str] | None:
    """The place, name and type of the first parameter that does not take its argument."""
    for i, parameter in enumerate(operator.default._schema.arguments):
        kind, value = str(parameter.type), arguments[i]
        is_broadcast = parameter.N and fits(value, "int")
        if not (is_broadcast or fits(value, kind)):
            return i, parameter.name, kind
    return None


def is_sequence(value: Any) -> bool:
    """Arrays and tensors count, unless they have no axis."""
    is_array = isinstance(getattr(value, "ndim", None), int)
    return value.ndim > 0 if is_array else isinstance(value, (list, tuple, range))


def for_all_axes(value: Any, rank: int) -> Any:
    """A sequence as it is, or one value repeated."""
    return value if is_sequence(value) or isinstance(value, Proxy) else [value] * rank


def fits(value: Any, kind: str) -> bool:
    """Whether the binding takes `value` for a type of a schema."""
    outer, _, inner = kind.removesuffix("]").partition("[")
    if outer == "Optional":
        return value is None or fits(value, inner)
    if outer == "List":
        has_entries = hasattr(value, "__len__") and not isinstance(value, (str, dict, set))
        return has_entries and all(fits(entry, inner) for entry in value)
    if kind == "int":
        is_real = torch.is_tensor(value) and value.is_floating_point()
        return isinstance(value, torch.dtype) or (hasattr(value, "__index__") and not is_real)
    if kind in ("float", "bool"):
        return hasattr(value, "__float__")
    return isinstance(value, str if kind == "str" else torch.Tensor)


def recorded_by_fx(function: Any, *arguments: Any) -> Any:
    """While ``torch.fx`` traces, ranks and kinds of argument are unknown, so it is given the whole
    call. Returns that call's stand-in, or None if no argument is one."""
    for value in arguments:
        for entry in value if isinstance(value, (list, tuple)) else (value,):
            if isinstance(entry, Proxy):
                return entry.tracer.create_proxy("call_function", function, arguments, {})
    return None
