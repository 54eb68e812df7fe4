"""``override``: the switch of ``enable``, for one block and one thread."""

import contextlib
import copy
import functools
import inspect
import operator
import types
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any, TypeVar, cast

import torch
from torch.overrides import TorchFunctionMode

from torch_phi._mixins import mixed_class
from torch_phi._stock_calls import translate
from torch_phi._switch import set_overriding

Function = TypeVar("Function", bound=Callable[..., Any])

# Each view keeps its module alive, since some hooks refer to that weakly.
ORIGINALS: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class override:
    """A context manager and decorator. Inside it, on this thread, torch's operators for sampling,
    resizing and transposed convolution run here, and so do their backward passes later.

    What it decorates can be copied and pickled. A module gives a module that shares its state. A
    generator or coroutine is switched whenever it runs, and not while it is suspended.

    >>> with override():
    ...     torch.nn.Upsample(4)(torch.tensor([[[1, 2]]]))  # torch refuses int64
    tensor([[[1, 1, 2, 2]]])
    """

    modes: tuple[TorchFunctionMode, ...] = ()

    def __enter__(self) -> "override":
        if not torch.compiler.is_dynamo_compiling():
            set_overriding(True)
        elif not torch.compiler.is_exporting():
            self.modes = (*self.modes, WhileCompiling())
            self.modes[-1].__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        if self.modes:
            self.modes[-1].__exit__(None, None, None)
            self.modes = self.modes[:-1]
        elif not torch.compiler.is_dynamo_compiling():
            set_overriding(False)

    def __call__(self, function: Function) -> Function:
        if isinstance(function, type):
            raise TypeError(
                f"override: cannot decorate the class {function.__name__}. Decorate an instance, "
                "or its methods"
            )
        if type(function) is Overridden or isinstance(function, OverriddenModule):
            return function
        if not isinstance(function, torch.nn.Module):
            return cast(Function, Overridden(function))
        view = sharing_state(mixed_class(OverriddenModule, type(function)), function)
        ORIGINALS[view] = function
        return view


class WhileCompiling(TorchFunctionMode):
    """Compiled code does not reach the dispatcher, so its calls are swapped as they are traced."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        ours = translate(func, args, kwargs or {})
        return func(*args, **(kwargs or {})) if ours is None else ours[0](*ours[1])


def sharing_state(kind: type, module: Any) -> Any:
    other: Any = object.__new__(kind)
    object.__setattr__(other, "__dict__", module.__dict__)
    return other


def original_of(view: Any) -> Any:
    """A slice or a replica of a view has none, and gets a stand-in."""
    if view not in ORIGINALS:
        ORIGINALS[view] = sharing_state(type(view).__bases__[-1], view)
    return ORIGINALS[view]


class OverriddenModule:
    """A view of a module: the same state, under another class."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        return override(), (original_of(self),)

    def __copy__(self) -> Any:
        return override()(copy.copy(original_of(self)))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return override()(copy.deepcopy(original_of(self), memo))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "__class__":  # as lazy and parametrized layers do, along with their state
            original_of(self).__class__ = value
            value = mixed_class(OverriddenModule, value)
        super().__setattr__(name, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with override():
            return super().__call__(*args, **kwargs)  # type: ignore[misc]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        forward = inspect.getattr_static(cls, "forward")
        if inspect.isfunction(forward):  # for those who call it directly
            cls.forward = as_method(Overridden(forward))  # type: ignore[attr-defined]


class Overridden:
    """A callable under ``override``. Copies of a closure would go on calling the original."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function
        self.__doc__ = function.__doc__
        self.__module__ = getattr(function, "__module__", __name__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with override():
            result = self.__wrapped__(*args, **kwargs)
        if isinstance(result, types.GeneratorType):
            return in_steps(result)
        if isinstance(result, types.CoroutineType):
            return awaited(result)
        if isinstance(result, types.AsyncGeneratorType):
            return in_awaited_steps(result)
        return result

    def __set_name__(self, owner: type, name: str) -> None:
        if inspect.isfunction(self.__wrapped__):
            setattr(owner, name, as_method(self))

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        """For one that was put into a class afterwards, or under another decorator."""
        if instance is None or not inspect.isfunction(self.__wrapped__):
            return self
        if torch.compiler.is_dynamo_compiling():  # which cannot make a method
            return functools.partial(self, instance)
        return types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name in ("__wrapped__", "__deepcopy__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Passes for the method that it wraps, so that TorchScript finds the source."""
        return types.MethodType if inspect.ismethod(self.__wrapped__) else Overridden

    def __prepare_scriptable__(self) -> Any:
        return self.__wrapped__

    def __repr__(self) -> str:
        return f"torch_phi.override()({self.__wrapped__!r})"

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        with contextlib.suppress(AttributeError):
            if operator.attrgetter(name)(inspect.getmodule(self)) is self:
                return name  # it took the place of the function that it decorates
        # A method is stored in parts, since a lookup of its name may well find this very object.
        function = self.__wrapped__
        parts = (
            (function.__func__, function.__self__) if inspect.ismethod(function) else (function,)
        )
        return object.__new__, (Overridden,), parts

    def __setstate__(self, parts: tuple[Any, ...]) -> None:
        Overridden.__init__(self, types.MethodType(*parts) if len(parts) == 2 else parts[0])


def as_method(overridden: Overridden) -> Callable[..., Any]:
    """In a class, tools expect a true function. There it needs no copying, and has a name."""

    def method(*args: Any, **kwargs: Any) -> Any:
        return overridden(*args, **kwargs)

    # TorchScript compiles the wrapped source, but looks its names up in the wrapper's globals.
    function = overridden.__wrapped__
    wrapper = types.FunctionType(method.__code__, function.__globals__, closure=method.__closure__)
    return functools.wraps(function)(wrapper)


@types.coroutine
def in_steps(suspended: Any) -> Generator[Any, Any, Any]:
    """Runs a generator or a coroutine, under ``override`` only while it is resumed."""
    resume, value = suspended.send, None
    while True:
        try:
            with override():
                yielded = resume(value)
        except StopIteration as stop:
            return stop.value
        try:
            resume, value = suspended.send, (yield yielded)
        except BaseException as error:  # GeneratorExit too, which is how it is closed
            resume, value = suspended.throw, error


async def awaited(coroutine: Awaitable[Any]) -> Any:
    return await in_steps(coroutine)


async def in_awaited_steps(generator: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
    step = generator.asend(None)
    while True:
        try:
            yielded = await in_steps(step)
        except StopAsyncIteration:
            return
        try:
            step = generator.asend((yield yielded))
        except BaseException as error:
            step = generator.athrow(error)
