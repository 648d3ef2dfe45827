"""Small PyTorch jobs, with places to plant faults in."""

import torch
from torch import nn


class _Gradient(torch.autograd.Function):
    @staticmethod
    def forward(context, x, factor):
        context.factor = factor
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return (gradient.float() * context.factor).to(gradient.dtype), None


class Gain(nn.Module):
    """Multiplies its values by `forward_gain`, and their gradient by `backward_gain`."""

    def __init__(self):
        super().__init__()
        self.forward_gain = self.backward_gain = 1.0

    def forward(self, x):
        if self.backward_gain != 1:
            x = _Gradient.apply(x, self.backward_gain)
        return (x.float() * self.forward_gain).to(x.dtype)


class CausalMask(nn.Module):
    def forward(self, x):
        return torch.full((x.shape[1], x.shape[1]), -torch.inf).triu(1)


class MaskedScores(nn.Module):
    def forward(self, query, key, mask):
        return query @ key.transpose(1, 2) / 4 + mask.to(query.dtype)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        self.scores, self.softmax = MaskedScores(), nn.Softmax(-1)
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.ReLU(inplace=True), Gain(), nn.Linear(width, width))
        self.dropout = nn.Dropout(0.1)

    def forward(self, x, mask):
        normed = self.norm(x)
        x = x + self.softmax(self.scores(self.query(normed), self.key(normed), mask)) @ self.value(normed)
        return x + self.dropout(self.mlp(x))


class Model(nn.Module):
    """It has a mask that is -inf on purpose, dropout, running statistics and an operation in place."""

    def __init__(self, width=16):
        super().__init__()
        torch.manual_seed(0)
        self.stem, self.mask = nn.Linear(4, width), CausalMask()
        self.blocks = nn.ModuleList(Block(width) for _ in range(2))
        self.statistics, self.head = nn.BatchNorm1d(width), nn.Linear(width, 3)

    def forward(self, x):
        x, mask = self.stem(x), self.mask(x)
        for block in self.blocks:
            x = block(x, mask)
        return self.head(self.statistics(x.mean(1).float()))


def batch(step, rank=0):
    x = torch.randn(8, 6, 4, generator=torch.Generator().manual_seed(1000 * rank + step))
    return x, x[:, :, :3].sum(1).argmax(1)


def train(model, optimizer, scaler, steps, dtype=torch.float16, plant=None, rank=0):
    """`plant(step, x)` is called ahead of each step, which counts from 1."""
    losses = []
    for step in range(1, steps + 1):
        x, y = batch(step, rank)
        if plant:
            plant(step, x)
        optimizer.zero_grad()
        with torch.autocast("cpu", dtype or torch.bfloat16, enabled=dtype is not None):
            loss = nn.functional.cross_entropy(model(x.to(next(model.parameters()).dtype)).float(), y)
        if scaler:
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        else:
            loss.backward()
            optimizer.step()
        losses.append(loss.item())
    return losses


def gain_at(module, name, value, steps):
    return lambda step, _: setattr(module, name, value if step in steps else 1.0)
