"""Models that are trained on a table, and then given its raw numbers in Keras."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np

from check_import import OUTPUT_TOLERANCE, Mantissa, error_of, flat
from native import Layer, project_of

ROWS, WINDOW, COLOURS = 60, 4, ["blue", "green", "red"]
DENSE: list[Layer] = [("Dense", {"units": 4, "activation": "tanh"}), ("Dense", {"units": 1})]
CONVOLVED: list[Layer] = [("Conv1D", {"filters": 3, "kernel_size": 2}), ("GlobalAveragePooling1D", {}), *DENSE]


@dataclass
class TableCase:
    shape: list[int | None]
    chain: list[Layer]
    data: dict[str, Any] = field(default_factory=dict)
    policy: str = "float32"
    unit: float = 1.0  # Of the column "size".


TABLES = {
    "rows": TableCase([None, 5], DENSE),
    "mixed_float16": TableCase([None, 5], DENSE, policy="mixed_float16"),
    "bfloat16": TableCase([None, 5], DENSE, policy="bfloat16"),
    "one_column": TableCase([None, 1], DENSE, {"features": ["mass"]}),
    "tiny_units": TableCase([None, 5], DENSE, unit=1e-12),
    "huge_units": TableCase([None, 5], DENSE, unit=1e24),
    "columns_as_steps": TableCase([None, 5, 1], CONVOLVED),
    "open_width": TableCase([None, None, 1], CONVOLVED),
    "own_normalization": TableCase([None, 5], [("Normalization", {}), *DENSE]),
    "unscaled": TableCase([None, 1], DENSE, {"features": ["size"], "standardize": False}),
    "forecast": TableCase([None, WINDOW, 6], [("GRU", {"units": 3}), *DENSE], {"task": "forecast"}),
}


def write_table(path: Path, case: TableCase) -> np.ndarray:
    """Returns what Keras is to be given for it. Its masses are beyond the range of float16."""
    random = np.random.default_rng(1)
    mass, size = random.normal(2e5, 3e4, ROWS), random.normal(5, 1, ROWS) * case.unit
    colour, price = random.integers(3, size=ROWS), random.normal(size=ROWS)
    lines = [f"{mass[i]:.17g},{COLOURS[colour[i]]},{size[i]:.17g},{price[i]:.17g}" for i in range(ROWS)]
    path.write_text("\n".join(["mass,colour,size,price", *lines]))
    columns = {"mass": mass, "colour": np.eye(3)[colour], "size": size}
    rows = np.column_stack([columns[name] for name in case.data.get("features", columns)])
    if case.data.get("task") == "forecast":
        rows = np.column_stack([rows, price])
        rows = np.stack([rows[first : first + WINDOW] for first in range(ROWS - WINDOW + 1)])
    return rows.reshape(len(rows), *(-1 if each is None else each for each in case.shape[1:])).astype("float32")


def check_table(mantissa: Mantissa, case: TableCase, narrow_tolerance: float) -> dict[str, float]:
    table, source, trained, exported, again, resaved = (
        mantissa.scratch / name for name in ("t.csv", "t.mantissa", "trained.mantissa", "t.keras", "2.keras", "3.keras")
    )
    raw = write_table(table, case)
    data = {"path": str(table), "target": "price", "standardize": True} | case.data
    source.write_text(json.dumps(project_of(case.shape, case.chain) | {"data": data}))
    options = ["--policy", case.policy, "--steps", 20, "--no-twin", "--store", mantissa.scratch / "runs"]
    for path in (trained, exported):
        mantissa.run("train", source, *options, "--save", path)
    mantissa.run("train", exported, "--steps", 0, "--save", again)
    wanted = flat(mantissa.predict(trained, table))
    tolerance = OUTPUT_TOLERANCE if case.policy == "float32" else narrow_tolerance
    errors = {"reopened": error_of("the outputs of the reopened file", flat(mantissa.predict(again, table)), wanted, 0)}
    keras.mixed_precision.set_global_policy(case.policy)
    try:
        for name, path in {"outputs": exported, "exported twice": again}.items():
            model = keras.saving.load_model(path)
            errors[name] = error_of(name, flat([model.predict_on_batch(raw)]), wanted, tolerance)
        model.save(resaved)
    finally:
        keras.mixed_precision.set_global_policy("float32")
    np.savez(mantissa.scratch / "raw.npz", x=raw)
    found = flat(mantissa.predict(resaved, mantissa.scratch / "raw.npz", "--policy", case.policy))
    return errors | {"saved again by Keras": error_of("the outputs of Keras's copy", found, wanted, tolerance)}
