"""Reshaping, indexing, joining and repeating. No setting may hold the batch size, which the program chooses."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from ..steps import Shape, Value
from ..tensors import Tensor, UntraceableError, add_step, batches_in, emit
from .conversion import as_tensor, batch_ones, cast, integers, json_number, promoted, symbolic
from .table import OPERATIONS, operation


def _moved(name: str, x: Tensor, shape: Sequence[int], /, **settings: Any) -> Tensor:
    result = emit(name, [x], shape, x.dtype, **settings)
    result.is_weak = x.is_weak
    return result


def _blank(x: Tensor) -> np.ndarray:
    """An array of that shape which takes no memory, for NumPy to work out shapes on."""
    return np.broadcast_to(False, x.shape)


@operation()
def reshape(x: Any, newshape: Any) -> Tensor:
    x = as_tensor(x)
    shape = _blank(x).reshape(integers(newshape)).shape
    sizes = [-1 if batches_in(size) else size for size in shape]
    if sizes.count(-1) > 1:
        raise UntraceableError("it reshapes to two axes that both grow with the batch")
    return _moved("View", x, shape, newshape=sizes)


@operation()
def expand_dims(x: Any, axis: Any) -> Tensor:
    x = as_tensor(x)
    return _moved("ExpandDims", x, np.expand_dims(_blank(x), integers(axis)).shape, axis=list(integers(axis)))


@operation()
def squeeze(x: Any, axis: Any = None) -> Tensor:
    x = as_tensor(x)
    axes = tuple(i for i, size in enumerate(x.shape) if size == 1) if axis is None else integers(axis)
    return _moved("Squeeze", x, _blank(x).squeeze(axes).shape, axis=list(axes)) if axes else x


@operation()
def transpose(x: Any, axes: Any = None) -> Tensor:
    x = as_tensor(x)
    order = range(x.ndim)[::-1] if axes is None else integers(axes)
    return _moved("Transpose", x, _blank(x).transpose(order).shape, axes=list(order)) if x.ndim > 1 else x


@operation()
def swapaxes(x: Any, axis1: int, axis2: int) -> Tensor:
    order = list(range(as_tensor(x).ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(x, order)


@operation()
def moveaxis(x: Any, source: Any, destination: Any) -> Tensor:
    numbered = np.broadcast_to(False, range(1, as_tensor(x).ndim + 1))
    return transpose(x, [size - 1 for size in np.moveaxis(numbered, integers(source), integers(destination)).shape])


@operation()
def broadcast_to(x: Any, shape: Any) -> Tensor:
    x, sizes = as_tensor(x), integers(shape)
    if np.broadcast_shapes(x.shape, sizes) != sizes:
        raise ValueError(f"Cannot broadcast {x.shape} to {sizes}.")
    if x.shape == sizes:
        return x
    if not any(map(batches_in, sizes[1:])) and batches_in(sizes[0]) < 2:
        return _moved("BroadcastTo", x, sizes, shape=[None if batches_in(size) else size for size in sizes])
    x = expand_dims(x, list(range(len(sizes) - x.ndim))) if x.ndim < len(sizes) else x
    for axis, size in enumerate(sizes):
        if x.shape[axis] != size:
            x = take(x, keras.ops.subtract(batch_ones(size), 1), axis) if batches_in(size) else repeat(x, size, axis)
    return x


def _repeated(x: Tensor, axis: int, times: int, is_whole: bool) -> Tensor:
    place = axis if is_whole else axis + 1
    stretched = broadcast_to(expand_dims(x, place), (*x.shape[:place], times, *x.shape[place:]))
    return reshape(stretched, (*x.shape[:axis], x.shape[axis] * times, *x.shape[axis + 1 :]))


@operation()
def repeat(x: Any, repeats: Any, axis: int | None = None) -> Tensor:
    x, counts = reshape(x, -1) if axis is None else as_tensor(x), integers(repeats)
    axis = (axis or 0) % x.ndim
    if batches_in(counts[0]):
        return _repeated(x, axis, counts[0], False)
    size = x.shape[axis] * counts[0] if len(counts) == 1 else sum(counts)
    shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
    return x if counts == (1,) else _moved("Repeat", x, shape, repeats=list(counts), axis=axis)


@operation()
def tile(x: Any, repeats: Any) -> Tensor:
    x, counts = as_tensor(x), integers(repeats)
    x = expand_dims(x, list(range(len(counts) - x.ndim))) if x.ndim < len(counts) else x
    for axis, times in enumerate(counts, x.ndim - len(counts)):
        x = _repeated(x, axis, times, True) if batches_in(times) else x
    counts = (1,) * (x.ndim - len(counts)) + tuple(1 if batches_in(times) else times for times in counts)
    shape = [size * times for size, times in zip(x.shape, counts, strict=True)]
    return _moved("Tile", x, shape, repeats=list(counts)) if max(counts) > 1 else x


@operation()
def concatenate(xs: Sequence[Any], axis: int | None = 0) -> Tensor:
    parts = [reshape(x, -1) if axis is None else as_tensor(x) for x in xs]
    shape = symbolic(keras.ops.concatenate, [keras.KerasTensor(part.shape) for part in parts], axis=axis or 0).shape
    return emit("Concat", parts, shape, promoted(*parts), axis=axis or 0)


@operation()
def stack(x: Sequence[Any], axis: int = 0) -> Tensor:
    parts = [as_tensor(each) for each in x]
    shape = list(parts[0].shape)
    shape.insert(axis % (len(shape) + 1), len(parts))
    return emit("Stack", parts, shape, promoted(*parts), axis=axis)


def _several(name: str, x: Tensor, shapes: list[Shape], **settings: Any) -> list[Tensor]:
    step = add_step(name, {"inputs": [x], **settings}, shapes)
    return [Tensor(Value(step, i), x.dtype) for i in range(len(shapes))]


@operation()
def split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    x, given = as_tensor(x), integers(indices_or_sections)
    cuts = list(given) if np.ndim(indices_or_sections) else given[0]
    return _several(
        "Split", x, [part.shape for part in np.split(_blank(x), cuts, axis)], indices_or_sections=cuts, axis=axis
    )


@operation()
def unstack(x: Any, num: int | None = None, axis: int = 0) -> list[Tensor]:
    x = as_tensor(x)
    if batches_in(x.shape[axis]):
        raise UntraceableError("it takes the batch apart, as a loop over its rows does")
    return _several("Unstack", x, [np.moveaxis(_blank(x), axis, 0).shape[1:]] * x.shape[axis], axis=axis)


def _indices(indices: Any) -> Tensor:
    return cast(indices, "int32")


@operation()
def take(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    x, indices = reshape(x, -1) if axis is None else as_tensor(x), _indices(indices)
    axis = (axis or 0) % x.ndim
    return emit("Take", [x, indices], (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.dtype, axis=axis)


@operation()
def take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    x, indices = reshape(x, -1) if axis is None else as_tensor(x), _indices(indices)
    axis = (axis or 0) % x.ndim
    shape = np.broadcast_shapes((*x.shape[:axis], 1, *x.shape[axis + 1 :]), indices.shape)
    x = broadcast_to(x, (*shape[:axis], x.shape[axis], *shape[axis + 1 :]))
    return emit("TakeAlongAxis", [x, broadcast_to(indices, shape)], shape, x.dtype, axis=axis)


def _is_index_array(part: object) -> bool:
    if isinstance(part, Tensor):
        return part.ndim > 0 or part.evaluate is None
    return isinstance(part, list | tuple) or getattr(part, "ndim", 0) > 0


def _subscript(part: Any, size: int) -> tuple[Any, str]:
    if not isinstance(part, slice):
        return integers(part)[0], str(integers(part)[0])
    bounds = [None if each is None else integers(each)[0] for each in (part.start, part.stop, part.step)]
    if bounds[1] is not None and bounds[1] >= size and (bounds[2] or 1) > 0:
        bounds[1] = None
    return slice(*bounds), ":".join("" if each is None else str(each) for each in bounds)


def get_item(x: Tensor, key: Any) -> Tensor:
    parts = list(key) if isinstance(key, tuple) else [key]
    place = next((i for i, part in enumerate(parts) if part is Ellipsis), len(parts))
    named = sum(part is not None and part is not Ellipsis for part in parts)
    parts[place : place + 1] = [slice(None)] * (x.ndim - named)
    arrays = [i for i, part in enumerate(parts) if _is_index_array(part)]
    if arrays:
        indices = as_tensor(parts[arrays[0]])
        if indices.dtype == "bool":
            raise UntraceableError("it indexes with a boolean mask, so that a size depends on the data")
        if sum(part is not None and not isinstance(part, slice) for part in parts) > 1:
            raise UntraceableError("it indexes with an array and another index at once. Use ops.take_along_axis")
        parts[arrays[0]] = slice(None)
        return take(get_item(x, tuple(parts)), indices, arrays[0])
    sizes = iter(x.shape)
    subscripts = [(None, "None") if part is None else _subscript(part, next(sizes, 0)) for part in parts]
    if all(text == "::" for _, text in subscripts):
        return x
    shape = np.shape(_blank(x)[tuple(index for index, _ in subscripts)])
    return _moved("GetItem", x, shape, key=", ".join(text for _, text in subscripts))


@operation("slice")
def sliced(inputs: Any, start_indices: Any, shape: Any) -> Tensor:
    box = zip(integers(start_indices), integers(shape), strict=True)
    return get_item(as_tensor(inputs), tuple(slice(start, None if size == -1 else start + size) for start, size in box))


@operation()
def slice_update(inputs: Any, start_indices: Any, updates: Any) -> Any:
    inputs, updates = as_tensor(inputs), as_tensor(updates)
    box = zip(integers(start_indices), updates.shape, inputs.shape, strict=True)
    margins = [(start, whole - start - size) for start, size, whole in box]
    return keras.ops.where(pad(keras.ops.ones(updates.shape, "bool"), margins), pad(updates, margins), inputs)


@operation()
def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Tensor:
    x = as_tensor(x)
    widths = np.broadcast_to(np.asarray(pad_width), (x.ndim, 2))
    value = {} if constant_values is None else {"constant_values": json_number(float(constant_values))}
    return _moved("Pad", x, x.shape + widths.sum(1), pad_width=widths.tolist(), mode=mode, **value)


@operation()
def flip(x: Any, axis: Any = None) -> Tensor:
    x = as_tensor(x)
    return _moved("Flip", x, x.shape, axis=None if axis is None else list(integers(axis)))


@operation()
def roll(x: Any, shift: Any, axis: Any = None) -> Tensor:
    x = as_tensor(x)
    return _moved("Roll", x, x.shape, shift=list(integers(shift)), axis=None if axis is None else list(integers(axis)))


@operation()
def meshgrid(*x: Any, indexing: str = "xy") -> list[Tensor]:
    lines = [reshape(each, -1) for each in x]
    axes = [1, 0, *range(2, len(x))] if indexing == "xy" else list(range(len(x)))
    shape = [lines[axis].shape[0] for axis in axes]
    return [
        broadcast_to(expand_dims(line, [other for other in range(len(x)) if other != axis]), shape)
        for line, axis in zip(lines, axes, strict=True)
    ]


OPERATIONS["ravel"] = lambda x: reshape(x, -1)
OPERATIONS["append"] = lambda x1, x2, axis=None: concatenate([x1, x2], axis)
OPERATIONS["tril"] = lambda x, k=0: _moved("Tril", as_tensor(x), as_tensor(x).shape, k=int(k))
OPERATIONS["triu"] = lambda x, k=0: _moved("Triu", as_tensor(x), as_tensor(x).shape, k=int(k))
