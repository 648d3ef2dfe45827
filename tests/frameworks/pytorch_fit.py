"""Draws a small PyTorch model and its data, and trains it in real PyTorch under a policy and in float32.

It runs on the CPU, so the models use only operations that autocast treats there as it does on CUDA.
"""

import copy
import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from real_results import BATCH, NEAR_TIE, ORDERS, STEPS, TRAINING_ROWS, VALIDATION_ROWS, Pair, RealResults, Training
from row_order import mantissa_order

TOKENS, FEATURES, WIDTH, OUTPUTS = 4, 4, 16, 3
POLICIES = "mixed_float16", "mixed_float16", "mixed_bfloat16", "float16", "bfloat16"


class HandWrittenRmsNorm(nn.Module):
    """It has no upcast, so its squares can overflow."""

    def forward(self, x: Tensor) -> Tensor:
        return x / ((x * x).mean(-1, keepdim=True) + 1e-4).sqrt()


class OverChannels(nn.Module):
    """Runs a channels-first module on [batch, tokens, channels]."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> Tensor:
        return self.module(x.transpose(1, 2)).transpose(1, 2)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).unsqueeze(1).chunk(3, -1)
        return value.squeeze(1) + functional.scaled_dot_product_attention(query, key, value).squeeze(1)


class Rescale(nn.Module):
    def __init__(self, scale: float, offset: float) -> None:
        super().__init__()
        self.scale, self.offset = scale, offset

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale + self.offset


class Model(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


NORMS = {
    "no norm": nn.Identity,
    "LayerNorm": lambda: nn.LayerNorm(WIDTH),
    "BatchNorm": lambda: OverChannels(nn.BatchNorm1d(WIDTH)),
    "RMSNorm": HandWrittenRmsNorm,
}
MIXERS = {
    "Linear": lambda: nn.Linear(WIDTH, WIDTH),
    "Conv1d": lambda: OverChannels(nn.Conv1d(WIDTH, WIDTH, 3, padding=1)),
    "attention": Attention,
}


@dataclass
class Draw:
    description: str
    model: Model
    x: Tensor
    y: Tensor
    policy: str
    optimizer: str
    rate: float
    epsilon: float

    @property
    def is_classifier(self) -> bool:
        return not self.y.is_floating_point()

    def loss(self, output: Tensor, y: Tensor) -> Tensor:
        return (functional.cross_entropy if self.is_classifier else functional.mse_loss)(output.float(), y)


def draw(seed: int) -> Draw:
    random = np.random.default_rng([seed, 3])
    torch.manual_seed(seed)
    norm, mixer, policy = (str(random.choice(list(names))) for names in (NORMS, MIXERS, POLICIES))
    # Without a norm, float32 itself learns nothing from inputs that are far from unit size.
    scale = 1 if norm == "no norm" else float(random.choice([0.1, 1, 1, 30, 1e3, 1e5]))
    offset = scale * float(random.choice([0, 0, 10, 300])) if norm == "BatchNorm" else 0
    x = torch.randn(TRAINING_ROWS + VALIDATION_ROWS, TOKENS, FEATURES)
    scores = torch.tanh(x.flatten(1) @ torch.randn(TOKENS * FEATURES, 8) / 4) @ torch.randn(8, OUTPUTS)
    scores = scores / scores.std() + 0.2 * torch.randn_like(scores)

    activation = nn.ReLU() if random.random() < 0.5 else nn.GELU()
    layers = [nn.Linear(FEATURES, WIDTH), NORMS[norm](), MIXERS[mixer](), activation]
    layers += [nn.Flatten(), nn.Linear(TOKENS * WIDTH, OUTPUTS)]
    y, targets, target_scale = scores.argmax(1), "classes", 1.0
    if random.random() < 0.5:
        target_scale = float(random.choice([0.01, 1, 1, 100, 3e4]))
        target_offset = target_scale * float(random.choice([0, 0, 0, 10, 300]))
        layers.append(Rescale(target_scale, target_offset))
        y, targets = scores * target_scale + target_offset, f"y ~ {target_offset:g} ± {target_scale:g}"

    optimizer = str(random.choice(["SGD", "Adam", "AdamW"]))
    rate = float(random.choice([0.02, 0.002]) / target_scale**2 if optimizer == "SGD" else random.choice([1e-2, 1e-3]))
    epsilon = float(random.choice([1e-8, 1e-4]))
    description = f"{policy}, {norm}, {mixer}, x ~ {offset:g} ± {scale:g}, {targets}, {optimizer} at {rate:g}"
    description += "" if optimizer == "SGD" else f", eps {epsilon:g}"
    return Draw(description, Model(*layers), x * scale + offset, y, policy, optimizer, rate, epsilon)


def fit(drawn: Draw, policy: str, order: np.ndarray, schedule: str) -> Training:
    """This is the loop of PyTorch's recipe for mixed precision. A plain policy is `model.to(dtype)`."""
    dtype, is_mixed = getattr(torch, policy.removeprefix("mixed_")), policy.startswith("mixed_")
    stored = torch.float32 if is_mixed else dtype
    model, x = copy.deepcopy(drawn.model).to(stored), drawn.x.to(stored)
    settings = {"momentum": 0.9} if drawn.optimizer == "SGD" else {"eps": drawn.epsilon}
    optimizer = getattr(torch.optim, drawn.optimizer)(model.parameters(), lr=drawn.rate, **settings)
    scaler = torch.amp.GradScaler("cpu", enabled=policy == "mixed_float16")
    stayed_finite = True
    for step, rows in enumerate(order.reshape(STEPS, BATCH)):
        if schedule == "cosine":
            optimizer.param_groups[0]["lr"] = drawn.rate * (1 + math.cos(math.pi * step / STEPS)) / 2
        with torch.autocast("cpu", dtype, enabled=is_mixed):
            loss = drawn.loss(model(x[rows]), drawn.y[rows])
        stayed_finite &= math.isfinite(loss.item())
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    y = drawn.y[TRAINING_ROWS:]
    with torch.no_grad():
        with torch.autocast("cpu", dtype, enabled=is_mixed):
            output = model.eval()(x[TRAINING_ROWS:])
        result = Training(drawn.loss(output, y).item(), stayed_finite)
        if drawn.is_classifier:
            answers, wide = output.argmax(1), model.float()(drawn.x[TRAINING_ROWS:]).softmax(1)
            result.accuracy = (answers == y).float().mean().item()
            result.changed_answers = (wide.amax(1) > NEAR_TIE * wide[range(len(y)), answers]).float().mean().item()
    return result


