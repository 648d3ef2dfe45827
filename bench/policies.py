#!/usr/bin/env python3
"""Trains on Fashion-MNIST under every kind of policy, and prints accuracy and step time as one table."""

import argparse
import json
import tempfile
from pathlib import Path

from running import last_line

ROOT = Path(__file__).parent.parent
SMALL_NET = ROOT / "projects/lost-updates.mantissa"
RATE = "training.optimizer.config.learning_rate"
WORKLOADS: dict[str, list[object]] = {
    "small": [SMALL_NET, "--batch-size", 128, "--steps", 1000, "--set", f"{RATE}=0.1"],
    "slow": [SMALL_NET],
    "cnn": [ROOT / "projects/fashion-cnn.mantissa", "--epochs", 1],
}
POLICIES = (
    "float32",
    "float64",
    "_infer",
    "mixed_bfloat16",
    "mixed_float16",
    "mixed_e6m3",
    "mixed_float8_e4m3fn",
    "mixed_float8_e5m2",
    "mixed_float8_e4m3fn+gradients:float8_e5m2+slots:bfloat16+rounding:stochastic+saturate+flush",
    "tf32",
    "float8_from_mixed_bfloat16",
    "mxfp8",
    "mxfp4",
    "nvfp4",
    "bfloat16",
    "bfloat16 --update stochastic",
    "bfloat16 --update kahan",
    "float16",
    "float16+slots:float32",
    "e6m3",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e5m2+slots:float32 --update stochastic",
)
RUN_FAILED = 1


def cells(program: Path, workload: str, policy: str, store: Path) -> list[str]:
    command = [program, "train", *WORKLOADS[workload], "--policy", *policy.split(), "--store", store]
    summary = json.loads(last_line(*command, "--no-twin", "--json", tolerated_status=RUN_FAILED))
    if summary["status"] != "finished":
        return [f"fails at step {summary['steps']}", ""]
    return [f"{summary['val_accuracy']:.4f}", f"{summary['step_ms']:.{0 if workload == 'cnn' else 2}f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mantissa", type=Path, default=ROOT / "build/bin/mantissa")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--policies", nargs="+", default=POLICIES)
    options = parser.parse_args()

    print("| Policy |" + "".join(f" `{workload}` | ms |" for workload in options.workloads))
    print("| --- |" + " --- | --- |" * len(options.workloads))
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "runs.sqlite"
        for policy in options.policies:
            row = [cell for name in options.workloads for cell in cells(options.mantissa, name, policy, store)]
            print(f"| `{policy}` |", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
