#!/usr/bin/env python3
"""Times the step benchmark and PyTorch in turn on one GPU, and prints PyTorch's step time as a ratio of ours.

Exits with 1 unless Mantissa is twice as fast as eager PyTorch, and as fast as torch.compile.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from running import HERE, last_line

LEAST_RATIOS = {"torch": 2.0, "torch-compile": 1.0}
STEPS = {"mlp": 3000, "cnn": 2000, "seq2seq": 1000, "transformer": 1000, "distilgpt2": 200}
# Steps are reported in groups of this size. Small groups keep the ends of the timed stretch sharp.
STEPS_PER_EXECUTION = 2


class Peer:
    """A gpu_peer.py that keeps its model on the GPU between rounds."""

    def __init__(self, *arguments: str) -> None:
        self.name = " ".join(arguments)
        command = [sys.executable, "-B", str(HERE / "gpu_peer.py"), *arguments]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def next_line(self) -> str:
        assert self.process.stdout is not None
        return self.process.stdout.readline() or sys.exit(f"{self.name} failed.")

    def step_ms(self) -> float:
        print(file=self.process.stdin, flush=True)
        return float(self.next_line())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step-time", type=Path, default=HERE.parent / "build-engine/bin/step_time")
    parser.add_argument("--workloads", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--policy", default="mixed_bfloat16")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    # They all compile at once, and nothing is timed until the last has finished.
    peers = {(work, name): Peer(name, work, options.policy) for work in options.workloads for name in LEAST_RATIOS}
    for peer in peers.values():
        peer.next_line()

    print("| Workload | Mantissa, ms | Eager, ms | Ratio | `torch.compile`, ms | Ratio |\n|" + " --- |" * 6)
    met = True
    for workload in options.workloads:
        ours = []
        theirs: dict[str, list[float]] = {name: [] for name in LEAST_RATIOS}
        for _ in range(options.rounds):
            printed = last_line(
                options.step_time, "cuda", workload, options.policy, STEPS[workload], STEPS_PER_EXECUTION
            )
            ours.append(json.loads(printed)["mean_step_ms"])
            for name, times in theirs.items():
                times.append(peers[workload, name].step_ms())
        cells = [workload, f"{statistics.median(ours):.3f}"]
        for name, times in theirs.items():
            ratio = statistics.median(their / our for their, our in zip(times, ours, strict=True))
            cells += [f"{statistics.median(times):.3f}", f"{ratio:.2f}"]
            met &= ratio >= LEAST_RATIOS[name]
        print("|", " | ".join(cells), "|", flush=True)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
