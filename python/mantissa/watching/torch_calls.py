"""Listens to a PyTorch loop that does not know of us: to its calls of the model, and to its backward passes."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from unittest import mock

import torch
from torch._dynamo.eval_frame import OptimizedModule

from ..torch_models.wrappers import unwrap
from .torch_replay import Call, last_outputs
from .torch_tracer import TorchTracer, blocks_of, intercept, is_compiled, local, outside_compiled_code

# What is kept of the model's outputs and their gradients, until the end of a step.
_KEPT_BYTES = 512 << 20
_KEPT_CALLS = 256


class Listener:
    def __init__(
        self, model: torch.nn.Module, weights: Sequence[torch.Tensor], fail: Callable[[Exception], None]
    ) -> None:
        self.calls: list[Call] = []
        self.losses: list[torch.Tensor] = []  # As they were passed to backward(), and so scaled.
        self.tracer: TorchTracer | None = None  # If set, it traces the job's own passes.
        self.traces_only_blocks = False
        self.keeps_calls = True
        self.has_seen_call = False
        self.on_cleared_gradients: Callable[[], None] = lambda: None
        self._model, self._weights, self._fail = model, weights, fail
        self._modules = list(model.modules())
        self._is_root_compiled = is_compiled(model)
        self._visible, self._blocks = list(outside_compiled_code(model)), list(blocks_of(model))
        self.is_compiled = self._is_root_compiled or any(map(is_compiled, self._visible))
        self._root = contextlib.ExitStack()
        self._is_in_backward = self._has_new_gradient = self._hears_gradients = False
        self._kept_bytes = 0
        self._updated: torch.Tensor | None = None  # A weight that the step's first backward pass gave a gradient.

    def start(self, exits: contextlib.ExitStack) -> None:
        exits.enter_context(self._root).enter_context(intercept({self._model: self._on_eager_call}))
        compiled_call, backward = OptimizedModule.__call__, torch.autograd.backward
        replicate = torch.nn.Module._replicate_for_data_parallel

        @functools.wraps(compiled_call)
        def on_compiled_call(module: OptimizedModule, *args: object, **kwargs: object) -> object:
            if torch.compiler.is_compiling() or unwrap(module) is not self._model:
                return compiled_call(module, *args, **kwargs)
            self._root.close()
            self._is_root_compiled = self.is_compiled = True
            return self._on_call(functools.partial(compiled_call, module), args, kwargs)

        @functools.wraps(backward)
        def on_backward(tensors: Any, *args: object, **kwargs: object) -> None:
            self._on_backward(functools.partial(backward, tensors, *args, **kwargs), tensors)

        def on_replicate(module: torch.nn.Module) -> torch.nn.Module:
            """DataParallel copies a module's attributes, and ours would lead each replica to the original."""
            replica = replicate(module)
            if module is self._model:
                vars(replica).pop("_compiled_call_impl", None)
            return replica

        exits.enter_context(mock.patch.object(OptimizedModule, "__call__", on_compiled_call))
        exits.enter_context(
            mock.patch.object(torch.autograd, "backward", torch.compiler.disable(on_backward, recursive=False))
        )
        exits.enter_context(mock.patch.object(torch.nn.Module, "_replicate_for_data_parallel", on_replicate))

    def end_step(self) -> None:
        """Keeps any call whose backward pass is still to come."""
        pending = [call for call in self.calls[-1:] if not call.has_gradient]
        for call in self.calls[: len(self.calls) - len(pending)]:
            call.release()  # A loop that keeps its losses would keep these too, through their hooks.
        self.calls = pending
        self.losses, self._updated, self._kept_bytes = [], None, 0

    def _on_eager_call(self, function: Callable[..., Any], /, *args: object, **kwargs: object) -> object:
        if torch.compiler.is_compiling():
            return function(*args, **kwargs)
        return self._on_call(function, args, kwargs)

    def _on_call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> object:
        if not torch.is_grad_enabled() or self._is_in_backward:
            return function(*args, **kwargs)
        self.has_seen_call = True
        call = self._guarded(Call.now, self._modules if self.keeps_calls else [], self._weights[0].device, args, kwargs)
        if self.tracer is None or len(self.calls) >= _KEPT_CALLS:
            result = function(*args, **kwargs)
        else:
            traced = [] if self._is_root_compiled else self._blocks if self.traces_only_blocks else self._visible
            result = self.tracer.run(self._model, traced, function, args, kwargs)
        if call is not None:
            self._guarded(self._keep, call, result)
        return result

    def _guarded(self, work: Callable[..., Any], *arguments: object) -> Any:
        try:
            return work(*arguments)
        except Exception as error:
            return self._fail(error)

    def _fits(self, tensor: torch.Tensor) -> bool:
        fits = self.keeps_calls and (tensor.dim() == 0 or self._kept_bytes + tensor.nbytes <= _KEPT_BYTES)
        self._kept_bytes += tensor.nbytes if fits else 0
        return fits

    def _keep(self, call: Call, result: object) -> None:
        def on_gradient(place: int, gradient: torch.Tensor | None) -> None:
            call.has_gradient = self._has_new_gradient = True
            if gradient is not None and not gradient.is_sparse and self._fits(gradient):
                call.gradients[place] = gradient.detach()

        self.calls = [*self.calls[1 - _KEPT_CALLS :], call]
        for place, output in last_outputs(result).items():
            output.register_hook(functools.partial(on_gradient, place))
            self._hears_gradients = True
            if self._fits(output):
                call.outputs[place] = output.detach()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _on_backward(self, backward: Callable[[], None], tensors: object) -> None:
        if self._is_in_backward:  # Reentrant checkpointing.
            return backward()
        if self._updated is not None and self._updated.grad is None:
            self.on_cleared_gradients()
        self._is_in_backward, self._has_new_gradient = True, False
        try:
            backward()
        finally:
            self._is_in_backward = False
        loss = tensors[0] if isinstance(tensors, tuple | list) and len(tensors) == 1 else tensors
        is_ours = self._has_new_gradient or not self._hears_gradients  # The loop may train another model too.
        if is_ours and isinstance(loss, torch.Tensor) and loss.numel() == 1:
            self.losses.append(local(loss).clone())
            if self._updated is None:
                self._updated = next((x for x in self._weights if x.grad is not None), None)
