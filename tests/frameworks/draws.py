"""Draws a small compiled Keras model, its policy and its data from a seed. Every back end gets the same."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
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
class Targets:
    """The form of targets that a loss takes."""

    kind: str
    scale: float  # Of real targets.

    def encode(self, labels: np.ndarray, flags: np.ndarray, reals: np.ndarray) -> np.ndarray:
        """Makes the targets from whichever suits their kind: class numbers, zeros and ones, or values of unit size."""
        one_hot = np.eye(CLASSES)[labels]
        by_kind = {"labels": labels, "one_hot": one_hot, "shares": 0.7 * one_hot + 0.1, "reals": reals * self.scale}
        by_kind |= {"flags": flags, "signs": 2 * flags - 1, "counts": 2 * flags}
        return by_kind[self.kind].astype("int32" if self.kind == "labels" else "float32")


@dataclass
class Draw:
    model: keras.Model
    arrays: dict[str, np.ndarray]  # x, y and perhaps sample_weight.
    description: str
    targets: Targets


def draw_rows(c: Choices, sample: Callable[[np.random.Generator, int], np.ndarray]) -> np.ndarray:
    """Rows after the first ROWS come from a generator of their own, so that their number changes no other choice."""
    return np.concatenate([sample(c.random, ROWS), sample(c.extra_random, c.extra_rows)])


def draw_scale(c: Choices) -> float:
    return 1.0 if c.chance(0.25) else float(10 ** c.random.uniform(-6, 6))


def real_input(c: Choices) -> tuple[Tensor, Tensor, np.ndarray]:
    """Returns the model's input, the tensor that its body starts from, and the data."""
    shape = c.pick([(5,), (5,), (5,), (6, 4), (6, 4), (6, 4), (6, 4), (5, 6, 3), (5, 6, 3), (3, 4, 4, 2)])
    c.scale = draw_scale(c)
    x = (draw_rows(c, lambda r, n: r.normal(size=(n, *shape))) + c.pick([0, 0, 0, 3, 100])) * c.scale
    if c.chance(0.1):
        x[BATCH + 1].flat[0] = 1e5
    given = keras.Input(shape, name="x")
    if len(shape) != 2 or not c.chance(0.2):
        return given, given, x.astype("float32")
    x *= (np.arange(shape[0]) < draw_rows(c, lambda r, n: r.integers(2, shape[0] + 1, (n, 1))))[..., None]
    return given, layers.Masking()(given), x.astype("float32")


def id_input(c: Choices) -> tuple[Tensor, Tensor, np.ndarray]:
    """As real_input(). The ids may be floats, as they are unless an input says otherwise."""
    dtype, count = c.pick(["int32", "int32", "float32"]), c.pick([7, 400])
    given = keras.Input((6,), dtype=dtype, name="x")
    x = draw_rows(c, lambda r, n: r.integers(1, count, (n, 6)) * (np.arange(6) < r.integers(2, 7, (n, 1))))
    x = x.astype(dtype)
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


def draw_loss(c: Choices, positions: tuple[int, ...]) -> tuple[keras.Loss, str | None, Targets, np.ndarray]:
    """Returns a loss, the activation that it needs, and its targets for outputs of [rows, *positions, CLASSES]."""
    labels = draw_rows(c, lambda r, n: r.integers(0, CLASSES, (n, *positions)))
    flags = draw_rows(c, lambda r, n: r.integers(0, 2, (n, *positions, CLASSES)))
    reals = draw_rows(c, lambda r, n: r.normal(size=(n, *positions, CLASSES)))
    scale = draw_scale(c) if c.chance(0.4) else 1
    logits = c.chance(0.5)
    softmax, sigmoid = (None, None) if logits else ("softmax", "sigmoid")
    crossentropies: list[tuple[Any, dict[str, Any], str | None, str]] = [
        (losses.SparseCategoricalCrossentropy, {"ignore_class": c.pick([None, None, 0])}, softmax, "labels"),
        (losses.CategoricalCrossentropy, {"label_smoothing": c.pick([0.0, 0.1])}, softmax, "one_hot"),
        (losses.BinaryCrossentropy, {}, sigmoid, "flags"),
    ] * 3 + [
        (losses.CategoricalFocalCrossentropy, {}, softmax, "one_hot"),
        (losses.BinaryFocalCrossentropy, {"apply_class_balancing": c.chance(0.5)}, sigmoid, "flags"),
    ]
    made, settings, activation, kind = c.pick(
        [(made, own | {"from_logits": logits}, activation, kind) for made, own, activation, kind in crossentropies]
        + [(losses.MeanSquaredError, {}, None, "reals")] * 3
        + [(made, {}, None, "reals") for made in (losses.MeanAbsoluteError, losses.Huber, losses.LogCosh)]
        + [(made, {}, None, "signs") for made in (losses.Hinge, losses.SquaredHinge)]
        + [(losses.CosineSimilarity, {}, None, "reals"), (losses.CategoricalHinge, {}, None, "one_hot")]
        + [(losses.Dice, {}, "sigmoid", "flags"), (losses.Poisson, {}, "softplus", "counts")]
        + [(losses.KLDivergence, {}, "softmax", "shares")]
    )
    reduction = c.pick(["sum", "mean", "mean_with_sample_weight"]) if c.chance(0.15) else "sum_over_batch_size"
    targets = Targets(kind, scale)
    return made(**settings, reduction=reduction), activation, targets, targets.encode(labels, flags, reals)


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


@contextmanager
def random_weights(c: Choices) -> Iterator[None]:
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
    with ExitStack() as patches:
        for each in classes:
            patches.enter_context(mock.patch.object(each, "__call__", initial))
        yield


def build(c: Choices, policy: str) -> Draw:
    given, x, data = id_input(c) if c.chance(0.12) else real_input(c)
    for _ in range(c.pick([1, 2, 2, 3])):
        x = c.pick(BLOCKS_BY_RANK[len(x.shape)])(x, c)
    if len(x.shape) > 3 or (len(x.shape) == 3 and c.chance(0.6)):
        x = layers.Flatten()(x)
    positions = x.shape[1:-1]
    loss, activation, targets, y = draw_loss(c, positions)
    model = keras.Model(given, layers.Dense(CLASSES, activation, dtype="float32" if c.chance(0.3) else None)(x))
    optimizer = draw_optimizer(c, policy)
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    model.compile(optimizer, loss, auto_scale_loss=inner.loss_scale_factor is None)
    model.optimizer.build(model.trainable_variables)
    arrays = {"x": data, "y": y}
    if c.chance(0.1) and not isinstance(loss, losses.Dice):
        arrays["sample_weight"] = draw_rows(c, lambda r, n: r.uniform(0, 2, (n, *positions))).astype("float32")
    parts = " ".join(type(each).__name__ for each in model.operations[1:])
    description = f"{policy}, {type(inner).__name__}, {type(loss).__name__}, x ~ {c.scale:.0e}: {parts}"
    return Draw(model, arrays, description, targets)


def draw(seed: int, rows: int = ROWS) -> Draw:
    """More rows leave the model and the first ROWS rows as they are."""
    c = Choices(seed, rows - ROWS)
    keras.backend.clear_session(free_memory=False)
    policy = c.pick([*POLICIES, "mixed_float16", "mixed_float16", "mixed_bfloat16"])
    keras.config.set_dtype_policy(policy)
    with random_weights(c):
        return build(c, policy)
