"""Runs what `check --code pytorch` prints on the real model, under policies for random modules."""

import copy
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn

from cases import Case
from narrow import dtype_differences, dtype_name, own_dtypes, watch_dtypes
from program import Mantissa

POLICIES = ["float32", "mixed_bfloat16", "bfloat16", "mixed_float16", "float16"]


def applied(code: str, model: nn.Module) -> dict[str, Any]:
    """Applies the code's policies to the model, and returns what the code defines."""
    names: dict[str, Any] = {}
    exec(code, names)
    names["apply_policies"](model)
    return names


def differences(mantissa: Mantissa, case: Case, model: Path) -> Iterator[str]:
    lines = mantissa.call("check", model)
    layers = [line["layer"] for line in lines if "policy" in line and line["layer"] != "forward"]
    draws = random.Random(model.name)
    for policy in POLICIES:
        # One model has one narrow dtype.
        others = [each for each in POLICIES if each == "float32" or ("bfloat" in each) == ("bfloat" in policy)]
        chosen = [f"{draws.choice(layers)}={draws.choice(others)}" for _ in range(3)]
        options = ["--policy", policy, *(part for each in chosen for part in ("--layer-policy", each))]
        trained = copy.deepcopy(case.model).train()
        dtypes = watch_dtypes(trained)
        try:
            names = applied(mantissa.text("check", model, *options, "--code", "pytorch"), trained)

            names["train_step"](trained, torch.optim.SGD(trained.parameters(), 1e-3), case.data)
        except RuntimeError as error:
            yield f"{' '.join(options)}: {error}"
            continue
        products = {name for name, module in trained.named_modules() if isinstance(module, nn.Linear | nn.Conv2d)}
        found = [
            *dtype_differences(own_dtypes(mantissa, model, *options), {k: dtypes[k] for k in products & {*dtypes}})
        ]
        saved = mantissa.train(model, case.data, 0, *options)[1]
        found += [
            f"{name} is saved as {dtype_name(saved[name])}, and is {dtype_name(weight)} in PyTorch"
            for name, weight in trained.named_parameters()
            if saved[name].dtype != weight.dtype
        ]
        yield from (f"{' '.join(options)}: {each}" for each in found)
