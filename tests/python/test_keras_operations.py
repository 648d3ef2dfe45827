"""Each function of keras.ops that can be traced gives Keras's values and gradients, at any batch size."""

# ruff: noqa: E402

import numpy as np
import pytest

keras = pytest.importorskip("keras")

from keras import layers, ops

from keras_comparison import error_of, live_predictions, predictions, saved, scrambled, training_errors


def rows(x):
    return ops.shape(x)[0]


def image(x):
    return ops.reshape(x, (-1, 4, 3, 2))


def kernel(x, *shape):
    return ops.reshape(ops.tile(ops.mean(x, axis=0)[0], 8)[: np.prod(shape)], shape)


def indices(x):
    return ops.argmax(x, axis=-1)


# Each takes [batch, 4, 6].
CASES = {
    "arithmetic": [
        lambda x: (2 - x) * x / 3 + 2 / (1 + x**2) - (-x) ** 3 + 1.5**x,
        lambda x: ops.maximum(x, 0.1) + ops.minimum(x, x[:, :1]) + abs(x) + x % 0.7 + ops.stop_gradient(x) // 0.3,
        lambda x: x * np.float32(2) + ops.add(x, np.arange(6.0, dtype="float32")) + x * np.sqrt(2),
        lambda x: ops.sqrt(x * x + 1) + ops.rsqrt(x * x + 1) + ops.log(x * x + 1) + ops.log1p(x * x) + ops.exp(x),
        lambda x: ops.sin(x) + ops.cos(x) + ops.erf(x) + ops.floor(x) + ops.round(x, 1) + ops.sign(x) + ops.expm1(x),
        lambda x: ops.clip(x, -0.5, 0.5) + ops.clip(x, x[:, :1] - 1, 3.0) + ops.stop_gradient(x) * ops.copy(x),
        lambda x: ops.where((x > 0) & ~(x >= 1) | (x < -1), x, 0) + ops.where(x != x[:, :1], 1.0, -2),
        lambda x: ops.divide_no_nan(x, ops.relu(ops.round(x))) + ops.nan_to_num(x) * ops.isfinite(x),
        lambda x: x * ops.cast(ops.cast(x * 3, "int32") // 2 * 0.5, "float32") + ops.cast(x > 0, x.dtype),
    ],
    "batch": [
        lambda x: x / rows(x) + ops.cast(rows(x) * 4, "float32") + ops.zeros((rows(x), 4, 1)),
        lambda x: x + ops.cast(ops.arange(rows(x)), x.dtype)[:, None, None],
        lambda x: ops.matmul(ops.softmax(x[:, 0] @ x[:, 1].T - ops.eye(rows(x))), x[:, 2]),
        lambda x: x * ops.repeat(ops.mean(x, 0, keepdims=True), rows(x), axis=0) + ops.softmax(x, axis=0),
        lambda x: ops.transpose(ops.broadcast_to(x[0, :, None], (4, rows(x), 6)), (1, 0, 2)) + x[: rows(x)],
        lambda x: ops.reshape(ops.tile(x[:, 0], (2, 1)), (2, rows(x), 6))[1] + ops.roll(x, 1, 0)[:, 0],
        lambda x: ops.reshape(x, (-1, np.prod(ops.shape(x)[1:]))),
    ],
    "arranging": [
        lambda x: ops.moveaxis(x[:, None], 1, -1)[..., ::2, 0] + ops.flip(x, 1)[:, :, 1:4],
        lambda x: (
            ops.stack(ops.unstack(x, axis=1)[::-1], -1)
            + ops.concatenate(ops.split(x, [1, 4], 2)[::-1], 2).T.T[:, 0, :, None]
        ),
        lambda x: (
            ops.pad(x, [[0, 0], [1, 0], [2, 1]], constant_values=3) + ops.pad(x, [[0, 0], [0, 1], [1, 2]], "reflect")
        ),
        lambda x: ops.repeat(x, 2, 1) + ops.tile(ops.tril(x) - ops.triu(x, 1), (1, 2, 1)),
        lambda x: ops.take(x, [2, 0], axis=1) + x[:, np.array([1, 3])] + ops.slice(x, (0, 1, 0), (rows(x), 2, 6)),
        lambda x: (
            ops.take_along_axis(x, indices(x)[..., None], -1)
            + ops.one_hot(indices(x), 6)
            + x[0, 0][indices(x)][..., None]
        ),
        lambda x: ops.slice_update(x, (0, 1, 2), x[:, :2, :3] * 2) + ops.meshgrid(x[0, 0], x[0, :, 0])[1],
        lambda x: x + ops.tri(4, 6) + ops.linspace(0.0, 1.0, 6) + ops.full_like(x, 2) + ops.arange(0.5, 50, 0.5)[-6:],
        lambda x: ops.rearrange(x, "b (h w) c -> b w (c h)", h=2, w=2),
        lambda x: ops.add(x[:, :1, :1], np.linspace(0, 1, 5000, dtype="float32")),
    ],
    "reductions": [
        lambda x: ops.sum(x, 1) + ops.mean(x, -2) + ops.max(x, 1) + ops.min(x, 1) + ops.var(x, 1) + ops.std(x, 1),
        lambda x: (
            ops.logsumexp(x, (1, 2), True) + ops.cumsum(x, 1) + ops.norm(x, axis=-1, keepdims=True) + ops.normalize(x)
        ),
        lambda x: x * ops.any(x > 1, 1, True) + ops.all(x > -1, -1, True) + sum(ops.moments(x, [1], keepdims=True)),
        lambda x: ops.einsum("...ij,...kj->...ik", x, x) + ops.dot(x, x[0].T) + ops.tensordot(x, x[0], [[2], [1]]),
        lambda x: ops.scan(lambda total, row: (total * 0.5 + row,) * 2, x[:, 0], ops.swapaxes(x, 0, 1))[1][-2],
        lambda x: ops.fori_loop(0, 3, lambda i, y: ops.tanh(y) + i, ops.cond(True, lambda: x, lambda: -x)),
        lambda x: ops.top_k(x, 3)[0] * ops.cast(ops.top_k(x, 3)[1], "float32"),
    ],
    "networks": [
        lambda x: sum(
            f(x) for f in (ops.relu, ops.relu6, ops.silu, ops.selu, ops.elu, ops.celu, ops.gelu, ops.softplus)
        ),
        lambda x: (
            keras.activations.mish(x)
            + keras.activations.relu(x, 0.1, 1.0, 0.2)
            + ops.log_softmax(x)
            + ops.leaky_relu(x)
        ),
        lambda x: (
            ops.rms_normalization(x, x[0, 0]) + ops.layer_normalization(x, x[0, 1], x[0, 2]) + ops.tile(ops.glu(x), 2)
        ),
        lambda x: ops.batch_normalization(x, *ops.moments(x, [0, 1]), -1, x[0, 0], x[0, 1]),
        lambda x: ops.dot_product_attention(
            image(x), image(x), image(x), mask=(x[:, :, :4] > -9)[:, None], is_causal=True
        ),
        lambda x: (
            ops.conv(image(x), kernel(x, 2, 2, 2, 3), padding="same") + ops.conv(x, kernel(x, 1, 6, 3))[..., None]
        ),
        lambda x: ops.depthwise_conv(image(x), kernel(x, 2, 2, 2, 2), 2),
        lambda x: ops.conv_transpose(image(x), kernel(x, 2, 2, 3, 2), 2),
        lambda x: ops.max_pool(image(x), 2, 1) + ops.average_pool(image(x), 2, 1) + ops.image.resize(image(x), (3, 2)),
        lambda x: ops.image.extract_patches(image(x), 2, 1, padding="same"),
        lambda x: (
            keras.losses.binary_crossentropy(ops.sigmoid(x[0]) + 0 * x, ops.sigmoid(x))
            + keras.losses.mean_squared_error(x, 2 * x)
        ),
        lambda x: keras.losses.sparse_categorical_crossentropy(indices(-x), x, from_logits=True),
    ],
}


@pytest.mark.parametrize("family", CASES)
def test_values_and_gradients_are_those_of_keras(family):
    class Cases(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(6)

        def call(self, x):
            features = self.dense(x)
            return {f"case_{i}": case(features) for i, case in enumerate(CASES[family])}

    model, arrays = scrambled(Cases(), {"x": np.random.default_rng(0).normal(size=(5, 4, 6)).astype("float32")})
    expected = live_predictions(model, arrays)
    model.compile(keras.optimizers.SGD(1.0), dict.fromkeys(expected, "mse"))
    arrays |= {name: np.ones(y.shape, "float32") for name, y in expected.items()}
    arguments = saved(model, arrays)
    actual = predictions(arguments)
    for name, y in expected.items():
        assert error_of(actual, {name: y}) < 1e-5, name
    assert max(training_errors(model, arrays, arguments)) < 1e-4
