"""Has Keras 3 on JAX apply each optimizer to given gradients, and records its variables for the suite keras_updates.

The gradients are those of a Dense layer under the mean absolute error, with targets so far away that only their signs
count. So Mantissa can be led to the very same ones.
"""

from __future__ import annotations

import argparse
import json
import os
from pathlib import Path
from typing import Any

import keras
import numpy as np

STEPS, ROWS, WIDTH, UNITS = 6, 4, 6, 4
# Each has a class, its settings, and optionally a loss scale, or a gain by which the data is multiplied.
OPTIMIZERS: list[tuple[str, dict[str, Any], dict[str, Any]]] = [
    ("SGD", {}, {}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.3}, {}),
    ("SGD", {"clipvalue": 0.013}, {"fixed": 1000.0}),
    ("SGD", {"momentum": 0.7, "clipnorm": 0.11}, {"fixed": 1000.0}),
    ("SGD", {"momentum": 0.7, "clipnorm": 0.11}, {"dynamic": 1024.0}),
    ("SGD", {"momentum": 0.7, "global_clipnorm": 0.13}, {}),
    ("SGD", {"gradient_accumulation_steps": 3, "use_ema": True, "ema_momentum": 0.7}, {"fixed": 1000.0}),
    ("SGD", {"use_ema": True, "ema_overwrite_frequency": 4}, {}),
    ("Adam", {}, {}),
    ("Adam", {"beta_1": 0.999, "beta_2": 0.99}, {}),
    ("Adam", {"beta_2": 0.99, "amsgrad": True}, {"dynamic": 1024.0}),
    ("AdamW", {"beta_2": 0.95, "epsilon": 1e-3, "weight_decay": 0.3, "exclude_from_weight_decay": ["^b.*s$"]}, {}),
    ("RMSprop", {}, {}),
    ("RMSprop", {"momentum": 0.6, "centered": True, "epsilon": 1e-4}, {}),
    ("Adamax", {}, {}),
    ("Nadam", {}, {}),
    ("Nadam", {"beta_2": 0.99, "epsilon": 1e-4, "global_clipnorm": 0.13}, {}),
    ("Adagrad", {}, {}),
    ("Adadelta", {"epsilon": 1e-4}, {}),
    ("Lion", {"weight_decay": 0.3}, {}),
    ("Adafactor", {}, {}),
    ("Adafactor", {"epsilon_1": 1e-4, "clip_threshold": 0.7, "weight_decay": 0.3, "clipvalue": 0.05}, {}),
    ("Lamb", {}, {}),
    ("Lamb", {"beta_2": 0.99, "epsilon": 1e-4, "weight_decay": 0.3, "clipnorm": 0.11}, {"fixed": 1000.0}),
    ("Muon", {"adam_beta_2": 0.99, "adam_lr_ratio": 0.3, "adam_weight_decay": 0.3}, {}),
    ("Muon", {"nesterov": False, "rms_rate": None, "weight_decay": None, "ns_steps": 2}, {"dynamic": 1024.0}),
    ("Muon", {"adam_beta_2": 0.99, "exclude_layers": ["t/ker"]}, {}),
    # In float16, the squares of the largest gradients overflow.
    ("RMSprop", {"momentum": 0.6}, {"gain": 2048}),
    ("RMSprop", {"centered": True, "epsilon": 1e-4}, {"gain": 512}),
    ("RMSprop", {"centered": True, "epsilon": 1e-4}, {"gain": 2048}),
    ("Adagrad", {}, {"gain": 2048}),
    ("Adadelta", {"epsilon": 1e-4}, {"gain": 2048}),
]


def draw_arrays() -> dict[str, np.ndarray]:
    """The inputs have few bits, so that the sums in the gradients are exact. The last feature's squares underflow."""
    random = np.random.default_rng(1)
    sizes = 2.0 ** np.array([-4, -5, -6, -7, -9, -16])
    arrays = {
        "x": random.integers(-60, 61, (STEPS, ROWS, WIDTH)) * sizes,
        "y": random.choice([-1000, 1000], (STEPS, ROWS, UNITS)),
        "kernel": random.integers(-100, 101, (WIDTH, UNITS)) / 256,
        "bias": random.integers(-100, 101, UNITS) / 1024,
    }
    return {name: array.astype("float32") for name, array in arrays.items()}


def make_optimizer(case: dict[str, Any]) -> keras.Optimizer:
    config = dict(case["config"])
    excluded = config.pop("exclude_from_weight_decay", None)
    optimizer = getattr(keras.optimizers, case["class"])(**config, loss_scale_factor=case.get("fixed"))
    optimizer.exclude_from_weight_decay(var_names=excluded)
    return keras.optimizers.LossScaleOptimizer(optimizer, case["dynamic"]) if "dynamic" in case else optimizer


def train(case: dict[str, Any], arrays: dict[str, np.ndarray]) -> np.ndarray:
    """The weights and then the optimizer's variables, or nothing if a step leaves a weight that is not finite."""
    with keras.name_scope("out"):
        weights = [keras.Variable(arrays[name], dtype=case["format"], name=name) for name in ("kernel", "bias")]
    optimizer, scale = make_optimizer(case), case.get("fixed", case.get("dynamic", 1))
    optimizer.build(weights)
    values, slots = [each.value for each in weights], [each.value for each in optimizer.variables]
    for step, (x, y) in enumerate(zip(arrays["x"], arrays["y"], strict=True), 1):
        slopes = -np.sign(y) * scale / y.size
        kernel_gradient = case.get("gain", 1) * x.T @ slopes
        gradients = [keras.ops.cast(each, case["format"]) for each in (kernel_gradient, slopes.sum(0))]
        values, slots = optimizer.stateless_apply(slots, gradients, values)
        state = [np.array(each, "float32") for each in values + slots]
        if not all(np.isfinite(each).all() for each in state[: len(weights)]):
            case["fails_at"] = step
            return np.zeros(0, "float32")
    if case["class"] == "Adafactor":
        state[6][:] = 0  # Each update computes the kernel's third slot afresh, so Mantissa does not keep it.
    return np.concatenate([each.ravel() for each in state])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    # XLA would otherwise skip roundings, and turn a division by a scalar into a product with its rounded reciprocal.
    os.environ["XLA_FLAGS"] = "--xla_allow_excess_precision=false --xla_disable_hlo_passes=algsimp"
    arrays: dict[str, Any] = draw_arrays()
    cases = [
        {"format": dtype, "class": name, "config": {"learning_rate": 0.03} | config} | scaling
        for dtype in ("bfloat16", "float16", "float32")
        for name, config, scaling in OPTIMIZERS
    ]
    results = [train(case, arrays) for case in cases]
    lines = [json.dumps(case | {"count": len(result)}) for case, result in zip(cases, results, strict=True)]
    (folder / "updates.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
    np.savez_compressed(folder / "updates.npz", expected=np.concatenate(results), **arrays)


if __name__ == "__main__":
    main()
