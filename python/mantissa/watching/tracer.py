"""Follows tensors from module to module, in both passes, and notes which module made each. It knows no framework."""

import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

SAMPLE_SIZE = 2048


@dataclass(frozen=True, eq=False)
class Module:
    path: str
    is_leaf: bool
    has_weights: bool

    @property
    def is_weighted_layer(self) -> bool:
        """A linear layer, a convolution or a normalisation makes no mask."""
        return self.is_leaf and self.has_weights

    @property
    def prefixes(self) -> tuple[str, str]:
        """The paths of the modules inside it begin with one of these."""
        return f"{self.path}.", f"{self.path}/"


LOSS = Module("", is_leaf=True, has_weights=False)


@dataclass(eq=False)
class Observation:
    """One tensor. Its figures stay on the device until Tracer.fetch()."""

    module: Module | None  # The one whose output, value or weight it is, or is the gradient of. None for data.
    name: str  # A phrase about `culprit`, such as "its output".
    culprit: Module | None  # The one that made it, which for a gradient is the one that read the tensor.
    dtype: str
    low: Any
    high: Any
    sample: Any = None
    norm: Any = None  # Only for a weight's gradient.
    is_output: bool = False
    is_constant: bool = False  # Whether it has no gradient and is no frozen layer's output, as with a mask.
    inputs: list["Observation"] = field(default_factory=list)  # For an output: what its module was given.
    # For a wider module's gradient that is cast back to float16: the earlier module, whose format that is.
    cast_for: Module | None = None

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.low) and np.isfinite(self.high))

    @property
    def has_nan(self) -> bool:
        return bool(np.isnan(self.low) or np.isnan(self.high))


@dataclass
class _Value:
    """A tensor of the forward pass, as one module's code holds it."""

    tensor: Callable[[], Any]
    version: int
    observation: Observation
    holder: Module
    is_alias: bool = False
    readers: list[Module] = field(default_factory=list)


