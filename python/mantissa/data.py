"""Gathers arrays, batches, data loaders and datasets into one array for each of a model's arguments."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .errors import DataError

Arrays = dict[str, np.ndarray]

DEFAULT_ROWS = 4096
_IGNORED_LABEL = -100


@dataclass(frozen=True)
class Signature:
    """How a model takes its data."""

    inputs: Sequence[str]  # The names of the inputs that a batch may give by position.
    pad_token_id: int = 0


def gather(data: Any, signature: Signature, rows: int | None = None) -> Arrays:
    """Returns at most `rows` rows. That is all of them for arrays, and DEFAULT_ROWS for data that may be endless."""
    is_one_batch = _is_array(data) or isinstance(data, Mapping | tuple) or _is_list_of_columns(data, signature)
    if rows is None and not is_one_batch:
        rows = DEFAULT_ROWS
    columns: dict[str, list[np.ndarray]] = {}
    count = 0
    for batch in [_columns_of(data, signature, False)] if is_one_batch else _batches(data, signature):
        if count > 0 and batch.keys() != columns.keys():
            raise DataError(f"The first batch has {', '.join(columns)}, but a later one has {', '.join(batch)}.")
        for name, parts in batch.items():
            columns.setdefault(name, []).extend(parts)
        count += _count_rows(batch)
        if rows is not None and count >= rows:
            break
    if count == 0:
        raise DataError("The data has no rows of numbers. Text must be tokenized first.")
    is_masked = "attention_mask" in columns
    return {name: _join(name, parts, is_masked, signature)[:rows] for name, parts in columns.items()}


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and hasattr(value, "shape")


def _is_list_of_columns(data: object, signature: Signature) -> bool:
    """A DataLoader gives [x, y], where a list of arrays could also be several batches of x."""
    if not isinstance(data, list) or not 0 < len(data) <= len(signature.inputs) + 2 or not all(map(_is_array, data)):
        return False
    return len({(tuple(each.shape[1:]), str(each.dtype)) for each in data}) > 1


def _batches(data: Any, signature: Signature) -> Iterator[dict[str, list[np.ndarray]]]:
    torch_data = sys.modules.get("torch.utils.data")
    gives_rows = hasattr(data, "column_names") or (torch_data is not None and isinstance(data, torch_data.Dataset))
    if isinstance(data, str | bytes) or not (isinstance(data, Iterable) or hasattr(data, "__getitem__")):
        raise DataError(f"The data is a {type(data).__name__}. Give a dict of arrays, a data loader or a dataset.")
    is_indexed = not isinstance(data, Iterable) and hasattr(data, "__len__")
    for item in (data[i] for i in range(len(data))) if is_indexed else data:
        yield _columns_of(item, signature, gives_rows)


def _columns_of(item: Any, signature: Signature, is_row: bool) -> dict[str, list[np.ndarray]]:
    """Returns each column of numbers as batches. It is one batch, unless its rows differ in length."""
    columns = {}
    for name, value in _by_name(item, signature).items():
        rows = [value] if is_row else value
        is_ragged = isinstance(rows, list) and len({np.shape(row) for row in rows}) > 1
        parts = [_to_numpy([row]) for row in rows] if is_ragged else [_to_numpy(rows)]
        if parts[0].dtype.kind in "biuf":
            columns[name] = parts
    return columns


def _by_name(item: Any, signature: Signature) -> Mapping[str, Any]:
    """A batch is a dict, x, (x, y) or (x, y, sample_weight). Several inputs are a dict, a tuple, or side by side."""
    if isinstance(item, Mapping):
        return item
    parts = list(item) if isinstance(item, tuple | list) else [item]
    if parts and isinstance(parts[0], Mapping):
        named, rest = dict(parts[0]), parts[1:]
    else:
        count = len(signature.inputs)
        is_nested = count > 1 and bool(parts) and isinstance(parts[0], tuple | list)
        inputs, rest = (parts[0], parts[1:]) if is_nested else (parts[:count], parts[count:])
        named = dict(zip(signature.inputs, inputs, strict=False))
    if len(rest) > 2:
        raise DataError(f"A batch has {len(parts)} parts, for a model that takes {', '.join(signature.inputs)}.")
    for name, value in zip(("y", "sample_weight"), rest, strict=False):
        named |= value if isinstance(value, Mapping) else {name: value}
    return named


def _to_numpy(value: Any) -> np.ndarray:
    if isinstance(value, list) and value and _is_array(value[0]):
        return np.stack([_to_numpy(row) for row in value])
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        return np.array(value.float() if value.is_floating_point() and value.element_size() < 4 else value.numpy())
    array = np.array(value)  # A copy, since a loader may use its buffer again.
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def _count_rows(batch: Mapping[str, list[np.ndarray]]) -> int:
    for name, parts in batch.items():
        if parts[0].ndim == 0:
            raise DataError(f"{name} is a single number, but the first axis of each array must be the batch.")
    counts = {name: sum(map(len, parts)) for name, parts in batch.items()}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise DataError(f"The arrays differ in their number of rows: {listed}.")
    return next(iter(counts.values()), 0)


def _join(name: str, parts: list[np.ndarray], is_masked: bool, signature: Signature) -> np.ndarray:
    """Pads sequences on the right, as a collator of `transformers` does, where a mask will hide the padding."""
    shapes = sorted({part.shape[1:] for part in parts})
    if len(shapes) == 1:
        return np.concatenate(parts)
    if not is_masked or not shapes[0] or len({shape[1:] for shape in shapes}) > 1:
        raise DataError(
            f"The rows of {name} differ in shape, such as {list(shapes[0])} and {list(shapes[-1])}. Give them one "
            "shape, or for sequences add an attention_mask."
        )
    filler = _IGNORED_LABEL if "label" in name else signature.pad_token_id if name.endswith("input_ids") else 0
    joined = np.full((sum(map(len, parts)), *shapes[-1]), filler, parts[0].dtype)
    start = 0
    for part in parts:
        joined[start : start + len(part), : part.shape[1]] = part
        start += len(part)
    return joined
