"""A PyTorch model with sample inputs, its export, and what eager PyTorch makes of it."""

import copy
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]


def named(outputs: Tensor | Tensors) -> Tensors:
    return dict(outputs) if isinstance(outputs, dict) else {"output": outputs}


class WithLoss(nn.Module):
    """Gives a model that has no loss one that every output takes part in."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    # The inputs are spelt out, as dynamic_shapes does not reach into **kwargs.
    def forward(
        self,
        x: Tensor | None = None,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        pixel_values: Tensor | None = None,
        input_values: Tensor | None = None,
        input_features: Tensor | None = None,
    ) -> Tensors:
        inputs = {name: value for name, value in locals().items() if torch.is_tensor(value)}
        outputs = {name: value for name, value in named(self.model(**inputs)).items() if torch.is_tensor(value)}
        if "loss" not in outputs:
            outputs["loss"] = sum((y.float() + 1).sin().mean() for y in outputs.values() if y.is_floating_point())
        return outputs


@dataclass
class Case:
    model: nn.Module
    inputs: Tensors
    other_inputs: Tensors | None = None  # If given, the sizes in which they differ are exported as dynamic.

    def export(self, path: Path) -> Path:
        shapes = torch.export.ShapesCollection()
        for name, other in (self.other_inputs or {}).items():
            pairs = enumerate(zip(self.inputs[name].shape, other.shape, strict=True))
            shapes[self.inputs[name]] = {axis: torch.export.Dim.DYNAMIC for axis, (a, b) in pairs if a != b}
        model = copy.deepcopy(self.model).train()
        torch.export.save(torch.export.export(model, (), self.inputs, dynamic_shapes=shapes), path)
        return path

    @property
    def data(self) -> Tensors:
        return self.other_inputs or self.inputs

    @torch.no_grad()
    def predict(self) -> Tensors:
        return named(copy.deepcopy(self.model).eval()(**self.data))

    def stepped(self, learning_rate: float, autocast: torch.dtype | None = None) -> Tensors:
        """Returns the state_dict after one step of plain SGD."""
        model = copy.deepcopy(self.model).train()
        with torch.autocast("cpu", autocast, enabled=autocast is not None):
            loss = model(**self.data)["loss"]
        loss.backward()
        torch.optim.SGD(model.parameters(), learning_rate).step()
        return model.state_dict()


def without_dropout(model: nn.Module) -> nn.Module:
    model = copy.deepcopy(model)
    for module in model.modules():
        if isinstance(module, nn.modules.dropout._DropoutNd):
            module.p = 0.0
        for key, value in vars(module).items():
            if "drop" in key and isinstance(value, float):
                setattr(module, key, 0.0)
    return model
