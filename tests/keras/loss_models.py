"""Keras 3 models with one output for each loss under test, and the targets and sample weights that suit them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
from keras import layers, losses

STEPS, CLASSES = 5, 3


@dataclass
class Term:
    loss: object
    activation: str = "linear"
    targets: str = "real"
    weights: tuple[int, ...] = ()  # The shape of one row's sample weights.
    factor: float = 1.0  # Brings the term to the size of the others, so that an error in any of them shows.


def every_loss() -> list[Term]:
    """By name, as a function and as a class."""
    return [
        Term("log_cosh"),
        Term("mape", targets="positive", factor=0.01),
        Term("msle", "softplus", "positive"),
        Term(losses.poisson, "exponential", "positive"),
        Term("cosine_similarity"),
        Term(losses.SparseCategoricalFocalCrossentropy(alpha=[0.5, 1.0, 2.0]), "softmax", "index"),
        Term(losses.CategoricalFocalCrossentropy(1.5, 1.5, from_logits=True, label_smoothing=0.2), targets="one_hot"),
        Term(losses.BinaryFocalCrossentropy(True, 0.3, from_logits=True, label_smoothing=0.1), targets="binary"),
        Term("binary_focal_crossentropy", "sigmoid", "binary"),
        Term("kld", "softmax", "one_hot"),
        Term(losses.dice, "sigmoid", "binary"),
        Term(losses.Tversky(0.3, 0.8, axis=(1, 2)), "sigmoid", "binary"),
        Term("hinge", targets="binary"),
        Term(losses.SquaredHinge(), targets="sign"),
        Term("categorical_hinge", targets="one_hot"),
        Term(losses.SparseCategoricalCrossentropy(True, ignore_class=-1), targets="some_ignored"),
        Term(losses.CategoricalCrossentropy(True, axis=1), targets="binary", factor=0.3),
        Term(
            losses.SparseCategoricalCrossentropy(label_smoothing=0.2, reduction="sum"), "softmax", "index", factor=0.03
        ),
    ]


def weighted_losses() -> list[Term]:
    by_weight = "mean_with_sample_weight"
    return [
        Term("mse", weights=(STEPS,)),
        Term(losses.MeanAbsoluteError(by_weight), weights=(1,), factor=0.2),
        Term(losses.Huber(0.5, "sum"), weights=(STEPS,), factor=0.05),
        Term(losses.BinaryCrossentropy(True, 0.1, reduction=by_weight), targets="binary", weights=(STEPS,)),
        Term("binary_crossentropy", "sigmoid", "binary", (1,)),
        Term(losses.CategoricalCrossentropy(label_smoothing=0.1), "softmax", "one_hot", (STEPS,)),
        Term(losses.SparseCategoricalCrossentropy(True, ignore_class=-1), targets="some_ignored", weights=(STEPS,)),
        Term(losses.Dice(), "sigmoid", "binary", (1,)),
    ]


TERMS: dict[str, Callable[[], list[Term]]] = (
    {"losses": every_loss, "weighted_losses": weighted_losses, "masked_losses": weighted_losses}
    if hasattr(keras, "ops")
    else {}
)


def build(name: str) -> keras.Model:
    terms = TERMS[name]()
    ids = keras.Input((STEPS,), dtype="int32", name="ids")
    scores = layers.Embedding(9, CLASSES, "random_normal", mask_zero=name == "masked_losses")(ids)
    scores = layers.Dense(CLASSES, kernel_initializer=keras.initializers.RandomNormal(stddev=5))(scores)
    model = keras.Model(ids, [layers.Activation(term.activation, name=f"y{i}")(scores) for i, term in enumerate(terms)])
    model.compile(keras.optimizers.SGD(0.005), [term.loss for term in terms], [term.factor for term in terms])
    return model


def draw_targets(kind: str, rows: int, random: np.random.Generator) -> np.ndarray:
    shape = (rows, STEPS, CLASSES)
    index, binary = random.integers(CLASSES, size=shape[:2]), random.integers(2, size=shape)
    drawn = {
        "real": random.normal(size=shape),
        "positive": random.uniform(0.5, 2, shape),
        "index": index,
        "some_ignored": random.integers(-1, CLASSES, size=shape[:2]),
        "one_hot": np.eye(CLASSES)[index],
        "binary": binary,
        "sign": 2 * binary - 1,
    }
    return np.asarray(drawn[kind], "float32")


def draw_for_losses(name: str, rows: int, random: np.random.Generator) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The targets, and the sample weights if there are any."""
    terms = TERMS[name]()
    weights = [random.uniform(0, 2, (rows, *term.weights)).astype("float32") for term in terms if term.weights]
    return [draw_targets(term.targets, rows, random) for term in terms], weights
