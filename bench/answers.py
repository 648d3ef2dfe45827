"""The parts of targets.py that measure what it costs to get an answer, beyond the steps themselves."""

import argparse
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

from running import KERAS_BATCH_SIZES, Bench, Ran, Scores, run


def probes(bench: Bench, scores: Scores, options: argparse.Namespace) -> None:
    scores.table("`mixed_bfloat16`", "MiB", "With a probe", "Ratio")
    for workload in options.workloads:
        if options.short and workload not in KERAS_BATCH_SIZES:
            continue
        plain, probed = (
            bench.train_workload(workload, "mixed_bfloat16", "--steps", 2, "--no-twin", *more).peak_mib
            for more in (["--no-probes"], [])
        )
        ratio = scores.judged(f"A probe's memory, {workload}", probed / plain, ".2f", most=1.3)
        scores.row(f"`{workload}`", f"{plain:.0f}", f"{probed:.0f}", ratio)


def skips(bench: Bench, scores: Scores, options: argparse.Namespace) -> None:
    """The loss scale starts far too high. The first skip also makes the plan that finds causes."""
    scores.table("A skipped step, in steps", "Median", "Slowest after the first", "The first")
    for workload in options.workloads:
        if workload not in KERAS_BATCH_SIZES:
            continue
        store = bench.folder / f"skips-{workload}.sqlite"
        start = "--set", f"variants.0.loss_scale.initial={2**30}"
        bench.train_workload(workload, "mixed_float16", *start, "--steps", 26, "--no-twin", "--no-probes", store=store)
        with closing(sqlite3.connect(store)) as database:
            steps = database.execute("SELECT skipped, ms FROM steps ORDER BY step").fetchall()
        usual = median(ms for skipped, ms in steps if not skipped)
        first, *later = (ms / usual for skipped, ms in steps if skipped)
        typical = scores.judged(f"A skipped step, {workload}", median(later), ".2f", most=2)
        scores.row(f"`{workload}`", typical, f"{max(later):.2f}", f"{first:.2f}")


def sweep(bench: Bench, scores: Scores, options: argparse.Namespace) -> None:
    """The model is too small for a second thread to help, so one thread takes as long as seeds in turn would."""

    def seconds(threads: int) -> float:
        with tempfile.TemporaryDirectory(dir=bench.folder) as place:
            job = "--data", "generated:spirals", "--policy", "mixed_bfloat16", "--seeds", 8, "--steps", 4000
            where = "--backend", "cpu", "--threads", threads, "--store", Path(place, "runs.sqlite")
            return run(bench.program, "sweep", *job, *where, "--json").seconds

    gain = median(seconds(1) / seconds(2) for _ in range(options.rounds))
    scores.table("A sweep of 8 seeds", "Times as fast on two cores")
    scores.row("`generated:spirals`", scores.judged("A sweep's seeds side by side", gain, ".2f", least=1.7))


def answers(bench: Bench, scores: Scores, options: argparse.Namespace) -> None:
    def advise(workload: str, *more: str) -> Ran:
        question = "--policy", "mixed_float16", "--backend", "cpu", "--json"
        return run(bench.program, "advise", bench.written(workload), *question, *more)

    scores.table("From launch, under `mixed_float16`", "Seconds", "Trials", "Layers kept wide")
    for what, arguments, most in (
        ("A verdict on inference for `distilgpt2`", ("distilgpt2", "--inference"), 5),
        ("Advice on training for `flan_t5_small`", ("flan_t5_small",), 30),
    ):
        runs = [advise(*arguments) for _ in range(options.rounds)]
        advice = runs[-1].records()[-1]
        seconds = scores.judged(what, median(each.seconds for each in runs), ".1f", most=most)
        scores.row(what, seconds, str(advice["trials"]), str(len(advice["layers"])))
