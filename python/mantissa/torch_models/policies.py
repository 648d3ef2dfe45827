"""Gives the modules of a live model their policies, as `--code pytorch` does in a script."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from ..errors import ModelError
from . import recipes
from .wrappers import unwrap


def apply(model: torch.nn.Module, settings: Mapping[str, Any]) -> None:
    """`settings` is the field `pytorch` of `advise --json`. They replace any that were applied before."""
    model = unwrap(model)
    conversions = [(recipes.Conversion.of(recipe), recipe["modules"]) for recipe in settings["recipes"]]
    for path in [*settings["modules"], *(path for _, paths in conversions for path in paths)]:
        try:
            model.get_submodule(path)
        except AttributeError:
            raise ModelError(f"The advice is for another model: this one has no module {path}.", path) from None

    _remove_policies(model)
    recipes.restore_linear_layers(model)
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        tensor.data = _cast(tensor.data, settings["weights"].get(name, settings["dtype"]))
    by_path = {path: dict(setting) for path, setting in settings["modules"].items()}
    for conversion, paths in conversions:
        # Transformer Engine's delayed scales move on whenever its outermost autocast ends, so the model has one.
        covers_model = "te_recipe" in conversion.setting and "te_recipe" not in by_path[""]
        for path in paths:
            conversion.apply(model, path)
        for path in [""] if covers_model else paths:
            by_path.setdefault(path, {}).update(conversion.setting)
    for path, setting in by_path.items():
        module = model.get_submodule(path)
        # Unlike a closure, a partial follows its module through copy.deepcopy() and pickle.
        under_policy = functools.partial(_call_under_policy, module, module.forward, setting)
        module.forward = functools.update_wrapper(under_policy, module.forward)


@contextlib.contextmanager
def without_policies(model: torch.nn.Module) -> Iterator[None]:
    removed = _remove_policies(model)
    converted = recipes.restore_linear_layers(model)
    try:
        yield
    finally:
        for path, module in converted.items():
            model.set_submodule(path, module)
        for module, forward in removed.items():
            module.forward = forward


def _remove_policies(model: torch.nn.Module) -> dict[torch.nn.Module, Callable[..., Any]]:
    removed = {}
    for module in model.modules():
        if getattr(module.forward, "func", None) is _call_under_policy:
            removed[module] = module.forward
            inner = module.forward.args[1]
            del module.forward
            if inner != module.forward:
                module.forward = inner
    return removed


def _cast(values: Any, dtype: str | None) -> Any:
    def cast_one(x: object) -> object:
        return x.to(getattr(torch, str(dtype))) if isinstance(x, torch.Tensor) and x.is_floating_point() else x

    return values if dtype is None else tree_map(cast_one, values)


def _call_under_policy(
    module: torch.nn.Module,
    forward: Callable[..., object],
    setting: Mapping[str, Any],
    /,
    *args: object,
    **kwargs: object,
) -> object:
    args, kwargs = _cast((args, kwargs), setting.get("arguments"))
    autocast = contextlib.nullcontext()
    if "autocast" in setting:
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)] or list(module.parameters())
        dtype = getattr(torch, setting["autocast"]) if setting["autocast"] else None
        autocast = torch.autocast(tensors[0].device.type if tensors else "cpu", dtype=dtype, enabled=dtype is not None)
    recipe = (
        recipes.transformer_engine_autocast(setting["te_recipe"])
        if "te_recipe" in setting
        else contextlib.nullcontext()
    )
    # A tied weight may be stored in another module's dtype.
    stored = dict(module._parameters) if "weights" in setting else {}
    module._parameters.update(_cast(stored, setting.get("weights")))
    try:
        with autocast, recipe:
            return _cast(forward(*args, **kwargs), setting.get("results"))
    finally:
        module._parameters.update(stored)
