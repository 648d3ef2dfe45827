"""One rank of a job that torchrun starts. It trains twice, watched and not, and fails if the two differ in a bit."""

import contextlib
import math
import sys

import torch
from torch import distributed
from torch.distributed.fsdp import FullyShardedDataParallel, MixedPrecisionPolicy, fully_shard
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

import mantissa
from torch_jobs import Block, Model, train

# By step: the rank, the module, and what goes wrong in it.
FAULTS = {
    3: (1, "blocks.1.mlp.2", "forward_gain", 1e6),
    14: (0, "blocks.0.mlp.2", "backward_gain", math.nan),
    25: (1, "blocks.0.mlp.2", "backward_gain", 1e12),
    26: (0, "blocks.1.mlp.2", "forward_gain", math.nan),
    107: (1, "blocks.0.mlp.2", "forward_gain", 1e6),
    109: (1, "blocks.0.mlp.2", "forward_gain", 1e6),
}


def distribute(model, strategy):
    if strategy.startswith("ddp"):
        model = torch.nn.parallel.DistributedDataParallel(model)
        return torch.compile(model, backend="aot_eager") if "compiled" in strategy else model
    if strategy == "fsdp1":
        wrap = ModuleWrapPolicy([Block])
        return FullyShardedDataParallel(model, auto_wrap_policy=wrap, device_id=torch.device("cpu"))
    mesh = distributed.init_device_mesh("cpu", (distributed.get_world_size(),))
    for block in model.blocks:
        if "compiled" in strategy:
            block.compile(backend="aot_eager")
        fully_shard(block, mesh=mesh, mp_policy=MixedPrecisionPolicy(torch.float16, torch.float32))
    return fully_shard(model, mesh=mesh)


def final_weights(strategy, watches):
    rank, model = distributed.get_rank(), Model()
    if strategy == "ddp-with-collective":
        model.stem.register_forward_hook(lambda *_: distributed.all_reduce(torch.ones(1)) and None)
    gains = {path: model.get_submodule(path) for _, path, *_ in FAULTS.values()}

    def plant(step, _):
        for gain in gains.values():
            gain.forward_gain = gain.backward_gain = 1.0
        if step in FAULTS and FAULTS[step][0] == rank:
            setattr(gains[FAULTS[step][1]], *FAULTS[step][2:])

    model.statistics.eval()
    model = distribute(model, strategy)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    scaler = (ShardedGradScaler if strategy == "fsdp1" else torch.amp.GradScaler)("cpu", init_scale=256.0)
    with mantissa.watch(model, optimizer, scaler) if watches else contextlib.nullcontext():
        train(model, optimizer, scaler, 110, plant=plant, rank=rank)
    return [getattr(weight, "_local_tensor", weight) for weight in model.parameters()]


if __name__ == "__main__":
    distributed.init_process_group("gloo")

    torch._dynamo.config.recompile_limit = 32
    plain, watched = final_weights(sys.argv[1], False), final_weights(sys.argv[1], True)
    assert all(weight.isfinite().all() for weight in plain)
    assert all(map(torch.equal, plain, watched))
    distributed.destroy_process_group()
