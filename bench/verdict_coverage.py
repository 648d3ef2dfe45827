"""Measures how often the 95% interval from a single run covers the true harm, on models that you name.

The truth is taken to be the mean gap of the other seeds, and the interval is widened by that mean's own error.
"""

import argparse
import json
import math
import statistics
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any


def summaries(program: Path, model: Path, seeds: int, options: list[str]) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        store = ["--store", f"{folder}/runs.sqlite"]
        data = ["--data", str(model.with_suffix(".npz"))] if model.with_suffix(".npz").exists() else []
        sweep = [str(program), "sweep", str(model), *data, "--seeds", str(seeds), *options, *store]
        done = subprocess.run(sweep, capture_output=True, check=False)
        if done.returncode != 1:  # That is the status when a seed fails to train.
            done.check_returncode()
        listed = subprocess.run([str(program), "runs", "--json", *store], capture_output=True, check=True, text=True)
    return [json.loads(line) for line in listed.stdout.splitlines()]


def covers(figures: list[dict[str, Any]], sign: int) -> list[bool]:
    harms = [sign * (figure["value"] - figure["float32"]) for figure in figures]
    covered = []
    for index, figure in enumerate(figures):
        others = harms[:index] + harms[index + 1 :]
        low, high = figure["interval"]
        margin = math.hypot((high - low) / 2, 2 * statistics.stdev(others) / math.sqrt(len(others)))
        covered.append(abs((low + high) / 2 - statistics.mean(others)) <= margin)
    return covered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Further options go to `mantissa sweep`.")
    parser.add_argument("models", nargs="+", type=Path, help="an .npz beside a model is its data")
    parser.add_argument("--seeds", type=int, default=16)
    parser.add_argument("--mantissa", type=Path, default=Path("build/bin/mantissa"))
    arguments, options = parser.parse_known_args()
    counts: Counter[tuple[str, bool]] = Counter()
    for model in arguments.models:
        runs = summaries(arguments.mantissa, model, arguments.seeds, options)
        for name, sign in (("loss", 1), ("accuracy", -1)):
            figures = [run["harm"][name] for run in runs if "interval" in run.get("harm", {}).get(name, {})]
            if len(figures) == arguments.seeds:
                counts.update((name, covered) for covered in covers(figures, sign))
    for name in ("loss", "accuracy"):
        if total := counts[name, True] + counts[name, False]:
            print(f"{name}: {counts[name, True]} of {total} intervals cover it, or {counts[name, True] / total:.1%}")


if __name__ == "__main__":
    main()
