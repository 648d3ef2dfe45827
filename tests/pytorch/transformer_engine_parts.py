"""The parts of Transformer Engine's wheel that run on a CPU: its recipe classes and its reference quantizers.

The package cannot be imported without CUDA, so these are loaded from its files.
"""

import ast
import contextlib
import enum
import importlib.metadata
import importlib.util
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor


def source_of(relative: str) -> Path:
    return Path(str(importlib.metadata.distribution("transformer_engine").locate_file("transformer_engine"))) / relative


def load(relative: str, name: str) -> types.ModuleType:
    spec = importlib.util.spec_from_file_location(name, source_of(relative))
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
    return module


class DType(enum.Enum):
    kFloat8E4M3 = 1
    kFloat8UE5M3 = 2

    @staticmethod
    def cast(dtype: "DType") -> "DType":
        return dtype


def load_reference(name: str) -> types.ModuleType:
    prefix = "transformer_engine.pytorch"
    absent = [
        "transformer_engine",
        prefix,
        *(f"{prefix}.{x}" for x in ["custom_recipes", "constants", "quantized_tensor"]),
    ]
    modules = {each: mock.MagicMock() for each in absent}
    modules[f"{prefix}.constants"].DType = DType
    modules[f"{prefix}.quantized_tensor"].Quantizer = modules[f"{prefix}.quantized_tensor"].QuantizedTensorStorage = (
        object
    )
    with mock.patch.dict(sys.modules, modules):
        return load(f"pytorch/custom_recipes/{name}.py", name)


def scaled_float8(x: Tensor, block: tuple[int, ...], powers_of_two: bool) -> Tensor:
    blocks = x.view(x.shape[0] // block[0], block[0], -1, block[1])
    scale, inverse, _ = load_reference("reference_current_scaling")._scale_from_amax_tensor(
        x.dtype, blocks.abs().amax((1, 3), keepdim=True), torch.float8_e4m3fn, eps=0.0, pow_2_scales=powers_of_two
    )
    return ((blocks * scale).clamp(-448, 448).to(torch.float8_e4m3fn).float() * inverse).view(x.shape)


def nvfp4(x: Tensor, block: tuple[int, int]) -> Tensor:
    reference, amax = load_reference("reference_nvfp4"), x.abs().max()
    elements, scales = reference.NVFP4QuantizerRef._quantize_blockwise_reference(
        x, amax.view(1), block[1], block[0], pow_2_scales=False, eps=0.0
    )
    scales = scales.view(torch.float8_e4m3fn).float().repeat_interleave(block[1], 1)
    return reference.cast_from_fp4x2(elements, torch.float32) * scales * (amax / (6 * 448))


def hadamard(x: Tensor, inverse: bool = False) -> Tensor:
    matrix = load_reference("reference_nvfp4").NVFP4QuantizerRef._build_hadamard_matrix(16, x.device, x.dtype) / 4
    return (x.reshape(-1, 16) @ (matrix.T if inverse else matrix)).view(x.shape)


def require_arguments(relative: str, class_name: str, given: dict[str, Any]) -> None:
    tree = ast.parse(source_of(relative).read_text())
    found = next(node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == class_name)
    constructor = next(node for node in found.body if getattr(node, "name", "") == "__init__")
    assert set(given) <= {argument.arg for argument in constructor.args.args}


@contextlib.contextmanager
def stand_in() -> Iterator[None]:
    """Makes `transformer_engine.pytorch` a plain Linear, which notes the recipe that it was last called under."""
    active = []

    class Linear(torch.nn.Linear):
        def __init__(self, in_features: int, out_features: int, **settings: object) -> None:
            require_arguments("pytorch/module/linear.py", "Linear", settings)
            super().__init__(in_features, out_features, settings["bias"], dtype=settings["params_dtype"])

        def forward(self, x: Tensor) -> Tensor:
            self.recipe = active[-1]
            return super().forward(x)

    @contextlib.contextmanager
    def autocast(**settings: object) -> Iterator[None]:
        require_arguments("pytorch/quantization.py", "autocast", settings)
        active.append(settings["recipe"])
        yield
        active.pop()

    root, common, pytorch = (types.ModuleType(name) for name in ["root", "common", "pytorch"])
    root.pytorch, pytorch.Linear, pytorch.autocast = pytorch, Linear, autocast
    modules = {"transformer_engine": root, "transformer_engine.common": common, "transformer_engine.pytorch": pytorch}
    sys.modules.update(modules)
    common.recipe = load("common/recipe/__init__.py", "transformer_engine.common.recipe")
    try:
        yield
    finally:
        for name in [*modules, common.recipe.__name__]:
            del sys.modules[name]
