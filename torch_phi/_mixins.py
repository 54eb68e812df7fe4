"""Adds behaviour to a user's module, through a subclass of its class."""

from typing import Any

MIXED: dict[tuple[type, type], type] = {}


def mixed_class(mixin: Any, base: Any) -> Any:
    """It has no name that pickle could look up, so `mixin` must define ``__reduce_ex__``."""
    if issubclass(base, mixin):
        return base
    if (mixin, base) not in MIXED:
        MIXED[mixin, base] = type(base.__name__, (mixin, base), {"__module__": base.__module__})
    return MIXED[mixin, base]
