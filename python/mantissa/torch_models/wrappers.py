"""Sees through the modules that torch.compile, DDP, FSDP and activation checkpointing put around a model."""

import re

import torch
from torch._dynamo.eval_frame import OptimizedModule

ROOT = "forward"  # The program's name for a model's own operations.

_WRAPPED = re.compile(r"(^|\.)(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)(?=\.|$)")


def unwrap(model: torch.nn.Module) -> torch.nn.Module:
    if isinstance(model, OptimizedModule):
        return unwrap(model._orig_mod)
    if isinstance(model, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel):
        return unwrap(model.module)
    return model


def module_paths(model: torch.nn.Module) -> dict[torch.nn.Module, str]:
    """Returns the path that each module had before it was wrapped. A wrapper has that of the module inside it."""
    return {module: _WRAPPED.sub("", path).lstrip(".") or ROOT for path, module in model.named_modules()}
