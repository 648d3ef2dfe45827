"""Small models that between them use what Mantissa reads. Each is built by whichever Keras is installed, 2 or 3."""

from __future__ import annotations

from collections.abc import Callable

import keras
import numpy as np
from keras import layers, optimizers

from spatial_models import SPATIAL_MODELS

IS_KERAS_3 = hasattr(keras, "ops")
MODELS: dict[str, Callable[[], keras.Model]] = {}


def case(build: Callable[[], keras.Model]) -> Callable[[], keras.Model]:
    MODELS[build.__name__] = build
    return build


def compiled(inputs: object, outputs: object, optimizer: object = None) -> keras.Model:
    model = keras.Model(inputs, outputs)
    model.compile(optimizer or optimizers.Adam(0.01), "mse")
    return model


def head(*branches: keras.KerasTensor) -> keras.KerasTensor:
    flat = [layers.Flatten()(branch) for branch in branches]
    return layers.Dense(2, name="head")(layers.Concatenate()(flat) if len(flat) > 1 else flat[0])


def perceptron(optimizer: object, loss: object = "mse") -> keras.Model:
    model = keras.Sequential(
        [
            keras.Input((4,), name="x"),
            layers.Dense(5, "tanh", use_bias=False, name="hidden"),
            layers.BatchNormalization(name="norm"),
            layers.LeakyReLU(0.1, name="leak"),
            layers.Dense(2, kernel_regularizer="l2", name="head"),
        ]
    )
    if optimizer is not None:
        model.compile(optimizer, loss)
    return model


for _name, _optimizer in {
    "amsgrad": lambda: optimizers.Adam(0.01, amsgrad=True),
    "adamw": lambda: optimizers.AdamW(optimizers.schedules.ExponentialDecay(0.02, 2, 0.5), weight_decay=0.1),
    "sgd": lambda: optimizers.SGD(optimizers.schedules.PiecewiseConstantDecay([4], [0.1, 0.02])),
    "nesterov": lambda: optimizers.SGD(0.05, momentum=0.9, nesterov=True, clipnorm=0.5),
    "rmsprop": lambda: optimizers.RMSprop(0.01, momentum=0.5, centered=True),
    "loss_scale": lambda: keras.mixed_precision.LossScaleOptimizer(
        optimizers.Adam(0.01), initial_scale=8.0, dynamic_growth_steps=3
    ),
    "uncompiled": lambda: None,
}.items():
    MODELS[_name] = lambda make=_optimizer: perceptron(make())  # type: ignore[misc]

if IS_KERAS_3:
    MODELS.update(SPATIAL_MODELS)
    MODELS["accumulation"] = lambda: perceptron(optimizers.Adam(0.01, gradient_accumulation_steps=2))
else:
    MODELS["legacy_adam"] = lambda: perceptron(optimizers.legacy.Adam(0.01, decay=0.1), keras.losses.Huber())


def scaled_unasked(optimizer: object) -> keras.Model:
    """Keras wraps the optimizer by the model's policy. The layers stay in float32, so that results agree closely."""
    model = perceptron(None)
    if IS_KERAS_3:
        model.dtype_policy = keras.mixed_precision.Policy("mixed_float16")
    else:
        model._set_dtype_policy("mixed_float16")
    model.compile(optimizer, "mse")
    return model


MODELS["auto_scale_adam"] = lambda: scaled_unasked("adam")
MODELS["auto_scale_sgd"] = lambda: scaled_unasked("sgd")
MODELS["auto_scale_rmsprop"] = lambda: scaled_unasked(optimizers.RMSprop(0.01, momentum=0.5))
MODELS["auto_scale_schedule"] = lambda: scaled_unasked(optimizers.AdamW(optimizers.schedules.CosineDecay(0.02, 9)))


@case
def lowered_rate() -> keras.Model:
    """As ReduceLROnPlateau leaves it. Early Keras 3 saves only the optimizer's name among the compile settings."""
    x = keras.Input((4,), name="x")
    model = compiled(x, head(x), "adam" if IS_KERAS_3 else optimizers.Adam())
    model.optimizer.learning_rate = 0.0002
    return model


