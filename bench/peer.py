#!/usr/bin/env python3
"""Time one training step of a workload in a peer framework, or write the workload out for Mantissa.

peer.py time torch|torch-compile|keras-jax|keras-tensorflow WORKLOAD POLICY
peer.py write WORKLOAD FOLDER      writes the model and one batch, and counts a step's work
"""

import argparse
import json
import os
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from running import PRETRAINED_BATCH_SIZES

Step = Callable[[], float]

MEASURE_SECONDS = 3.0
# A peer whose second step takes this long is far out of the race, and that step stands for the rest.
HOPELESS_SECONDS = 8.0


def torch_job(workload: str, compiled: bool) -> tuple[Callable[[], Any], Any]:
    """Returns a function that computes the loss, and the optimizer."""
    import torch

    if workload in PRETRAINED_BATCH_SIZES:
        from pretrained_workloads import PRETRAINED

        job = PRETRAINED[workload](PRETRAINED_BATCH_SIZES[workload]).in_channels_last()
        whole = torch.compile(job.model) if compiled else job.model
        return lambda: whole(**job.batch).loss, job.optimizer()

    from torch_workloads import WORKLOADS

    model, make_optimizer, inputs, labels = WORKLOADS[workload]()
    forward = torch.compile(model) if compiled else model
    optimizer = make_optimizer(model.parameters())
    return lambda: torch.nn.functional.cross_entropy(forward(*inputs).flatten(0, -2), labels.flatten()), optimizer


def torch_step(workload: str, policy: str, compiled: bool) -> Step:
    import torch

    compute_loss, optimizer = torch_job(workload, compiled)
    low = torch.float16 if policy == "mixed_float16" else torch.bfloat16
    scaler = torch.amp.GradScaler("cpu", enabled=policy == "mixed_float16")

    def step() -> float:
        optimizer.zero_grad()
        with torch.autocast("cpu", low, enabled=policy != "float32"):
            loss = compute_loss()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        return float(loss.item())

    return step


def keras_step(workload: str, policy: str, backend: str) -> Step:
    os.environ["KERAS_BACKEND"] = backend
    import keras
    from keras_workloads import WORKLOADS

    keras.config.set_dtype_policy(policy)
    model, (inputs, labels) = WORKLOADS[workload]()
    return lambda: float(model.train_on_batch(list(inputs.values()), labels))


def seconds_of(step: Step) -> float:
    before = time.perf_counter()
    step()
    return time.perf_counter() - before


def time_peer(peer: str, workload: str, policy: str) -> dict[str, object]:
    started = time.perf_counter()
    if peer.startswith("torch"):
        step = torch_step(workload, policy, compiled=peer == "torch-compile")
    else:
        step = keras_step(workload, policy, peer.removeprefix("keras-"))
    step()
    first_step_s = time.perf_counter() - started
    times = [seconds_of(step)]
    if times[0] < HOPELESS_SECONDS:
        step()
        times.clear()
        while len(times) < 3 or sum(times) < MEASURE_SECONDS:
            times.append(seconds_of(step))
    return {
        "peer": peer,
        "workload": workload,
        "policy": policy,
        "step_ms": round(1e3 * statistics.median(times), 3),
        "first_step_s": round(first_step_s, 2),
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def write_pretrained(workload: str, folder: Path) -> float:
    from pretrained_workloads import PRETRAINED

    job = PRETRAINED[workload](PRETRAINED_BATCH_SIZES[workload])
    job.export(folder / f"{workload}.mantissa")
    return job.operations_in_a_step()


def write_keras(workload: str, folder: Path) -> float:
    os.environ.setdefault("KERAS_BACKEND", "jax")
    import numpy as np
    from keras_workloads import WORKLOADS, operations_in_a_step

    model, (inputs, labels) = WORKLOADS[workload]()
    model.save(folder / f"{workload}.keras")
    arrays: dict[str, Any] = {**inputs, "logits": labels}
    np.savez(folder / f"{workload}.npz", **arrays)
    return len(labels) * operations_in_a_step(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    verbs = parser.add_subparsers(dest="verb", required=True)
    timing = verbs.add_parser("time")
    timing.add_argument("peer", choices=["torch", "torch-compile", "keras-jax", "keras-tensorflow"])
    timing.add_argument("workload")
    timing.add_argument("policy", choices=["float32", "mixed_bfloat16", "mixed_float16"])
    writing = verbs.add_parser("write")
    writing.add_argument("workload")
    writing.add_argument("folder", type=Path)
    args = parser.parse_args()
    if args.verb == "time":
        print(json.dumps(time_peer(args.peer, args.workload, args.policy)))
    else:
        args.folder.mkdir(parents=True, exist_ok=True)
        write = write_pretrained if args.workload in PRETRAINED_BATCH_SIZES else write_keras
        print(json.dumps({"gigaflop": write(args.workload, args.folder) / 1e9}))


if __name__ == "__main__":
    main()