def stride_for(size: int) -> int:
    """Returns a stride that samples every channel, since it has no factor in common with the size."""
    stride = -(-size // SAMPLE_SIZE)
    while np.gcd(stride, size) > 1:
        stride += 1
    return stride


class Tracer:
    """With `isolates`, each module gets an alias of its inputs, and so a gradient of its own. That can change the order
    of sums, so it is only for a replay. Otherwise the tracer only reads."""

    def __init__(self, takes_samples: bool, isolates: bool) -> None:
        self.forward: list[Observation] = []
        self.backward: list[Observation] = []
        self.takes_samples, self.isolates = takes_samples, isolates
        self.seconds = 0.0
        self.error: Exception | None = None
        self._stack: list[Module] = []
        self._values: dict[int, _Value] = {}
        self._output_dtypes: dict[Module, str] = {}

    def measure(self, tensor: Any) -> tuple[str, Any, Any, Any]:
        """Returns its dtype, its lowest and highest value, and a sample if those are taken."""
        raise NotImplementedError

    def map_tensors(self, visit: Callable[[Any], Any], tree: Any, replaces: bool) -> Any:
        """Visits each floating-point tensor that has elements."""
        raise NotImplementedError

    def tap(self, tensor: Any, on_gradient: Callable[[Any], None], as_alias: bool) -> Any:
        """Returns the tensor to go on with, whose gradient will be passed to `on_gradient`."""
        raise NotImplementedError

    def is_differentiable(self, tensor: Any) -> bool:
        raise NotImplementedError

    def fetch(self) -> None:
        """Turns the observations' figures into numbers and NumPy arrays."""

    def call(self, module: Module, function: Callable[..., Any], args: Iterable[Any], kwargs: Mapping[str, Any]) -> Any:
        caller = self._stack[-1] if self._stack else None
        inputs: list[Observation] = []
        aliases: dict[int, Any] = {}

        def on_input(tensor: Any) -> Any:
            if id(tensor) not in aliases:  # Attention tests whether its query is its key.
                aliases[id(tensor)] = self._on_input(tensor, module, caller, inputs)
            return aliases[id(tensor)]

        args, kwargs = self.guarded((args, kwargs), self.map_tensors, on_input, (args, kwargs), self.isolates)
        aliases.clear()
        self._stack.append(module)
        try:
            result = function(*args, **kwargs)
        finally:
            self._stack.pop()
        return self.guarded(
            result, self.map_tensors, lambda x: self._on_output(x, module, caller or LOSS, inputs), result, False
        )

    def guarded(self, otherwise: Any, work: Callable[..., Any], *arguments: Any) -> Any:
        """A tensor that cannot be measured must not stop the job."""
        if self.error is not None:
            return otherwise
        started = time.perf_counter()
        try:
            return work(*arguments)
        except Exception as error:
            self.error = error
            return otherwise
        finally:
            self.seconds += time.perf_counter() - started

    def _known(self, tensor: Any) -> _Value | None:
        value = self._values.get(id(tensor))
        is_same = value is not None and value.tensor() is tensor and value.version == getattr(tensor, "_version", 0)
        return value if is_same else None

    def _observe(self, tensor: Any, maker: Module | None, name: str) -> Observation:
        observation = Observation(maker, name, maker, *self.measure(tensor))
        observation.is_constant = not self.is_differentiable(tensor) and not (maker and maker.is_weighted_layer)
        self.forward.append(observation)
        return observation

    def _track(self, tensor: Any, observation: Observation, holder: Module, is_alias: bool) -> tuple[Any, _Value]:
        value = _Value(lambda: None, 0, observation, holder, is_alias)
        if self.is_differentiable(tensor):
            tensor = self.tap(tensor, lambda gradient: self.guarded(None, self._on_gradient, gradient, value), is_alias)
        value.tensor, value.version = weakref.ref(tensor), getattr(tensor, "_version", 0)
        self._values[id(tensor)] = value
        return tensor, value

    def _on_input(self, tensor: Any, module: Module, caller: Module | None, inputs: list[Observation]) -> Any:
        value = self._known(tensor)
        if value is None:
            name = f"the value that it passes to {module.path}" if caller else "the model's input"
            tensor, value = self._track(tensor, self._observe(tensor, caller, name), caller or LOSS, False)
        inputs.append(value.observation)
        if self.isolates:
            return self._track(tensor, value.observation, module, True)[0]
        value.readers.append(module)
        return tensor

    def _on_output(self, tensor: Any, module: Module, caller: Module, inputs: list[Observation]) -> Any:
        if (value := self._known(tensor)) is not None:
            self._output_dtypes.setdefault(module, value.observation.dtype)
            value.holder = caller
            value.readers = [reader for reader in value.readers if reader is not module]
            return tensor
        observation = self._observe(tensor, module, "its output")
        observation.is_output, observation.inputs = True, inputs
        self._output_dtypes[module] = observation.dtype
        return self._track(tensor, observation, caller, False)[0]

    def _on_gradient(self, gradient: Any, value: _Value) -> None:
        source = value.observation
        innermost = {x for x in value.readers if not any(y.path.startswith(x.prefixes) for y in value.readers)}
        innermost = innermost - {value.holder} or innermost  # The model's own path is no prefix of the others.
        reader = innermost.pop() if len(innermost) == 1 else _common_parent(innermost, value)
        is_input = value.is_alias or (reader is not value.holder and reader in value.readers)
        name = "the gradient of its input" if is_input else "a gradient"
        observation = Observation(None if value.is_alias else source.module, name, reader, *self.measure(gradient))
        observation.is_output = source.is_output and not value.is_alias
        if observation.dtype == "float16" and self._output_dtypes.get(reader, "float32") == "float32":
            observation.cast_for = source.module
        self.backward.append(observation)

    def on_weight_gradient(self, gradient: Any, module: Module, weight: str, norm: Any) -> None:
        name = f"the gradient of its {weight}"
        observation = Observation(module, name, module, *self.measure(gradient), norm=norm)
        # Under a mixed policy it is float32 by now, but was computed in the module's own dtype.
        if module.is_leaf and self._output_dtypes.get(module) in ("float16", "bfloat16"):
            observation.dtype = self._output_dtypes[module]
        self.backward.append(observation)


def _common_parent(readers: set[Module], value: _Value) -> Module:
    """Several modules read the tensor, and its gradient is their sum. Only a replay can tell them apart."""
    parents = [x for x in value.readers if all(y.path.startswith(x.prefixes) for y in readers)]
    return parents[-1] if readers and parents else value.holder
