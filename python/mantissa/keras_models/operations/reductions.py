"""Reductions and products."""

import functools
import string
from typing import Any

import keras
import numpy as np

from ..tensors import Tensor, UntraceableError, emit, is_float
from .arranging import concatenate, reshape, squeeze, take_along_axis
from .conversion import as_float, as_tensor, cast, integers, promoted, symbolic
from .table import OPERATIONS, operation


def _reduce(name: str, x: Tensor, axis: Any, keepdims: bool, dtype: str, /, **settings: Any) -> Tensor:
    axes = [each % x.ndim for each in (range(x.ndim) if axis is None else integers(axis))]
    if not axes and name in ("Sum", "Mean", "Max", "Min", "All"):
        return x
    shape = [1 if i in axes else size for i, size in enumerate(x.shape) if keepdims or i not in axes]
    return emit(name, [x], shape, dtype, axis=axes, keepdims=bool(keepdims), **settings)


def _statistic(name: str, x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    x = as_float(x)
    return _reduce(name, x, axis, keepdims, x.dtype)


def _extremum(name: str, x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
    x = as_tensor(x)
    result = _reduce(name, x, axis, keepdims, x.dtype)
    return result if initial is None else OPERATIONS[f"{name.lower()}imum"](result, initial)


def _position(name: str, x: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
    x = as_tensor(x)
    shape = [1 if axis is None or i == axis % x.ndim else size for i, size in enumerate(x.shape)]
    result = emit(name, [x], shape, "int32", axis=axis, keepdims=True)
    return result if keepdims else squeeze(result, axis)


for _name in ("Mean", "Var", "Std", "Logsumexp"):
    OPERATIONS[_name.lower()] = functools.partial(_statistic, _name)
for _name in ("Max", "Min"):
    OPERATIONS[_name.lower()] = OPERATIONS[f"a{_name.lower()}"] = functools.partial(_extremum, _name)
    OPERATIONS[f"arg{_name.lower()}"] = functools.partial(_position, f"Arg{_name.lower()}")
OPERATIONS["any"] = lambda x, axis=None, keepdims=False: _reduce("Max", cast(x, "bool"), axis, keepdims, "bool")
OPERATIONS["all"] = lambda x, axis=None, keepdims=False: _reduce("All", cast(x, "bool"), axis, keepdims, "bool")


@operation("sum")
def summed(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    x = as_tensor(x)
    return _reduce("Sum", x, axis, keepdims, x.dtype if is_float(x.dtype) else "int32")


@operation()
def count_nonzero(x: Any, axis: Any = None) -> Tensor:
    return summed(cast(x, "bool"), axis)


@operation()
def top_k(x: Any, k: Any, sorted: bool = True, is_stable: bool = True) -> tuple[Tensor, Tensor]:
    """Takes one pass for each, which suits the few experts that a router picks."""
    x = as_tensor(x)
    rest, found = cast(x, "float32"), []
    for _ in range(k):
        found.append(_position("Argmax", rest, -1, keepdims=True))
        rest = keras.ops.where(found[-1] == keras.ops.arange(x.shape[-1]), -np.inf, rest)
    indices = concatenate(found, -1)
    return take_along_axis(x, indices, -1), indices


@operation()
def cumsum(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    x = as_tensor(x) if dtype is None else cast(x, dtype)
    x = reshape(x, -1) if axis is None else x
    return emit("Cumsum", [x], x.shape, x.dtype if is_float(x.dtype) else "int32", axis=axis or 0)


@operation()
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    x = as_float(x)
    if ord == "nuc":
        raise UntraceableError("it takes a nuclear norm")
    order = {} if ord in (None, "fro") else {"ord": float(np.nan_to_num(float(ord)))}
    return _reduce("Norm", x, axis, keepdims, x.dtype, **order)


@operation()
def moments(x: Any, axes: Any, keepdims: bool = False, synchronized: bool = False) -> tuple[Tensor, ...]:
    """Under either 16-bit dtype, Keras clips both to float16's range."""
    x = as_float(x)
    both = [_statistic(name, cast(x, "float32"), axes, keepdims) for name in ("Mean", "Var")]
    is_narrow = x.dtype in ("float16", "bfloat16")
    return tuple(cast(keras.ops.clip(each, -65504, 65504) if is_narrow else each, x.dtype) for each in both)


@operation()
def matmul(x1: Any, x2: Any) -> Tensor:
    x1, x2 = as_tensor(x1), as_tensor(x2)
    if x1.shape[-1] != x2.shape[-min(2, x2.ndim)]:
        raise ValueError(f"Cannot multiply {x1.shape} by {x2.shape}.")
    shape = (*np.broadcast_shapes(x1.shape[:-2], x2.shape[:-2]), *x1.shape[-2:-1], *x2.shape[1:][-1:])
    return emit("Matmul", [x1, x2], shape, promoted(x1, x2))


@operation()
def einsum(subscripts: str, *operands: Any) -> Tensor:
    tensors, subscripts = [as_tensor(each) for each in operands], subscripts.replace(" ", "")
    shape = symbolic(keras.ops.einsum, subscripts, *tensors).shape
    return emit("Einsum", tensors, shape, promoted(*tensors), subscripts=subscripts)


@operation()
def tensordot(x1: Any, x2: Any, axes: Any = 2) -> Tensor:
    x1, x2 = as_tensor(x1), as_tensor(x2)
    left, right = list(string.ascii_lowercase[: x1.ndim]), list(string.ascii_lowercase[x1.ndim :][: x2.ndim])
    summed_axes = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(integers, axes)
    for first, second in zip(*summed_axes, strict=True):
        right[second] = left[first]
    kept = [letter for letter in left + right if (letter in left) != (letter in right)]
    return einsum(f"{''.join(left)},{''.join(right)}->{''.join(kept)}", x1, x2)


@operation()
def dot(x1: Any, x2: Any) -> Any:
    x1, x2 = as_tensor(x1), as_tensor(x2)
    if 0 in (x1.ndim, x2.ndim):
        return keras.ops.multiply(x1, x2)
    return matmul(x1, x2) if x2.ndim <= 2 else tensordot(x1, x2, (-1, -2))


OPERATIONS["outer"] = lambda x1, x2: keras.ops.multiply(reshape(x1, (-1, 1)), reshape(x2, -1))
