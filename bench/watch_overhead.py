#!/usr/bin/env python3
"""What watching costs a real job, at its defaults.

Two copies of the job take their steps in turn, in one process, so that the machine's drift falls on both. One is
watched. The time of the process that follows its log into the store is added to its own.
"""

import argparse
import contextlib
import copy
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "python"))
os.environ.setdefault("MANTISSA", str(ROOT / "build/bin/mantissa"))
os.environ.setdefault("KERAS_BACKEND", "jax")

import mantissa  # noqa: E402
from mantissa.watching import schedule  # noqa: E402

Step = Callable[[], object]
JOBS = ["eager", "scaler", "compiled", "fsdp", "debugger", "keras"]


@contextlib.contextmanager
def torch_job(name: str, rows: int) -> Iterator[tuple[Step, Step]]:
    """A classifier of MiniLM's size, on rows of 64 tokens, with AdamW."""
    import torch
    import transformers
    from transformers.debug_utils import DebugUnderflowOverflow

    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
    first = transformers.BertForSequenceClassification(transformers.BertConfig(**sizes)).train()
    batch = {"input_ids": torch.randint(30000, (rows, 64)), "labels": torch.randint(2, (rows,))}
    plain_backward = torch.autograd.backward

    def make(model: Any, is_watched: bool) -> Step:  # noqa: ANN401
        if name == "fsdp":
            from torch.distributed.fsdp import fully_shard

            for part in [*model.bert.encoder.layer, model]:
                fully_shard(part, mesh=torch.distributed.init_device_mesh("cpu", (1,)))
        model = torch.compile(model) if name == "compiled" else model
        optimizer = torch.optim.AdamW(model.parameters(), 1e-6, fused=name != "fsdp")
        scaler = torch.amp.GradScaler("cpu", enabled=name == "scaler")

        def step() -> None:
            optimizer.zero_grad()
            (torch.autograd.backward if is_watched else plain_backward)(scaler.scale(model(**batch).loss))
            scaler.step(optimizer)
            scaler.update()

        for _ in range(2):  # It compiles twice, since the model's first call changes its config.
            step()
        if is_watched and name == "debugger":
            DebugUnderflowOverflow(model)
        elif is_watched:
            exits.enter_context(mantissa.watch(model, optimizer, scaler))
        return step

    with contextlib.ExitStack() as exits:
        if name == "fsdp":
            torch.distributed.init_process_group("gloo", rank=0, world_size=1, store=torch.distributed.HashStore())
            exits.callback(torch.distributed.destroy_process_group)
        yield make(copy.deepcopy(first), False), make(first, True)


@contextlib.contextmanager
def keras_job(rows: int) -> Iterator[tuple[Step, Step]]:
    """Six transformer blocks of the same size. fit() cannot take turns, so its training function is driven directly."""
    import keras
    import numpy as np

    def make(callback: Any) -> Step:  # noqa: ANN401
        x = ids = keras.Input((64,), dtype="int32")
        x = keras.layers.Embedding(30000, 384)(x)
        for _ in range(6):
            x = keras.layers.LayerNormalization()(x + keras.layers.MultiHeadAttention(12, 32, dropout=0.1)(x, x))
            x = keras.layers.LayerNormalization()(x + keras.layers.Dense(384)(keras.layers.Dense(1536, "gelu")(x)))
        model = keras.Model(ids, keras.layers.Dense(2)(x[:, 0]))
        model.compile(keras.optimizers.AdamW(1e-6), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        batch = np.random.randint(30000, size=(rows, 64), dtype="int32"), np.random.randint(2, size=rows)
        model.train_on_batch(*batch)
        model.make_train_function(force=True)  # Both copies compile once more, within the time that is measured.
        if callback is not None:
            callback.set_model(model)
            callback.on_train_begin()
        state = model._get_jax_state(True, True, True, True)

        def step() -> None:
            nonlocal state
            logs, state = model.train_function(state, iter([batch]))
            float(logs["loss"])

        return step

    callback = mantissa.KerasCallback()
    yield make(None), make(callback)
    callback.on_train_end()


def measure(name: str, steps: int, rows: int) -> None:
    seconds, started = [0.0, 0.0], 0.0
    # The schedule of samples must go by the watched job's own time, and not by that of both.
    clock = SimpleNamespace(perf_counter=lambda: seconds[1] + (time.perf_counter() - started if started else 0))
    job = keras_job(rows) if name == "keras" else torch_job(name, rows)
    with mock.patch.object(schedule, "time", clock), job as both:
        children = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        for step in range(steps):
            for side in (0, 1) if step % 2 else (1, 0):
                started = time.perf_counter()
                both[side]()
                seconds[side] += time.perf_counter() - started
            if step == steps // 2 - 1:
                halfway = list(seconds)
    follower = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - children
    samples = 0 if name == "debugger" else len({row["step"] for row in mantissa.load_run().probes()})
    ratio = (seconds[1] + follower / (os.cpu_count() or 1)) / seconds[0]
    late = (seconds[1] - halfway[1] + follower / (os.cpu_count() or 1) / 2) / (seconds[0] - halfway[0])
    step_ms = 1000 * seconds[0] / steps
    print(f"{name}: {step_ms:.0f} ms a step; {ratio:.3f} times that, {late:.3f} in the second half; {samples} samples")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS, help=", ".join(JOBS))
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--rows", type=int, default=4, help="the batch size")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["MANTISSA_STORE"] = "runs.sqlite"
        for name in options.jobs:
            measure(name, options.steps, options.rows)


if __name__ == "__main__":
    main()
