#!/usr/bin/env python3
"""Trains example projects under each strategy in turn, and prints the mean step time over that of one replica."""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
ROUNDS = 3
STEPS = {"fashion-cnn": 120, "saw-tooth": 450}
MPIRUN = ["mpirun", "--allow-run-as-root", "--use-hwthread-cpus", "-n", "2"]
WAYS: dict[str, tuple[list[str], list[str]]] = {
    "one replica": ([], []),
    "two replicas": ([], ["--replicas", "2"]),
    "two ranks": (MPIRUN, []),
    "two ranks, 16 bits": (MPIRUN, ["--gradient-transport", "compute"]),
    "a backup every 10 steps": ([], ["--backup-every", "10"]),
    "tuned queue": ([], ["--steps-per-execution", "auto"]),
}


def step_ms(project: str, launcher: list[str], options: list[str]) -> float:
    """From the first step's line to the last one's, so that it includes what happens between steps."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*launcher, f"{ROOT}/build/bin/mantissa", "train", f"{ROOT}/projects/{project}.mantissa", *options]
        command += ["--steps", str(STEPS[project]), "--store", f"{folder}/runs", "--no-probes", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
            times = [time.perf_counter() for line in process.stdout or [] if "step" in json.loads(line)]
    return 1e3 * (times[-1] - times[0]) / (STEPS[project] - 1)


for name in STEPS:
    rounds = [{way: step_ms(name, *how) for way, how in WAYS.items()} for _ in range(ROUNDS)]
    ratios = {way: statistics.median(each[way] / each["one replica"] for each in rounds) for way in WAYS}
    alone = statistics.median(each["one replica"] for each in rounds)
    print(name, f"{alone:.2f} ms;", ", ".join(f"{way} {ratio:.2f}" for way, ratio in ratios.items()), flush=True)
