"""The listed differences between Keras's back ends. Mantissa follows one side of each: the narrowest, where one is.

Each is a patch that gives a back end that side's formula. A draw that agrees only once Keras is patched is counted
under "apart from listed differences", so no other disagreement can hide behind one. docs/frameworks.md has the list.
"""

import contextlib
import functools
import importlib
import itertools
import math
from collections.abc import Iterator
from typing import Any
from unittest import mock

import keras
from keras import ops
from keras.src import backend

Tensor = Sizes = Function = KerasObject = Any


def attention_with_narrow_scores(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor = None,
    mask: Tensor = None,
    scale: float | None = None,
    is_causal: bool = False,
    **_: object,
) -> Tensor:
    """TensorFlow stores the scores in the compute format. JAX and PyTorch keep them in float32."""
    key, value = (ops.repeat(each, query.shape[2] // key.shape[2], axis=2) for each in (key, value))
    scores = ops.cast(ops.einsum("bind,bjnd->bnij", query, key), "float32") * (scale or 1 / math.sqrt(key.shape[-1]))
    if bias is not None:
        scores += ops.cast(bias, "float32")
    if is_causal:
        scores = ops.where(ops.tri(*scores.shape[2:], dtype="bool"), scores, -2e38)
    if mask is not None:
        scores = ops.where(mask, scores, -2e38)
    return ops.einsum("bnij,bjnd->bind", ops.cast(ops.softmax(scores), value.dtype), value)


def pool_with_narrow_sums(
    inputs: Tensor, pool_size: Sizes, strides: Sizes, padding: str, data_format: str | None = None
) -> Tensor:
    """JAX sums a window in the compute format. The others sum it in float32."""
    if data_format == "channels_first":
        pooled = pool_with_narrow_sums(ops.moveaxis(inputs, 1, -1), pool_size, strides, padding)
        return ops.moveaxis(pooled, -1, 1)
    sizes = inputs.shape[1:-1]
    steps = list(zip(sizes, pool_size, strides, strict=True))
    counts = [-(-size // step) if padding == "same" else (size - window) // step + 1 for size, window, step in steps]
    extra = [
        max(0, (count - 1) * step + window - size) for count, (size, window, step) in zip(counts, steps, strict=True)
    ]

    def window_sums(x: Tensor) -> Tensor:
        x = ops.pad(x, [(0, 0), *((each // 2, each - each // 2) for each in extra), (0, 0)])
        taps = (
            x[
                (
                    slice(None),
                    *(slice(at, at + (n - 1) * s + 1, s) for at, n, s in zip(tap, counts, strides, strict=True)),
                )
            ]
            for tap in itertools.product(*map(range, pool_size))
        )
        return functools.reduce(ops.add, taps)

    return window_sums(inputs) / window_sums(ops.ones((1, *sizes, 1), inputs.dtype))


def softmax_in_steps(x: Tensor, axis: int = -1) -> Tensor:
    """JAX rounds each step. The others round once, and TensorFlow's CPU kernel may give 1 - 6e-8 for exactly 1."""
    exponentials = ops.exp(x - ops.stop_gradient(ops.max(x, axis, keepdims=True)))
    return exponentials / ops.sum(exponentials, axis, keepdims=True)


def normalization_by_reciprocal(layer: KerasObject, inputs: Tensor) -> Tensor:
    """XLA turns a division by a constant into a product with its reciprocal."""
    deviation = ops.maximum(ops.sqrt(layer.variance), keras.config.epsilon())
    inputs = ops.cast(inputs, layer.compute_dtype)
    return layer.mean + inputs * deviation if layer.invert else (inputs - layer.mean) * (1 / deviation)


def build_nadam_with_tracked_product(build: Function) -> Function:
    """Inside a LossScaleOptimizer, Nadam's running product is not among its variables, so JAX never updates it."""

    def tracking(optimizer: KerasObject, variables: list[KerasObject]) -> None:
        build(optimizer, variables)
        if all(each is not optimizer._u_product for each in optimizer.variables):
            optimizer._track_variable(optimizer._u_product)

    return tracking


def sum_in_float32(reduce_sum: Function) -> Function:
    """On a CPU, XLA sums the gradient of a bias in 16 bits, 32 values at a time. That costs a few more roundoffs."""
    return lambda x, *axes, **options: reduce_sum(
        x.astype("float32" if "float16" in x.dtype.name else x.dtype), *axes, **options
    ).astype(x.dtype)


def patches() -> list[Any]:
    nn = backend.ops.nn
    attention = mock.patch.object(nn, "dot_product_attention", attention_with_narrow_scores)
    pool = mock.patch.object(nn, "average_pool", pool_with_narrow_sums)
    normalization = mock.patch.object(keras.layers.Normalization, "call", normalization_by_reciprocal)
    softmax = mock.patch.object(nn, "softmax", softmax_in_steps)
    if keras.backend.backend() == "jax":
        nadam, lax = keras.optimizers.Nadam, importlib.import_module("jax._src.lax.lax")
        return [
            attention,
            mock.patch.object(nadam, "build", build_nadam_with_tracked_product(nadam.build)),
            mock.patch.object(lax, "reduce_sum", sum_in_float32(lax.reduce_sum)),
        ]
    if keras.backend.backend() == "torch":
        return [attention, pool, normalization, softmax]
    # Only TensorFlow computes a cross-entropy from the logits behind its probabilities.
    return [
        pool,
        normalization,
        softmax,
        mock.patch.object(nn, "_get_logits", lambda output, from_logits, *_: (output, from_logits)),
    ]


@contextlib.contextmanager
def without_listed_differences() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for patch in patches():
            stack.enter_context(patch)
        yield
