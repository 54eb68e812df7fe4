"""Lets ``FlopCounterMode`` count our convolutions as it counts torch's."""

import importlib.abc
import importlib.util
import math
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch

COUNTER = "torch.utils.flop_counter"


def convolution_flops(input_shape: Any, weight_shape: Any, *_: Any, **__: Any) -> int:
    return 2 * input_shape[0] * math.prod(input_shape[2:]) * math.prod(weight_shape)


def register(counter: ModuleType) -> None:
    operators = [torch.ops.phi._conv_transpose, torch.ops.phi._conv_transpose_measured]
    counter.register_flop_formula(operators)(convolution_flops)


class RegisterOnImport(importlib.abc.MetaPathFinder):
    """The counter imports Triton, which takes several times as long as all of torch_phi."""

    searching = False

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != COUNTER or self.searching:
            return None
        self.searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                register(module)

            spec.loader.exec_module = execute_and_register
        return spec


if COUNTER in sys.modules:
    register(sys.modules[COUNTER])
else:
    sys.meta_path.insert(0, RegisterOnImport())
