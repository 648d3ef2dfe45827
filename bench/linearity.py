#!/usr/bin/env python3
"""Times each recurrent layer on ever longer sequences, and prints how time and memory grow.

Exits with 1 if 10,000 steps cost more than twelve times the time or the memory of 1,000. The step up from 100 is
shown too, but it also measures leaving the cache, and its memory is near the noise of starting.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

from running import HERE, last_line

LENGTHS = (1, 100, 1000, 10000)
MOST_GROWTH = 12
ROUNDS = 3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step-time", type=Path, default=HERE.parent / "build/bin/step_time")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--policy", default="mixed_bfloat16")
    options = parser.parse_args()

    print("| Layer | Time steps | ms | MiB above one time step | Times the ms | Times the MiB |\n|" + " --- |" * 6)
    linear = True
    for layer in ("LSTM", "GRU", "SimpleRNN"):
        runs: dict[int, list[dict[str, float]]] = {length: [] for length in LENGTHS}
        for length in LENGTHS * ROUNDS:
            timing = [options.step_time, options.backend, f"{layer}:{length}", options.policy, 10]
            runs[length].append(json.loads(last_line(*timing)))
        ms = [statistics.median(run["step_ms"] for run in runs[length]) for length in LENGTHS]
        peaks = [statistics.median(run["peak_kib"] for run in runs[length]) / 1024 for length in LENGTHS]
        mib = [peak - peaks[0] for peak in peaks]
        for i in range(2, len(LENGTHS)):
            growth = (ms[i] / ms[i - 1], mib[i] / mib[i - 1])
            print(f"| {layer} | {LENGTHS[i]:,} |", " | ".join(f"{each:.1f}" for each in (ms[i], mib[i], *growth)), "|")
        linear &= max(growth) <= MOST_GROWTH
    return 0 if linear else 1


if __name__ == "__main__":
    sys.exit(main())
