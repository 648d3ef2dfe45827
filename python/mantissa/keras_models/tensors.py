"""The stand-ins that flow through a layer's call() while it is traced. They have a shape and a dtype, but no values."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import keras
import numpy as np

from .steps import Shape, Slot, Step, Value, map_leaves


class UntraceableError(Exception):
    """Says what a layer did. The tracer adds the layer's path."""


class Dtype(str):
    """A dtype's name that remembers where it came from, so that a cast to it can follow any other policy.

    `source` is "compute:LAYER" or "variable:LAYER", the tensor that has the dtype, or None for one that was spelt out.
    """

    source: str | Value | None

    def __new__(cls, name: str, source: str | Value | None = None) -> Dtype:
        dtype = super().__new__(cls, name)
        dtype.source = source
        return dtype

    @property
    def name(self) -> str:
        return self

    def __eq__(self, other: object) -> bool:
        """Code for one back end compares with its own dtypes, such as torch.float16."""
        if other is not None and not isinstance(other, str):
            with contextlib.suppress(TypeError, ValueError):
                other = keras.backend.standardize_dtype(other)
        return str.__eq__(self, other) is True

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def is_float(dtype: str) -> bool:
    return "float" in dtype


@dataclass
class Recording:
    """`batch` is a large prime, so that any size which it divides is known to grow with the batch."""

    batch: int
    owner: str
    steps: list[Step] = field(default_factory=list)


_thread = threading.local()


def is_recording() -> bool:
    return getattr(_thread, "recording", None) is not None


def recording() -> Recording:
    if not is_recording():
        raise UntraceableError("it keeps a tensor from one call to the next")
    current: Recording = _thread.recording
    return current


@contextlib.contextmanager
def recording_into(target: Recording | None) -> Iterator[None]:
    """With None, Keras's operations are the real ones again."""
    outer = getattr(_thread, "recording", None)
    _thread.recording = target
    try:
        yield
    finally:
        _thread.recording = outer


def batches_in(size: object) -> int:
    """Returns k if the size is k times the batch size, and else 0."""
    if isinstance(size, bool) or not isinstance(size, int | float) or not 0 < size < 2**40:
        return 0
    return 0 if size % recording().batch else int(size // recording().batch)


class Tensor:
    """Its operators are added in backend.py."""

    __array_ufunc__ = None  # So that `array + tensor` is left to the tensor.
    sparse = ragged = False

    def __init__(self, value: Value, dtype: str) -> None:
        self.traced = value
        source = dtype.source if isinstance(dtype, Dtype) else None
        self.dtype = Dtype(dtype, (source or value) if is_float(dtype) else None)
        self.is_weak = False  # Whether JAX types it as it does a Python number.
        self.evaluate: Callable[[], Any] | None = None  # Set if it depends on neither data nor weights.
        self.mask_cell: list[Tensor | None] = [None]

    @property
    def shape(self) -> Shape:
        return self.traced.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def _keras_mask(self) -> Tensor | None:
        return self.mask_cell[0]

    @_keras_mask.setter
    def _keras_mask(self, mask: Tensor | None) -> None:
        self.mask_cell[0] = mask

    def constant(self) -> np.ndarray:
        if self.evaluate is None:
            raise UntraceableError("it reads a tensor's values in Python, as an `if`, NumPy or int() does")
        with recording_into(None):
            return np.asarray(keras.ops.convert_to_numpy(self.evaluate()))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.constant(), dtype)

    def __bool__(self) -> bool:
        return bool(self.constant())

    def __index__(self) -> int:
        return self.constant().__index__()

    def __int__(self) -> int:
        return int(self.constant())

    def __float__(self) -> float:
        return float(self.constant())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A scalar has no length.")
        return self.shape[0]

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> NoReturn:
        # Within an operator, PyTorch answers a TypeError by trying the tensor's reflected one.
        raise TypeError(f"PyTorch's {getattr(function, '__name__', function)} was given a traced tensor")

    def __repr__(self) -> str:
        return f"<traced tensor of shape {self.shape} and dtype {self.dtype}>"


def add_step(name: str, settings: dict[str, Any], shapes: Sequence[Sequence[int]], **more: Any) -> Step:
    """Each tensor or value among the settings becomes an input."""
    inputs: list[Value] = []

    def slot_for(leaf: object) -> object:
        if not isinstance(leaf, Tensor | Value):
            return leaf
        inputs.append(leaf.traced if isinstance(leaf, Tensor) else leaf)
        return Slot(len(inputs) - 1)

    more.setdefault("owner", recording().owner)
    sizes = [tuple(map(int, shape)) for shape in shapes]
    step = Step(name=name, settings=map_leaves(slot_for, settings), inputs=inputs, shapes=sizes, **more)
    if len(recording().steps) >= 200_000:
        raise UntraceableError("it runs more than 200,000 operations, as a loop over the batch would")
    recording().steps.append(step)
    return step


def emit(name: str, inputs: Sequence[Tensor], shape: Sequence[int], dtype: str, /, **settings: Any) -> Tensor:
    step = add_step(name, ({"inputs": list(inputs)} if inputs else {}) | settings, [shape])
    return Tensor(Value(step), dtype)
