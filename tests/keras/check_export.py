"""Has the installed Keras 3 load what Mantissa exports. It must predict the same, and carry on training alike."""

import argparse
import json
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import keras
import numpy as np

from check_import import OUTPUT_TOLERANCE, ROOT, UPDATE_TOLERANCE, Mantissa, cases_in, error_of, flat, report
from native import native_projects
from record import STEPS, draw, predict, train
from tables import TABLES, check_table
from weight_models import CHANGED_BY_SAVING

# JAX can trace neither a StochasticDepth, which has no seed, nor a lookup.
WITHOUT_CONTINUATION = {*CHANGED_BY_SAVING, "application_layers", "categories"}
# Keras rounds within a 16-bit layer, where Mantissa does not.
NARROW_TOLERANCE = 3e-2


def inputs_of(model: keras.Model, data: Path) -> list[np.ndarray]:
    arrays = np.load(data)
    return [arrays[tensor.name if tensor.name in arrays else "x"] for tensor in model.inputs]


def check_predictions(mantissa: Mantissa, source: Path, data: Path | None) -> dict[str, float]:
    exported, options = mantissa.scratch / "exported.keras", []
    if data is None:
        project = json.loads(source.read_text())
        project["data"], source = {}, mantissa.scratch / "project.mantissa"
        source.write_text(json.dumps(project))
        options = ["--policy", "float32"]
    mantissa.run("train", source, "--steps", 0, "--save", exported, *options)
    model = keras.saving.load_model(exported)
    if data is None:
        data, random = mantissa.scratch / "drawn.npz", np.random.default_rng(1)
        rows: dict[str, Any] = {tensor.name: draw(tensor, random) for tensor in model.inputs}
        np.savez(data, **rows)
    is_narrow = any("16" in layer.compute_dtype for layer in model.layers)
    wanted = flat(mantissa.predict(source, data, *options))
    tolerance = NARROW_TOLERANCE if is_narrow else OUTPUT_TOLERANCE
    return {
        "16-bit outputs" if is_narrow else "outputs": error_of(
            "outputs", flat(predict(model, inputs_of(model, data))), wanted, tolerance
        ),
        "reopened": error_of(
            "the outputs of the reopened file", flat(mantissa.predict(exported, data)), wanted, OUTPUT_TOLERANCE
        ),
    }


def check_continuation(mantissa: Mantissa, source: Path, data: Path) -> dict[str, float]:
    """Keras takes over half way, and must end where Mantissa does by itself."""
    half, whole = mantissa.scratch / "half.keras", mantissa.scratch / "whole.mantissa"
    mantissa.train(source, data, STEPS, half)
    wanted = mantissa.train(source, data, 2 * STEPS, whole)[STEPS:]
    model, arrays = keras.saving.load_model(half), np.load(data)
    x = inputs_of(model, data)
    names = [name.removesuffix("_keeps_mask") for name in model.output_names]
    y = [arrays[name if name in arrays else "y"] for name in names]
    weights = [arrays[f"{name}_sample_weight"] for name in names if f"{name}_sample_weight" in arrays]
    before = flat(predict(model, x))
    return {
        "losses": error_of("losses", train(model, x, y, weights), wanted, OUTPUT_TOLERANCE),
        "changes": error_of(
            "changes", flat(predict(model, x)) - before, flat(mantissa.predict(whole, data)) - before, UPDATE_TOLERANCE
        ),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folders", nargs="*", type=Path, help="of record.py's cases; else the oracle, examples, native.py and tables.py"
    )
    parser.add_argument("--mantissa", type=Path, default=ROOT / "build/bin/mantissa")
    parser.add_argument("--only", default="", help="a part of the names to check")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "Skipping")  # As when the optimizer's state does not fit.
    checks: list[tuple[str, Any, object, object]] = []
    for path in cases_in(arguments.folders):
        name, data = f"{path.parent.name}/{path.name}", path.with_suffix(".data.npz")
        checks.append((name, check_predictions, path, data))
        if "losses" in np.load(path.with_suffix(".expected.npz")) and path.stem not in WITHOUT_CONTINUATION:
            checks.append((f"{name}, trained", check_continuation, path, data))
    if not arguments.folders:
        for path in sorted(ROOT.glob("tests/oracle/cases/*/*/model.keras")):
            checks.append((path.parent.name, check_predictions, path, path.with_name("data.npz")))
        checks += [(path.name, check_predictions, path, None) for path in sorted(ROOT.glob("projects/*.mantissa"))]
        checks += [(f"table {name}", check_table, case, NARROW_TOLERANCE) for name, case in TABLES.items()]
    with tempfile.TemporaryDirectory() as scratch:
        mantissa = Mantissa(arguments.mantissa, Path(scratch))
        for name, project in {} if arguments.folders else native_projects().items():
            (path := Path(scratch) / f"{name}.mantissa").write_text(json.dumps(project))
            checks.append((f"native {name}", check_predictions, path, None))
        passed = [report(name, check, mantissa, *rest) for name, check, *rest in checks if arguments.only in name]
    print(f"{sum(passed)} of {len(passed)} passed")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
