"""Converts linear layers to those of torchao or Transformer Engine, and back."""

import dataclasses
import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any

import torch

from ..errors import MantissaError

_ORIGINAL = "_mantissa_original"
_PACKAGES = {"torchao": "torchao", "transformer_engine": "transformer_engine[pytorch]"}


@dataclasses.dataclass
class Conversion:
    """One entry of `recipes` in the advice, ready to apply."""

    convert: Callable[[torch.nn.Linear], torch.nn.Module]
    # What the converted modules must run under, as in the advice's `modules`.
    setting: dict[str, Any]

    @staticmethod
    def of(recipe: Mapping[str, Any]) -> "Conversion":
        name, arguments, dtype = recipe["class"], recipe["arguments"], recipe["dtype"]
        try:
            importlib.import_module(recipe["library"])
        except ImportError as error:
            package = _PACKAGES[recipe["library"]]
            raise MantissaError(f"This recipe needs {recipe['library']}: pip install {package}") from error
        if name == "Float8LinearConfig":
            return Conversion(functools.partial(_to_float8, **arguments), {"autocast": False, "arguments": dtype})
        if name == "MXFP8Linear":
            setting = {"autocast": False, "arguments": dtype, "weights": dtype}
            return Conversion(functools.partial(_to_mxfp8, **arguments), setting)
        recipes = importlib.import_module("transformer_engine.common.recipe")
        return Conversion(_to_transformer_engine, {"te_recipe": getattr(recipes, name)(**arguments)})

    def apply(self, model: torch.nn.Module, path: str) -> None:
        old = model.get_submodule(path)
        assert isinstance(old, torch.nn.Linear)
        new = self.convert(old).train(old.training)
        new.__dict__[_ORIGINAL] = old  # Not as an attribute, which would make it a submodule.
        model.set_submodule(path, new)


def restore_linear_layers(model: torch.nn.Module) -> dict[str, torch.nn.Module]:
    """Puts the plain layers back, and returns the converted ones by path."""
    modules = model.named_modules(remove_duplicate=False)
    converted = {path: module for path, module in modules if _ORIGINAL in module.__dict__}
    for path, module in converted.items():
        model.set_submodule(path, _with_parameters_of(module, module.__dict__[_ORIGINAL]).train(module.training))
    return converted


def transformer_engine_autocast(recipe: object) -> Any:
    return importlib.import_module("transformer_engine.pytorch").autocast(enabled=True, recipe=recipe)


def _with_parameters_of(source: torch.nn.Module, module: torch.nn.Module) -> torch.nn.Module:
    """Parameters are shared and not copied, so tied weights stay tied."""
    for name, parameter in source.named_parameters():
        setattr(module, name, parameter)
    return module


def _has_capability(layer: torch.nn.Linear, capability: tuple[int, int]) -> bool:
    """A model that is still on the CPU is taken to be meant for the GPU, if there is one."""
    device = layer.weight.device if layer.weight.is_cuda else None
    return torch.cuda.is_available() and torch.cuda.get_device_capability(device) >= capability


def _to_float8(layer: torch.nn.Linear, recipe_name: str) -> torch.nn.Module:
    from torchao.float8 import Float8LinearConfig, convert_to_float8_training

    config = Float8LinearConfig.from_recipe_name(recipe_name)
    config = dataclasses.replace(config, emulate=not _has_capability(layer, (8, 9)))
    converted: torch.nn.Module = convert_to_float8_training(layer, config=config)
    return converted


def _to_mxfp8(layer: torch.nn.Linear, scale_calculation_mode: str, wgrad_with_hp: bool = False) -> torch.nn.Module:
    from torchao.prototype.moe_training.mxfp8_linear import MXFP8Linear
    from torchao.prototype.mx_formats.config import ScaleCalculationMode
    from torchao.quantization.quantize_.common import KernelPreference

    converted = MXFP8Linear(
        layer.in_features,
        layer.out_features,
        bias=layer.bias is not None,
        device="meta",
        kernel_preference=KernelPreference.AUTO if _has_capability(layer, (10, 0)) else KernelPreference.EMULATED,
        scale_calculation_mode=ScaleCalculationMode(scale_calculation_mode),
        wgrad_with_hp=wgrad_with_hp,
    )
    return _with_parameters_of(layer, converted)


def _to_transformer_engine(layer: torch.nn.Linear) -> torch.nn.Module:
    converted = importlib.import_module("transformer_engine.pytorch").Linear(
        layer.in_features, layer.out_features, bias=layer.bias is not None, params_dtype=layer.weight.dtype
    )
    return _with_parameters_of(layer, converted)
