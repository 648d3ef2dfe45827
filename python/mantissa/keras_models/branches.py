"""Makes one trace of several. A call() may test `training` or a dtype in Python, and so run other operations."""

import dataclasses
import difflib
from collections.abc import Iterator

from ..errors import ModelError
from .steps import ADD_LOSS, CALL, CHOOSE, Slot, Step, Trace, Value


def _align(first: Trace, second: Trace) -> Iterator[tuple[Step | None, Step | None]]:
    """Yields all steps of both, in an order that suits both. Two that do the same come as a pair."""
    ours, theirs = ([(step.signature(), *step.shapes) for step in trace.steps] for trace in (first, second))
    if ours == theirs:
        yield from zip(first.steps, second.steps, strict=True)
        return
    for tag, i, i_end, j, j_end in difflib.SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
        if tag == "equal":
            yield from zip(first.steps[i:i_end], second.steps[j:j_end], strict=True)
        else:
            yield from ((step, None) for step in first.steps[i:i_end])
            yield from ((None, step) for step in second.steps[j:j_end])


class _Merger:
    def __init__(self, when: str) -> None:
        self.when = when
        self.steps: list[Step] = []
        self._merged: dict[Step, Step] = {}
        self._one_sided: set[Step] = set()
        self._choices: dict[tuple[Value, Value], Value] = {}

    def _append(self, step: Step) -> Value:
        self.steps.append(step)
        return Value(step)

    def _moved(self, value: Value) -> Value:
        return Value(self._merged[value.step], value.output)

    def _choose(self, first: Value, second: Value, reader: str) -> Value:
        if first == second:
            return first
        # The test was in the layer that ran other operations, so it is that layer's policy that decides.
        owners = [each.step.caller or each.step.owner for each in (first, second) if each.step in self._one_sided]
        owner = (*owners, reader)[0]
        if first.shape != second.shape:
            raise ModelError(f"The layer '{owner}' gives a tensor another shape in {self.when}.", owner)
        if (first, second) not in self._choices:
            settings = {"inputs": [Slot(0), Slot(1)], "when": self.when}
            self._choices[first, second] = self._append(Step(owner, CHOOSE, settings, [first, second], [first.shape]))
        return self._choices[first, second]

    def join(self, first: Value, second: Value, reader: str) -> Value:
        return self._choose(self._moved(first), self._moved(second), reader)

    def add_pair(self, first: Step, second: Step) -> None:
        reader = first.caller or first.owner
        inputs = [self.join(*values, reader) for values in zip(first.inputs, second.inputs, strict=True)]
        step = dataclasses.replace(first, inputs=inputs)
        if first.training != second.training:
            if self.when != "training" or not first.training:
                raise ModelError(f"The layer '{first.owner}' is given a `training` that cannot be traced.", first.owner)
            step.training = None
        self._merged[first] = self._merged[second] = self._append(step).step

    def add_one(self, given: Step, is_first: bool) -> None:
        step = dataclasses.replace(given, inputs=[self._moved(value) for value in given.inputs])
        if step.name == CALL and self.when != "training":
            raise ModelError(f"The layer '{step.caller}' calls '{step.owner}' only under some dtypes.", step.caller)
        if step.name == CALL and is_first and step.training:
            step.training = None
        if step.name == ADD_LOSS:
            both = [
                step.inputs[0],
                self._append(Step(step.owner, "Constant", {"value": 0.0, "dtype": "float32"}, [], [()])),
            ]
            step.inputs = [self._choose(both[not is_first], both[is_first], step.owner)]
        self._merged[given] = self._append(step).step
        self._one_sided.add(step)


def merge(first: Trace, second: Trace, when: str, model: str) -> Trace:
    """Returns a trace that does what `first` does `when` training, or computing in that dtype, and else `second`."""
    if first.outputs.keys() != second.outputs.keys():
        raise ModelError(f"The model '{model}' has other outputs in {when}, which cannot be traced.", model)
    merger = _Merger(when)
    for one, other in _align(first, second):
        if one is not None and other is not None:
            merger.add_pair(one, other)
        elif step := one or other:
            merger.add_one(step, step is one)
    outputs = {name: merger.join(value, second.outputs[name], model) for name, value in first.outputs.items()}
    return Trace(merger.steps, outputs)


def require_same_steps(first: Trace, second: Trace) -> None:
    """For two traces at different batch sizes."""
    for one, other in zip(first.steps, second.steps, strict=False):
        if one.signature() != other.signature():
            raise ModelError(
                f"The layer '{one.owner}' cannot be traced: its {one.name} has a setting that changes with the batch "
                "size, or from call to call. A size may be a multiple of the batch size, and no other function of it.",
                one.owner,
            )
