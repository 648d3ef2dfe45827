"""Runs a Keras model both live and in the program."""

from pathlib import Path

import keras
import numpy as np

from mantissa import keras_models, program
from mantissa.errors import MantissaError
from mantissa.keras_models.inputs import find_inputs, named_outputs


def scrambled(model, arrays):
    """Builds the model, and gives each weight values of its own, as training would."""
    find_inputs(model, arrays)
    generator = np.random.default_rng(0)
    for variable in model.weights:
        if "float" in variable.dtype:
            variable.assign(keras.ops.convert_to_numpy(variable) + generator.uniform(-0.2, 0.2, variable.shape))
    return model, arrays


def saved(model, arrays):
    """Returns the program's arguments for the model and its data."""
    np.savez("data.npz", **arrays)
    return [keras_models.save(model, Path.cwd() / "model", arrays), "--data=data.npz", "--backend=cpu", "--threads=1"]


def inputs_of(model, arrays):
    inputs = find_inputs(model, arrays)
    return inputs.pack([keras.ops.convert_to_tensor(spec.array, spec.dtype) for spec in inputs.specs.values()])


def live_predictions(model, arrays, **keywords):
    results = named_outputs(model, model(inputs_of(model, arrays), **keywords))
    return {name: keras.ops.convert_to_numpy(y).astype(float) for name, y in results.items()}


def predictions(arguments, *options):
    out = Path("predictions.npz")
    out.unlink(missing_ok=True)
    try:
        program.run("predict", *arguments, f"--out={out}", *options)
    except MantissaError:
        if not out.exists():
            raise
    with np.load(out) as arrays:
        return dict(arrays)


def error_of(actual, expected):
    """The largest difference, over the largest value. Each is a dict of arrays."""
    largest = max(np.abs(each).max() for each in expected.values())
    return np.max([np.abs(actual[name] - each).max() for name, each in expected.items()]) / largest


def live_weights(model):
    return [keras.ops.convert_to_numpy(each).astype(float) for each in model.weights]


def weights_after(arguments, steps, *options):
    Path("weights.npz").unlink(missing_ok=True)
    length = [f"--steps={steps}", "--no-twin", "--no-probes", "--no-shuffle", "--no-backup"]
    summary = program.run("train", *arguments, *length, "--save=weights.npz", *options)
    with np.load("weights.npz") as arrays:
        return dict(arrays), summary


def training_errors(model, arrays, arguments, steps=1, options=()):
    """Trains both on all rows. Returns the relative errors of the change in the weights, and of the first loss."""
    start, _ = weights_after(arguments, 0, *options)
    end, lines = weights_after(arguments, steps, *options)
    x = inputs_of(model, arrays)
    y = arrays.get("y", {name: arrays[name] for name in live_predictions(model, arrays) if name in arrays} or None)
    before = live_weights(model)
    losses = [model.train_on_batch(x, y, return_dict=True)["loss"] for _ in range(steps)]
    expected, actual = {}, {}
    for old, new in zip(before, live_weights(model), strict=True):
        # The program has its own names for the weights inside attention and recurrent layers.
        [name] = [name for name in start if np.array_equal(start[name], old)]
        expected[name], actual[name] = new - old, end[name] - start[name]
    first_loss = next(line["loss"] for line in lines if "loss" in line)
    return error_of(actual, expected), abs(first_loss / losses[0] - 1)
