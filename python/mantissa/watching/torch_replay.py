"""Runs a call of the model again, beside the job, and leaves nothing changed."""

import contextlib
import copy
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .torch_tracer import TorchTracer, tensors_in
from .tracer import Module


class ReplayError(Exception):
    pass


@dataclass
class Call:
    """One call of the model in training, with what a replay needs."""

    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    device: torch.device
    autocast: torch.dtype | None
    random_states: list[torch.Tensor]
    attributes: dict[torch.nn.Module, dict[str, Any]]
    # By their place among the outputs, those from which the backward pass begins. Large ones are not kept.
    outputs: dict[int, torch.Tensor] = field(default_factory=dict)
    gradients: dict[int, torch.Tensor] = field(default_factory=dict)
    has_gradient: bool = False

    def release(self) -> None:
        self.args, self.kwargs, self.attributes, self.outputs, self.gradients = (), {}, {}, {}, {}

    @staticmethod
    def now(
        modules: Sequence[torch.nn.Module], device: torch.device, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> "Call":
        autocast = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else None
        attributes = {module: vars(module).copy() for module in modules}
        return Call(args, kwargs, device, autocast, random_states(device), attributes)


def random_states(device: torch.device) -> list[torch.Tensor]:
    own = [] if device.type == "cpu" else [torch.get_device_module(device).get_rng_state(device)]
    return [torch.get_rng_state(), *own]


def set_random_states(device: torch.device, states: Sequence[torch.Tensor]) -> None:
    torch.set_rng_state(states[0])
    if device.type != "cpu":
        torch.get_device_module(device).set_rng_state(states[1], device)


def last_outputs(result: object) -> dict[int, torch.Tensor]:
    """Returns the outputs that need a gradient, but for those such as logits that a returned loss was made from."""
    outputs = {place: x for place, x in enumerate(tensors_in(result)) if x.grad_fn is not None}
    losses = [x for x in outputs.values() if x.dim() == 0]
    if not losses or len(losses) == len(outputs):
        return outputs
    if isinstance(result, dict) and any(result.get("loss") is x for x in losses):
        return {place: x for place, x in outputs.items() if x is result["loss"]}
    oldest = min(x.grad_fn._sequence_nr() for x in outputs.values())
    ancestors, pending = set(), [x.grad_fn for x in losses]
    while pending:
        for node, _ in pending.pop().next_functions:
            if node is not None and node not in ancestors and node._sequence_nr() >= oldest:
                ancestors.add(node)
                pending.append(node)
    return {place: x for place, x in outputs.items() if x.grad_fn not in ancestors}


class _NoSideEffects(TorchDispatchMode):  # type: ignore[misc]
    """Refuses to communicate with other ranks, and on leaving undoes each write to a tensor or a generator that was
    there before."""

    supports_higher_order_operators = True

    def __init__(self, undo: contextlib.ExitStack) -> None:
        super().__init__()
        self._undo = undo
        self._own_storages: set[int] = set()

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not isinstance(operation, torch._ops.OpOverload):
            return operation(*args, **kwargs)
        if "c10d" in operation.namespace:
            raise ReplayError("its forward or backward pass communicates with other ranks")
        schema = operation._schema
        for place, argument in enumerate(schema.arguments):
            given = args[place] if place < len(args) else kwargs.get(argument.name)
            if isinstance(given, torch.Generator):
                self._undo.callback(given.set_state, given.get_state())
            elif argument.alias_info is not None and argument.alias_info.is_write:
                for tensor in tree_leaves(given):
                    if tensor is not None and _storage_of(tensor) not in self._own_storages:
                        self._undo.callback(tensor.data.copy_, tensor.detach().clone())
        result = operation(*args, **kwargs)
        if all(each.alias_info is None for each in schema.returns):
            self._own_storages.update(_storage_of(x) for x in tree_leaves(result) if isinstance(x, torch.Tensor))
        return result


def _storage_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata) if tensor.layout == torch.strided else id(tensor)


