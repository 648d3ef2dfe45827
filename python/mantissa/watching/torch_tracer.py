"""The tracer for PyTorch."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch._dynamo.eval_frame import OptimizedModule

from ..torch_models.wrappers import module_paths
from .tracer import Module, Tracer, stride_for

_DTYPES = {getattr(torch, name): name for name in ("float16", "bfloat16", "float32", "float64")}
_CALL = "_compiled_call_impl"


def dtype_name(tensor: torch.Tensor) -> str:
    return _DTYPES.get(tensor.dtype, "float32")


def local(tensor: torch.Tensor) -> torch.Tensor:
    """Returns this rank's part of a DTensor, or a sparse tensor's values, so that no operation on it communicates."""
    tensor = getattr(tensor, "_local_tensor", tensor).detach()
    return tensor._values() if tensor.is_sparse else tensor


def sample_of(tensor: torch.Tensor) -> torch.Tensor:
    part = tensor.reshape(-1)[:: stride_for(tensor.numel())]
    return part.to(torch.promote_types(part.dtype, torch.float32), copy=True)


def to_numpy(tensors: Sequence[torch.Tensor]) -> list[np.ndarray]:
    """Waits for each device once."""
    by_device = defaultdict(list)
    for index, tensor in enumerate(tensors):
        by_device[tensor.device].append(index)
    arrays = [np.empty(0)] * len(tensors)
    for indices in by_device.values():
        joined = torch.cat([tensors[index].reshape(-1) for index in indices]).cpu()
        ends = np.cumsum([tensors[index].numel() for index in indices])
        parts = np.split(joined.to(torch.promote_types(joined.dtype, torch.float32)).numpy(), ends[:-1])
        for index, part in zip(indices, parts, strict=True):
            arrays[index] = part
    return arrays


def tensors_in(tree: object) -> Iterator[torch.Tensor]:
    if isinstance(tree, torch.Tensor):
        if tree.dtype in _DTYPES and not tree.is_nested:
            yield tree
    elif isinstance(tree, tuple | list | dict):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from tensors_in(item)
    elif hasattr(tree, "__dataclass_fields__"):
        yield from tensors_in(getattr(tree, "__dict__", ()))


def describe(model: torch.nn.Module) -> dict[torch.nn.Module, Module]:
    by_path: dict[str, Module] = {}
    paths = module_paths(model)
    for module, path in reversed(paths.items()):  # A wrapper shares the description of the module inside it.
        has_weights = next(module.parameters(), None) is not None
        by_path.setdefault(path, Module(path, next(module.children(), None) is None, has_weights))
    return {module: by_path[path] for module, path in paths.items()}


def is_compiled(module: torch.nn.Module) -> bool:
    call = vars(module).get(_CALL)
    return isinstance(module, OptimizedModule) or (call is not None and not isinstance(call, functools.partial))


def outside_compiled_code(module: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """Yields the submodules whose calls can be seen without changing what torch.compile has made."""
    for child in module.children():
        yield child
        if not is_compiled(child):
            yield from outside_compiled_code(child)


def is_fsdp_unit(module: torch.nn.Module) -> bool:
    return any(kind.__module__.startswith("torch.distributed.fsdp") for kind in type(module).__mro__)


def blocks_of(module: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """Yields the outermost submodules that FSDP shards by themselves, or that are in a ModuleList."""
    for child in module.children():
        if is_fsdp_unit(child) or is_compiled(child) or isinstance(module, torch.nn.ModuleList):
            yield child
        else:
            yield from blocks_of(child)


@contextlib.contextmanager
def intercept(calls: Mapping[torch.nn.Module, Callable[..., Any]]) -> Iterator[None]:
    """Has each module call `calls[module](inner, *args, **kwargs)`, where `inner` is what it would have done.

    This is the attribute that `Module.compile()` sets. Unlike a hook, it lies outside compiled code and FSDP's hooks,
    and is left out of a deep copy or a pickle of the model.
    """
    earlier = {module: vars(module).get(_CALL) for module in calls}
    own = {module: functools.partial(call, earlier[module] or module._call_impl) for module, call in calls.items()}
    for module, call in own.items():
        vars(module)[_CALL] = call
    try:
        yield
    finally:
        for module, call in earlier.items():
            if vars(module).get(_CALL) is own[module]:
                vars(module)[_CALL] = call


class TorchTracer(Tracer):
    def __init__(
        self,
        modules: Mapping[torch.nn.Module, Module],
        takes_samples: bool,
        isolates: bool = False,
        checks_weights: bool = True,
    ) -> None:
        super().__init__(takes_samples, isolates)
        self._modules, self._checks_weights = modules, checks_weights
        self._hooks: list[torch.utils.hooks.RemovableHandle] = []
        self._hooked_weights: dict[int, torch.Tensor] = {}
        self._is_fetched = False

    def run(
        self,
        model: torch.nn.Module,
        submodules: Sequence[torch.nn.Module],
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        """Calls the model through `function`. The tracer leaves the modules again at once, and then hears only of
        gradients, so it does not see a checkpointed region's second forward pass."""
        with intercept({module: functools.partial(self._on_call, module) for module in submodules}):
            return self._on_call(model, function, *args, **kwargs)

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._hooks.clear()
        self._hooked_weights.clear()

    def _on_call(self, module: torch.nn.Module, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return function(*args, **kwargs)
        if self._checks_weights and module._parameters:
            self.guarded(None, self._hook_weights, module)
        return self.call(self._modules[module], function, args, kwargs)

    def _hook_weights(self, module: torch.nn.Module) -> None:
        """These hooks come before DDP and FSDP average a gradient. FSDP puts other tensors in place for each call."""
        for name, weight in module._parameters.items():
            if weight is not None and weight.requires_grad and id(weight) not in self._hooked_weights:
                self._hooked_weights[id(weight)] = weight
                self._hooks.append(weight.register_hook(functools.partial(self._on_weight, module, name)))

    def _on_weight(self, module: torch.nn.Module, name: str, gradient: torch.Tensor | None) -> torch.Tensor | None:
        def observe(whole: torch.Tensor) -> None:
            with torch._C._DisableTorchDispatch():
                part = local(whole)
                dtype = torch.promote_types(part.dtype, torch.float32)
                norm = torch.linalg.vector_norm(part, dtype=dtype) if self.takes_samples else 0.0
            self.on_weight_gradient(part, self._modules[module], name, norm)

        if gradient is None or gradient.dtype not in _DTYPES:
            return None
        self.guarded(None, observe, gradient)
        # A replay needs no second copy of the gradients.
        return gradient.new_zeros(()).expand_as(gradient) if self.isolates and not gradient.is_sparse else None

    def measure(self, tensor: torch.Tensor) -> tuple[str, Any, Any, Any]:
        # Selective checkpointing counts operations, and must not see these.
        with torch._C._DisableTorchDispatch():
            part = local(tensor)
            if part.numel() == 0:
                part = part.new_zeros(1)
            low, high = torch.aminmax(part)
            return _DTYPES[tensor.dtype], low, high, sample_of(part) if self.takes_samples else None

    def map_tensors(self, visit: Callable[[Any], Any], tree: Any, replaces: bool) -> Any:
        replacements = {id(tensor): visit(tensor) for tensor in tensors_in(tree)}
        if not replaces:
            return tree
        args, kwargs = tree
        return [replacements.get(id(x), x) for x in args], {k: replacements.get(id(x), x) for k, x in kwargs.items()}

    def tap(self, tensor: torch.Tensor, on_gradient: Callable[[Any], None], as_alias: bool) -> torch.Tensor:
        tensor = tensor.view_as(tensor) if as_alias and tensor.layout == torch.strided else tensor
        self._hooks.append(tensor.register_hook(lambda gradient: None if gradient is None else on_gradient(gradient)))
        return tensor

    def is_differentiable(self, tensor: torch.Tensor) -> bool:
        return bool(tensor.requires_grad)

    def fetch(self) -> None:
        self.close()
        if self.error is not None:
            raise self.error
        if self._is_fetched:
            return
        self._is_fetched = True
        observations = self.forward + self.backward
        for name in ("low", "high", "norm", "sample"):
            held = [each for each in observations if isinstance(getattr(each, name), torch.Tensor)]
            for each, array in zip(held, to_numpy([getattr(each, name) for each in held]), strict=True):
                setattr(each, name, array if name == "sample" else float(array[0]))
