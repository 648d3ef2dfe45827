"""Draws a small compiled Keras model, its policy and its data from a seed. Every back end gets the same."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any
from unittest import mock

import keras
import numpy as np
from keras import initializers, layers, losses, optimizers

from blocks import BLOCKS_BY_RANK, POLICIES, Choices, Tensor
from recording import BATCH, STEPS

ROWS, CLASSES = BATCH * STEPS, 3


@dataclass
class Draw:
    model: keras.Model
    arrays: dict[str, np.ndarray]  # x, y and perhaps sample_weight.
    description: str


def draw_scale(c: Choices) -> float:
    return 1.0 if c.chance(0.25) else float(10 ** c.random.uniform(-6, 6))


def real_input(c: Choices) -> tuple[Tensor, Tensor, np.ndarray]:
    """Returns the model's input, the tensor that its body starts from, and the data."""
    shape = c.pick([(5,), (5,), (5,), (6, 4), (6, 4), (6, 4), (6, 4), (5, 6, 3), (5, 6, 3), (3, 4, 4, 2)])
    c.scale = draw_scale(c)
    x = (c.random.normal(size=(ROWS, *shape)) + c.pick([0, 0, 0, 3, 100])) * c.scale
    if c.chance(0.1):
        x[BATCH + 1].flat[0] = 1e5
    given = keras.Input(shape, name="x")
    if len(shape) != 2 or not c.chance(0.2):
        return given, given, x.astype("float32")
    x *= (np.arange(shape[0]) < c.random.integers(2, shape[0] + 1, (ROWS, 1)))[..., None]
    return given, layers.Masking()(given), x.astype("float32")


def id_input(c: Choices) -> tuple[Tensor, Tensor, np.ndarray]:
    """As real_input(). The ids may be floats, as they are unless an input says otherwise."""
    dtype, count = c.pick(["int32", "int32", "float32"]), c.pick([7, 400])
    given = keras.Input((6,), dtype=dtype, name="x")
    x = (c.random.integers(1, count, (ROWS, 6)) * (np.arange(6) < c.random.integers(2, 7, (ROWS, 1)))).astype(dtype)
    way = c.pick(
        ["direct", "direct", "flatten", "lookup", "encode", "tied"] if dtype == "int32" else ["direct", "flatten"]
    )
    if way == "encode":
        return given, layers.CategoryEncoding(count, c.pick(["multi_hot", "count"]))(given), x
    if way == "tied":
        table = layers.ReversibleEmbedding(count, 4)
        return given, table(layers.Dense(4)(table(given)), reverse=True)[..., :5], x
    ids = layers.Flatten()(given) if way == "flatten" else given
    if way == "lookup" and keras.backend.backend() == "tensorflow":  # Elsewhere it runs only in a data pipeline.
        ids = layers.IntegerLookup(vocabulary=[5, 3, 2, 6])(given)
    return given, layers.Embedding(count + 8, 4, mask_zero=c.chance(0.3))(ids), x


def draw_loss(c: Choices, shape: tuple[int, ...]) -> tuple[keras.Loss, str | None, np.ndarray]:
    """Returns a loss, the activation that it needs, and targets for outputs of this shape."""
    labels = c.random.integers(0, CLASSES, shape[:-1])
    one_hot, flags = np.eye(CLASSES)[labels], c.random.integers(0, 2, shape)
    reals = c.random.normal(size=shape) * (draw_scale(c) if c.chance(0.4) else 1)
    logits = c.chance(0.5)
    softmax, sigmoid = (None, None) if logits else ("softmax", "sigmoid")
    crossentropies: list[tuple[Any, dict[str, Any], str | None, np.ndarray]] = [
        (losses.SparseCategoricalCrossentropy, {"ignore_class": c.pick([None, None, 0])}, softmax, labels),
        (losses.CategoricalCrossentropy, {"label_smoothing": c.pick([0.0, 0.1])}, softmax, one_hot),
        (losses.BinaryCrossentropy, {}, sigmoid, flags),
    ] * 3 + [
        (losses.CategoricalFocalCrossentropy, {}, softmax, one_hot),
        (losses.BinaryFocalCrossentropy, {"apply_class_balancing": c.chance(0.5)}, sigmoid, flags),
    ]
    made, settings, activation, y = c.pick(
        [(made, settings | {"from_logits": logits}, activation, y) for made, settings, activation, y in crossentropies]
        + [(losses.MeanSquaredError, {}, None, reals)] * 3
        + [(made, {}, None, reals) for made in (losses.MeanAbsoluteError, losses.Huber, losses.LogCosh)]
        + [(made, {}, None, 2 * flags - 1) for made in (losses.Hinge, losses.SquaredHinge)]
        + [(losses.CosineSimilarity, {}, None, reals), (losses.CategoricalHinge, {}, None, one_hot)]
        + [(losses.Dice, {}, "sigmoid", flags), (losses.Poisson, {}, "softplus", 2 * flags)]
        + [(losses.KLDivergence, {}, "softmax", 0.7 * one_hot + 0.1)]
    )
    reduction = c.pick(["sum", "mean", "mean_with_sample_weight"]) if c.chance(0.15) else "sum_over_batch_size"
    return made(**settings, reduction=reduction), activation, y.astype("int32" if y is labels else "float32")


