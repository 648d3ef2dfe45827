"""Puts the traced operations in place of the back end's, which every function of keras.ops ends in."""

import contextlib
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras.src import backend
from keras.src.backend.common import dtypes
from keras.src.ops import nn

from .operations import OPERATIONS, arranging, conversion, elementwise, loops, reductions
from .state import replaced
from .steps import leaves, map_leaves
from .tensors import Tensor, UntraceableError, is_recording, recording_into

Function = Callable[..., Any]

_torch = sys.modules["torch"] if keras.backend.backend() == "torch" else None


def _evaluate(real: Function, arguments: Any, keywords: Any) -> Any:
    def concrete(leaf: Any) -> Any:
        if isinstance(leaf, slice):
            return slice(*map(concrete, (leaf.start, leaf.stop, leaf.step)))
        if isinstance(leaf, Tensor) and leaf.evaluate is not None:
            return leaf.evaluate()
        return str(leaf) if isinstance(leaf, str) else leaf

    with recording_into(None):
        return real(*map_leaves(concrete, arguments), **map_leaves(concrete, keywords))


def _run(name: str, traced: Function | None, real: Function, arguments: Any, keywords: Any) -> Any:
    """Constants stay operations, since a policy decides how they round. But a shape may need their values."""
    if name in loops.TAKE_FUNCTIONS and traced is not None:
        return traced(*arguments, **keywords)
    arguments, keywords = map_leaves(lambda x: x.value if isinstance(x, keras.Variable) else x, (arguments, keywords))
    tensors = [leaf for leaf in leaves((arguments, keywords)) if isinstance(leaf, Tensor)]
    is_constant = not hasattr(keras.random, name) and all(tensor.evaluate for tensor in tensors)
    if not is_constant and _torch is not None and not _torch.is_grad_enabled():
        raise UntraceableError("it changes its gradient with custom_gradient or torch.no_grad. Use ops.stop_gradient")
    if traced is None:
        if not is_constant or any(map(inspect.isfunction, leaves((arguments, keywords)))):
            raise UntraceableError(f"it calls {name}, which Mantissa does not have")
        folded = _evaluate(real, arguments, keywords)
        return map_leaves(lambda x: conversion.as_tensor(x) if keras.ops.is_tensor(x) else x, folded)
    result = traced(*arguments, **keywords)
    if is_constant:
        values = functools.cache(lambda: list(leaves(_evaluate(real, arguments, keywords))))
        for i, tensor in enumerate(leaves(result)):
            if isinstance(tensor, Tensor) and not any(tensor is given for given in tensors):
                tensor.evaluate = functools.partial(lambda index: values()[index], i)
    return result


def _stand_in(name: str, real: Function) -> Function:
    def stand_in(*arguments: Any, **keywords: Any) -> Any:
        if not is_recording():
            return real(*arguments, **keywords)
        if name == "is_tensor":
            return isinstance(arguments[0], Tensor) or real(*arguments)
        return _run(name, OPERATIONS.get(name), real, arguments, keywords)

    return stand_in


def _subclasses(base: Any) -> Iterator[Any]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _backend_functions() -> Iterator[tuple[Any, str]]:
    """Yields each namespace and name. Keras 3.16 moved them from `backend` to `backend.ops`."""
    root = getattr(backend, "ops", backend)
    public = {*OPERATIONS, *dir(keras.ops), *dir(keras.ops.image), *dir(keras.ops.linalg), *dir(keras.random)}
    modules = [
        root,
        backend.random,
        *(getattr(root, name) for name in ("core", "numpy", "nn", "math", "linalg", "image")),
    ]
    for module in [*modules, *([backend.rnn] if inspect.ismodule(backend.rnn) else [])]:
        for name, function in vars(module).items():
            if name in public and inspect.isfunction(function):
                yield module, name


@contextlib.contextmanager
def traced_backend() -> Iterator[None]:
    """Other threads, and this one while it is not recording, still get the real functions."""
    with contextlib.ExitStack() as stack:
        if _torch is not None:
            stack.enter_context(_torch.inference_mode(False))
            stack.enter_context(_torch.enable_grad())
        stand_ins: dict[Function, Function] = {}
        for module, name in list(_backend_functions()):
            real = getattr(module, name)
            stack.enter_context(replaced(module, name, stand_ins.setdefault(real, _stand_in(name, real))))
        for subclass in set(_subclasses(keras.Operation)):
            if "call_fn" in vars(subclass) and subclass.call_fn in stand_ins:
                stack.enter_context(replaced(subclass, "call_fn", staticmethod(stand_ins[subclass.call_fn])))
        if hasattr(nn, "is_continuous_axis"):
            # Before 3.16, the normalizations go straight to PyTorch for such axes.
            test = nn.is_continuous_axis
            stack.enter_context(replaced(nn, "is_continuous_axis", lambda axis: not is_recording() and test(axis)))
        # Keras caches promotions, and would hand one tensor's Dtype to another.
        promote = dtypes._lattice_result_type
        stack.enter_context(
            replaced(
                dtypes,
                "_lattice_result_type",
                lambda *given: promote(*(str(each) if isinstance(each, str) else each for each in given)),
            )
        )
        yield


def _add_method(method: str, traced: Function, real: Function, is_reflected: bool = False) -> None:
    def call(*arguments: Any) -> Any:
        return _run(method, traced, real, arguments[::-1] if is_reflected else arguments, {})

    setattr(Tensor, method, call)


def _add_operators() -> None:
    arithmetic = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"}
    arithmetic |= {"floordiv": "floor_divide", "mod": "mod"}
    comparisons = {"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater"}
    comparisons |= {"ge": "greater_equal"}
    functions: dict[str, Function] = {"matmul": reductions.matmul}
    for method, name in (arithmetic | comparisons).items():
        promotes = getattr(operator, method) if method in arithmetic else operator.add
        functions[method] = functools.partial(elementwise.binary, name, promotes)
    for method in ("and", "or", "xor"):
        functions[method] = functools.partial(_on_booleans, OPERATIONS[f"logical_{method}"])
    for method, traced in functions.items():
        _add_method(f"__{method}__", traced, getattr(operator, f"__{method}__"))
        if method not in comparisons:
            _add_method(f"__r{method}__", traced, getattr(operator, f"__{method}__"), is_reflected=True)
    _add_method("__neg__", OPERATIONS["negative"], operator.neg)
    _add_method("__abs__", OPERATIONS["abs"], operator.abs)
    _add_method("__invert__", functools.partial(_on_booleans, elementwise.logical_not), operator.invert)
    _add_method("__getitem__", arranging.get_item, operator.getitem)
    for method, function in {
        "__iter__": lambda x: iter(keras.ops.unstack(x)),
        "__hash__": object.__hash__,
        "T": property(keras.ops.transpose),
        "astype": keras.ops.cast,
        "squeeze": keras.ops.squeeze,
        "reshape": lambda x, *shape: keras.ops.reshape(x, shape[0] if len(shape) == 1 else shape),
    }.items():
        setattr(Tensor, method, function)


def _on_booleans(function: Function, *operands: Any) -> Any:
    if any(conversion.as_tensor(each).dtype != "bool" for each in operands):
        raise UntraceableError("it works on the bits of integers")
    return function(*operands)


_add_operators()
