#!/usr/bin/env python3
"""Times the advisor on a recipe twice, and sets its plans against random ones with as much narrow arithmetic.

Harm is the KL divergence of a trained plan's answers from its twin's, as a mean over seeds. The loss is printed too,
but near bfloat16's own it differs more by chance than by the plan. Exits with 1 if the two searches differ or take too
long, or a random plan does no more harm than the advisor's.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

from running import HERE, last_line

MOST_SECONDS = 600
RANDOM_PLANS = 5
Plan = dict[str, str]  # The policy of each layer that has its own.


def random_plan(plan: Plan, shares: dict[str, float], draws: random.Random) -> Plan:
    """Gives each of the plan's policies to random layers, with at least as much of the arithmetic as it has there.

    It takes the closest of many draws, so any difference is small, and in the random plan's favour.
    """
    wanted: dict[str, float] = defaultdict(float)
    for layer, policy in plan.items():
        wanted[policy] += shares.get(layer, 0)

    def draw() -> tuple[float, Plan]:
        layers, chosen, excess = draws.sample(list(shares), len(shares)), {}, 0.0
        for policy, share in wanted.items():
            left = share
            while left > 1e-9 and layers:
                chosen[layers[-1]] = policy
                left -= shares[layers.pop()]
            excess += abs(left)
        return excess, chosen

    return min((draw() for _ in range(10)), key=lambda drawn: drawn[0])[1]


def beats_random_plans(options: argparse.Namespace, points: list[dict[str, Any]], store: Path) -> bool:
    def train(plan: Plan, *more: object) -> dict[str, Any]:
        own = [f"--layer-policy={layer}={name}" for layer, name in plan.items()]
        command = options.mantissa, "train", options.project, "--policy", options.policy, *own, "--store", store
        return dict(json.loads(last_line(*command, "--no-backup", "--json", *more)))

    def harm(plan: Plan) -> tuple[float, float]:
        runs = [train(plan, "--steps", options.steps, "--no-probes", "--seed", seed) for seed in options.seeds]
        losses = [run["harm"]["loss"] for run in runs]
        return mean(run["kl"] for run in runs), mean(loss["value"] / loss["float32"] - 1 for loss in losses)

    train({}, "--steps", 1, "--no-twin")
    explain = [str(options.mantissa), "explain", "1", "--recipe", options.policy, "--store", str(store), "--json"]
    ranked = subprocess.run(explain, capture_output=True, text=True, check=True).stdout.splitlines()
    shares = {line["layer"]: line["arithmetic_share"] for line in map(json.loads, ranked)}

    print("| Narrow | The advisor's plan: KL (loss) | Random plans |\n| --- | --- | --- |")
    passed = True
    for point in points:
        draws = random.Random(0)
        plans = [point["layer_policies"]]
        plans += [random_plan(plans[0], shares, draws) for _ in range(RANDOM_PLANS)]
        own, *others = map(harm, plans)
        first, *rest = (f"{kl:.4f} ({loss:+.2%})" for kl, loss in (own, *others))
        print(f"| {point['narrow_share']:.0%} | {first} | {', '.join(rest)} |", flush=True)
        passed &= own < min(others)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, help="with validation data, as `mantissa export-model` writes it")
    parser.add_argument("--policy", default="nvfp4")
    parser.add_argument("--steps", type=int, default=4, help="of the runs in which plans are compared")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of those runs")
    parser.add_argument("--shares", type=float, nargs="*", default=[], help="also compare the curve's plans near these")
    parser.add_argument("--mantissa", type=Path, default=HERE.parent / "build/bin/mantissa")
    options = parser.parse_args()

    answers: list[dict[str, Any]] = []
    passed = True
    for _ in range(2):
        start = time.perf_counter()
        command = options.mantissa, "advise", options.project, "--policy", options.policy, "--json"
        answers.append(json.loads(last_line(*command, tolerated_status=1)))
        seconds = time.perf_counter() - start
        print(f"{answers[-1]['status']} in {seconds:.0f} s and {answers[-1]['trials']} trials", flush=True)
        passed &= seconds <= MOST_SECONDS
    advice = answers[0]
    passed &= advice["layer_policies"] == answers[1]["layer_policies"]
    print(advice["message"], "\nThe same plan twice:", advice["layer_policies"] == answers[1]["layer_policies"])

    points = [point for point in advice["curve"] if point["advised"]]
    points += [min(advice["curve"], key=lambda point: abs(point["narrow_share"] - x)) for x in options.shares]
    with tempfile.TemporaryDirectory() as folder:
        passed &= beats_random_plans(options, points, Path(folder, "runs.sqlite"))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
