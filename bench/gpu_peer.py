#!/usr/bin/env python3
"""Times PyTorch's training step on a GPU, once for each line of standard input.

It prints a line when it has compiled and warmed up, so that several can get ready at once and then be timed in turn.
Like Mantissa, it copies the batch from the host in each step, and does not wait for one step before it queues the next.
"""

import argparse
import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch_workloads import WORKLOADS

WARM_UP_STEPS = 10
MEASURE_SECONDS = 0.4


def make_step(workload: str, policy: str, compiled: bool) -> Callable[[], None]:
    model, make_optimizer, inputs, labels = WORKLOADS[workload]()
    torch.backends.cudnn.benchmark = True
    model.cuda()
    batch = [each.pin_memory() for each in [labels, *inputs]]
    optimizer = make_optimizer(model.parameters())
    low = torch.float16 if policy == "mixed_float16" else torch.bfloat16
    scaler = torch.amp.GradScaler(enabled=policy == "mixed_float16")

    def loss_of(wanted: Tensor, *given: Tensor) -> Tensor:
        with torch.autocast("cuda", low, enabled=policy != "float32"):
            return torch.nn.functional.cross_entropy(model(*given).flatten(0, -2), wanted.flatten())

    # "reduce-overhead" replays the forward and backward passes as CUDA graphs.
    forward = torch.compile(loss_of, mode="reduce-overhead") if compiled else loss_of

    def step() -> None:
        optimizer.zero_grad()
        scaler.scale(forward(*(each.cuda(non_blocking=True) for each in batch))).backward()
        scaler.step(optimizer)
        scaler.update()

    return step


def seconds_per_step(step: Callable[[], None], count: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["torch", "torch-compile"])
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("policy", choices=["float32", "mixed_bfloat16", "mixed_float16"])
    options = parser.parse_args()
    step = make_step(options.workload, options.policy, compiled=options.peer == "torch-compile")
    seconds_per_step(step, WARM_UP_STEPS)
    print("ready", flush=True)
    for _ in sys.stdin:
        count = max(WARM_UP_STEPS, round(MEASURE_SECONDS / seconds_per_step(step, WARM_UP_STEPS)))
        print(1e3 * seconds_per_step(step, count), flush=True)


if __name__ == "__main__":
    main()
