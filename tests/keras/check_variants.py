"""Has the installed Keras 3 run each variant's export and its code. Both must give the policies and the loss scaling
that Mantissa's own run had, whatever the global policy of the process, and then predict and train alike."""

import argparse
import json
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import keras
import numpy as np

from check_import import ROOT, Mantissa, error_of, flat, report

ROWS, STEPS, VOCABULARY = 8, 3, 1000
TOLERANCE = 2**-7  # One bfloat16 rounding. An id that is rounded looks up an unrelated row, which is far more.
LAYERS: dict[str, tuple[str, dict[str, Any]]] = {
    "flat": ("Flatten", {}),
    "words": ("Embedding", {"input_dim": VOCABULARY, "output_dim": 4}),
    "pool": ("GlobalAveragePooling1D", {}),
    "hidden": ("Dense", {"units": 6}),
    "relu": ("ReLU", {}),
    "head": ("Dense", {"units": 2}),
}
VARIANTS: dict[str, dict[str, Any]] = {
    "scaled": {"policy": "mixed_float16", "layer_policies": {"flat": "float32", "head": "float32"}},
    "unscaled": {"policy": "mixed_float16", "loss_scale": {"mode": "off"}},
    "fixed": {"policy": "mixed_float16", "loss_scale": {"mode": "fixed", "initial": 64}},
    "one layer": {"policy": "float32", "layer_policies": {"hidden": "mixed_float16", "relu": "_infer"}},
    "rounded ids": {"policy": "mixed_bfloat16", "loss_scale": {"mode": "dynamic"}},
    "inferred": {"policy": "_infer", "layer_policies": {"words": "bfloat16"}},
    "float8": {"policy": "float8_from_mixed_bfloat16", "layer_policies": {"flat": "float32"}},
    "exact ids": {"policy": "mixed_bfloat16", "framework": "ideal"},
}


def write_project(folder: Path, variant: dict[str, Any]) -> Path:
    random = np.random.default_rng(1)
    ids = random.integers(257, VOCABULARY - 8, (ROWS, 2, 2)).astype("float32")
    np.savez(folder / "data.npz", x=ids, y=random.normal(size=(ROWS, 2)).astype("float32") / 8)
    table: dict[str, Any] = {"words/embeddings": random.normal(size=(VOCABULARY, 4)).astype("float32") / 2}
    np.savez(folder / "weights.npz", **table)
    layers: list[dict[str, Any]] = [{"name": "x", "class": "InputLayer", "config": {"batch_shape": [None, 2, 2]}}]
    for name, (class_name, config) in LAYERS.items():
        layers.append({"name": name, "class": class_name, "inputs": [layers[-1]["name"]], "config": config})
    project = {
        "mantissa_project": 1,
        "model": {"layers": layers, "outputs": ["head"], "weights": "weights.npz"},
        "training": {
            "optimizer": {"class": "SGD", "config": {"learning_rate": 0.25}},
            "losses": [{"output": "head", "class": "MeanSquaredError"}],
        },
        "variants": [{"name": "it", "framework": "keras", **variant}],
    }
    (path := folder / "project.mantissa").write_text(json.dumps(project))
    return path


def model_from_code(code: str, weights: list[np.ndarray]) -> keras.Model:
    """Follows the snippet's instructions."""
    snippet: dict[str, Any] = {"layer_policies": {}}
    exec(code, snippet)
    x = y = keras.Input((2, 2), dtype="float32")
    for name, (class_name, config) in LAYERS.items():
        y = getattr(keras.layers, class_name)(name=name, dtype=snippet["layer_policies"].get(name), **config)(y)
    model = keras.Model(x, y)
    if "quantize_model" in snippet:
        snippet["quantize_model"](model)
    model.set_weights(weights)
    snippet["compile_model"](model, keras.optimizers.SGD(0.25), loss="mse")
    return model


def scale_of(model: keras.Model) -> float:
    return float(model.optimizer.scale_loss(1.0))


def check_variant(mantissa: Mantissa, variant: dict[str, Any]) -> dict[str, float]:
    project, data = write_project(mantissa.scratch, variant), mantissa.scratch / "data.npz"
    exported, arrays = mantissa.scratch / "exported.keras", np.load(data)
    lines = map(json.loads, mantissa.run("check", project, "--json").stdout.splitlines())
    policies = {line["layer"]: line["policy"] for line in lines if "policy" in line}
    options = ["--data", data, "--batch-size", ROWS, "--no-shuffle", "--store", mantissa.scratch / "runs", "--json"]
    mantissa.run("train", project, "--steps", 0, "--save", exported, *options)
    steps = [*map(json.loads, mantissa.run("train", project, "--steps", STEPS, *options).stdout.splitlines())][:-1]
    predicted = flat(mantissa.predict(project, data))

    models = {}
    for loader in ("float32", "mixed_float16"):
        keras.config.set_dtype_policy(loader)
        models[f"the file under {loader}"] = keras.saving.load_model(exported)
    code = mantissa.run("check", project, "--code", "keras").stdout
    models["the code"] = model_from_code(code, models["the file under float32"].get_weights())

    errors = {"outputs": 0.0, "losses": 0.0}
    for name, model in models.items():
        found = {layer: model.get_layer(layer).dtype_policy.name for layer in LAYERS}
        if found != policies or scale_of(model) != steps[0]["loss_scale"]:
            raise ValueError(f"{name} gives {found} at a scale of {scale_of(model)}, not {policies} and {steps[0]}")
        outputs = flat([keras.ops.convert_to_numpy(keras.ops.cast(model(arrays["x"]), "float32"))])
        losses = model.fit(arrays["x"], arrays["y"], ROWS, STEPS, verbose=0, shuffle=False).history["loss"]
        for what, own, wanted in ("outputs", outputs, predicted), ("losses", losses, [s["loss"] for s in steps]):
            errors[what] = max(
                errors[what],
                error_of(f"the {what} of {name}", flat([np.asarray(own)]), flat([np.asarray(wanted)]), TOLERANCE),
            )
    return errors


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mantissa", type=Path, default=ROOT / "build/bin/mantissa")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "Skipping")  # As when the optimizer's state does not fit.
    with tempfile.TemporaryDirectory() as scratch:
        mantissa = Mantissa(arguments.mantissa, Path(scratch))
        passed = [report(name, check_variant, mantissa, variant) for name, variant in VARIANTS.items()]
    print(f"{sum(passed)} of {len(passed)} passed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
