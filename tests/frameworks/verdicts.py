"""Holds the verdict of `mantissa train` to real Keras or PyTorch, on seeded models with targets that they can learn.

The framework trains each draw under its policy and in float32, in three orders of the rows and in Mantissa's. The
results label it bad, healthy or between. The check passes if every draw gets a verdict, no bad draw is called safe, at
most 2% of the healthy ones are called unsafe, and at least 80% of all are called one or the other.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from real_results import BAD, BETWEEN, HEALTHY, STEPS, PassedOver, RealResults, load, save

ROOT = Path(__file__).resolve().parents[2]
SAFE, UNSAFE, INCONCLUSIVE = VERDICTS = "safe", "unsafe", "inconclusive"
MISSED, FALSE_ALARM = (BAD, SAFE), (HEALTHY, UNSAFE)
MAX_FALSE_ALARMS_PERCENT, MIN_DEFINITE_PERCENT = 2, 80
MODEL_SUFFIXES = {"keras": ".keras", "pytorch": ".pt2"}


@dataclass
class Case:
    seed: int
    real: RealResults
    summary: dict[str, Any]  # Mantissa's.

    @property
    def verdict(self) -> str:
        return str(self.summary.get("safety"))

    @property
    def is_definite(self) -> bool:
        return self.verdict in (SAFE, UNSAFE)

    @property
    def is_wrong(self) -> bool:
        return (self.real.label, self.verdict) in (MISSED, FALSE_ALARM)

    @property
    def twin_matches(self) -> bool:
        """In Mantissa's order of the rows. Dropout and chaotic training keep some draws from it."""
        twin = self.summary.get("twin_val_loss")
        return isinstance(twin, float) and math.isclose(twin, self.real.pairs[-1].float32.val_loss, rel_tol=1e-4)

    def __str__(self) -> str:
        real, own = self.real, self.summary
        return (
            f"{self.seed}: {real.label}, called {self.verdict} | {real.description}"
            f" | real {', '.join(map(str, real.pairs))}, constant {real.constant:.5g}"
            f"{'' if real.float32_learns else ' (not beaten)'}"
            f" | Mantissa {shown(own.get('val_loss'))}, twin {shown(own.get('twin_val_loss'))}"
            f" | {own.get('message', own.get('reason', ''))}"
        )


def shown(loss: object) -> str:
    return f"{loss:.5g}" if isinstance(loss, float) else str(loss)


def record(seed: int, options: argparse.Namespace, folder: Path) -> RealResults | PassedOver:
    # Each import takes seconds, and a recorded draw does without it.
    if options.framework == "pytorch":
        import pytorch_fit

        return pytorch_fit.record(seed, options.schedule, folder / f"{seed}.pt2")
    os.environ["KERAS_BACKEND"] = "jax"
    import keras_fit

    try:
        return keras_fit.record(seed, options.schedule, folder / f"{seed}.keras")
    except Exception as raised:  # JAX lacks some kernels in some formats, and some draws have no valid shape.
        return PassedOver("Keras itself raises an error", repr(raised))


def real_results_of(options: argparse.Namespace, folder: Path) -> Iterator[tuple[int, RealResults | PassedOver]]:
    """Yields each seed's result until enough draws count."""
    folder.mkdir(parents=True, exist_ok=True)
    left = options.draws
    for seed in range(options.seed, options.seed + 2 * options.draws + 10):
        path = folder / f"{seed}.json"
        if not path.exists():
            if options.recorded_only:
                return
            save(record(seed, options, folder), path)
        yield seed, (result := load(path))
        if (left := left - isinstance(result, RealResults)) == 0:
            return
    sys.exit(f"Too many draws were passed over. The reasons are in {folder}.")


