"""Control flow. A loop of a fixed length is unrolled, and a condition must not depend on the data."""

from collections.abc import Callable
from typing import Any

import keras

from ..steps import leaves, map_leaves
from .arranging import stack, unstack
from .table import OPERATIONS, operation

Function = Callable[..., Any]

OPERATIONS["cond"] = lambda pred, true_fn, false_fn: true_fn() if pred else false_fn()


@operation()
def fori_loop(lower: Any, upper: Any, body_fun: Function, init_val: Any) -> Any:
    for i in range(lower, upper):
        init_val = body_fun(i, init_val)
    return init_val


def _items(nest: Any, axis: int = 0) -> list[Any]:
    columns = [unstack(each, axis=axis) for each in keras.tree.flatten(nest)]
    return [keras.tree.pack_sequence_as(nest, list(row)) for row in zip(*columns, strict=True)]


def _stacked(items: list[Any], axis: int = 0) -> Any:
    return keras.tree.map_structure(lambda *parts: None if parts[0] is None else stack(parts, axis), *items)


@operation()
def scan(f: Function, init: Any, xs: Any = None, length: Any = None, reverse: bool = False, unroll: Any = 1) -> Any:
    direction, results = -1 if reverse else 1, []
    for x in ([None] * length if xs is None else _items(xs))[::direction]:
        init, y = f(init, x)
        results.append(y)
    return init, _stacked(results[::direction])


@operation()
def rnn(
    step_function: Function,
    inputs: Any,
    initial_states: Any,
    go_backwards: bool = False,
    mask: Any = None,
    unroll: bool = False,
    input_length: Any = None,
    zero_output_for_mask: bool = False,
    return_all_outputs: bool = True,
) -> Any:
    """At a masked step the states stay, and the output is the last one or else zeros."""
    steps, states, outputs = _items(inputs, 1), initial_states, list[Any]()
    masks = [None] * len(steps) if mask is None else unstack(mask, axis=1)
    for x, is_kept in list(zip(steps, masks, strict=True))[:: -1 if go_backwards else 1]:
        output, new_states = step_function(x, tuple(states))
        if is_kept is not None:
            earlier = outputs[-1] if outputs and not zero_output_for_mask else map_leaves(keras.ops.zeros_like, output)
            output, new_states = _where_kept(is_kept, output, earlier), _where_kept(is_kept, new_states, states)
        outputs.append(output)
        states = new_states
    return outputs[-1], _stacked(outputs if return_all_outputs else outputs[-1:], 1), states


def _where_kept(is_kept: Any, new: Any, old: Any) -> Any:
    olds = iter(leaves(old))
    return map_leaves(lambda x: keras.ops.where(is_kept.reshape([-1] + [1] * (x.ndim - 1)), x, next(olds)), new)


TAKE_FUNCTIONS = frozenset(["cond", "fori_loop", "scan", "rnn"])