def draw_optimizer(c: Choices, policy: str) -> keras.Optimizer:
    name = c.pick(
        ["SGD", "Adam", "RMSprop"] * 3
        + ["AdamW", "Adamax", "Nadam", "Adagrad", "Adadelta", "Lion"]
        + ["Adafactor", "Lamb", "Muon"]
    )
    own: dict[str, dict[str, Any]] = {
        "SGD": {"momentum": c.pick([0.0, 0.9]), "nesterov": c.chance(0.3)},
        "Adam": {"amsgrad": c.chance(0.2), "beta_2": c.pick([0.999, 0.999, 0.95])},
        "RMSprop": {"momentum": c.pick([0.0, 0.0, 0.5]), "centered": c.chance(0.2)},
    }
    settings = own.get(name, {}) | {"learning_rate": c.pick([1e-3, 1e-2, 1e-2, 0.1])}
    options = [{"weight_decay": 0.5}, {"clipnorm": 0.5}, {"global_clipnorm": 0.5}, {"clipvalue": 0.05}]
    options += [{"use_ema": True, "ema_momentum": 0.7}, {"gradient_accumulation_steps": 2}]
    if c.chance(0.4):
        settings |= c.pick(options)
    scaling = c.pick(["default"] * 3 + (["dynamic"] * 3 if "bfloat" not in policy else []) + ["fixed"] * c.chance(0.5))
    if scaling == "fixed":
        settings["loss_scale_factor"] = c.pick([8.0, 1024.0])
    made = getattr(optimizers, name)(**settings)
    return optimizers.LossScaleOptimizer(made, c.pick([1.0, 128.0, 2.0**12]), 2) if scaling == "dynamic" else made


def random_weights(c: Choices) -> Callable[..., Tensor]:
    """Has every random initialiser draw from `c`, which is quicker than Keras's and the same on each back end."""

    def initial(_: object, shape: tuple[int, ...], dtype: str | None = None, **__: object) -> Tensor:
        values = c.random.normal(size=shape) / math.sqrt(min(math.prod(shape[:-1]), 16))
        return keras.ops.cast(values.astype("float32"), dtype or "float32")

    classes = (
        initializers.VarianceScaling,
        initializers.RandomUniform,
        initializers.RandomNormal,
        initializers.Orthogonal,
    )
    return [mock.patch.object(each, "__call__", initial) for each in classes]


def build(c: Choices, policy: str) -> Draw:
    given, x, data = id_input(c) if c.chance(0.12) else real_input(c)
    for _ in range(c.pick([1, 2, 2, 3])):
        x = c.pick(BLOCKS_BY_RANK[len(x.shape)])(x, c)
    if len(x.shape) > 3 or (len(x.shape) == 3 and c.chance(0.6)):
        x = layers.Flatten()(x)
    shape = (ROWS, *x.shape[1:-1], CLASSES)
    loss, activation, y = draw_loss(c, shape)
    model = keras.Model(given, layers.Dense(CLASSES, activation, dtype="float32" if c.chance(0.3) else None)(x))
    optimizer = draw_optimizer(c, policy)
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    model.compile(optimizer, loss, auto_scale_loss=inner.loss_scale_factor is None)
    model.optimizer.build(model.trainable_variables)
    arrays = {"x": data, "y": y}
    if c.chance(0.1) and not isinstance(loss, losses.Dice):
        arrays["sample_weight"] = c.random.uniform(0, 2, shape[:-1]).astype("float32")
    parts = " ".join(type(each).__name__ for each in model.operations[1:])
    return Draw(model, arrays, f"{policy}, {type(inner).__name__}, {type(loss).__name__}, x ~ {c.scale:.0e}: {parts}")


def draw(seed: int) -> Draw:
    c = Choices(seed)
    keras.backend.clear_session(free_memory=False)
    policy = c.pick([*POLICIES, "mixed_float16", "mixed_float16", "mixed_bfloat16"])
    keras.config.set_dtype_policy(policy)
    with ExitStack() as patches:
        for patch in random_weights(c):
            patches.enter_context(patch)
        return build(c, policy)
