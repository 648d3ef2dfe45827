#!/usr/bin/env python3
"""Times Mantissa and each peer in turn, several times over, and prints each peer's step time as a ratio of ours.

Run it with a Python that has the peers installed. Exits with 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median

from running import BATCH_SIZES, HERE, KERAS_BATCH_SIZES, PROGRAMS, Bench, FailedError, Ran, Scores, run, torch_python

PEERS = ("torch", "torch-compile", "keras-jax", "keras-tensorflow")
# A peer that is this much slower than the best in the first round is not timed again.
OUT_OF_THE_RACE = 1.5
# The least share of the peak in float32.
PEAK_SHARES = dict.fromkeys(BATCH_SIZES, 0.7) | {"cnn": 0.6, "resnet18": 0.6, "efficientnet_b0": 0.4}


def time_peer(peer: str, workload: str, policy: str) -> Ran:
    python = torch_python() if peer.startswith("torch") else sys.executable
    return run(python, "-B", HERE / "peer.py", "time", peer, workload, policy)


class Race:
    """One workload under one policy. A peer's time is set against the mean of ours before it and after it."""

    def __init__(self, bench: Bench, workload: str, policy: str) -> None:
        self.bench, self.workload, self.policy = bench, workload, policy
        self.ours: list[Ran] = []
        self.shares: list[float] = []
        self.peaks: list[float] = []
        self.ratios: dict[str, list[float]] = defaultdict(list)
        self.peer_mib: list[float] = []

    def is_written_for(self, peer: str) -> bool:
        """The public models have no Keras version."""
        return self.workload in KERAS_BATCH_SIZES or peer.startswith("torch")

    def time_ours(self) -> float:
        self.peaks.append(self.bench.tool("gemm_peak", self.policy.removeprefix("mixed_"))["gigaflops"])
        self.ours.append(self.bench.time(self.workload, self.policy))
        self.shares.append(1e3 * self.bench.gigaflops[self.workload] / self.ours[-1]["step_ms"] / self.peaks[-1])
        return self.ours[-1]["step_ms"]

    def run(self, peers: list[str], rounds: int) -> None:
        self.bench.written(self.workload)
        peers = [peer for peer in peers if self.is_written_for(peer)]
        before = self.time_ours()
        for _ in range(rounds):
            for peer in peers:
                try:
                    theirs = time_peer(peer, self.workload, self.policy)
                except FailedError as error:
                    print(error, file=sys.stderr)
                    continue
                after = self.time_ours()
                self.ratios[peer].append(2 * theirs["step_ms"] / (before + after))
                self.peer_mib.append(theirs["peak_mib"])
                before = after
            if not self.ratios:
                sys.exit(f"No peer could run {self.workload} under {self.policy}.")
            peers = [peer for peer, ratios in self.ratios.items() if min(ratios) < OUT_OF_THE_RACE * self.lead()]

    def lead(self) -> float:
        return min(median(ratios) for ratios in self.ratios.values())

    def cell(self, peer: str) -> str:
        ratios = self.ratios.get(peer)
        if not ratios:
            return "fails" if self.is_written_for(peer) else ""
        return f"{median(ratios):.1f}" + (f" ({min(ratios):.1f})" if len(ratios) > 1 else "")


def race_peers(bench: Bench, scores: Scores, options: argparse.Namespace) -> None:
    for policy in options.policy:
        scores.table(f"`{policy}`", "ms", "Share of the peak", *options.peers, "Lead", "MiB", "Of the leanest peer's")
        races = [Race(bench, workload, policy) for workload in options.workloads]
        for race in races:
            race.run(list(options.peers), options.rounds)
            name = f"{race.workload} under {policy}"
            least_share = PEAK_SHARES[race.workload] if policy == "float32" else 0
            most_memory = 0.5 if race.workload in KERAS_BATCH_SIZES else 0.75
            mib = max(each.peak_mib for each in race.ours)
            scores.row(
                f"`{race.workload}`",
                f"{median(each['step_ms'] for each in race.ours):.1f}",
                scores.judged(f"Share of the peak, {name}", median(race.shares), ".0%", least=least_share),
                *map(race.cell, options.peers),
                scores.judged(f"Lead, {name}", race.lead(), ".2f", least=1.3),
                f"{mib:.0f}",
                scores.judged(f"Memory, {name}", mib / min(race.peer_mib), ".0%", most=most_memory),
            )
        print(f"\nThe peak was {median(peak for race in races for peak in race.peaks):.0f} GFLOP/s.")
        leads = [race.lead() for race in races if race.workload in KERAS_BATCH_SIZES]
        if len(leads) == len(KERAS_BATCH_SIZES):
            judged = scores.judged(f"Mean lead under {policy}", geometric_mean(leads), ".2f", least=2)
            print(f"The geometric mean of the first five leads is {judged}.")


def add_options(parser: argparse.ArgumentParser, policies: list[str]) -> None:
    parser.add_argument("--mantissa", type=Path, default=PROGRAMS / "mantissa")
    parser.add_argument("--workloads", nargs="+", choices=BATCH_SIZES, default=list(BATCH_SIZES))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--policy", nargs="+", default=policies)
    parser.add_argument("--rounds", type=int, default=3)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser, ["mixed_bfloat16"])
    options = parser.parse_args()
    scores = Scores()
    with tempfile.TemporaryDirectory() as folder:
        race_peers(Bench(options.mantissa, Path(folder)), scores, options)
    return scores.exit_status()


if __name__ == "__main__":
    sys.exit(main())
