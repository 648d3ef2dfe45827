"""Trains a draw in real Keras, on the back end that KERAS_BACKEND names, and records it."""

import contextlib
import os
import warnings
from pathlib import Path
from typing import Any

# Otherwise XLA leaves out roundings that a GPU, TensorFlow and PyTorch make. The other flags only shorten compilation.
os.environ["XLA_FLAGS"] = (
    "--xla_allow_excess_precision=false --xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
)
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import keras
import numpy as np

from backend_differences import without_listed_differences
from draws import draw
from recording import BATCH, STEPS, Outcome, Recording


def as_array(tensor: object) -> np.ndarray:
    return np.asarray(keras.ops.convert_to_numpy(tensor)).astype("float32")


def variables_of(model: keras.Model) -> dict[str, Any]:
    return {f"{each.name}/{index}": weight for each in model.layers for index, weight in enumerate(each.weights)}


def weights_of(model: keras.Model) -> dict[str, np.ndarray]:
    return {name: as_array(variable) for name, variable in variables_of(model).items()}


def train(model: keras.Model, arrays: dict[str, np.ndarray]) -> Outcome:
    model.run_eagerly = keras.backend.backend() == "tensorflow"
    outcome = Outcome(as_array(model.predict_on_batch(arrays["x"][:BATCH])), before=weights_of(model))
    optimizer = model.optimizer
    for step in range(STEPS):
        scale = getattr(optimizer, "dynamic_scale", None)
        outcome.scales.append(float(optimizer.loss_scale_factor or 1) if scale is None else float(as_array(scale)))
        model.reset_metrics()
        batch = {name: array[step * BATCH : (step + 1) * BATCH] for name, array in arrays.items()}
        outcome.losses.append(float(model.train_on_batch(**batch)))
        # Mantissa, like Keras, carries on with an infinite slot that has float32's range.
        narrow_slots = [each for each in optimizer.variables if each.dtype == "float16"]
        if not all(np.isfinite(as_array(each)).all() for each in (*model.trainable_variables, *narrow_slots)):
            outcome.failed_at = step + 1
            return outcome
    # `fit` ends by putting any averages in place of the weights. Before the first update those are all zeros.
    if int(optimizer.iterations) > 0:
        optimizer.finalize_variable_values(model.trainable_variables)
    outcome.after = weights_of(model)
    return outcome


def record(seed: int, path: Path, patched: bool = False) -> None:
    """Raises whatever Keras raises for a draw that it cannot build or run."""
    with warnings.catch_warnings(), without_listed_differences() if patched else contextlib.nullcontext():
        warnings.simplefilter("ignore")
        drawn = draw(seed)
        drawn.model.save(path)
        np.savez_compressed(path.with_suffix(".data.npz"), **drawn.arrays)
        computed = {str(each.compute_dtype) for each in drawn.model.layers}
        narrowest = next(name for name in ("bfloat16", "float16", "float32") if name in computed)
        formats = {name: str(variable.dtype) for name, variable in variables_of(drawn.model).items()}
        Recording(drawn.description, formats, narrowest, train(drawn.model, drawn.arrays)).save(path)
