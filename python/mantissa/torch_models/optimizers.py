"""Describes a `torch.optim` optimizer as a project file does."""

from typing import Any

import torch

from ..errors import ModelError


def describe(optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    """Returns the setting `training.optimizer`. Of several parameter groups, the largest one counts."""
    name = type(optimizer).__name__
    group = max(optimizer.param_groups, key=lambda each: sum(parameter.numel() for parameter in each["params"]))
    if name not in ("SGD", "Adam", "AdamW") or group.get("maximize") or group.get("dampening"):
        raise ModelError(f"This {name} is not supported. SGD, Adam and AdamW are, without maximize or dampening.")
    # A scheduler's warm-up may have lowered the rate to 0 for the first step.
    config = {"learning_rate": float(group.get("initial_lr", group["lr"])), "weight_decay": group["weight_decay"]}
    if name == "SGD":
        return {"class": name, "config": config | {"momentum": group["momentum"], "nesterov": group["nesterov"]}}
    beta_1, beta_2 = map(float, group["betas"])
    config |= {"beta_1": beta_1, "beta_2": beta_2, "epsilon": group["eps"], "amsgrad": group["amsgrad"]}
    return {"class": "AdamW" if group.get("decoupled_weight_decay") else name, "config": config}
