"""Has the installed Keras, 2 or 3, half train each model, save it, and record how it predicts and carries on.

A case is NAME.keras and NAME.h5, its rows in NAME.data.npz, and Keras's results in NAME.expected.npz.
"""

from __future__ import annotations

import argparse
import ntpath
import tempfile
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np

from loss_models import TERMS, build, draw_for_losses
from models import IS_KERAS_3, MODELS
from optimizer_models import OPTIMIZER_MODELS
from weight_models import CHANGED_BY_SAVING, WEIGHT_MODELS

if IS_KERAS_3:
    import operation_models  # noqa: F401  It adds to MODELS.

MODELS.update({name: partial(build, name) for name in TERMS})
MODELS.update(OPTIMIZER_MODELS)

ROWS, OPEN_SIZE, STEPS = 6, 5, 4
# Keras itself cannot carry on from these: one lacks the optimizer's state, and the other unties a shared layer.
LOSSY = {"legacy_adam.keras", "shared_between_models.h5"}


def as_list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def draw(tensor: keras.KerasTensor, random: np.random.Generator) -> np.ndarray:
    shape = (ROWS, *(size or OPEN_SIZE for size in tensor.shape[1:]))
    if "int" not in str(tensor.dtype):
        return random.normal(size=shape).astype("float32")
    lengths = random.integers(2, shape[1] + 1, size=(ROWS, 1))
    return (random.integers(1, 9, size=shape) * (np.arange(shape[1]) < lengths)).astype("int32")


def train(
    model: keras.Model, x: list[np.ndarray], y: list[np.ndarray], weights: Sequence[np.ndarray] = (), steps: int = STEPS
) -> np.ndarray:
    """The loss of each step."""
    x_given, y_given = (arrays if len(arrays) > 1 else arrays[0] for arrays in (x, y))
    losses = []
    for _ in range(steps):
        model.reset_metrics()
        losses.append(as_list(model.train_on_batch(x_given, y_given, weights or None))[0])
    return np.array(losses, "float64")


def predict(model: keras.Model, x: list[np.ndarray]) -> list[np.ndarray]:
    return [np.asarray(each, "float64") for each in as_list(model.predict_on_batch(x if len(x) > 1 else x[0]))]


def save_as_on_windows(model: keras.Model, path: Path) -> None:
    """Keras 2 joins the names in model.weights.h5 as it joins paths. Real folders keep this system's separator."""
    import tensorflow.compat.v2 as tf  # As Keras imports it.

    own = tf.io.gfile.join
    with mock.patch.object(tf.io.gfile, "join", lambda *parts: (own if parts[0][:1] == "/" else ntpath.join)(*parts)):
        model.save(str(path))


def reloaded(model: keras.Model) -> keras.Model:
    with tempfile.TemporaryDirectory() as scratch:
        model.save(f"{scratch}/model.keras")
        return keras.saving.load_model(f"{scratch}/model.keras")


def record(name: str, folder: Path, suffixes: list[str], windows: bool) -> None:
    keras.utils.set_random_seed(1)
    random = np.random.default_rng(1)
    model = (MODELS | WEIGHT_MODELS)[name]()
    x, y = [draw(each, random) for each in model.inputs], [draw(each, random) for each in model.outputs]
    y, weights = draw_for_losses(name, ROWS, random) if name in TERMS else (y, [])
    learns = getattr(model, "optimizer", None) is not None
    if learns:
        train(model, x, y, weights)
    for suffix in suffixes:
        if f"{name}.{suffix}" in LOSSY:
            continue
        if windows:
            save_as_on_windows(model, folder / f"{name}.{suffix}")
        else:
            model.save(str(folder / f"{name}.{suffix}"))
    inputs = {tensor.name.split(":")[0]: array for tensor, array in zip(model.inputs, x, strict=True)}
    outputs = model.output_names if len(y) > 1 else ["y"]
    rows: dict[str, Any] = inputs | dict(zip(outputs, y, strict=True))
    rows |= {f"{output}_sample_weight": each for output, each in zip(outputs, weights, strict=False)}
    np.savez(folder / f"{name}.data.npz", **rows)
    expected: dict[str, Any] = {f"before/{i}": each for i, each in enumerate(predict(model, x))}
    if learns:
        halves = []
        for _ in range(2):
            model = reloaded(model) if name in CHANGED_BY_SAVING else model
            halves.append(train(model, x, y, weights, STEPS // 2))
        expected["losses"] = np.concatenate(halves)
        expected |= {f"after/{i}": each for i, each in enumerate(predict(model, x))}
    np.savez(folder / f"{name}.expected.npz", **expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "cases", nargs="*", default=list(MODELS), help="NAME, NAME.keras or NAME.h5; by default all of models.py"
    )
    parser.add_argument("--windows", action="store_true", help="have Keras 2 save as it does on Windows")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for case in arguments.cases:
        name, _, suffix = case.partition(".")
        try:
            record(name, arguments.folder, [suffix] if suffix else ["keras", "h5"], arguments.windows)
        except Exception as error:  # Not every release can build or save every model.
            print(f"Keras failed at {name}: {str(error)[:300]}")


if __name__ == "__main__":
    main()
