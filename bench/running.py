"""Runs Mantissa and its peers as processes, and keeps the score of targets."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
PROGRAMS = HERE.parent / "build/bin"
KERAS_BATCH_SIZES = {"mlp": 256, "cnn": 128, "seq2seq": 64, "transformer": 32, "efficientnet_b0": 8}
PRETRAINED_BATCH_SIZES = {"resnet18": 16, "minilm": 16, "distilgpt2": 4, "smollm2": 4, "flan_t5_small": 1}
STEPS = {"mlp": 120, "cnn": 80, "seq2seq": 40, "transformer": 40, "efficientnet_b0": 12}
STEPS |= {"resnet18": 5, "minilm": 5, "distilgpt2": 4, "smollm2": 3}
# Of the workloads whose steps are timed.
BATCH_SIZES = {workload: (KERAS_BATCH_SIZES | PRETRAINED_BATCH_SIZES)[workload] for workload in STEPS}


@dataclass
class Ran:
    """A process that has printed JSON Lines."""

    first_line_seconds: float
    seconds: float
    processor_seconds: float
    peak_mib: float
    lines: list[str]

    def __getitem__(self, key: str) -> float:
        """A figure of the last line."""
        return float(json.loads(self.lines[-1])[key])

    def records(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.lines]


class FailedError(Exception):
    pass


def run(*command: object, environment: dict[str, str] | None = None) -> Ran:
    words = [str(part) for part in command]
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as errors,
        tempfile.TemporaryFile("w+") as rest,
        tempfile.NamedTemporaryFile("w+") as kibibytes,
        # A child of our own would inherit our peak of memory.
        subprocess.Popen(
            ["/usr/bin/time", "--format=%M", f"--output={kibibytes.name}", *words],
            stdout=subprocess.PIPE,
            stderr=errors,
            env=os.environ | (environment or {}),
        ) as process,
    ):
        assert process.stdout is not None
        first = process.stdout.readline().decode()
        first_line_seconds = time.perf_counter() - start
        # In few gulps, so that this process does not keep taking a core from the one that it times.
        while more := process.stdout.read1(1 << 16):  # type: ignore[attr-defined]
            rest.write(more.decode(errors="replace"))
            time.sleep(0.02)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        rest.seek(0)
        if status != 0:
            raise FailedError(f"{' '.join(words)} failed:\n{errors.read()[-2000:]}")
        lines = (first + rest.read()).splitlines()
        return Ran(first_line_seconds, seconds, usage.ru_utime + usage.ru_stime, int(kibibytes.read()) / 1024, lines)


def last_line(*command: object, tolerated_status: int = 0) -> str:
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    if done.returncode not in (0, tolerated_status):
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done.stdout.strip().rpartition("\n")[2]


def torch_python() -> Path:
    """The Python that has PyTorch, which scripts/bench may have installed apart from the other peers."""
    own = Path(sys.prefix) / "torch/bin/python"
    return own if own.exists() else Path(sys.executable)


class Bench:
    """Mantissa, and a folder for its workloads and stores."""

    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder
        self.gigaflops: dict[str, float] = {}

    def tool(self, name: str, *arguments: object) -> Ran:
        return run(self.program.with_name(name), *arguments)

    def train(
        self, model: Path, *options: object, environment: dict[str, str] | None = None, store: Path | None = None
    ) -> Ran:
        with tempfile.TemporaryDirectory(dir=self.folder) as place:
            fixed = ["--store", store or f"{place}/runs.sqlite", "--backend", "cpu"]
            return run(self.program, "train", model, *fixed, "--json", *options, environment=environment)

    def with_package(self, *arguments: object) -> Ran:
        """Runs the Python that has PyTorch, with our package and this program."""
        environment = {"MANTISSA": str(self.program), "PYTHONPATH": str(HERE.parent / "python")}
        return run(torch_python(), "-B", *arguments, environment=environment)

    def written(self, workload: str) -> Path:
        is_pretrained = workload in PRETRAINED_BATCH_SIZES
        if workload not in self.gigaflops:
            command = HERE / "peer.py", "write", workload, self.folder
            ran = self.with_package(*command) if is_pretrained else run(sys.executable, "-B", *command)
            self.gigaflops[workload] = ran["gigaflop"]
        return self.folder / f"{workload}.{'mantissa' if is_pretrained else 'keras'}"

    def train_workload(
        self,
        workload: str,
        policy: str,
        *options: object,
        environment: dict[str, str] | None = None,
        store: Path | None = None,
    ) -> Ran:
        model = self.written(workload)
        data = ["--data", model.with_suffix(".npz")] if workload in KERAS_BATCH_SIZES else []
        common = "--batch-size", BATCH_SIZES[workload], "--policy", policy, "--no-backup"
        return self.train(model, *data, *common, *options, environment=environment, store=store)

    def time(self, workload: str, policy: str, twin: bool = False, environment: dict[str, str] | None = None) -> Ran:
        options = ["--steps", STEPS[workload], "--no-probes", *([] if twin else ["--no-twin"])]
        # A dynamic scale begins with skipped steps, each of which stops to look for its cause.
        options += ["--loss-scale", 1] if policy.startswith("mixed_float") else []
        return self.train_workload(workload, policy, *options, environment=environment)


class Scores:
    """Prints tables, and remembers which of their figures missed."""

    def __init__(self) -> None:
        self.misses: list[str] = []

    def table(self, *headings: str) -> None:
        print()
        self.row(*headings)
        self.row(*["---"] * len(headings))

    def row(self, *cells: str) -> None:
        print("|", " | ".join(cells), "|", flush=True)

    def judged(self, what: str, figure: float, form: str, least: float = 0, most: float = float("inf")) -> str:
        if least <= figure <= most:
            return format(figure, form)
        limit = f"at least {least:{form}}" if figure < least else f"at most {most:{form}}"
        self.misses.append(f"{what}: {figure:{form}}, which should be {limit}")
        return f"{figure:{form}} (missed)"

    def exit_status(self) -> int:
        print("\nMissed:" if self.misses else "\nEvery target was met.", *self.misses, sep="\n- ")
        return 1 if self.misses else 0
