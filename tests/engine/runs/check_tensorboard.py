"""Checks that real TensorBoard reads the same values from exported event files as the JSON Lines export has.

Needs `pip install tensorboard`. Usage: check_tensorboard.py MANTISSA
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

PROJECT = Path(__file__).resolve().parents[3] / "projects" / "saw-tooth.mantissa"

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)

    def mantissa(*arguments: str | Path) -> None:
        subprocess.run([sys.argv[1], *arguments, "--store", folder / "runs.sqlite"], check=True, capture_output=True)

    def rows_of(table: str) -> list[dict]:
        mantissa("export", "1", "--format", "jsonl", "--table", table, "--out", folder / "rows")
        return [json.loads(line) for line in (folder / "rows").read_text().splitlines()]

    mantissa("train", PROJECT, "--steps", "500", "--probe-every", "100")
    mantissa("export", "1", "--format", "tensorboard", "--out", folder / "board")
    (run,) = (folder / "board").iterdir()
    board = EventAccumulator(str(run), {"scalars": 0, "histograms": 0}).Reload()

    steps, scalars, histograms = rows_of("steps"), 0, 0
    for tag in ("loss", "twin_loss", "divergence", "loss_scale", "skipped", "learning_rate", "val_accuracy"):
        wanted = [(row["step"], np.float32(row[tag])) for row in steps if tag in row]
        np.testing.assert_array_equal([(each.step, each.value) for each in board.Scalars(tag)], wanted)
        scalars += len(wanted)
    for row in rows_of("probes"):
        for kind in ("output", "gradient", "update"):
            if counts := row.get(kind + "s", {}).get("counts"):
                (read,) = (
                    each for each in board.Histograms(f"{kind}_exponents/{row['layer']}") if each.step == row["step"]
                )
                assert list(read.histogram_value.bucket) == counts
                assert read.histogram_value.bucket_limit[0] == row[kind + "s"]["lowest_exponent"] + 1
                histograms += 1
    assert scalars > 0 and histograms > 0
    print(f"TensorBoard read {scalars} scalars and {histograms} histograms as they were written.")
