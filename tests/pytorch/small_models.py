"""Whole models that need nothing but PyTorch, and so can be recorded with any version of it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as f

from cases import Case, Tensors, WithLoss

WIDTH, VOCABULARY = 16, 23


class Norm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.rand(WIDTH) + 0.5)

    def forward(self, x: Tensor) -> Tensor:
        dtype = x.dtype
        x = x.to(torch.float32)
        x = x / (x.square().mean(-1, keepdim=True) + 1e-6).sqrt()
        return self.weight * x.to(dtype)


class Angles(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("rates", 0.5 ** torch.arange(WIDTH), persistent=False)

    @torch.no_grad()
    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            angles = torch.arange(x.size(1)).float()[:, None] @ self.rates.float()[None]
        return angles.cos().type_as(x)


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.qkv, self.out = Norm(), nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor, angles: Tensor, mask: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm(x)).chunk(3, -1)
        return x + self.out(((q * angles) @ k.mT / 4 + mask).softmax(-1) @ v)


class Decoder(nn.Module):
    """It has tied weights, an additive mask, a write through a view, an unused weight and a loss of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.angles = nn.Embedding(VOCABULARY, WIDTH), Angles()
        self.layers = nn.ModuleList(Layer() for _ in range(5))
        self.head, self.unused = nn.Linear(WIDTH, VOCABULARY, bias=False), nn.Linear(2, 2)
        self.head.weight = self.embed.weight

    def forward(self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor) -> Tensors:
        x = self.embed(input_ids)
        steps = torch.arange(x.size(1))
        visible = (steps <= steps[:, None]) & (attention_mask[:, None] != 0)
        mask = x.new_zeros(visible.shape).masked_fill(~visible, torch.finfo(x.dtype).min)
        angles = self.angles(x)
        for layer in self.layers:
            x = layer(x, angles, mask)
        logits = self.head(x)
        targets = torch.full_like(labels, -100)
        targets[:, :-1] = labels[:, 1:]
        return {"loss": f.cross_entropy(logits.float().flatten(0, 1), targets.flatten()), "logits": logits}


def decoder() -> Case:
    def text(rows: int, steps: int) -> Tensors:
        ids, mask = torch.randint(VOCABULARY, (rows, steps)), torch.ones(rows, steps, dtype=torch.int64)
        mask[-1, -2:] = 0
        return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}

    return Case(WithLoss(Decoder()), text(2, 5), text(3, 7))


def convnet() -> Case:
    """Its batch size is fixed, and its weights are channels-last."""
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.Flatten(), nn.Linear(64, 3))
    return Case(WithLoss(Classifier(model.to(memory_format=torch.channels_last))), {"x": torch.randn(4, 3, 6, 6)})


class Classifier(nn.Module):
    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, x: Tensor) -> Tensors:
        return {"logits": self.layers(x)}


def all_cases() -> dict[str, Callable[[], Case]]:
    return {"decoder": decoder, "convnet": convnet}
