"""The benchmark workloads in PyTorch, written the fast way: channels-last, fused optimizers."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

Workload = tuple[nn.Module, Callable[..., torch.optim.Optimizer], list[Tensor], Tensor]

adam = partial(torch.optim.Adam, fused=True)


def images(*shape: int) -> Tensor:
    return torch.rand(shape).contiguous(memory_format=torch.channels_last)


def conv_bn(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


def mlp() -> Workload:
    model = nn.Sequential(nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10))
    return model, adam, [torch.rand(256, 784)], torch.randint(10, (256,))


def cnn() -> Workload:
    model = nn.Sequential(
        *conv_bn(1, 32, 3),
        nn.ReLU(True),
        nn.MaxPool2d(2),
        *conv_bn(32, 64, 3),
        nn.ReLU(True),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(3136, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )
    return model.to(memory_format=torch.channels_last), adam, [images(128, 1, 28, 28)], torch.randint(10, (128,))


class Seq2Seq(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.LSTM(70, 256, batch_first=True)
        self.decoder = nn.LSTM(91, 256, batch_first=True)
        self.logits = nn.Linear(256, 91)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        return self.logits(self.decoder(target, self.encoder(source)[1])[0])


def seq2seq() -> Workload:
    inputs = [torch.eye(n)[torch.randint(n, (64, steps))] for steps, n in ((14, 70), (59, 91))]
    return Seq2Seq(), partial(torch.optim.RMSprop, lr=1e-3, foreach=True), inputs, torch.randint(91, (64, 59))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 384))
        self.out = nn.Linear(128, 128)
        self.feed = nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 128))

    def forward(self, h: Tensor) -> Tensor:
        q, k, v = self.qkv(h).unflatten(-1, (3, 4, 32)).permute(2, 0, 3, 1, 4)
        h = h + self.out(functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return h + self.feed(h)


def transformer() -> Workload:
    model = nn.Sequential(nn.Embedding(96, 128), Block(), Block(), nn.Linear(128, 96))
    tokens = torch.randint(96, (2, 32, 128))
    return model, partial(torch.optim.AdamW, fused=True), [tokens[0]], tokens[1]


class DistilGpt2(nn.Module):
    """Hugging Face's own model, with random weights."""

    def __init__(self) -> None:
        from transformers import GPT2Config, GPT2LMHeadModel

        super().__init__()
        self.model = GPT2LMHeadModel(GPT2Config(n_layer=6, use_cache=False))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.model(tokens).logits


def distilgpt2() -> Workload:
    tokens = torch.randint(50257, (2, 8, 128))
    return DistilGpt2(), partial(torch.optim.AdamW, fused=True), [tokens[0]], tokens[1]


class MBConv(nn.Module):
    def __init__(self, inputs: int, outputs: int, expand: int, kernel: int, stride: int) -> None:
        super().__init__()
        wide, narrow = inputs * expand, max(1, inputs // 4)
        widen = [*conv_bn(inputs, wide, 1), nn.SiLU(True)] if expand > 1 else []
        self.body = nn.Sequential(*widen, *conv_bn(wide, wide, kernel, stride, wide), nn.SiLU(True))
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(wide, narrow, 1), nn.SiLU(), nn.Conv2d(narrow, wide, 1), nn.Sigmoid()
        )
        self.project = nn.Sequential(*conv_bn(wide, outputs, 1))
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        h = self.body(x)
        h = self.project(h * self.gate(h))
        return x + h if self.residual else h


def efficientnet_b0() -> Workload:
    stages = (  # outputs, expansion, kernel, stride, repeats
        (16, 1, 3, 1, 1),
        (24, 6, 3, 2, 2),
        (40, 6, 5, 2, 2),
        (80, 6, 3, 2, 3),
        (112, 6, 5, 1, 3),
        (192, 6, 5, 2, 4),
        (320, 6, 3, 1, 1),
    )
    blocks, width = [], 32
    for outputs, expand, kernel, stride, repeats in stages:
        for repeat in range(repeats):
            blocks.append(MBConv(width, outputs, expand, kernel, 1 if repeat else stride))
            width = outputs
    model = nn.Sequential(
        *conv_bn(3, 32, 3, 2),
        nn.SiLU(True),
        *blocks,
        *conv_bn(320, 1280, 1),
        nn.SiLU(True),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(1280, 10),
    )
    return model.to(memory_format=torch.channels_last), adam, [images(8, 3, 224, 224)], torch.randint(10, (8,))


WORKLOADS: dict[str, Callable[[], Workload]] = {
    build.__name__: build for build in (mlp, cnn, seq2seq, transformer, distilgpt2, efficientnet_b0)
}
