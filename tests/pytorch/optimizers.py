"""torch.optim's formulas and GradScaler, against the real ones, over several steps."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from cases import Case, Tensors
from emitted_code import applied
from narrow import distance
from program import Mantissa, optimizer_option

STEPS = 12
# Each has its class, its arguments in PyTorch, and the same settings in a project. The factors are exact in 16
# bits, as the CPU's kernels round them and CUDA's do not.
OPTIMIZERS: list[tuple[str, dict[str, Any], dict[str, Any]]] = [
    ("SGD", {}, {}),
    ("SGD", {"momentum": 0.875, "weight_decay": 0.25}, {"momentum": 0.875, "weight_decay": 0.25}),
    ("SGD", {"momentum": 0.75, "nesterov": True}, {"momentum": 0.75, "nesterov": True}),
    ("Adam", {"eps": 1e-2}, {"epsilon": 1e-2}),
    ("Adam", {"eps": 1e-3, "weight_decay": 0.25}, {"epsilon": 1e-3, "weight_decay": 0.25}),
    (
        "Adam",
        {"eps": 1e-3, "betas": (0.5, 0.6), "amsgrad": True},
        {"epsilon": 1e-3, "beta_1": 0.5, "beta_2": 0.6, "amsgrad": True},
    ),
    ("AdamW", {"eps": 1e-3, "weight_decay": 0.5}, {"epsilon": 1e-3, "weight_decay": 0.5}),
]


class Quadratic(nn.Module):
    """Its gradient is the same to the last bit everywhere, so only the optimizer can make a difference."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(512))

    def forward(self, x: Tensor) -> Tensors:
        error = self.weight - x
        return {"loss": (error * error).sum()}


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 3))

    def forward(self, x: Tensor, labels: Tensor) -> Tensors:
        return {"loss": nn.functional.cross_entropy(self.layers(x).float(), labels)}


def train_in_pytorch(case: Case, code: str, name: str, **arguments: object) -> tuple[Tensors, list[float]]:
    """Returns the last weights, and the loss scale of each step."""
    model = copy.deepcopy(case.model)
    names = applied(code, model)
    optimizer = getattr(torch.optim, name)(model.parameters(), **arguments)
    scales = []
    for _ in range(STEPS):
        scales.append(names["scaler"].get_scale() if "scaler" in names else 1)
        names["train_step"](model, optimizer, case.data)
    return model.state_dict(), scales


def formula_differences(mantissa: Mantissa) -> Iterator[str]:
    case = Case(Quadratic(), {"x": torch.randn(1, 512)})
    model = case.export(mantissa.scratch / "quadratic.pt2")
    for name, arguments, config in OPTIMIZERS:
        results = {}
        for policy in ["float32", "bfloat16", "float16"]:
            code = mantissa.text("check", model, "--policy", policy, "--code", "pytorch")
            results[policy] = train_in_pytorch(case, code, name, lr=2**-7, **arguments)[0]["weight"]
            options = "--policy", policy, *optimizer_option(name, learning_rate=2**-7, **config)
            gap = distance(mantissa.train(model, case.data, STEPS, *options)[1]["weight"], results[policy])
            moved = distance(results["float32"], case.model.state_dict()["weight"])
            if not gap <= 1e-5 * moved + distance(results[policy], results["float32"]) / 10:
                yield f"{name}({arguments}) in {policy} ends {gap:.2g} from PyTorch's, after moving by {moved:.2g}"


def scaler_differences(mantissa: Mantissa) -> Iterator[str]:
    """The scale starts too high, backs off, and grows again. Skipped steps move the running statistics."""
    case = Case(Classifier(), {"x": torch.randn(8, 8), "labels": torch.arange(8) % 3})
    model = case.export(mantissa.scratch / "classifier.pt2")
    scaling = "--set", f"variants.0.loss_scale.initial={2**21}", "--set", "variants.0.loss_scale.growth_interval=2"
    options = "--policy", "mixed_float16", *scaling
    code = mantissa.text("check", model, *options, "--code", "pytorch")
    expected, scales = train_in_pytorch(case, code, "SGD", lr=0.1, momentum=0.9)
    lines, own = mantissa.train(
        model, case.data, STEPS, *options, *optimizer_option("SGD", learning_rate=0.1, momentum=0.9)
    )
    if (own_scales := [line["loss_scale"] for line in lines if "step" in line]) != scales or scales == sorted(scales)[
        ::-1
    ]:
        yield f"the scales are {own_scales}, and GradScaler's {scales}"
    for name, weight in expected.items():
        if not torch.allclose(own[name], weight, 5e-3, 1e-3):
            yield f"{name} differs after GradScaler's steps"
