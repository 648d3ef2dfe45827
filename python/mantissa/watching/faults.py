"""Finds the first tensor of a step that was not finite, and passes over those that are so on purpose."""

import math
from collections.abc import Set
from dataclasses import dataclass
from typing import Any

from .tracer import LOSS, Module, Observation, Tracer

# After so many faulty steps in a row, no more are sampled or replayed until one succeeds.
MOST_IN_A_ROW = 20


@dataclass
class Fault:
    """Its fields are those of the log."""

    source: str
    in_pass: str
    module: Module
    tensor: str
    dtype: str = "float32"
    is_nan: bool = False
    order: int = 0
    replayed: float | None = None

    def describe(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "pass": self.in_pass,
            "order": self.order,
            "module": self.module.path,
            "leaf": self.module.is_leaf,
            "tensor": self.tensor,
            "dtype": self.dtype,
            "nan": self.is_nan,
            "replayed": self.replayed,
        }


Mask = tuple[Module | None, str, str]  # Whose tensor it is, its name, and "nan", "inf" or "-inf".


def _not_finite_in(each: Observation) -> set[Mask]:
    return {(each.module, each.name, str(end)) for end in (each.low, each.high) if not math.isfinite(end)}


def infinite_on_purpose(trace: Tracer) -> set[Mask]:
    """Takes the trace of a healthy step. Whatever was not finite in it is a mask, or marks missing data."""
    return {mask for each in trace.forward for mask in _not_finite_in(each)}


def first_fault(trace: Tracer, loss: float, masks: Set[Mask]) -> tuple[Fault, Observation | None] | None:
    """Returns the fault and the tensor that shows it, or None if this rank made nothing that was not finite."""
    found = _first_in_forward_pass(trace.forward, math.isfinite(loss), masks)
    if found is not None:
        fault = _fault_of(found, "forward", trace.forward.index(found))
        return fault, found
    if not math.isfinite(loss):
        return Fault("module", "forward", LOSS, "its value", is_nan=math.isnan(loss), order=len(trace.forward)), None
    for order, gradient in enumerate(trace.backward):
        if not gradient.is_finite:
            fault = _fault_of(gradient, "backward", order)
            if gradient.cast_for is not None and not gradient.has_nan:
                fault.module, fault.tensor = gradient.cast_for, "the gradient of its output"
            return fault, gradient
    return None


def _fault_of(found: Observation, in_pass: str, order: int) -> Fault:
    source = "data" if found.culprit is None else "module"
    return Fault(source, in_pass, found.culprit or LOSS, found.name, found.dtype, found.has_nan, order)


def _first_in_forward_pass(
    observations: list[Observation], is_loss_finite: bool, masks: Set[Mask]
) -> Observation | None:
    """NaN and +inf are faults. -inf may be masked scores, so it counts only if what follows it is not finite either."""
    suspect = None
    for each in observations:
        may_be_mask = each.is_constant and not each.has_nan and (is_loss_finite or each.high != math.inf)
        if not each.is_finite and (may_be_mask or _not_finite_in(each) <= masks):
            continue
        is_weighted_layer = suspect is not None and suspect.module is not None and suspect.module.is_weighted_layer
        if each.has_nan or each.high == math.inf:
            return suspect or each
        if each.is_finite and not each.is_constant and not is_weighted_layer:
            suspect = None
        elif not each.is_finite and suspect is None:
            suspect = each
    return None if is_loss_finite else suspect


def largest_in_replay(original: Observation, trace: Tracer, replay: Tracer, in_pass: str) -> float | None:
    """Returns the largest magnitude that the same tensor has in another run of the same step."""

    def namesakes(tracer: Tracer) -> list[Observation]:
        observations = tracer.forward if in_pass == "forward" else tracer.backward
        if in_pass == "backward" and original.norm is None:
            # With aliases and without, a module's input gradients are named differently.
            return [each for each in observations if each.culprit is original.culprit and each.norm is None]
        return [each for each in observations if (each.culprit, each.name) == (original.culprit, original.name)]

    others = namesakes(replay)
    if in_pass == "forward" and len(others) == len(namesakes(trace)):
        others = [others[namesakes(trace).index(original)]]
    if any(each.has_nan for each in others):
        return math.nan
    # Beside a fault of NaN or +inf in the forward pass, the lowest value may be a mask.
    may_have_mask = in_pass == "forward" and not original.high < math.inf
    return max(
        (each.high if may_have_mask and each.low < -1e38 else max(-each.low, each.high) for each in others),
        default=None,
    )
