"""A small vision transformer in PyTorch. Run this to write pytorch-transformer.pt2, which Mantissa opens."""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEADS, PATCH, SIDE, CLASSES = 32, 4, 8, 64, 10


class RMSNorm(nn.Module):
    """It has no upcast, and so relies on autocast to take the squares in float32."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        return self.out(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm, self.attention = RMSNorm(), Attention()
        self.mlp_norm = RMSNorm()
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x))
        return x + self.mlp(self.mlp_norm(x))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, PATCH)
        self.patch_norm = RMSNorm()
        self.positions = nn.Parameter(0.1 * torch.randn((SIDE // PATCH) ** 2, WIDTH))
        self.blocks = nn.Sequential(Block(), Block())
        self.norm = RMSNorm()
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, image: Tensor) -> Tensor:
        """Takes [batch, height, width, 3], from 0 to 255."""
        patches = self.patches(image.permute(0, 3, 1, 2)).flatten(2).transpose(1, 2)
        return self.head(self.norm(self.blocks(self.patch_norm(patches) + self.positions)).amax(1))


def export() -> torch.export.ExportedProgram:
    torch.manual_seed(0)
    batch = {0: torch.export.Dim.DYNAMIC}
    return torch.export.export(Transformer().train(), (torch.zeros(2, SIDE, SIDE, 3),), dynamic_shapes=(batch,))


if __name__ == "__main__":
    torch.export.save(export(), "pytorch-transformer.pt2")
