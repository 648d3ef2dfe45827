"""Casts, and tensors from Python's and NumPy's values."""

import math
import operator
import sys
from typing import Any

import keras
import numpy as np

from ..steps import WEIGHT, Shape, Value, leaves
from ..tensors import Dtype, Tensor, add_step, batches_in, emit, is_float, recording_into
from .table import OPERATIONS, operation

_MAX_LISTED_NUMBERS = 4096  # A larger constant is stored with the weights.
IS_JAX = keras.backend.backend() == "jax"


def integers(sizes: Any) -> Shape:
    """Takes one number or several, which may be constant tensors."""
    if isinstance(sizes, Tensor):
        sizes = sizes.constant()
    return tuple(map(operator.index, sizes if isinstance(sizes, list | tuple) or np.ndim(sizes) else [sizes]))


def json_number(number: Any) -> int | float:
    """JSON has no infinity, but the largest double becomes one in each narrower format."""
    if isinstance(number, bool | int) and abs(number) < 2**31:
        return int(number)
    return math.copysign(sys.float_info.max, number) if math.isinf(number) else float(number)


def format_of(dtype: str) -> str | Value:
    return (dtype.source if isinstance(dtype, Dtype) else None) or str(dtype)


def _standard(dtype: Any) -> str:
    name: str = dtype if isinstance(dtype, Dtype) else keras.backend.standardize_dtype(dtype)
    return "float32" if name == "float64" and IS_JAX else name


def _constant(array: np.ndarray) -> Tensor:
    name = array.dtype.name
    dtype = "bool" if name == "bool" else "int32" if "int" in name else "float32" if name == "float64" else name
    if array.size > _MAX_LISTED_NUMBERS or (is_float(dtype) and np.isnan(array).any()):
        stored = array.astype("float32" if is_float(dtype) else "int32")
        step = add_step(WEIGHT, {"dtype": dtype if is_float(dtype) else "int32"}, [array.shape], stored=stored)
        return Tensor(Value(step), dtype)
    numbers = np.array([json_number(each) for each in array.astype(float if is_float(dtype) else int).ravel().tolist()])
    return emit("Constant", [], array.shape, dtype, value=numbers.reshape(array.shape).tolist(), dtype=dtype)


def batch_ones(count: int) -> Tensor:
    """Returns float32 ones, as many as `count`, which is a multiple of the batch size."""
    times = batches_in(count)
    ones = emit("BroadcastTo", [as_tensor(1.0)], (count // times, times), "float32", shape=[None, times])
    return emit("View", [ones], [count], "float32", newshape=[-1])


def as_tensor(x: Any) -> Tensor:
    if isinstance(x, Tensor):
        return x
    if isinstance(x, keras.Variable):
        return as_tensor(x.value)
    if isinstance(x, list | tuple) and any(isinstance(each, Tensor | keras.Variable) for each in leaves(x)):
        stacked: Tensor = OPERATIONS["stack"](x)
        return stacked
    if batches_in(x):
        tensor = emit("Sum", [batch_ones(int(x))], (), "float32")
        tensor = tensor if isinstance(x, float) else cast(tensor, "int32")
    else:
        with recording_into(None):
            array = np.asarray(keras.ops.convert_to_numpy(x) if keras.ops.is_tensor(x) else x)
        tensor = _constant(array)
    tensor.is_weak = IS_JAX and (type(x) is float or getattr(x, "weak_type", False)) and is_float(tensor.dtype)
    with recording_into(None):
        tensor.evaluate = lambda: keras.ops.convert_to_tensor(x)
    return tensor


@operation()
def cast(x: Any, dtype: Any) -> Tensor:
    x, dtype = as_tensor(x), _standard(dtype)
    if not is_float(dtype):
        if x.dtype == dtype:
            return x
        return emit("Cast", [x], x.shape, dtype, dtype="bool" if dtype == "bool" else "int32")
    if format_of(dtype) == format_of(x.dtype):
        return x
    result = emit("Cast", [x], x.shape, dtype, format=format_of(dtype))
    if x.dtype == dtype:  # Keras returns the very tensor.
        result.mask_cell = x.mask_cell
        result.is_weak = x.is_weak and format_of(dtype) == "float32"
    return result


@operation("convert_to_tensor", "array")
def convert_to_tensor(x: Any, dtype: Any = None, sparse: bool | None = None, ragged: bool | None = None) -> Tensor:
    result = as_tensor(x) if dtype is None else cast(x, dtype)
    if dtype is not None and not isinstance(x, Tensor):
        result.is_weak = False
    return result


def as_float(x: Any) -> Tensor:
    tensor = as_tensor(x)
    return tensor if is_float(tensor.dtype) else cast(tensor, "float32")


def promoted(*tensors: Tensor) -> str:
    """Returns the dtype that the program computes in, given these operands."""
    floats = {str(each.dtype) for each in tensors if is_float(each.dtype)}
    if not floats:
        return "bool" if all(each.dtype == "bool" for each in tensors) else "int32"
    return floats.pop() if len(floats) == 1 else "float64" if "float64" in floats else "float32"


def symbolic(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """Calls a function of Keras on KerasTensors, for the shape of its result."""
    with recording_into(None):
        return function(*map(as_keras_tensor, arguments), **keywords)


def as_keras_tensor(x: object) -> object:
    return keras.KerasTensor(x.shape, str(x.dtype)) if isinstance(x, Tensor) else x


@operation()
def shape(x: Any) -> Shape:
    return tuple(x.shape) if hasattr(x, "shape") else as_tensor(x).shape


@operation()
def convert_to_numpy(x: Any) -> np.ndarray:
    return as_tensor(x).constant()


OPERATIONS["ndim"] = lambda x: len(shape(x))
OPERATIONS["size"] = lambda x: math.prod(shape(x))
