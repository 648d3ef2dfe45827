"""Turns a trace into the layers of a Functional model's config. engine/model/traced_layers.h has the class Traced."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from ..errors import ModelError
from .catalogue import own_variables
from .inputs import Inputs
from .steps import ADD_LOSS, CHOOSE, INPUT, WEIGHT, Slot, Step, Trace, Value, leaves, map_leaves
from .tracer import Member

# The program takes a weight whose name ends so for a part of float8's delayed scaling.
_FLOAT8_STATE = ("inputs_scale", "kernel_scale", "outputs_grad_scale", "_amax_history")
_MASKED_SCORE = -1e4
_KEEP_MASKS = frozenset(
    f"""{CHOOSE} {WEIGHT} Constant Cast Where BroadcastAdd BroadcastSubtract BroadcastMultiply Divide BroadcastMinimum
    BroadcastMaximum View ExpandDims Squeeze Transpose BroadcastTo Repeat Tile GetItem Tril Triu Pad""".split()
)


@dataclass
class Graph:
    entries: dict[str, dict[str, Any]] = field(default_factory=dict)  # By layer.
    outputs: dict[str, list[Any]] = field(default_factory=dict)
    weights: dict[str, list[Any]] = field(default_factory=dict)  # Variables and constants, by traced layer.


def _additive_masks(trace: Trace) -> set[Step]:
    """Returns the steps whose results are hugely negative on purpose, on their way to a softmax."""
    masks: set[Step] = set()
    for step in trace.steps:
        if step.name not in _KEEP_MASKS:
            continue
        numbers = [each for each in leaves(step.settings) if isinstance(each, int | float)]
        numbers += [step.stored.min()] if isinstance(step.stored, np.ndarray) else []
        operands = [step.inputs[slot.number].step for slot in step.settings.get("inputs", [])]
        if min(numbers, default=0) <= _MASKED_SCORE or masks.intersection(operands):
            masks.add(step)
    return masks


def _filled(step: Step, reference: Any) -> dict[str, Any]:
    settings: dict[str, Any] = map_leaves(
        lambda leaf: reference(step.inputs[leaf.number]) if isinstance(leaf, Slot) else leaf, step.settings
    )
    return settings


class _Builder:
    def __init__(self, trace: Trace, members: Mapping[str, Member]) -> None:
        self.trace, self.members, self.graph = trace, members, Graph()
        self.histories: dict[Value, list[Any]] = {}  # As Keras has them: the layer, its call and its output.
        self.masks = _additive_masks(trace)
        self.readers: dict[Value, list[Step | None]] = defaultdict(list)
        for step in trace.steps:
            for value in step.inputs:
                self.readers[value].append(step)
        for value in trace.outputs.values():
            self.readers[value].append(None)
        self.weight_names: dict[object, tuple[str, str]] = {}

    def entry(self, name: str) -> dict[str, Any]:
        member = self.members[name]
        traced = {"module": "mantissa", "class_name": "Traced", "config": {"type": type(member.layer).__name__}}
        entry: dict[str, Any] = member.entry or traced
        config = entry["config"] | {"name": name}
        if member.entry is None or member.policy is None:
            config["dtype"] = member.policy
        return self.graph.entries.setdefault(name, entry | {"name": name, "config": config, "inbound_nodes": []})

    def tensor(self, value: Value) -> dict[str, Any]:
        return {"class_name": "__keras_tensor__", "config": {"keras_history": self.histories[value]}}

    def add_node(self, layer: str, node: dict[str, Any], outputs: list[Value]) -> None:
        nodes = self.entry(layer)["inbound_nodes"]
        self.histories |= {value: [layer, len(nodes), i] for i, value in enumerate(outputs)}
        nodes.append(node)

    def add_inputs(self, inputs: Inputs) -> None:
        for step in self.trace.steps:
            if step.name == INPUT:
                name, spec = step.owner, inputs.specs[step.owner]
                config = {"name": name, "batch_shape": spec.shape, "dtype": spec.dtype}
                self.graph.entries[name] = {
                    "module": "keras.layers",
                    "class_name": INPUT,
                    "name": name,
                    "config": config,
                }
                self.histories[Value(step)] = [name, 0, 0]

    def declare_weights(self) -> None:
        """A variable belongs to the layer that holds it, or if that is never called, to the first that reads it."""
        holders: dict[object, tuple[Member, int]] = {}
        for name in dict.fromkeys(step.owner for step in self.trace.steps if step.name != INPUT):
            for position, variable in enumerate(own_variables(self.members[name].layer)):
                holders.setdefault(id(variable), (self.members[name], position))
        reads = {_key_of(step): step for step in reversed(self.trace.steps) if step.name == WEIGHT}
        for key in sorted(reversed(reads), key=lambda key: holders[key][1] if key in holders else 2**31):
            step = reads[key]
            member = holders[key][0] if key in holders else self.members[step.owner]
            name = getattr(step.stored, "name", "constant")
            if member.entry is None:
                name = self.declare(member.name, name, step)
            self.weight_names[key] = member.name, name

    def declare(self, layer: str, wanted: str, read: Step) -> str:
        declared = self.entry(layer)["config"].setdefault("weights", [])
        # Keras numbers unnamed variables across the whole process.
        wanted = "variable" if wanted.rstrip("_0123456789") == "variable" else wanted
        wanted += "_" if wanted.endswith(_FLOAT8_STATE) else ""
        choices = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(1)))
        name = next(choice for choice in choices if all(each["name"] != choice for each in declared))
        weight = {"name": name, "shape": read.shapes[0], "trainable": getattr(read.stored, "trainable", False)}
        for setting in ("regularizer", "constraint"):
            if (given := getattr(read.stored, setting, None)) is not None:
                is_own = not type(given).__module__.startswith("keras.")
                weight[setting] = f"custom {setting}" if is_own else keras.saving.serialize_keras_object(given)
        declared.append(weight | read.settings)
        self.graph.weights.setdefault(layer, []).append(read.stored)
        return name

    def add_call(self, step: Step) -> None:
        keywords = _filled(step, self.tensor)
        first = keywords.pop(next(iter(keywords)))
        keywords |= {} if step.training is None else {"training": step.training}
        self.add_node(step.owner, {"args": [first], "kwargs": keywords}, _results(step))

    def add_run(self, layer: str, steps: list[Step]) -> None:
        inside = set(steps)
        inputs = list(dict.fromkeys(value for step in steps for value in step.inputs if value.step not in inside))
        names = {value: f"%{i}" for i, value in enumerate(inputs)}
        operations = []
        for step in steps:
            name, arguments = step.name, _filled(step, names.get)
            if name == WEIGHT:
                holder, weight = self.weight_names[_key_of(step)]
                if holder == layer:
                    names[Value(step)] = f"@{weight}"
                    continue
                name, arguments = "TiedWeight", {"weight": f"{holder}/{weight}", "shape": step.shapes[0]}
            names |= {value: f"%{len(names) + i}" for i, value in enumerate(_results(step))}
            results = [names[value] for value in _results(step)]
            operations.append({"name": name, "results": results, "arguments": arguments, "mask": step in self.masks})
        # The last comes first, since the program shows a call by its first output.
        outputs = [
            value
            for step in reversed(steps)
            for value in _results(step)
            if step.name == ADD_LOSS or not inside.issuperset(self.readers[value])
        ]
        code = {"stack": [layer], "operations": operations}
        code |= {"inputs": [names[value] for value in inputs], "outputs": [names[value] for value in outputs]}
        self.add_node(layer, {"args": [[self.tensor(value) for value in inputs]], "kwargs": {}, "code": code}, outputs)


def _key_of(read: Step) -> object:
    return (read.signature(), *read.shapes) if isinstance(read.stored, np.ndarray) else id(read.stored)


def _results(step: Step) -> list[Value]:
    return [Value(step, i) for i in range(len(step.shapes))]


def build_graph(trace: Trace, members: Mapping[str, Member], inputs: Inputs, model: str) -> Graph:
    builder = _Builder(trace, members)
    builder.add_inputs(inputs)
    if not builder.graph.entries:
        raise ModelError(f"The outputs of '{model}' depend on none of its inputs.", model)
    builder.declare_weights()
    for owner, steps in itertools.groupby((each for each in trace.steps if each.name != INPUT), lambda x: x.owner):
        if members[owner].entry is None:
            builder.add_run(owner, list(steps))
        else:
            for step in steps:
                builder.add_call(step)
    builder.graph.outputs = {name: builder.histories[value] for name, value in trace.outputs.items()}
    return builder.graph
