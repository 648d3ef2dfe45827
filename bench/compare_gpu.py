#!/usr/bin/env python3
"""Times the step benchmark and PyTorch in turn on one GPU, and prints PyTorch's step time as a ratio of ours.

Exits with 1 unless Mantissa is twice as fast as eager PyTorch, and as fast as torch.compile.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

from running import BATCH_SIZES, HERE, last_line

LEAST_RATIOS = {"torch": 2.0, "torch-compile": 1.0}
# Those that step_time builds by itself.
WORKLOADS = [name for name in BATCH_SIZES if name != "efficientnet_b0"]


def step_ms(*command: object) -> float:
    return float(json.loads(last_line(*command))["step_ms"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step-time", type=Path, default=HERE.parent / "build-engine/bin/step_time")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--policy", default="mixed_bfloat16")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()

    print("| Workload | Peer | Peer, ms | Mantissa, ms | Ratio |\n|" + " --- |" * 5)
    met = True
    for workload in options.workloads:
        for peer, least in LEAST_RATIOS.items():
            timing = [sys.executable, HERE / "peer.py", "time", peer, workload, options.policy, "--device", "cuda"]
            ours, theirs = [], []
            for _ in range(options.rounds):
                ours.append(step_ms(options.step_time, "cuda", workload, options.policy))
                theirs.append(step_ms(*timing))
            ratio = statistics.median(their / our for their, our in zip(theirs, ours, strict=True))
            times = " | ".join(f"{statistics.median(each):.3f}" for each in (theirs, ours))
            print(f"| {workload} | {peer} | {times} | {ratio:.1f} |", flush=True)
            met &= ratio >= least
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
