#!/usr/bin/env python3
"""Times Mantissa and each peer in turn, several times over, and prints each peer's step time as a ratio of ours.

Run it with a Python that has the peers installed. Exits with 1 if any of them is as fast as Mantissa.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
PEERS = ("keras-jax", "keras-tensorflow", "torch", "torch-compile")
BATCH_SIZES = {"mlp": 256, "cnn": 128, "seq2seq": 64, "transformer": 32, "efficientnet_b0": 8}
STEPS = {"efficientnet_b0": 15}
USUAL_STEPS = 60


def last_line(*command: object, tolerated_status: int = 0) -> str:
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    if done.returncode not in (0, tolerated_status):
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done.stdout.strip().rpartition("\n")[2]


def time_mantissa(program: Path, workload: str, policy: str, folder: Path) -> float:
    files = [folder / f"{workload}.keras", "--data", folder / f"{workload}.npz", "--store", folder / "runs.sqlite"]
    options = ["--batch-size", BATCH_SIZES[workload], "--steps", STEPS.get(workload, USUAL_STEPS), "--policy", policy]
    summary = last_line(program, "train", *files, *options, "--no-twin", "--no-probes", "--json")
    return float(json.loads(summary)["step_ms"])


def time_peer(peer: str, workload: str, policy: str) -> float:
    return float(json.loads(last_line(sys.executable, HERE / "peer.py", "time", peer, workload, policy))["step_ms"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mantissa", type=Path, default=HERE.parent / "build/bin/mantissa")
    parser.add_argument("--workloads", nargs="+", choices=BATCH_SIZES, default=list(BATCH_SIZES))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--policy", default="mixed_bfloat16")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print("| Workload | Peer | Peer, ms | Mantissa, ms | Ratio | Lowest ratio |\n|" + " --- |" * 6)
    fastest = True
    with tempfile.TemporaryDirectory() as name:
        for workload in options.workloads:
            last_line(sys.executable, HERE / "peer.py", "write", workload, name)
            for peer in options.peers:
                ours, theirs = [], []
                for _ in range(options.rounds):
                    ours.append(time_mantissa(options.mantissa, workload, options.policy, Path(name)))
                    theirs.append(time_peer(peer, workload, options.policy))
                ratios = [their / our for their, our in zip(theirs, ours, strict=True)]
                figures = [*map(statistics.median, (theirs, ours, ratios)), min(ratios)]
                print(f"| {workload} | {peer} |", " | ".join(f"{figure:,.1f}" for figure in figures), "|", flush=True)
                fastest &= statistics.median(ratios) > 1
    return 0 if fastest else 1


if __name__ == "__main__":
    sys.exit(main())