def constant_loss(drawn: Draw) -> float:
    y = drawn.y[TRAINING_ROWS:]
    best = y.bincount(minlength=OUTPUTS).log() if drawn.is_classifier else y.mean(0)
    return drawn.loss(best.expand(len(y), OUTPUTS), y).item()


def mantissa_options(drawn: Draw, schedule: str) -> list[str]:
    cosine = {"class_name": "CosineDecay", "config": {"initial_learning_rate": drawn.rate, "decay_steps": STEPS}}
    config = {"momentum": 0.9} if drawn.optimizer == "SGD" else {"epsilon": drawn.epsilon}
    config |= {"weight_decay": 0.01} if drawn.optimizer == "AdamW" else {}
    optimizer = {
        "class": drawn.optimizer,
        "config": config | {"learning_rate": cosine if schedule == "cosine" else drawn.rate},
    }
    entropy = {"class": "SparseCategoricalCrossentropy", "config": {"from_logits": True}}
    loss = {"output": "output"} | (entropy if drawn.is_classifier else {"class": "MeanSquaredError"})
    settings = "--set", f"training.optimizer={json.dumps(optimizer)}", "--set", f"training.losses={json.dumps([loss])}"
    return ["--policy", drawn.policy, "--batch-size", str(BATCH), *settings]


def record(seed: int, schedule: str, path: Path) -> RealResults:
    """Saves the model at `path` as it is before training, and its data beside it."""
    torch.set_num_threads(1)
    drawn = draw(seed)
    batch = {0: torch.export.Dim.DYNAMIC}
    torch.export.save(torch.export.export(drawn.model, (drawn.x[:BATCH].clone(),), dynamic_shapes=(batch,)), path)
    x, y = drawn.x.numpy(), drawn.y.numpy()
    rows = TRAINING_ROWS
    np.savez(path.with_suffix(".npz"), x_train=x[:rows], y_train=y[:rows], x_val=x[rows:], y_val=y[rows:])

    random, epochs = np.random.default_rng([seed, 2]), STEPS * BATCH // rows
    orders = [np.concatenate([random.permutation(rows) for _ in range(epochs)]) for _ in range(ORDERS)]
    orders.append(np.array(mantissa_order(rows, epochs)))
    pairs = [
        Pair(fit(drawn, drawn.policy, order, schedule), fit(drawn, "float32", order, schedule)) for order in orders
    ]
    return RealResults(drawn.description, pairs, constant_loss(drawn), mantissa_options(drawn, schedule))
