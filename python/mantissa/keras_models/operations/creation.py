"""New tensors: filled ones, ranges and random numbers."""

import math
from typing import Any

import keras
import numpy as np

from ..tensors import Tensor, UntraceableError, batches_in, emit, recording
from .arranging import broadcast_to, expand_dims, moveaxis, reshape
from .conversion import as_float, as_tensor, batch_ones, cast, convert_to_tensor, integers
from .table import OPERATIONS, operation


@operation()
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return broadcast_to(convert_to_tensor(fill_value, dtype or keras.config.floatx()), shape)


@operation()
def full_like(x: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    x = as_tensor(x)
    return full(x.shape, fill_value, dtype or x.dtype)


OPERATIONS["zeros"] = lambda shape, dtype=None: full(shape, 0.0, dtype)
OPERATIONS["ones"] = lambda shape, dtype=None: full(shape, 1.0, dtype)
OPERATIONS["zeros_like"] = lambda x, dtype=None: full_like(x, 0.0, dtype)
OPERATIONS["ones_like"] = lambda x, dtype=None: full_like(x, 1.0, dtype)


@operation()
def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    given = (0, start, step) if stop is None else (start, stop, step)
    start, stop, step = (1 if each is None else np.asarray(each).item() for each in given)
    dtype = dtype or ("float32" if float in map(type, (start, stop, step)) else "int32")
    count = math.ceil((stop - start) / step)
    if count <= 64:
        return cast(np.arange(start, stop, step), dtype)
    ones = batch_ones(count) if batches_in(count) else full([count], 1.0, "float32")
    counted = keras.ops.subtract(keras.ops.cumsum(ones), 1)
    return cast(counted if (start, step) == (0, 1) else counted * step + start, dtype)


def _diagonals(rows: Any, columns: Any) -> Any:
    """Returns for each element the number of its diagonal."""
    return keras.ops.subtract(arange(rows if columns is None else columns), expand_dims(arange(rows), 1))


OPERATIONS["eye"] = lambda N, M=None, k=0, dtype=None: cast(_diagonals(N, M) == k, dtype)
OPERATIONS["tri"] = lambda N, M=None, k=0, dtype=None: cast(_diagonals(N, M) <= k, dtype)
OPERATIONS["identity"] = lambda n, dtype=None: cast(_diagonals(n, n) == 0, dtype)


@operation()
def one_hot(x: Any, num_classes: Any, axis: int = -1, dtype: Any = None, sparse: bool = False) -> Tensor:
    is_class = keras.ops.equal(expand_dims(cast(x, "int32"), -1), arange(num_classes))
    return cast(is_class if axis == -1 else moveaxis(is_class, -1, axis), dtype)


def _draw(distribution: str, shape: Any) -> Tensor:
    sizes = integers(shape)
    count, batch = math.prod(sizes), recording().batch
    if any(map(batches_in, sizes[1:])):
        raise UntraceableError("it draws random numbers whose first axis is not the batch's")
    per_row = bool(batches_in(count))
    drawn = (batch, count // batch) if per_row else (1, count)
    settings = {"distribution": distribution, "shape": [drawn[1]], "per_row": per_row}
    return reshape(emit("RandomDraw", [], drawn, "float32", **settings), sizes)


@operation()
def normal(shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None) -> Any:
    return keras.ops.add(keras.ops.multiply(cast(_draw("normal", shape), dtype), stddev), mean)


@operation()
def uniform(shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None) -> Tensor:
    return cast(keras.ops.add(keras.ops.multiply(_draw("uniform", shape), maxval - minval), minval), dtype)


@operation()
def randint(shape: Any, minval: Any, maxval: Any, dtype: Any = "int32", seed: Any = None) -> Tensor:
    return cast(keras.ops.minimum(keras.ops.floor(uniform(shape, minval, maxval, "float32")), maxval - 1), dtype)


@operation()
def binomial(shape: Any, counts: Any, probabilities: Any, dtype: Any = None, seed: Any = None) -> Tensor:
    if np.any(np.asarray(counts) != 1):
        raise UntraceableError("it calls keras.random.binomial with more than one trial")
    return cast(keras.ops.less(_draw("uniform", shape), probabilities), dtype)


@operation()
def dropout(inputs: Any, rate: Any, noise_shape: Any = None, seed: Any = None) -> Tensor:
    x = as_float(inputs)
    noise = noise_shape and [None if size is None or batches_in(size) else int(size) for size in noise_shape]
    return emit("Dropout", [x], x.shape, x.dtype, rate=float(rate), noise_shape=noise)