@case
def nested() -> keras.Model:
    """Towers with layers of the same names, a part that is frozen, and a model that is called twice."""

    def tower(name: str) -> keras.Model:
        own = "" if IS_KERAS_3 else name  # Keras 2 cannot save such names as HDF5.
        inner = [layers.Dense(4, use_bias=False, name=f"a{own}"), layers.BatchNormalization(name=f"b{own}")]
        return keras.Sequential([*inner, layers.Dense(4, "tanh", name=f"c{own}")], name=name)

    x, other, inner = keras.Input((4,), name="x"), keras.Input((4,), name="other"), keras.Input((4,))
    frozen = tower("frozen")
    frozen.trainable = False
    both = keras.Model(inner, layers.Add()([frozen(inner), tower("free")(inner)]), name="both")
    deep = keras.Model(inner, layers.Dense(4, "tanh")(inner), name="deep")
    return compiled([other, x], [head(both(x), deep(other)), deep(layers.Dense(4)(x))])


@case
def shared_between_models() -> keras.Model:
    x, shared = keras.Input((4,), name="x"), layers.Dense(4, "tanh", name="shared")
    first = keras.Sequential([keras.Input((4,)), shared], name="first")
    second = keras.Sequential([keras.Input((4,)), layers.Dense(4, name="own"), shared], name="second")
    return compiled(x, head(second(first(x))))


@case
def operators() -> keras.Model:
    x = keras.Input((3, 4), name="x")
    a = layers.Dense(4, name="a")(x / 255 * 200 + 1)
    b = layers.Dense(4, name="b")(2 - x * np.arange(4, dtype="float32"))
    mixed = (-a - b) * b + np.linspace(0, 1, 12, dtype="float32").reshape(3, 4)
    corner = abs(a - 0.5)[..., :2, None] if IS_KERAS_3 else abs(a - 0.5)[:, :, :2]
    return compiled(x, head(mixed[:, ::-1, 1:], (a + b)[:, -1] ** 2, corner))


@case
def functions() -> keras.Model:
    x = keras.Input((3, 4), name="x")
    a = layers.Dense(4, name="a")(x)
    if IS_KERAS_3:
        ops = keras.ops
        joined = ops.concatenate([ops.tanh(a), ops.clip(a, -0.3, 0.4), ops.maximum(a, x)], axis=-1)
        parts = [ops.mean(joined, axis=1), ops.sum(ops.gelu(a), axis=2, keepdims=True), ops.minimum(a, 0.2)]
    else:
        import tensorflow as ops  # type: ignore[no-redef]

        joined = ops.concat([ops.tanh(a), ops.clip_by_value(a, -0.3, 0.4), ops.maximum(a, x)], axis=-1)
        parts = [ops.reduce_mean(joined, axis=1), ops.reduce_sum(ops.nn.gelu(a), 2, True), ops.minimum(a, 0.2)]
    turned = ops.reshape(ops.transpose(ops.squeeze(ops.expand_dims(a, 1), 1), (0, 2, 1)), (-1, 2, 6))
    return compiled(x, head(*parts, turned))


@case
def convolutions_1d() -> keras.Model:
    x = keras.Input((7, 2), name="x")
    y = layers.Conv1DTranspose(3, 3, strides=2, padding="same", activation="tanh")(layers.ZeroPadding1D((1, 2))(x))
    y = layers.DepthwiseConv1D(2, depth_multiplier=2, dilation_rate=2)(layers.Cropping1D((2, 1))(y))
    y = layers.SeparableConv1D(3, 3, strides=2, padding="same")(layers.UpSampling1D(2)(y))
    return compiled(x, head(layers.Permute((2, 1))(layers.Conv1DTranspose(2, 2)(y))))


@case
def images() -> keras.Model:
    x = keras.Input((8, 8, 2), batch_size=6, name="x")
    y = layers.SeparableConv2D(4, 3, activation=layers.LeakyReLU(0.3))(layers.Rescaling(0.5, 0.1)(x))
    y = layers.DepthwiseConv2D(2, activation="hard_sigmoid")(layers.GroupNormalization(2)(y))
    y = layers.Conv2DTranspose(2, 2, 2)(layers.MaxPooling2D()(layers.ZeroPadding2D(1)(y)))
    return compiled(x, head(layers.Softmax()(layers.Cropping2D(1)(layers.UpSampling2D()(y)))), optimizers.SGD(0.1, 0.5))


@case
def merges() -> keras.Model:
    x = keras.Input((3, 4), name="x")
    a, b = layers.Dense(4)(x), layers.ActivityRegularization(l2=0.01)(layers.Dense(4)(x))
    return compiled(
        x,
        head(
            layers.Maximum()([a, b, x]),
            layers.Minimum()([a, b]),
            layers.Dot((1, 1))([a, b]),
            layers.Dot(-1, normalize=True)([layers.Flatten()(a), layers.Flatten()(b)]),
            layers.UnitNormalization()(a),
            layers.EinsumDense("abc,dce->abed", (3, 2, 3), "tanh", "e")(b),
            layers.EinsumDense("...x,xy->...y", 2, bias_axes="y")(a),
        ),
    )


