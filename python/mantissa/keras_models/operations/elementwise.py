"""Arithmetic, comparisons and functions, element by element."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from ..tensors import Tensor, UntraceableError, batches_in, emit, is_float, recording_into
from .conversion import IS_JAX, as_float, as_tensor, cast, json_number, promoted
from .table import OPERATIONS, operation

Operand = Tensor | int | float
Real = Callable[..., Any]

ARITHMETIC = {
    "add": "BroadcastAdd",
    "subtract": "BroadcastSubtract",
    "multiply": "BroadcastMultiply",
    "divide": "Divide",
    "true_divide": "Divide",
    "floor_divide": "FloorDivide",
    "mod": "Mod",
    "power": "Power",
    "maximum": "BroadcastMaximum",
    "minimum": "BroadcastMinimum",
}
COMPARISONS = {
    "equal": "Equal",
    "not_equal": "BroadcastNotEqual",
    "less": "Less",
    "less_equal": "LessEqual",
    "greater": "Greater",
    "greater_equal": "GreaterEqual",
    "logical_and": "BroadcastLogicalAnd",
    "logical_or": "BroadcastLogicalOr",
    "logical_xor": "LogicalXor",
}
_FUNCTIONS = "Sqrt Rsqrt Log Log1p Log2 Log10 Expm1 Sin Cos Tan Erf Floor Ceil Reciprocal"
_INTEGER_FUNCTIONS = {"Negative": "negative", "Square": "square", "Sign": "sign", "StopGradient": "stop_gradient"}


def _sample(operand: Any) -> Any:
    """Returns a real tensor that the back end types as it would the operand."""
    if not isinstance(operand, Tensor):
        return operand
    if operand.is_weak:
        return keras.ops.convert_to_tensor(1.0)
    return keras.ops.ones((1,) if operand.ndim else (), str(operand.dtype))


def _stays_weak(real: Real, operands: Sequence[Any]) -> bool:
    if not IS_JAX or any(isinstance(each, Tensor) and is_float(each.dtype) and not each.is_weak for each in operands):
        return False
    with recording_into(None):
        return bool(getattr(real(*map(_sample, operands)), "weak_type", False))


def _may_give_way(own: Any, other: Any) -> bool:
    if not all(isinstance(each, Tensor) and is_float(each.dtype) for each in (own, other)):
        return False
    return not other.is_weak and (own.is_weak or own.ndim == 0 < other.ndim)


def _gives_way(real: Real, operands: Sequence[Any], position: int) -> bool:
    """Whether an operand takes the dtype of a float16 partner.

    Scalars differ in this between the back ends, and between `x * y` and `multiply(x, y)`, so the back end is asked.
    """
    with recording_into(None):
        samples = [keras.ops.ones((1,), "float16")] * 2
        samples[position] = _sample(operands[position])
        return bool(keras.backend.standardize_dtype(real(*samples).dtype) == "float16")


def _promote(real: Real, given: Sequence[Any]) -> list[Operand]:
    """Returns two operands, of which one may be a Python number, that the program promotes as `real` does `given`."""
    operands: list[Any] = [
        each if isinstance(each, int | float | np.number) and not batches_in(each) and each == each else as_tensor(each)
        for each in given
    ]
    if not any(isinstance(each, Tensor) for each in operands):
        operands[0] = as_tensor(operands[0])
    for i, (own, other) in enumerate([operands, operands[::-1]]):
        if isinstance(own, np.number):
            is_number = isinstance(own, np.integer) or _gives_way(real, operands, i)
            operands[i] = own.item() if is_number else as_tensor(own)
        elif _may_give_way(own, other) and _gives_way(real, operands, i):
            operands[i] = cast(own, other.dtype)
    tensors = [each for each in operands if isinstance(each, Tensor)]
    if not is_float(promoted(*tensors)) and any(isinstance(each, float) for each in operands):
        return [as_float(each) if isinstance(each, Tensor) else each for each in operands]
    return operands


def _apply(name: str, operands: list[Operand], dtype: str | None, condition: Sequence[Tensor] = ()) -> Tensor:
    tensors = [each for each in operands if isinstance(each, Tensor)]
    numbers = {f"x{i + 1}": json_number(each) for i, each in enumerate(operands) if not isinstance(each, Tensor)}
    if dtype is None:
        dtype = promoted(*tensors)
        dtype = "int32" if dtype == "bool" and any(type(each) is int for each in operands) else dtype
    inputs = [*condition, *tensors]
    return emit(name, inputs, np.broadcast_shapes(*(each.shape for each in inputs)), dtype, **numbers)


def _scaled_in_float32(real: Real, operands: list[Operand]) -> Tensor | None:
    """PyTorch's `x * number` and `x / number` do not round the number to x's dtype. Returns x for those."""
    tensors = [each for each in operands if isinstance(each, Tensor)]
    scales = real is operator.mul or (real is operator.truediv and tensors[0] is operands[0])
    applies = keras.backend.backend() == "torch" and scales and len(tensors) == 1 and is_float(tensors[0].dtype)
    return tensors[0] if applies and tensors[0].dtype != "float64" else None


def binary(name: str, real: Real, x1: Any, x2: Any) -> Tensor:
    """`real` is the back end's function or operator, or for a comparison any that promotes as it does."""
    operands = _promote(real, [x1, x2])
    if (narrow := _scaled_in_float32(real, operands)) is not None:
        wide = [cast(each, "float32") if each is narrow else each for each in operands]
        return cast(_apply(ARITHMETIC[name], wide, None), narrow.dtype)
    if name in COMPARISONS:
        return _apply(COMPARISONS[name], operands, "bool")
    tensors = [each for each in operands if isinstance(each, Tensor)]
    is_fraction = ARITHMETIC[name] == "Divide" and not is_float(promoted(*tensors))
    result = _apply(ARITHMETIC[name], operands, "float32" if is_fraction else None)
    given = [each if isinstance(each, int | float | np.number) else as_tensor(each) for each in (x1, x2)]
    result.is_weak = is_float(result.dtype) and _stays_weak(real, given)
    return result


