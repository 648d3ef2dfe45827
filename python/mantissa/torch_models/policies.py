"""Gives the modules of a live model their policies, as `--code pytorch` does in a script."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from ..errors import ModelError
from .wrappers import unwrap


def apply(model: torch.nn.Module, settings: Mapping[str, Any]) -> None:
    """`settings` is the field `pytorch` of `advise --json`. They replace any that were applied before."""
    model = unwrap(model)
    modules = {}
    for path, setting in settings["modules"].items():
        try:
            modules[model.get_submodule(path)] = setting
        except AttributeError:
            raise ModelError(f"The advice is for another model: this one has no module {path}.", path) from None

    _remove_policies(model)
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        tensor.data = _cast(tensor.data, settings["weights"].get(name, settings["dtype"]))
    for module, setting in modules.items():
        # Unlike a closure, a partial follows its module through copy.deepcopy() and pickle.
        under_policy = functools.partial(_call_under_policy, module, module.forward, setting)
        module.forward = functools.update_wrapper(under_policy, module.forward)


@contextlib.contextmanager
def without_policies(model: torch.nn.Module) -> Iterator[None]:
    removed = _remove_policies(model)
    try:
        yield
    finally:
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
    # A tied weight may be stored in another module's dtype.
    stored = dict(module._parameters) if "weights" in setting else {}
    module._parameters.update(_cast(stored, setting.get("weights")))
    try:
        with autocast:
            return _cast(forward(*args, **kwargs), setting.get("results"))
    finally:
        module._parameters.update(stored)
