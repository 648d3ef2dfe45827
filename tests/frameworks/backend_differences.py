"""The listed differences between Keras's back ends. Mantissa follows one side of each: the narrowest, where one is.

Each is a patch that gives a back end that side's formula. A draw that agrees only once Keras is patched is counted
under "apart from listed differences", so no other disagreement can hide behind one.
docs/reference/frameworks.md has the list.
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
    scale = scale or 1 / math.sqrt(key.shape[-1])
    scores = ops.cast(ops.einsum("bind,bjnd->bnij", query, key), "float32")
    if bias is not None:
        scores += ops.cast(bias, "float32") / scale
    if is_causal:
        scores = ops.where(ops.tri(*scores.shape[2:], dtype="bool"), scores, -2e38)
    if mask is not None:
        scores = ops.where(mask, scores, -2e38)
    # If the scale came first, XLA would fuse it into this difference on a CPU, and give NaN for scores above 1e9.
    weights = ops.softmax((scores - ops.stop_gradient(ops.max(scores, -1, keepdims=True))) * scale)
    return ops.einsum("bnij,bjnd->bind", ops.cast(weights, value.dtype), value)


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


def clip_with_shared_ties(clip: Function) -> Function:
    """At a bound, JAX passes on half the gradient, and the others all of it."""

    def clipping(x: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
        y = clip(x, lowest, highest)
        if "float" not in str(y.dtype):
            return y
        at_bound = ops.logical_or(ops.equal(x, lowest), ops.equal(x, highest))
        return ops.where(at_bound, y / 2 + ops.stop_gradient(y / 2), y)

    return clipping


def elu_by_expm1(x: Tensor, alpha: float = 1.0) -> Tensor:
    """Without XLA, TensorFlow's CPU kernel rounds exp(x) before it subtracts 1, and so loses a small x."""
    return ops.where(x > 0, x, alpha * ops.expm1(ops.where(x > 0, 0, x)))


def take_with_dense_gradient(take: Function) -> Function:
    """TensorFlow keeps an embedding's gradient as rows, so an optimizer squares each repeat of an id alone."""
    return lambda table, *rest, **options: take(ops.multiply(table, 1), *rest, **options)


def update_by_format(update: Function) -> Function:
    """PyTorch's Adam takes the format of its constants from the model's first variable, for all of them."""

    def updating(optimizer: KerasObject, gradients: list[Tensor], variables: list[KerasObject], rate: Tensor) -> None:
        for dtype in {each.dtype for each in variables}:
            alike = [i for i, each in enumerate(variables) if each.dtype == dtype]
            update(optimizer, [gradients[i] for i in alike], [variables[i] for i in alike], rate)

    return updating


def crossentropy_that_takes_nan(output: Tensor, target: Tensor, reduction: str) -> Tensor:
    """PyTorch raises an error on a probability of NaN, where the others skip the step."""
    return -(target * ops.log(output) + (1 - target) * ops.log(1 - output))


def rsqrt_with_early_quotient(rsqrt: Function) -> Function:
    """JAX's slope is y / x, which underflows for a large x. TensorFlow multiplies the gradient by y first."""

    @ops.custom_gradient
    def with_slope(x: Tensor) -> tuple[Tensor, Function]:
        y = rsqrt(x)
        return y, lambda upstream: upstream * (-0.5 * (y / x))

    return with_slope


def sigmoid_rounded_once(sigmoid: Function) -> Function:
    """In float32, XLA's sigmoid is a last bit off, and near 1 that bit is much of a GRU's 1 - z."""

    @ops.custom_gradient
    def rounding(x: Tensor) -> tuple[Tensor, Function]:
        y = ops.where(x > 0, 1 - sigmoid(-x), sigmoid(x))
        return y, lambda upstream: (upstream * (y * (1 - y)),)

    return lambda x: rounding(x) if x.dtype == "float32" else sigmoid(x)


def patches() -> list[Any]:
    nn, numpy, patch = backend.ops.nn, backend.ops.numpy, mock.patch.object
    attention = patch(nn, "dot_product_attention", attention_with_narrow_scores)
    if keras.backend.backend() == "jax":
        nadam, lax = keras.optimizers.Nadam, importlib.import_module("jax._src.lax.lax")
        return [
            attention,
            patch(nadam, "build", build_nadam_with_tracked_product(nadam.build)),
            patch(nn, "sigmoid", sigmoid_rounded_once(nn.sigmoid)),
            patch(lax, "reduce_sum", sum_in_float32(lax.reduce_sum)),
        ]
    as_jax = [
        attention,
        patch(nn, "average_pool", pool_with_narrow_sums),
        patch(nn, "softmax", softmax_in_steps),
        patch(numpy, "clip", clip_with_shared_ties(numpy.clip)),
        patch(keras.layers.Normalization, "call", normalization_by_reciprocal),
    ]
    if keras.backend.backend() == "torch":
        adam = importlib.import_module("keras.src.backend.torch.optimizers.torch_adam").Adam
        return [
            *as_jax,
            patch(adam, "_parallel_update_step", update_by_format(adam._parallel_update_step)),
            patch(nn.tnn, "binary_cross_entropy", crossentropy_that_takes_nan),
        ]
    return [
        *as_jax,
        patch(backend.ops.math, "rsqrt", rsqrt_with_early_quotient(backend.ops.math.rsqrt)),
        patch(nn, "elu", elu_by_expm1),
        patch(nn, "selu", lambda x: 1.0507009873554805 * elu_by_expm1(x, 1.6732632423543772)),
        patch(numpy, "take", take_with_dense_gradient(numpy.take)),
        # Only TensorFlow computes a cross-entropy from the logits behind its probabilities.
        patch(nn, "_get_logits", lambda output, from_logits, *_: (output, from_logits)),
    ]


@contextlib.contextmanager
def without_listed_differences() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for patch in patches():
            stack.enter_context(patch)
        yield
