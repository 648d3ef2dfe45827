"""Models that are written with keras.ops: each function once, and attention as people write it by hand."""

from __future__ import annotations

from typing import TypeAlias

import keras
import numpy as np
from keras import layers, ops

from models import case, compiled, head

Tensor: TypeAlias = keras.KerasTensor
STEPS, WIDTH, HEADS, DEPTH = 4, 8, 2, 4


@case
def elementwise_ops() -> keras.Model:
    x, ids = keras.Input((2, 3), name="x"), keras.Input((3,), dtype="int32", name="ids")
    a, b = layers.Dense(3, "tanh", name="a")(x), layers.Dense(3, "sigmoid", name="b")(x) + 0.5
    of_positive = [ops.sqrt, ops.rsqrt, ops.log, ops.log1p, ops.log2, ops.log10, ops.reciprocal]
    of_any = [ops.expm1, ops.sin, ops.cos, ops.tan, ops.erf, ops.square, ops.negative, ops.stop_gradient]
    parts = [function(b) for function in of_positive] + [function(a) for function in of_any]
    parts += [a * function(x * 2) for function in (ops.floor, ops.ceil, ops.round, ops.sign)]
    parts += [
        a / b,
        3 / b,
        b**a,
        2**a,
        a**3,
        x // 0.7,
        (x + b) % 9.5 / 9,
        ops.round(x, 1),
        ops.minimum(a, np.arange(3) / 9),
    ]
    tests = [x < a, x <= 0.5, x > np.array([0.0, 1.0, -1.0]), ops.greater_equal(0.2, x), ~(x < 0) ^ (x > 1)]
    parts += [ops.where(test, a, b if i % 2 else -2.0) for i, test in enumerate(tests)]
    parts += [ops.cast(((x > 0) & np.array([True, False, True])) | (x < -1), "float32"), ops.full_like(a, 0.5)]
    whole = ops.clip(ids * 7 // 2 % 5 - ops.cast(x[:, 0] * 2, "int32"), -1, 3)
    counted = [whole / 2, ops.one_hot(abs(whole), 3), ops.cast(ops.equal(ids, whole), "float32")]
    return compiled([x, ids], head(*parts, *counted, ops.where(ids != whole, 1.0, 0.0)))


@case
def axis_ops() -> keras.Model:
    x = keras.Input((3, 4), name="x")
    a = layers.Dense(4, name="a")(x)
    parts = [ops.max(a, 1), ops.min(a, (1, 2), True), ops.var(a, -1), ops.std(a, 1), ops.logsumexp(a, 2)]
    parts += [ops.cumsum(a, 1), ops.norm(a, axis=-1), ops.norm(a, 1, 1), ops.normalize(a), ops.log_softmax(a, 1)]
    parts += [(a - ops.mean(a, 0)) / ops.sqrt(ops.var(a) + ops.max(a) ** 2)]  # These have no batch axis.
    first, second, third = ops.split(a, [1, 3], -1)
    parts += [ops.stack([first, third], 1), second, ops.unstack(a, axis=1)[2], a[:, ::2, ::-3], ops.flip(a, (1, 2))]
    parts += [ops.repeat(first, 2, 1), ops.repeat(second, [1, 2], 2), ops.tile(first, (1, 1, 2)), ops.roll(a, -1, 2)]
    parts += [ops.pad(second, ((0, 0), (2, 1), (0, 1)), mode) for mode in ("reflect", "symmetric")]
    parts += [
        ops.pad(first, ((0, 0), (0, 1), (1, 0)), constant_values=0.5),
        ops.moveaxis(a, 1, 2),
        ops.swapaxes(a, 1, 2),
    ]
    parts += [ops.take(a, [2, -1], 2), ops.take_along_axis(a, ops.argmax(x, 1, True), 1), ops.tril(a), ops.triu(a, 2)]
    parts += [ops.take(np.arange(8.0).reshape(4, 2), ops.argmin(x, -1), 0), ops.where(ops.all(x > -1, -1, True), a, 0)]
    parts += [a @ np.linspace(-1, 1, 4), ops.einsum("...i,ij,...j", a, np.eye(4)[::-1], x), ops.einsum("bij->bj", a)]
    return compiled(x, head(*(part / 2 for part in parts)))


def sinusoids() -> np.ndarray:
    angles = np.arange(STEPS)[:, None] / 100 ** (np.arange(0, WIDTH, 2) / WIDTH)
    return np.concatenate([np.sin(angles), np.cos(angles)], -1)


def projected(x: Tensor, heads: int = HEADS) -> Tensor:
    return ops.reshape(layers.Dense(heads * DEPTH, use_bias=False)(x), (-1, STEPS, heads, DEPTH))


def rms_norm(x: Tensor) -> Tensor:
    wide = ops.cast(x, "float32")
    return ops.cast(wide * ops.rsqrt(ops.mean(ops.square(wide), -1, keepdims=True) + 1e-6), x.dtype)


def rotated(x: Tensor) -> Tensor:
    angles = ops.einsum("t,d->td", ops.arange(STEPS, dtype="float32"), 1 / 100 ** (ops.arange(0, DEPTH, 2) / DEPTH))
    angles = ops.concatenate([angles, angles], -1)[None, :, None]
    left, right = ops.split(x, 2, -1)
    return x * ops.cos(angles) + ops.concatenate([-right, left], -1) * ops.sin(angles)


@case
def rotary_decoder() -> keras.Model:
    """RMS normalisation, rotary embedding, grouped-query attention and SwiGLU."""
    ids = keras.Input((STEPS,), dtype="int32", name="ids")
    x = layers.Embedding(9, WIDTH)(ids)
    h = rms_norm(x)
    distances = -abs(np.arange(STEPS)[:, None] - np.arange(STEPS))[None, None].astype("float32")
    is_word = (ids != 0)[:, None, None, :]
    query, key, value = rotated(projected(h, 4)), rotated(projected(h)), projected(h)
    mixed = ops.dot_product_attention(query, key, ops.cast(value, key.dtype), distances, is_word, 0.4, is_causal=True)
    x = x + layers.Dense(WIDTH)(ops.reshape(mixed, (-1, STEPS, 4 * DEPTH)))
    gate, up = ops.split(layers.Dense(8)(rms_norm(x)), 2, -1)
    return compiled(ids, head(x + layers.Dense(WIDTH)(ops.silu(gate) * up)))


@case
def matmul_attention() -> keras.Model:
    ids = keras.Input((STEPS,), dtype="int32", name="ids")
    x = layers.Embedding(9, WIDTH)(ids) * WIDTH**0.5 + sinusoids()
    query, key, value = (ops.transpose(projected(x), (0, 2, 1, 3)) for _ in range(3))
    scores = ops.matmul(query, ops.swapaxes(key, -1, -2)) / ops.sqrt(ops.cast(DEPTH, query.dtype))
    visible = ops.logical_and(ops.not_equal(ids, 0)[:, None, None], np.tril(np.ones((STEPS, STEPS), bool)))
    weights = ops.softmax(ops.where(visible, scores, -np.inf))
    mixed = ops.reshape(ops.transpose(weights @ value, (0, 2, 1, 3)), (-1, STEPS, WIDTH))
    return compiled(ids, head(layers.LayerNormalization()(x + mixed)))


@case
def einsum_attention() -> keras.Model:
    x = keras.Input((STEPS, WIDTH), name="x")
    query, key, value = (layers.EinsumDense("btd,dhk->bthk", (STEPS, HEADS, DEPTH))(x) for _ in range(3))
    scores = ops.einsum("bqhd,bkhd->bhqk", query * DEPTH**-0.5, key) - 1e4 * ops.triu(ops.ones((STEPS, STEPS)), 1)
    return compiled(x, head(ops.einsum("bhqk,bkhd->bqhd", ops.softmax(scores, -1), value)))


@case
def vision_transformer() -> keras.Model:
    """The pooled token is the patches' mean, and the stock layers are given constants."""
    images = keras.Input((3, 1, 2), name="x")
    patches = ops.reshape(layers.Conv2D(WIDTH, 1)(images / 255 * 200), (-1, STEPS - 1, WIDTH))
    tokens = ops.concatenate([ops.mean(patches, 1, keepdims=True), patches], 1)
    tokens = layers.Add()([tokens, ops.convert_to_tensor(sinusoids()[None], "float32")])
    attention = layers.MultiHeadAttention(HEADS, 2, use_bias=False)
    tokens = tokens + attention(tokens, tokens, attention_mask=ops.triu(ops.ones((STEPS, STEPS), "bool")))
    return compiled(images, head(ops.gelu(tokens[:, 0])))


@case
def variational_head() -> keras.Model:
    """It gives the latent mean and the Kullback-Leibler term, and draws no sample."""
    x = keras.Input((5,), name="x")
    mean, log_variance = ops.split(layers.Dense(6, "tanh")(x), 2, -1)
    divergence = -0.5 * ops.sum(1 + log_variance - ops.square(mean) - ops.exp(log_variance), -1, keepdims=True)
    return compiled(x, head(mean / ops.exp(0.5 * log_variance), divergence))