def _widen(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


@contextlib.contextmanager
def _as_it_was(call: Call, in_float32: bool) -> Iterator[None]:
    """Gives the modules copies of the attributes that they had at the call, and the generators their states then."""
    weights: dict[torch.Tensor, torch.Tensor] = {}

    def widen_weight(weight: torch.Tensor) -> torch.Tensor:
        if weight not in weights:  # Tied weights stay tied.
            weights[weight] = torch.nn.Parameter(_widen(weight.detach()), weight.requires_grad)
        return weights[weight]

    def restore(module: torch.nn.Module, attributes: Mapping[str, Any]) -> None:
        vars(module).clear()
        vars(module).update(attributes)

    with contextlib.ExitStack() as undo:
        undo.callback(set_random_states, call.device, random_states(call.device))
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        set_random_states(call.device, call.random_states)
        for module, attributes in call.attributes.items():
            undo.callback(restore, module, vars(module).copy())
            restore(module, {k: copy.copy(x) if type(x) in (list, dict, set) else x for k, x in attributes.items()})
            own = vars(module)
            own["_compiled_call_impl"] = None
            # Batch normalisation writes to its buffers without its schema saying so.
            own["_buffers"] = {k: x if x is None else x.detach().clone() for k, x in module._buffers.items()}
            if in_float32:
                own["_parameters"] = tree_map_only(torch.Tensor, widen_weight, own["_parameters"])
                own["_buffers"] = tree_map_only(torch.Tensor, _widen, own["_buffers"])
        with _NoSideEffects(undo):
            yield


def _turn_dropout_off(model: torch.nn.Module) -> None:
    """The kernels for float32 and for 16 bits do not draw the same masks."""
    for module in model.modules():
        if isinstance(module, torch.nn.RNNBase):
            module.dropout = 0.0
        elif module is not model and not isinstance(module, torch.nn.modules.batchnorm._NormBase):
            names = [type(module).__name__, *vars(module), *module._modules]
            module.training &= not any("drop" in name.lower() for name in names)


def replay(
    model: torch.nn.Module,
    modules: Mapping[torch.nn.Module, Module],
    calls: Sequence[Call],
    *,
    takes_samples: bool = False,
    backward: bool = True,
    in_float32: bool = False,
    with_dropout: bool = True,
    divisor: float = 1.0,
) -> TorchTracer:
    """Traces the calls again in eager mode. The gradients that came from the loss are divided by `divisor`."""
    tracer = TorchTracer(modules, takes_samples, isolates=True)
    submodules = [module for module in modules if module is not model]
    try:
        for call in calls:
            with contextlib.ExitStack() as stack:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
                stack.enter_context(torch.autocast(call.device.type, enabled=False))
                stack.enter_context(torch.enable_grad())
                stack.enter_context(_as_it_was(call, in_float32))
                if not with_dropout:
                    _turn_dropout_off(model)
                if in_float32:  # The model may turn autocast on for itself, as it does under Accelerate.
                    stack.enter_context(mock.patch.object(torch, "set_autocast_enabled"))
                _run(
                    model,
                    call,
                    lambda *x: tracer.run(model, submodules, model._call_impl, *x),
                    backward,
                    in_float32,
                    divisor,
                )
        tracer.fetch()
    finally:
        tracer.close()
    return tracer


def _run(
    model: torch.nn.Module, call: Call, forward: Callable[..., Any], backward: bool, in_float32: bool, divisor: float
) -> None:
    def prepare(tensor: torch.Tensor) -> torch.Tensor:
        value = tensor.detach().to(call.device) if tensor.dim() > 0 else tensor.detach()
        return (_widen(value) if in_float32 else value).requires_grad_(tensor.requires_grad).clone()

    args, kwargs = tree_map_only(torch.Tensor, prepare, (tuple(call.args), dict(call.kwargs)))
    with torch.autocast(call.device.type, call.autocast, enabled=call.autocast is not None, cache_enabled=False):
        outputs = list(tensors_in(forward(args, kwargs)))
    if backward and call.gradients:
        starts = [outputs[place] for place in call.gradients]
        gradients = [(_widen(x) / divisor).to(y.dtype) for x, y in zip(call.gradients.values(), starts, strict=True)]
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        # Unlike backward(), this touches no .grad, and so wakes neither DDP nor an optimizer that steps in a hook.
        torch.autograd.grad(starts, weights, gradients, allow_unused=True)
