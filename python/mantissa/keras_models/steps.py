"""A trace is a list of steps, each of which is one operation or one call of a layer that the program knows."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]

# Beside these, a step's name is that of a class in the program's catalogue, or in engine/model/traced_lowering.cpp.
INPUT = "InputLayer"
CALL = "call"  # Of the layer `owner`, with the settings as its arguments.
WEIGHT = "weight"  # Reads `stored`, which is a variable or a large constant.
CHOOSE = "Choose"
ADD_LOSS = "AddLoss"


class Value(NamedTuple):
    step: Step
    output: int = 0

    @property
    def shape(self) -> Shape:
        return self.step.shapes[self.output]


class Slot(NamedTuple):
    """Stands in a step's settings for its input of this number."""

    number: int


@dataclass(eq=False)
class Step:
    owner: str  # The layer, by its name in the program.
    name: str
    settings: dict[str, Any]
    inputs: list[Value]
    shapes: list[Shape]
    stored: Any = None
    training: bool | None = None  # For a call. None follows the model's mode.
    caller: str = ""  # For a call: the traced layer that made it.

    def signature(self) -> tuple[object, ...]:
        """Two steps with one signature do the same, given the same inputs."""
        is_array = isinstance(self.stored, np.ndarray)
        stored = hashlib.sha256(self.stored.tobytes()).digest() if is_array else id(self.stored)
        return self.owner, self.name, repr(self.settings), stored


@dataclass
class Trace:
    steps: list[Step] = field(default_factory=list)
    outputs: dict[str, Value] = field(default_factory=dict)

    def without_dead_steps(self) -> Trace:
        needed = {value.step for value in self.outputs.values()}
        for step in reversed(self.steps):
            if step in needed or step.name == ADD_LOSS:
                needed.update([step], (value.step for value in step.inputs))
        return Trace([step for step in self.steps if step in needed], self.outputs)


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    """Goes into lists, tuples and dicts, also those that Keras has wrapped to track them."""
    if isinstance(nest, dict):
        return {key: map_leaves(function, item) for key, item in nest.items()}
    if isinstance(nest, list | tuple) and not isinstance(nest, Slot | Value):
        items = [map_leaves(function, item) for item in nest]
        return items if isinstance(nest, list) else tuple(items)
    return function(nest)


def leaves(nest: Any) -> Iterable[Any]:
    found: list[Any] = []
    map_leaves(found.append, nest)
    return found
