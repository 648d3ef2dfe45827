#!/usr/bin/env python3
"""Measures Mantissa against each of its targets for speed and memory. Exits with 1 if one is missed."""

import argparse
import sqlite3
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
from answers import answers, probes, skips, sweep
from running import HERE, KERAS_BATCH_SIZES, Bench, Ran, Scores, run

from compare import add_options, race_peers

PROJECTS = HERE.parent / "projects"
# The most that each may cost, in float32 steps.
EMULATED = {
    "mixed_bfloat16": 1.2,
    "mixed_float16": 1.2,
    "mixed_float8_e4m3fn": 1.5,
    **dict.fromkeys(("float8_from_mixed_bfloat16", "mxfp8", "mxfp6", "mxfp4", "nvfp4"), 1.5),
    **{f"torchao_{name}": 1.5 for name in ("tensorwise", "rowwise", "rowwise_with_gw_hp")},
    **{f"te_{name}": 1.5 for name in ("delayed", "current", "blockwise", "mxfp8", "nvfp4")},
}
WITHOUT_BFLOAT16 = {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE"}
PLAIN = ("--no-twin", "--no-probes")


def over(rounds: int, baseline: Callable[[], float], *others: Callable[[], float]) -> list[float]:
    """The median of each of the others, over the mean of the baseline before it and after it."""
    ratios: list[list[float]] = [[] for _ in others]
    before = baseline()
    for _ in range(rounds):
        for own, measure in zip(ratios, others, strict=True):
            figure, after = measure(), baseline()
            own.append(2 * figure / (before + after))
            before = after
    return [median(own) for own in ratios]


def step_ms(
    bench: Bench, workload: str, policy: str, twin: bool = False, emulated: bool = False
) -> Callable[[], float]:
    return lambda: bench.time(workload, policy, twin, WITHOUT_BFLOAT16 if emulated else None)["step_ms"]


def formats(bench: Bench, scores: Scores, options: argparse.Namespace) -> None:
    is_native = bench.tool("gemm_peak", "bfloat16")["native"]
    scores.table("Over float32", *(f"`{policy}`" for policy in EMULATED), "Native bfloat16, times as fast")
    for workload in options.workloads:
        # The public models are too slow to be timed under every recipe.
        limits = {policy: most for policy, most in EMULATED.items() if workload in KERAS_BATCH_SIZES or most < 1.5}
        timers = [step_ms(bench, workload, policy, emulated=True) for policy in limits]
        timers += [step_ms(bench, workload, "mixed_bfloat16")] if is_native else []
        ratios = over(options.rounds, step_ms(bench, workload, "float32", emulated=True), *timers)
        cells = [
            scores.judged(f"Emulated {policy}, {workload}", ratio, ".2f", most=most)
            for (policy, most), ratio in zip(limits.items(), ratios, strict=False)
        ]
        cells += [""] * (len(EMULATED) - len(limits))
        least = 1.5 if workload in ("mlp", "seq2seq") else 0
        gain = scores.judged(f"Native bfloat16, {workload}", 1 / ratios[-1], ".2f", least=least) if is_native else ""
        scores.row(f"`{workload}`", *cells, gain)


def twin(bench: Bench, scores: Scores, options: argparse.Namespace) -> None:
    scores.table("Workload", "The twin, in float32 steps")
    for workload in options.workloads:
        [both] = over(options.rounds, step_ms(bench, workload, "float32"), step_ms(bench, workload, "float32", True))
        scores.row(f"`{workload}`", scores.judged(f"The twin, {workload}", both - 1, ".2f", most=1.1))


def logging_ms(bench: Bench) -> float:
    """The processor time of a one-threaded run that lies outside its steps: printing them, and storing them."""

    def outside_steps(steps: int) -> float:
        store = bench.folder / f"{steps}.sqlite"
        store.unlink(missing_ok=True)
        options = ["--steps", steps, "--batch-size", 1, "--threads", 1, "--backend", "cpu", "--store", store, "--json"]
        ran = run(bench.program, "train", PROJECTS / "lost-updates.mantissa", *options, *PLAIN)
        with closing(sqlite3.connect(store)) as database:
            return 1e3 * ran.processor_seconds - float(database.execute("SELECT sum(ms) FROM steps").fetchone()[0])

    return (outside_steps(41_000) - outside_steps(1000)) / 40_000


def watching(bench: Bench, scores: Scores, options: argparse.Namespace) -> None:
    """Neither is found by setting one run's time against another's, since runs differ by more than both."""
    logging = median(logging_ms(bench) for _ in range(options.rounds))
    scores.table("Project", "Steps", "ms", "Probes add", f"Logging adds ({1e3 * logging:.0f} µs)", "Both")
    for project, steps in {"lost-updates": 20_000, "fashion-cnn": 600, "seq2seq-dates": 1000}.items():
        runs = [
            bench.train(PROJECTS / f"{project}.mantissa", "--steps", steps, "--no-twin") for _ in range(options.rounds)
        ]
        share, ms = (median(each[figure] for each in runs) for figure in ("probe_share", "step_ms"))
        parts = share / (1 - share), logging / ms
        both = scores.judged(f"Probes and logging, {project}", sum(parts), ".1%", most=0.05)
        scores.row(f"`{project}`", f"{steps:,}", f"{ms:.2f}", *(f"{part:.1%}" for part in parts), both)


def window(bench: Bench, scores: Scores, options: argparse.Namespace) -> None:
    def on_a_screen(tool: str, *arguments: object) -> Ran:
        screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1440x900x24"]
        return run(*screen, bench.program.with_name(tool), *arguments)

    scores.table("The window", "Figure")
    slowing = on_a_screen("window_latency", 8 * options.rounds)["shown_over_hidden"] - 1
    scores.row("Adds to a step", scores.judged("The open window", max(slowing, 0), ".1%", most=0.1))
    redraws = on_a_screen("long_run", bench.folder / "long.sqlite")
    scores.row("Redraws a plot of a million points a curve, median ms", f"{redraws['median_ms']:.1f}")
    scores.row("The same, 99th percentile", scores.judged("Redrawing a plot, ms", redraws["p99_ms"], ".1f", most=16))


def launch(bench: Bench, scores: Scores, options: argparse.Namespace) -> None:
    scores.table("Project", "From launch to the first step's line, s")
    for project in ("fashion-cnn", "saw-tooth"):
        runs = [bench.train(PROJECTS / f"{project}.mantissa", "--steps", 1) for _ in range(options.rounds)]
        seconds = median(each.first_line_seconds for each in runs)
        scores.row(f"`{project}`", scores.judged(f"Launch, {project}", seconds, ".2f", most=1))


def growth(bench: Bench, scores: Scores, options: argparse.Namespace) -> None:
    """Of whole processes, less one that has next to nothing to do."""

    def with_rows(rows: int) -> Ran:
        data = bench.folder / f"{rows}.npz"
        if not data.exists():
            random = np.random.default_rng(0)
            np.savez(data, x=random.random((rows, 784), np.float32), logits=random.integers(0, 10, rows, np.int32))
        return bench.train(bench.written("mlp"), "--data", data, "--batch-size", 256, "--epochs", 1, *PLAIN)

    def with_steps(steps: int) -> Ran:
        return bench.train(PROJECTS / "lost-updates.mantissa", "--steps", steps)

    jobs: dict[str, tuple[Callable[[int], Ran], int]] = {
        "Rows": (with_rows, 15_000),
        "Layers": (lambda layers: bench.tool("step_time", "cpu", f"dense:{max(layers // 2, 1)}", "float32", 50), 400),
        "Time steps": (lambda steps: bench.tool("step_time", "cpu", f"lstm:{steps}", "float32", 10), 1000),
        "Training steps": (with_steps, 10_000),
    }
    scores.table("Ten times the", "From", "Times the seconds", "MiB before", "MiB after", "Times the MiB")
    for name, (job, size) in jobs.items():
        rounds = [(job(1), job(size), job(10 * size)) for _ in range(options.rounds)]
        seconds = median(
            (large.seconds - idle.seconds) / (small.seconds - idle.seconds) for idle, small, large in rounds
        )
        least, before, after = (median(each.peak_mib for each in runs) for runs in zip(*rounds, strict=True))
        is_flat = name == "Training steps"
        times_mib = after / before if is_flat else (after - least) / (before - least)
        scores.row(
            name,
            f"{size:,}",
            scores.judged(f"Time for ten times the {name.lower()}", seconds, ".1f", most=12),
            f"{before:.0f}",
            f"{after:.0f}",
            scores.judged(f"Memory for ten times the {name.lower()}", times_mib, ".2f", most=1.05 if is_flat else 12),
        )


PARTS = {"peers": race_peers} | {
    part.__name__: part for part in (formats, twin, probes, skips, sweep, answers, watching, window, launch, growth)
}
# It leaves out the slowest peers to start, and takes each figure once.
SHORT = {
    "parts": ["peers", "probes", "skips", "sweep", "answers"],
    "peers": ["torch", "keras-jax"],
    "policy": ["float32"],
    "rounds": 1,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add_options(parser, ["float32", "mixed_bfloat16"])
    parser.add_argument("--short", action="store_true", help="change the defaults so that it ends in ten minutes")
    if parser.parse_args().short:
        parser.set_defaults(**SHORT)
    options = parser.parse_args()
    scores = Scores()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.mantissa, Path(folder))
        for part in options.parts:
            PARTS[part](bench, scores, options)
    return scores.exit_status()


if __name__ == "__main__":
    sys.exit(main())
