"""Saves a live model as the `.pt2` file that the program reads."""

import contextlib
import copy
import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.utils._pytree import tree_flatten_with_path

from ..data import Arrays, Signature
from ..errors import DataError, ModelError
from .policies import without_policies
from .wrappers import ROOT, module_paths, unwrap

Loss = Callable[[Any, torch.Tensor], torch.Tensor]

DEFAULT_BATCH_SIZE = 8
_TARGET_NAMES = ("y", "labels", "label", "targets", "target")


def _arguments(model: torch.nn.Module) -> dict[str, inspect.Parameter]:
    named = inspect.signature(model.forward).parameters
    return {name: each for name, each in named.items() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


def signature_of(model: torch.nn.Module) -> Signature:
    model = unwrap(model)
    arguments = _arguments(model)
    required = [name for name, argument in arguments.items() if argument.default is argument.empty]
    pad_token_id = getattr(getattr(model, "config", None), "pad_token_id", None)
    return Signature(required or list(arguments)[:1] or ["x"], pad_token_id or 0)


def bind(model: torch.nn.Module, arrays: Arrays) -> Arrays:
    """Returns the arrays that `forward` takes, in its order, and then any other targets as `y`."""
    model = unwrap(model)
    arguments, wanted, left = _arguments(model), signature_of(model).inputs, dict(arrays)
    if "x" in left and "x" not in arguments and wanted[0] not in left:
        left[wanted[0]] = left.pop("x")
    target = next((name for name in _TARGET_NAMES if name in left and name not in arguments), None)
    if target is not None and "labels" in arguments and "labels" not in left:
        left["labels"], target = left[target], None
    bound = {name: left[name] for name in arguments or wanted if name in left}
    missing = [name for name, argument in arguments.items() if argument.default is argument.empty and name not in bound]
    if missing or not bound:
        raise DataError(
            f"{type(model).__name__}.forward() needs {', '.join(missing or wanted)}, but the data has "
            f"{', '.join(arrays)}."
        )
    return bound if target is None else bound | {"y": left[target]}


def save(model: torch.nn.Module, path: Path, arrays: Arrays, batch_size: int, loss: Loss | None) -> bool:
    """Takes the arrays from bind(), and leaves the model as it was. Returns whether there is something to train on."""
    model = unwrap(model)
    if loss is not None and "y" not in arrays:
        raise DataError(
            f"A loss needs targets. Give batches of (x, y), or an array called {' or '.join(_TARGET_NAMES)}."
        )
    is_input = {name: name != "y" or "y" in _arguments(model) for name in arrays}
    weight = next((each for each in model.parameters() if each.is_floating_point()), torch.empty(0))
    example = {}
    for name, array in arrays.items():
        if is_input[name] or loss is not None:
            # PyTorch fixes an axis whose example has the size 1.
            rows = torch.from_numpy(array[[row % len(array) for row in range(max(batch_size, 2))]])
            dtype = weight.dtype if rows.is_floating_point() else torch.bool if rows.dtype == torch.bool else torch.long
            example[name] = rows.to(weight.device, dtype)

    # The second axis of token ids and their masks is their length.
    auto = torch.export.Dim.AUTO
    sizes = {
        name: {0: auto, 1: auto} if x.dim() == 2 and not x.is_floating_point() else {0: auto}
        for name, x in example.items()
    }
    with (
        without_policies(model),
        _in_training_mode(model),
        _without_layer_drop(model),
        torch.enable_grad(),
        torch.random.fork_rng([]),
    ):
        plain = _with_plain_forward(model, list(example), is_input, loss)
        try:
            exported = torch.export.export(plain, (), example, dynamic_shapes=sizes)
        except Exception as error:
            raise _model_error(model, error) from error
    exported.example_inputs = None
    torch.export.save(exported, path)
    return "y" in arrays or "loss" in (exported.call_spec.out_spec.context or [])


@contextlib.contextmanager
def _in_training_mode(model: torch.nn.Module) -> Iterator[None]:
    """A model that is training already keeps any modules that were put in evaluation mode on purpose."""
    modes = {module: module.training for module in model.modules()}
    if not model.training:
        model.train()
    try:
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def _without_layer_drop(model: torch.nn.Module) -> contextlib.AbstractContextManager[object]:
    """In training, BART, OPT and Whisper branch on `torch.rand([])` before each layer. An export keeps every layer."""
    if not any(hasattr(x, "layerdrop") or hasattr(getattr(x, "config", None), "layerdrop") for x in model.modules()):
        return contextlib.nullcontext()
    rand = torch.rand
    return mock.patch.object(torch, "rand", lambda *args, **kwargs: 1.0 if args == ([],) else rand(*args, **kwargs))


def _with_plain_forward(
    model: torch.nn.Module, names: list[str], is_input: Mapping[str, bool], loss: Loss | None
) -> torch.nn.Module:
    """Returns a shallow copy that takes and gives only tensors. Unlike a wrapper, it keeps the modules' paths."""
    plain = copy.copy(model)
    vars(plain).pop("forward", None)  # Such as Accelerate's, which is bound to the original and turns autocast on.
    plain._compiled_call_impl = None
    own_forward, arguments = plain.forward, _arguments(model)
    fixed = {"use_cache": False} if "use_cache" in arguments and hasattr(model, "config") else {}

    def forward(**given: torch.Tensor) -> dict[str, torch.Tensor]:
        inputs = {name: x for name, x in given.items() if is_input[name]}
        result = own_forward(**inputs, **fixed) if arguments else own_forward(*inputs.values())
        outputs = _named_outputs(result)
        return outputs if loss is None else outputs | {"loss": loss(result, given["y"])}

    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    plain.forward = forward
    return plain


def _named_outputs(result: object) -> dict[str, torch.Tensor]:
    if isinstance(result, torch.Tensor):
        return {"loss" if result.dim() == 0 else "output": result}
    # Beside its logits, a ModelOutput has hidden states, which are not what the model is judged by.
    if isinstance(result, Mapping) and hasattr(result, "to_tuple") and any(key.endswith("logits") for key in result):
        result = {key: value for key, value in result.items() if key.endswith("logits") or key == "loss"}
    outputs = {}
    for keys, value in tree_flatten_with_path(result)[0]:
        if isinstance(value, torch.Tensor):
            name = ".".join(str(key).strip("[]'.") for key in keys)
            is_loss = value.dim() == 0 and "loss" not in outputs and name[:1].isdigit()
            outputs["loss" if is_loss else f"output_{name}" if name[:1].isdigit() else name] = value
    return outputs


def _model_error(model: torch.nn.Module, error: Exception) -> ModelError:
    """Names the innermost module whose code was running."""
    paths = {id(module): path for module, path in module_paths(model).items()}
    path = ROOT
    for frame, _ in traceback.walk_tb(error.__traceback__):
        owner = frame.f_locals.get("self")
        path = paths.get(id(getattr(owner, "_base", owner) if isinstance(owner, torch.nn.Module) else None), path)
    reason = str(error).strip().partition("\n")[0]
    if type(error).__name__ == "GuardOnDataDependentSymNode":
        reason = "a branch or a size depends on a tensor's values"
    return ModelError(f"{type(model).__name__} cannot be exported. In {path}: {reason}", path)