@case
def attention() -> keras.Model:
    ids, x = keras.Input((5,), dtype="int32", name="ids"), keras.Input((3, 4), name="x")
    words, queries = layers.Embedding(9, 4, mask_zero=True)(ids), layers.Dense(4)(x)
    return compiled(
        [ids, x],
        head(
            layers.Attention(use_scale=True)([queries, words]),
            layers.Attention(score_mode="concat")([queries, x, queries], use_causal_mask=True),
            layers.AdditiveAttention()([words, words]),
            layers.MultiHeadAttention(2, 2, use_bias=False)(queries, words),
        ),
    )


@case
def sequences() -> keras.Model:
    """Unknown lengths, masks, states and wrappers."""
    ids = keras.Input((None,), dtype="int32", name="ids")
    words = layers.SpatialDropout1D(0.0)(layers.Embedding(9, 3, mask_zero=True)(ids))
    _, h, c = layers.LSTM(3, return_state=True)(words)
    y = layers.RNN(layers.LSTMCell(3), return_sequences=True)(words, initial_state=[h, c])
    y = layers.Bidirectional(layers.GRU(2, return_sequences=True))(y)
    scaled = layers.GlobalAveragePooling1D()(words * 2)
    return compiled(ids, [layers.Dense(2, name="steps")(y), head(layers.SimpleRNN(2)(y), scaled)])


@case
def transformer() -> keras.Model:
    ids = keras.Input((None,), dtype="int32", name="ids")
    x = layers.Embedding(9, 4, mask_zero=True)(ids)
    for _ in range(2):
        x = layers.LayerNormalization()(layers.Add()([x, layers.MultiHeadAttention(2, 2, use_bias=False)(x, x)]))
        x = layers.Add()([x, layers.Dense(4, "gelu")(x)])
    return compiled(ids, [layers.Dense(2, name="steps")(x), head(layers.GlobalAveragePooling1D()(x))])


@case
def each_step() -> keras.Model:
    x = keras.Input((5,), dtype="int32", name="ids")
    y = layers.TimeDistributed(layers.Dense(2), name="steps")(layers.Embedding(9, 3, mask_zero=True)(x))
    return compiled(x, [y, head(layers.GlobalAveragePooling1D()(y))], optimizers.SGD(0.1))


@case
def masked_merges() -> keras.Model:
    ids, more = keras.Input((5,), dtype="int32", name="ids"), keras.Input((5,), dtype="int32", name="more")
    a, b = layers.Embedding(9, 3, mask_zero=True)(ids), layers.Embedding(9, 3, mask_zero=True)(more)
    each = layers.TimeDistributed(keras.Sequential([layers.Dense(3), layers.Dense(2, "tanh")]))
    pooled = layers.GlobalAveragePooling1D()(layers.Maximum()([a, b]))
    return compiled([ids, more], head(pooled, layers.Minimum()([a, b]), a * b, each(layers.Multiply()([a, b]))))


@case
def noise() -> keras.Model:
    """Its training is random, so only its predictions can be compared."""
    model = keras.Sequential([keras.Input((4,), name="x"), layers.GaussianDropout(0.2), layers.Dense(3, "selu")])
    for layer in (layers.AlphaDropout(0.1), layers.GaussianNoise(0.1), layers.Dense(3, "softmax", name="head")):
        model.add(layer)
    return model


class Doubler(layers.Layer):
    def build(self, shape: object) -> None:
        self.gain = self.add_weight(name="gain", shape=(), initializer="ones")

    def call(self, x: keras.KerasTensor) -> keras.KerasTensor:
        return x * self.gain


@case
def unsupported() -> keras.Model:
    """Both of the layers that Mantissa lacks change nothing, so it predicts the same without them."""
    x = keras.Input((3, 4), name="x")
    y = layers.Lambda(lambda value: value, name="code")(layers.Dense(4, name="first")(x))
    block = [layers.Conv1D(4, 2, groups=1, name="conv"), Doubler(name="own"), layers.BatchNormalization(name="norm")]
    y = layers.Bidirectional(layers.LSTM(2), name="reader")(keras.Sequential(block, name="block")(y))
    return keras.Model(x, layers.Dense(2, dtype="float64", name="head")(y))
