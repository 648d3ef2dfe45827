"""The layers and operations that a drawn model is made of.

A block takes a tensor and a `Choices`, and returns a tensor. Random layers are given settings under which they draw
the same numbers everywhere, since Keras's generators are not Mantissa's.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import keras
import numpy as np
from keras import layers, ops

T = TypeVar("T")
Tensor = Any
POLICIES = ["float32", "mixed_float16", "mixed_bfloat16", "float16", "bfloat16"]
ACTIVATIONS = [
    *("relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "sigmoid", "hard_sigmoid", "silu", "hard_silu", "mish"),
    *("tanh", "softplus", "softsign", "exponential", "softmax", "celu", "hard_tanh", "log_sigmoid"),
]
NEVER = 1e-9  # A rate of dropout that takes Keras's path for dropout, and drops nothing.


class Choices:
    """A seeded source of settings."""

    def __init__(self, seed: int, extra_rows: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        self.extra_rows, self.extra_random = extra_rows, np.random.default_rng([seed, 1])  # See draw_rows().
        self.scale = 1.0  # Of the input.

    def pick(self, options: Sequence[T]) -> T:
        return options[self.random.integers(len(options))]

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def activation(self) -> str | None:
        return self.pick(ACTIVATIONS) if self.chance(0.4) else self.pick([None, "relu"])

    def regularizer(self) -> keras.regularizers.Regularizer | None:
        strengths = self.pick([(0.0, 1e-2), (1e-3, 0.0), (1e-5, 1e-4)])
        return keras.regularizers.L1L2(*strengths) if self.chance(0.1) else None

    def policy(self) -> dict[str, str]:
        """Now and then, a policy for one layer."""
        return {"dtype": self.pick(POLICIES)} if self.chance(0.08) else {}

    def layout(self) -> dict[str, str]:
        return {"data_format": "channels_first"} if self.chance(0.15) else {}

    def padding(self) -> str:
        return self.pick(["same", "valid"])


Block = Callable[[Tensor, Choices], Tensor]


def layer(make: Callable[[Choices], Any]) -> Block:
    return lambda x, c: make(c)(x)


def spatial(prefix: str, make: Callable[[Choices], dict[str, Any]], suffix: str = "") -> Block:
    """The 1-D, 2-D or 3-D class that suits the input."""
    return lambda x, c: getattr(layers, f"{prefix}{len(x.shape) - 2}D{suffix}")(**make(c), **c.policy())(x)


def sibling(x: Tensor, c: Choices) -> Tensor:
    return layers.Dense(x.shape[-1], c.activation())(x)


def dense(x: Tensor, c: Choices) -> Tensor:
    regularizers = {"kernel_regularizer": c.regularizer(), "activity_regularizer": c.regularizer()}
    return layers.Dense(c.pick([4, 6]), c.activation(), c.chance(0.8), **regularizers, **c.policy())(x)


def lora(x: Tensor, c: Choices) -> Tensor:
    return layers.Dense(4, c.activation(), lora_rank=2, lora_alpha=c.pick([None, 4]))(x)


def float8(x: Tensor, c: Choices) -> Tensor:
    return layers.Dense(4, c.activation(), dtype="float8_from_mixed_bfloat16")(x)


def normalization(x: Tensor, c: Choices) -> Tensor:
    spread = c.scale * c.random.uniform(0.2, 5, x.shape[-1])
    statistics = {"mean": list(c.random.normal(size=x.shape[-1]) * spread), "variance": list(spread**2)}
    return layers.Normalization(**statistics, invert=c.chance(0.2), **c.policy())(x)


def merge(x: Tensor, c: Choices) -> Tensor:
    name = c.pick(["Add", "Subtract", "Average", "Multiply", "Maximum", "Minimum", "Concatenate"])
    others = 1 if name == "Subtract" else c.pick([1, 2])
    return getattr(layers, name)(**c.policy())([x, *(sibling(x, c) for _ in range(others))])


def dot(x: Tensor, c: Choices) -> Tensor:
    return layers.Dot(-1, normalize=c.chance(0.5), **c.policy())([x, sibling(x, c)])


def arithmetic(x: Tensor, c: Choices) -> Tensor:
    formulas: list[Callable[[Tensor], Tensor]] = [
        lambda x: x * 3 - 0.1,
        lambda x: x / 255,
        lambda x: 1 / (ops.abs(x) + 0.1),
        lambda x: x / (ops.abs(sibling(x, c)) + 1e-2),
        lambda x: x**2,
        lambda x: ops.power(ops.abs(x) + 1e-3, 1.5),
        lambda x: ops.sqrt(ops.abs(x) + 1e-6),
        lambda x: ops.log(ops.abs(x) + 1e-6),
        lambda x: ops.log1p(ops.square(x)),
        lambda x: ops.sin(ops.tanh(x) * 3) + ops.cos(ops.tanh(x)),
        lambda x: ops.where(ops.greater(x, 0), x, x * 0.1),
        lambda x: ops.clip(x, -2, 3),
        lambda x: x - ops.max(x, axis=-1, keepdims=True),
        lambda x: x - ops.mean(x, axis=-1, keepdims=True),
        lambda x: x * ops.rsqrt(ops.mean(ops.square(x), axis=-1, keepdims=True) + 1e-6),
        lambda x: x + ops.sum(x, axis=1, keepdims=True),
        lambda x: x * ops.stop_gradient(ops.sigmoid(x)),
        lambda x: ops.multiply(*ops.split(layers.Dense(6)(x), 2, axis=-1)),
        lambda x: ops.repeat(x, 2, axis=-1)[..., ::3],
        lambda x: ops.pad(x, [(0, 0)] * (len(x.shape) - 1) + [(1, 2)]),
        lambda x: ops.gelu(x, approximate=True),
    ]
    return c.pick(formulas)(x)


ANY_RANK: list[Block] = [
    *[dense] * 3,
    *[merge, arithmetic, arithmetic, arithmetic, normalization, lora, float8],
    layer(lambda c: layers.Activation(c.pick(ACTIVATIONS), **c.policy())),
    layer(lambda c: layers.ReLU(c.pick([None, 2.5]), c.pick([0.0, 0.1]), c.pick([0.0, 0.3]), **c.policy())),
    layer(lambda c: c.pick([layers.LeakyReLU, layers.ELU, layers.PReLU, layers.Softmax])(**c.policy())),
    layer(lambda c: layers.BatchNormalization(momentum=c.pick([0.99, 0.5]), **c.policy())),
    layer(lambda c: layers.LayerNormalization(**c.policy())),
    layer(lambda c: layers.GroupNormalization(1, **c.policy())),
    layer(lambda c: layers.RMSNormalization(**c.policy())),
    layer(lambda c: layers.UnitNormalization(**c.policy())),
    layer(lambda c: layers.Rescaling(c.pick([1 / 255, 1 / c.scale, 20.0]), c.pick([0.0, -1.0]), **c.policy())),
    layer(lambda c: c.pick([layers.Dropout, layers.GaussianDropout, layers.AlphaDropout])(NEVER)),
    layer(lambda c: layers.EinsumDense("...a,ab->...b", (4,), c.activation(), c.pick([None, "b"]), **c.policy())),
    layer(lambda c: c.pick([layers.Identity, layers.Flatten])(**c.policy())),
]


def convolution(c: Choices) -> dict[str, Any]:
    return {"kernel_size": 2, "padding": c.padding(), "activation": c.activation(), "use_bias": c.chance(0.8)}


def pool(c: Choices) -> dict[str, Any]:
    return {"pool_size": c.pick([2, 3]), "strides": c.pick([1, 2]), "padding": "same" if c.chance(0.6) else "valid"}


def spatial_dropout(x: Tensor, c: Choices) -> Tensor:
    """Keras saves only this layer's variable dtype, so it gets a policy that survives that."""
    policy = keras.DTypePolicy(c.policy().get("dtype", keras.config.dtype_policy().name))
    return getattr(layers, f"SpatialDropout{len(x.shape) - 2}D")(NEVER, dtype=policy.variable_dtype)(x)