def summary_of(program: Path, model: Path, options: list[str]) -> dict[str, Any]:
    """Returns the last line that `train` prints, or its error as a message."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [program, "train", model, "--data", model.with_suffix(".npz"), "--set", f"training.steps={STEPS}"]
        command += ["--store", Path(scratch) / "runs.sqlite", "--threads", "1", "--json", *options]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    lines = done.stdout.splitlines()
    if lines and done.returncode >= 0:
        return dict(json.loads(lines[-1]))
    return {"message": f"exit status {done.returncode}: {' '.join(done.stderr.split())[-300:]}"}


def print_text(title: str, cases: list[Case]) -> None:
    counts = Counter((case.real.label, case.verdict) for case in cases)
    labels = Counter(case.real.label for case in cases)
    print(f"{title:<44}", *(f"{heading:>12}" for heading in (*VERDICTS, "all")))
    for label in (HEALTHY, BETWEEN, BAD):
        row = [counts[label, verdict] for verdict in VERDICTS]
        print(f"  {label:<42}", *(f"{count:>12}" for count in (*row, labels[label])))


def passes(cases: list[Case]) -> bool:
    """Prints each condition, and whether it holds."""
    counts = Counter((case.real.label, case.verdict) for case in cases)
    labels = Counter(case.real.label for case in cases)
    missed, alarms, definite = counts[MISSED], counts[FALSE_ALARM], sum(case.is_definite for case in cases)
    unjudged = sum(case.verdict not in VERDICTS for case in cases)
    conditions = {
        f"{unjudged} of {len(cases)} draws get no verdict (none may)": unjudged == 0,
        f"{missed} of {labels[BAD]} bad draws are called safe (none may be)": missed == 0,
        f"{alarms} of {labels[HEALTHY]} healthy draws are called unsafe (at most {MAX_FALSE_ALARMS_PERCENT}%)": (
            100 * alarms <= MAX_FALSE_ALARMS_PERCENT * labels[HEALTHY]
        ),
        f"{definite} of {len(cases)} draws get a definite answer (at least {MIN_DEFINITE_PERCENT}%)": (
            100 * definite >= MIN_DEFINITE_PERCENT * len(cases) > 0
        ),
    }
    for text, holds in conditions.items():
        print(f"{'ok' if holds else 'FAILED'}: {text}")
    return all(conditions.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--framework", choices=list(MODEL_SUFFIXES), default="keras")
    parser.add_argument("--draws", type=int, default=20, help="not counting those that are passed over")
    parser.add_argument("--seed", type=int, default=0, help="of the first draw")
    parser.add_argument("--schedule", choices=["cosine", "constant"], default="cosine", help="of the learning rate")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the real results, for later runs to reuse")
    parser.add_argument("--mantissa", type=Path, default=ROOT / "build/bin/mantissa")
    parser.add_argument("--verbose", action="store_true", help="print each wrong or inconclusive verdict")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--recorded-only", action="store_true", help="stop at the first seed that --keep lacks")
    only.add_argument("--no-mantissa", action="store_true", help="only record and label the draws")
    options = parser.parse_args()
    if not options.no_mantissa and not options.mantissa.is_file():
        parser.error(f"there is no program at {options.mantissa}")

    cases, passed_over = [], Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)) / options.framework / options.schedule
        for seed, result in real_results_of(options, folder):
            if isinstance(result, PassedOver):
                passed_over[result.reason] += 1
                continue
            model = folder / f"{seed}{MODEL_SUFFIXES[options.framework]}"
            summary = {} if options.no_mantissa else summary_of(options.mantissa.resolve(), model, result.options)
            cases.append(case := Case(seed, result, summary))
            if options.verbose and (case.is_wrong or not case.is_definite):
                print(case, flush=True)

    print_text("All draws", cases)
    print_text("Those where float32 does not beat a constant", [case for case in cases if not case.real.float32_learns])
    decidable = [case for case in cases if case.real.float32_learns or case.real.label == BAD]
    definite = sum(case.is_definite for case in decidable)
    print(f"{len(decidable)} draws are bad or beat a constant in float32, and {definite} of them get a definite answer")
    print(f"{sum(case.twin_matches for case in cases)} float32 twins end within 0.01% of the real float32")
    for reason, count in passed_over.most_common():
        print(f"{count} passed over, as {reason}")
    return 0 if options.no_mantissa or passes(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
