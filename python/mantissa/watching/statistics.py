"""Sums up a traced step for each module: ranges, exponent histograms, lost updates and errors."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .tracer import Module, Observation, Tracer

Figures = dict[str, Any]

# torch.finfo(dtype).min is a mask, whatever score is added to it.
_MASKS = {"float16": -65000.0, "bfloat16": -3e38, "float32": -3e38, "float64": -1e308}
_LOWEST_EXPONENT, _HIGHEST_EXPONENT = -149, 127


@dataclass
class Update:
    """The same few elements of one weight, before and after the optimizer's step."""

    before: np.ndarray
    after: np.ndarray
    has_gradient: np.ndarray


def histogram(values: np.ndarray, largest: float) -> Figures:
    exponents = np.frexp(values[np.isfinite(values) & (values != 0)])[1] - 1
    exponents = exponents.clip(_LOWEST_EXPONENT, _HIGHEST_EXPONENT)
    lowest = int(exponents.min()) if exponents.size else 0
    zeros = values.size - int(np.count_nonzero(values))
    return {
        "largest": largest,
        "zeros": zeros,
        "not_finite": values.size - zeros - exponents.size,
        "lowest": lowest,
        "counts": np.bincount(exponents - lowest).tolist(),
    }


def _values_of(each: Observation) -> np.ndarray:
    """The tensor's extremes join its sample, so that a histogram ends where the tensor does."""
    return np.append(each.sample, (each.low, each.high))


def _without_masks(each: Observation, is_healthy: bool) -> np.ndarray:
    values = _values_of(each)
    is_mask = ~np.isfinite(values) & is_healthy
    if each.module is not None and not each.module.is_weighted_layer:
        is_mask |= values <= _MASKS[each.dtype]
    return values[~is_mask]


def _histogram_of(parts: Iterable[np.ndarray]) -> Figures | None:
    values = np.concatenate([np.empty(0), *parts])
    return histogram(values, float(np.abs(values).max())) if values.size else None


def _by_module(observations: Iterable[Observation]) -> dict[Module, list[Observation]]:
    grouped = defaultdict(list)
    for each in observations:
        if each.module is not None:
            grouped[each.module].append(each)
    return grouped


def describe_modules(trace: Tracer, weights: Mapping[str, str], scale: float, is_healthy: bool) -> dict[str, Figures]:
    """Returns the log's object for each module that made a tensor. `weights` has their dtypes, the usual under ""."""
    gradients = _by_module(trace.backward)
    modules = {}
    for module, made in _by_module(each for each in trace.forward if not _is_mask(each)).items():
        dtype = next((each.dtype for each in made if each.is_output), made[0].dtype)
        norms = [each.norm for each in gradients[module] if each.norm is not None]
        modules[module.path] = {
            "name": module.path,
            "dtype": dtype,
            "weights": weights.get(module.path, weights[""]),
            "outputs": _histogram_of(_without_masks(each, is_healthy) for each in made if each.dtype == dtype),
            "gradients": _histogram_of(
                _values_of(x) for x in gradients[module] if x.dtype == dtype or x.norm is not None
            ),
            "gradient_norm": math.hypot(*norms) / scale if norms else None,
        }
    return modules


def _is_mask(each: Observation) -> bool:
    """Masks are also made with -1e4 or -1e9."""
    return each.is_constant and each.high <= 0 and each.low <= -1e4


def add_updates(modules: dict[str, Figures], updates: Mapping[str, list[Update]]) -> float | None:
    """An update is lost if its weight had a gradient and did not move. Returns that share of the narrow weights."""
    narrow_lost = narrow_count = 0
    for path, figures in modules.items():
        if own := updates.get(path):
            changes = np.concatenate([(each.after - each.before)[each.has_gradient] for each in own])
            if changes.size:
                figures["updates"] = histogram(changes, float(np.abs(changes).max()))
                figures["lost_updates"] = figures["updates"]["zeros"] / changes.size
                if figures["weights"] in ("float16", "bfloat16"):
                    narrow_lost += figures["updates"]["zeros"]
                    narrow_count += changes.size
    return narrow_lost / narrow_count if narrow_count else None


def _paired(own: Sequence[Observation], exact: Sequence[Observation]) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns the elements that are no mask in float32."""
    if not own or [each.sample.size for each in own] != [each.sample.size for each in exact]:
        return None
    ours, theirs = (np.concatenate([each.sample for each in side]).astype(np.float64) for side in (own, exact))
    kept = np.isfinite(theirs) & (theirs > _MASKS["float32"])
    return (ours[kept], theirs[kept]) if theirs[kept].any() else None


def _ratio(error: float, size: float) -> float:
    return float(error / size) if size > 0 else 0.0


def add_errors(modules: dict[str, Figures], narrow: Tracer, exact: Tracer) -> None:
    """Compares two replays of one batch. The measures are those of the program's own probes."""
    exact_outputs = _by_module(each for each in exact.forward if each.is_output)
    gradients, exact_gradients = _by_module(narrow.backward), _by_module(exact.backward)
    errors: dict[Observation, float] = {}  # Relative to each tensor's spread.
    exact_values = _by_module(exact.forward)
    for module, made in _by_module(narrow.forward).items():
        for each, same in zip(made, exact_values[module], strict=False):
            if each.name == same.name and (pair := _paired([each], [same])) is not None:
                errors[each] = min(1.0, _ratio(float(np.sqrt(np.mean((pair[0] - pair[1]) ** 2))), pair[1].std()))

    for module, outputs in _by_module(each for each in narrow.forward if each.is_output).items():
        figures = modules.get(module.path)
        if figures is None or (pair := _paired(outputs, exact_outputs[module])) is None:
            continue
        figures["output_error"] = _ratio(float(np.linalg.norm(pair[0] - pair[1])), float(np.linalg.norm(pair[1])))
        if module.is_leaf and figures["dtype"] in ("float16", "bfloat16"):
            given = [max((errors.get(x, 0.0) for x in each.inputs), default=0.0) for each in outputs]
            # Independent errors add in quadrature.
            added = max(errors.get(each, 0.0) ** 2 - error**2 for each, error in zip(outputs, given, strict=True))
            figures["added_error"] = math.sqrt(max(0.0, added))
        sides = [
            sorted((x for x in side[module] if x.norm is not None), key=lambda x: x.name)
            or [x for x in side[module] if x.is_output]
            for side in (gradients, exact_gradients)
        ]
        if (pair := _paired(*sides)) is not None:
            own, true = (float(np.linalg.norm(each)) for each in pair)
            figures["gradient_error"] = _ratio(float(np.linalg.norm(pair[0] - pair[1])), true)
            figures["gradient_cosine"] = _ratio(pair[0] @ pair[1], own * true)


def policy_of(trace: Tracer | None, weights: str, otherwise: str) -> str:
    """Returns the policy that a step appears to follow. `otherwise` is its compute dtype if nothing was traced."""
    dtypes = [each.dtype for each in trace.forward if each.module is not None] if trace else []
    narrow = [dtype for dtype in dtypes if dtype in ("float16", "bfloat16")]
    compute = max(narrow, key=narrow.count) if narrow else otherwise
    return f"mixed_{compute}" if weights == "float32" and compute in ("float16", "bfloat16") else weights