ANY_SPATIAL: list[Block] = [
    *[spatial("Conv", lambda c: {"filters": 4, "strides": c.pick([1, 2]), **convolution(c), **c.layout()})] * 2,
    spatial("Conv", lambda c: {"filters": 3, **convolution(c)}, "Transpose"),
    spatial("MaxPooling", lambda c: pool(c) | c.layout()),
    *[spatial("AveragePooling", lambda c: pool(c) | c.layout())] * 2,
    spatial("GlobalMaxPooling", Choices.layout),
    spatial("GlobalAveragePooling", Choices.layout),
    spatial("ZeroPadding", lambda c: {"padding": 1}),
    spatial("Cropping", lambda c: {"cropping": 1}),
    spatial("UpSampling", lambda c: {"size": 2}),
    spatial_dropout,
]
SEPARABLE: list[Block] = [
    spatial("DepthwiseConv", convolution),
    spatial("SeparableConv", lambda c: {"filters": 4, **convolution(c)}),
]


def recurrent(x: Tensor, c: Choices) -> Tensor:
    name = c.pick(["LSTM", "GRU", "SimpleRNN"])
    settings = {"reset_after": c.chance(0.6)} if name == "GRU" else {}
    settings |= {"return_sequences": c.chance(0.5), "go_backwards": c.chance(0.2)}
    made = getattr(layers, name)(4, c.pick(["tanh", "tanh", "relu"]), **settings)
    return (layers.Bidirectional(made, c.pick(["concat", "ave", "sum"])) if c.chance(0.25) else made)(x)


