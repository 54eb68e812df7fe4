"""What a trace of a module cannot show, read from the source of its methods."""

import ast
import functools
import inspect
import re
import textwrap
from collections.abc import Iterator

from torch import nn

CONTROL_FLOW = (ast.If, ast.IfExp, ast.For, ast.While, ast.With, ast.Try, ast.AugAssign, ast.Assert)


def methods_of(module: nn.Module) -> dict[str, list[ast.AST]]:
    kind: type = type(module)
    return parsed_methods(kind)


@functools.lru_cache(maxsize=1024)
def parsed_methods(kind: type) -> dict[str, list[ast.AST]]:
    """The methods that take an input, apart from torch's own. A name lists all its overrides."""
    found: dict[str, list[ast.AST]] = {}
    for owner in kind.__mro__:
        if owner.__module__.startswith(("torch.nn", "builtins")):
            continue
        for name, method in inspect.getmembers(owner, inspect.isfunction):
            takes_input = len(inspect.signature(method).parameters) > 1
            if name in vars(owner) and takes_input and not name.startswith("__"):
                try:
                    tree = ast.parse(textwrap.dedent(inspect.getsource(method)))
                except (OSError, SyntaxError):  # typed at a prompt, or generated
                    continue
                found.setdefault(name, []).append(tree)
    return found


def trees_of(module: nn.Module) -> list[ast.AST]:
    return [tree for trees in methods_of(module).values() for tree in trees]


def nodes_of(module: nn.Module) -> Iterator[ast.AST]:
    return (node for tree in trees_of(module) for node in ast.walk(tree))


def text_of(trees: list[ast.AST]) -> str:
    return "\n".join(map(ast.unparse, trees))


def entry_points(module: nn.Module) -> list[str]:
    """`forward`, and the other public methods that may run the module's layers."""
    methods = methods_of(module)
    members = "|".join(map(re.escape, ["forward", *module._modules, *methods]))
    others = [
        name
        for name, trees in methods.items()
        if name != "forward" and not name.startswith("_") and not hasattr(nn.Module, name)
        if re.search(rf"self\.({members})\b", text_of(trees))
    ]
    return ["forward", *others]


def tests_types(module: nn.Module) -> bool:
    """A trace's stand-ins for tensors fail such tests without any error."""
    return re.search(r"isinstance\(|is_tensor\(|\*\*\w+\):", text_of(trees_of(module))) is not None


def identity_tests(module: nn.Module) -> set[tuple[str, bool]]:
    """Each variable that is tested with `is`, and whether that is against None."""
    return {
        (node.left.id, ast.unparse(node.comparators[0]) == "None")
        for node in nodes_of(module)
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.Is, ast.IsNot))
        if isinstance(node.left, ast.Name)
    }


def reaches_into(module: nn.Module, child: str) -> bool:
    """Whether the module may do anything with a descendant of that name other than call it."""
    pattern = rf"\.{re.escape(child)}\b(?!\()|children\(|modules\(|getattr\("
    return re.search(pattern, text_of(trees_of(module))) is not None


def is_straight_line(module: nn.Module) -> bool:
    """Whether code that is generated from a trace does exactly what `forward` does."""
    members = {*module._modules, *module._parameters, *module._buffers}
    for node in nodes_of(module):
        calls_helper = isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        reads_setting = (
            isinstance(node, ast.Attribute)
            and ast.unparse(node.value) == "self"
            and node.attr not in members
        )
        if isinstance(node, CONTROL_FLOW) or calls_helper or reads_setting:
            return False
    return "forward" in methods_of(module)
