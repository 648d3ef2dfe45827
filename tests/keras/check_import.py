"""Holds Mantissa to the cases that record.py wrote: it must predict the same, and carry on training alike."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
OUTPUT_TOLERANCE, UPDATE_TOLERANCE = 1e-4, 2e-3
BACKEND = os.environ.get("MANTISSA_TEST_BACKEND", "cpu")


class Mantissa:
    def __init__(self, program: Path, scratch: Path) -> None:
        self.program, self.scratch = program, scratch

    def run(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        command = [str(each) for each in (self.program, *arguments, "--backend", BACKEND, "--threads", 1)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise ValueError(f"exit status {done.returncode}: {done.stderr.strip()}")
        return done

    def predict(self, model: Path, data: Path, *options: object) -> list[np.ndarray]:
        self.run("predict", model, "--data", data, "--out", self.scratch / "predicted.npz", *options)
        return list(np.load(self.scratch / "predicted.npz").values())

    def train(self, model: Path, data: Path, steps: int, save: Path) -> np.ndarray:
        """The loss of each step, every one on all the rows."""
        rows = len(next(iter(np.load(data).values())))
        options = ["--steps", steps, "--batch-size", rows, "--no-shuffle", "--no-twin", "--no-probes", "--json"]
        done = self.run("train", model, "--data", data, "--save", save, "--store", self.scratch / "runs", *options)
        return np.array([line["loss"] for line in map(json.loads, done.stdout.splitlines()) if "step" in line])


def flat(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.asarray(array, "float64").ravel() for array in arrays])


def error_of(what: str, found: np.ndarray, wanted: np.ndarray, tolerance: float) -> float:
    """Relative, in the L2 norm."""
    error = float(np.linalg.norm(found - wanted) / max(float(np.linalg.norm(wanted)), 1e-30))
    if not error <= tolerance:
        raise ValueError(f"{what} are off by {error:.2g}")
    return error


def report(name: str, check: Callable[..., dict[str, float]], *arguments: object) -> bool:
    try:
        print(
            f"ok    {name}:", ", ".join(f"{what} {error:.1e}" for what, error in check(*arguments).items()), flush=True
        )
    except Exception as error:
        print(f"FAIL  {name}: {str(error)[-700:]}", flush=True)
        return False
    return True


def check_case(mantissa: Mantissa, model: Path) -> dict[str, float]:
    data, expected = model.with_suffix(".data.npz"), np.load(model.with_suffix(".expected.npz"))
    before, found = (
        flat(expected[key] for key in expected if key.startswith("before/")),
        flat(mantissa.predict(model, data)),
    )
    errors = {"outputs": error_of("outputs", found, before, OUTPUT_TOLERANCE)}
    if "losses" in expected:
        # By way of an export, which must lose nothing.
        half, trained = mantissa.scratch / "half.keras", mantissa.scratch / "trained.mantissa"
        steps = len(expected["losses"]) // 2
        losses = flat([mantissa.train(model, data, steps, half), mantissa.train(half, data, steps, trained)])
        errors["losses"] = error_of("losses", losses, expected["losses"], OUTPUT_TOLERANCE)
        after = flat(expected[key] for key in expected if key.startswith("after/"))
        errors["changes"] = error_of(
            "changes", flat(mantissa.predict(trained, data)) - found, after - before, UPDATE_TOLERANCE
        )
    return errors


def cases_in(folders: list[Path]) -> list[Path]:
    """Without the one that has layers which Mantissa lacks."""
    found = [path for folder in folders for path in sorted(folder.rglob("*")) if path.suffix in (".keras", ".h5")]
    return [path for path in found if path.stem != "unsupported"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[ROOT / "tests/fixtures/keras"])
    parser.add_argument("--mantissa", type=Path, default=ROOT / "build/bin/mantissa")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        mantissa = Mantissa(arguments.mantissa, Path(scratch))
        passed = [
            report(f"{path.parent.name}/{path.name}", check_case, mantissa, path)
            for path in cases_in(arguments.folders)
        ]
    print(f"{sum(passed)} of {len(passed)} passed")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