def attention(x: Tensor, c: Choices) -> Tensor:
    settings = {"dropout": c.pick([0.0, NEVER]), **c.policy()}
    grouped = c.chance(0.3)
    made = layers.GroupQueryAttention(3, 4, 2, **settings) if grouped else layers.MultiHeadAttention(2, 3, **settings)
    return made(x, x, use_causal_mask=c.chance(0.5))


def unprojected_attention(x: Tensor, c: Choices) -> Tensor:
    scales = c.chance(0.5)
    made = layers.AdditiveAttention(scales) if c.chance(0.3) else layers.Attention(scales, c.pick(["dot", "concat"]))
    return made([x, sibling(x, c)], use_causal_mask=c.chance(0.3))


def loose_attention(x: Tensor, c: Choices) -> Tensor:
    form, keys = c.pick(["matmul", "einsum", "fused"]), layers.Dense(x.shape[-1])(x)
    if form == "matmul":
        return ops.matmul(ops.softmax(ops.matmul(x, ops.transpose(keys, (0, 2, 1))) / 2.0), x)
    if form == "einsum":
        return ops.einsum("bij,bjd->bid", ops.softmax(ops.einsum("bid,bjd->bij", x, keys)), x)
    queries, keys = ops.expand_dims(x, 2), ops.expand_dims(keys, 2)
    return ops.squeeze(ops.dot_product_attention(queries, keys, queries, is_causal=c.chance(0.5)), 2)


AUGMENTATIONS: list[Callable[[], Any]] = [
    lambda: layers.RandomTranslation((0.25, 0.25), (0.1, 0.1)),
    lambda: layers.RandomZoom((0.2, 0.2)),
    lambda: layers.RandomRotation((0.1, 0.1)),
    lambda: layers.RandomBrightness((0.1, 0.1)),
    lambda: layers.GaussianNoise(0.0),
]

BLOCKS_BY_RANK: dict[int, list[Block]] = {
    2: [*ANY_RANK, dot, layer(lambda c: layers.RepeatVector(3))],
    3: [
        *ANY_RANK,
        *ANY_SPATIAL,
        *SEPARABLE,
        *[recurrent] * 7,
        *[attention] * 5,
        *[unprojected_attention, loose_attention] * 2,
        dot,
        layer(lambda c: layers.TimeDistributed(c.pick([layers.Dense(4), layers.LayerNormalization()]))),
        layer(lambda c: layers.Permute((2, 1))),
    ],
    4: [
        *ANY_RANK,
        *ANY_SPATIAL * 2,
        *SEPARABLE * 2,
        layer(lambda c: layers.Resizing(4, 5, c.pick(["bilinear", "nearest"]))),
        layer(lambda c: layers.CenterCrop(3, 3)),
        layer(lambda c: c.pick(AUGMENTATIONS)()),
    ],
    5: [
        *ANY_SPATIAL,
        *[layer(lambda c: layers.ConvLSTM2D(2, 2, padding=c.padding(), return_sequences=c.chance(0.5)))] * 3,
        layer(lambda c: layers.BatchNormalization()),
    ],
}
