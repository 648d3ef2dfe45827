"""The differential test: draws small models, trains each for a few steps in real Keras and in Mantissa, and compares.

With --recorded it needs no Keras, and checks the draws in a folder instead.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from compare import Mantissa, compare
from recording import Recording

ROOT = Path(__file__).resolve().parents[2]
AGREES, AGREES_PATCHED, DIFFERS = "agree", "agree apart from listed differences", "differ"
UNRUNNABLE = "passed over, as Keras itself raises an error"


def recorded(seed: int, folder: Path, patched: bool) -> Path | None:
    """Returns the model of a draw that Keras has run, now or earlier, or None if Keras cannot."""
    model = folder / f"{seed}{'-patched' if patched else ''}.keras"
    error = model.with_suffix(".error")
    if not model.with_suffix(".expected.npz").exists() and not error.exists():
        import keras_run  # It reads KERAS_BACKEND, and takes seconds.

        try:
            keras_run.record(seed, model, patched)
        except Exception as raised:  # Not every back end has every kernel in every format.
            error.write_text(repr(raised))
    return None if error.exists() else model


def judged(mantissa: Mantissa, model: Path) -> str:
    found = compare(mantissa, model)
    if found:
        print(f"{model.stem}: {Recording.load(model).description}", *found[:4], sep="\n    ", flush=True)
    return DIFFERS if found else AGREES


def verdict_on(seed: int, mantissa: Mantissa, folder: Path) -> str:
    plain = recorded(seed, folder, patched=False)
    if plain is not None and not compare(mantissa, plain):
        return AGREES
    patched = recorded(seed, folder, patched=True)
    if patched is None:
        return UNRUNNABLE if plain is None else judged(mantissa, plain)
    return AGREES_PATCHED if judged(mantissa, patched) == AGREES else DIFFERS


def drawn_verdicts(first: int, count: int, mantissa: Mantissa, folder: Path) -> Iterator[str]:
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(first, first + 2 * count + 10):
        yield (verdict := verdict_on(seed, mantissa, folder))
        if (count := count - (verdict != UNRUNNABLE)) == 0:
            return
    sys.exit(f"Keras could run too few of the draws. Its errors are in {folder}.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["jax", "tensorflow", "torch"], default="jax", help="Keras's")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="of the first draw")
    parser.add_argument("--keep", type=Path, help="a folder that keeps Keras's results, for later runs to reuse")
    parser.add_argument("--recorded", type=Path, help="a folder of such results")
    parser.add_argument("--framework", default="keras", help="Mantissa's; `ideal` shows what the test can detect")
    parser.add_argument("--mantissa", type=Path, default=ROOT / "build/bin/mantissa")
    options = parser.parse_args()
    os.environ["KERAS_BACKEND"] = options.backend
    with tempfile.TemporaryDirectory() as scratch:
        mantissa = Mantissa(options.mantissa, Path(scratch), ("--framework", options.framework))
        if options.recorded:
            verdicts = Counter(judged(mantissa, model) for model in sorted(options.recorded.glob("*.keras")))
        else:
            folder = (options.keep or Path(scratch)) / options.backend
            verdicts = Counter(drawn_verdicts(options.seed, options.draws, mantissa, folder))
    print("; ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return 0 if verdicts and DIFFERS not in verdicts else 1


if __name__ == "__main__":
    sys.exit(main())
