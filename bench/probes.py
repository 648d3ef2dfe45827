#!/usr/bin/env python3
"""Trains example projects with probes and without, in turn, and prints what the probes cost in time and memory.

Exits with 1 if they take 5% of any run or more.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
STEPS = {"lost-updates": 10_000, "fashion-cnn": 400, "seq2seq-dates": 600}


def train(program: Path, project: str, *options: str) -> tuple[float, float, float]:
    """Returns the seconds, the peak MiB, and the share of its time that the run puts down to probes."""
    with tempfile.TemporaryDirectory() as folder:
        command = [str(program), "train", str(ROOT / f"projects/{project}.mantissa"), "--steps", str(STEPS[project])]
        command += ["--store", f"{folder}/runs.sqlite", "--no-twin", "--json", *options]
        start = time.perf_counter()
        with open(f"{folder}/lines", "w+", encoding="utf-8") as lines:
            process = subprocess.Popen(command, stdout=lines, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            if status != 0:
                sys.exit(f"{' '.join(command)} failed")
            lines.seek(0)
            return seconds, usage.ru_maxrss / 1024, float(json.loads(lines.readlines()[-1]).get("probe_share", 0))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mantissa", type=Path, default=ROOT / "build/bin/mantissa")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print("| Project | Steps | Probes' own share | Time, with over without | MiB without | MiB with |")
    print("|" + " --- |" * 6)
    cheap = True
    for project, steps in STEPS.items():
        rounds = [
            (train(options.mantissa, project, "--no-probes"), train(options.mantissa, project))
            for _ in range(options.rounds)
        ]
        share = max(probed[2] for _, probed in rounds)
        ratio = statistics.median(probed[0] / plain[0] for plain, probed in rounds)
        plain, probed = rounds[0]
        print(f"| `{project}` | {steps:,} | {share:.1%} | {ratio:.2f} | {plain[1]:.0f} | {probed[1]:.0f} |", flush=True)
        cheap &= share < 0.05
    return 0 if cheap else 1


if __name__ == "__main__":
    sys.exit(main())