@operation()
def where(condition: Any, x1: Any = None, x2: Any = None) -> Tensor:
    if x1 is None or x2 is None:
        raise UntraceableError("it calls where() with one argument, whose result's size depends on the data")

    def real(first: Any, second: Any) -> Any:
        return keras.ops.where(keras.ops.ones((1,), "bool"), first, second)

    result = _apply("Where", _promote(real, [x1, x2]), None, [cast(condition, "bool")])
    given = [each if isinstance(each, int | float | np.number) else as_tensor(each) for each in (x1, x2)]
    result.is_weak = is_float(result.dtype) and _stays_weak(real, given)
    return result


def unary(name: str, function: str, keeps_integers: bool, x: Any, **settings: Any) -> Tensor:
    given = as_tensor(x)
    x = given if keeps_integers else as_float(given)
    result = emit(name, [x], x.shape, x.dtype, **settings)
    result.is_weak = given.is_weak and _stays_weak(getattr(keras.ops, function), [given])
    return result


for _name in ARITHMETIC | COMPARISONS:
    OPERATIONS[_name] = functools.partial(binary, _name, getattr(keras.ops, _name if _name in ARITHMETIC else "add"))
for _name in _FUNCTIONS.split():
    OPERATIONS[_name.lower()] = functools.partial(unary, _name, _name.lower(), False)
for _name, _function in _INTEGER_FUNCTIONS.items():
    OPERATIONS[_function] = functools.partial(unary, _name, _function, True)
OPERATIONS["abs"] = OPERATIONS["absolute"] = functools.partial(unary, "Absolute", "abs", True)


@operation("round")
def rounded(x: Any, decimals: int = 0) -> Tensor:
    return unary("Round", "round", True, x, decimals=decimals)


@operation()
def logical_not(x: Any) -> Tensor:
    x = as_tensor(x)
    return emit("LogicalNot", [x], x.shape, "bool")


@operation()
def copy(x: Any) -> Tensor:
    return unary("BroadcastMultiply", "copy", True, x, x2=1)


@operation()
def clip(x: Any, x_min: Any, x_max: Any) -> Any:
    bounds = {key: bound for key, bound in [("x_min", x_min), ("x_max", x_max)] if bound is not None}
    x = as_tensor(x)
    if all(type(bound) in (int, float) for bound in bounds.values()):
        x = as_float(x) if float in map(type, bounds.values()) else x
        return emit("Clip", [x], x.shape, x.dtype, **{key: json_number(bound) for key, bound in bounds.items()})
    raised = x if x_min is None else keras.ops.maximum(x, x_min)
    return raised if x_max is None else keras.ops.minimum(raised, x_max)


@operation()
def divide_no_nan(x1: Any, x2: Any) -> Any:
    is_zero = keras.ops.equal(x2, 0)
    return where(is_zero, 0, keras.ops.divide(x1, where(is_zero, 1, x2)))


@operation()
def nan_to_num(x: Any, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    x = as_float(x)
    largest = {"float16": 65504.0, "bfloat16": 3.3895313892515355e38}.get(x.dtype, float(np.finfo("float32").max))
    result = where(keras.ops.isnan(x), nan, x)
    result = where(keras.ops.equal(x, math.inf), largest if posinf is None else posinf, result)
    return where(keras.ops.equal(x, -math.inf), -largest if neginf is None else neginf, result)


OPERATIONS["isnan"] = lambda x: keras.ops.not_equal(x, x)
OPERATIONS["isinf"] = lambda x: keras.ops.equal(keras.ops.abs(x), math.inf)
OPERATIONS["isfinite"] = lambda x: keras.ops.less(keras.ops.abs(x), math.inf)
