"""Holds a traced model to the live one, on a few rows."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import keras
import numpy as np

from .. import program
from ..errors import MantissaError, ModelError
from .inputs import Inputs, named_outputs
from .paths import module_of
from .state import preserved

# Of the largest output. They only need to tell a wrong trace from rounding.
_TOLERANCE, _TOLERANCE_IN_16_BITS = 2e-3, 0.1


def _live_predictions(model: keras.Model, inputs: Inputs, in_float32: bool) -> list[dict[str, np.ndarray]]:
    """Predicts twice, to show whether the model draws random numbers at inference."""
    x = inputs.pack([keras.ops.convert_to_tensor(each) for each in inputs.sample().values()])
    keywords = {"training": False} if model._call_has_training_arg else {}
    with preserved(model):
        if in_float32:
            keras.config.set_dtype_policy("float32")
            for layer in model._flatten_layers():
                vars(layer).update({"_dtype_policy": keras.DTypePolicy("float32")} if "float" in layer.dtype else {})
        results = [named_outputs(model, model(x, **keywords)) for _ in range(2)]
        return [{name: keras.ops.convert_to_numpy(y).astype(float) for name, y in each.items()} for each in results]


def _traced_predictions(path: Path, inputs: Inputs, in_float32: bool) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        data, answers = Path(folder, "sample.npz"), Path(folder, "answers.npz")
        np.savez(data, **inputs.sample())  # type: ignore[arg-type]
        policies = ["--policy=float32", "--layer-policy=*=float32"] if in_float32 else []
        try:
            program.run("predict", path, f"--data={data}", f"--out={answers}", "--backend=cpu", *policies)
        except MantissaError:
            if not answers.exists():  # It is written even if some are not finite.
                raise
        with np.load(answers) as arrays:
            return dict(arrays)


def check(model: keras.Model, inputs: Inputs, path: Path, layers: Iterable[str], has_16_bit_steps: bool) -> None:
    """Raises ModelError if the program refuses the trace, or predicts otherwise than the model."""
    in_float32 = all(variable.dtype not in ("float16", "bfloat16") for variable in model.weights)
    in_float32 = in_float32 and not any(layer.quantization_mode for layer in model._flatten_layers())
    try:
        traced = _traced_predictions(path, inputs, in_float32)
    except MantissaError as error:
        message = str(error).replace(f"{path}: ", "")
        named = [layer for layer in layers if f"'{layer}'" in message]
        first = min(named, key=lambda layer: message.index(f"'{layer}'"), default=model.name)
        raise ModelError(f"Mantissa cannot run '{model.name}': {message}", module_of(model, first)) from None
    live, again = _live_predictions(model, inputs, in_float32)
    tolerance = _TOLERANCE if in_float32 and not has_16_bit_steps else _TOLERANCE_IN_16_BITS
    for name, expected in live.items():
        is_finite = np.isfinite(expected)
        if not np.array_equal(expected, again[name], equal_nan=True) or not is_finite.any():
            continue
        gap = np.abs(traced[name].reshape(expected.shape) - expected)[is_finite].max()
        if not gap <= tolerance * np.abs(expected[is_finite]).max() + 1e-6:
            raise ModelError(
                f"The trace of '{model.name}' does not predict as the model does: its output '{name}' is off by "
                f"{gap:.3g}. A layer does something that tracing cannot see, such as keeping state in Python.",
                model.name,
            )
