"""Writes a live model and its data to the files that the program reads."""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from .data import Signature, gather
from .errors import DataError, MantissaError, ModelError


class Setup(TypedDict, total=False):
    """The keyword arguments that export(), advise(), train() and window() share."""

    loss: Callable[[Any, Any], Any]  # For PyTorch: called as loss(output, y), unless the model returns its own.
    optimizer: Any  # A torch.optim optimizer, whose class and settings are used.
    batch_size: int
    rows: int  # The most rows to take from the data.
    validation_split: float
    layer_policies: Mapping[str, str]  # By a module's path, a pattern or a class, as for --layer-policy.
    settings: Mapping[str, Any]  # By their paths in the project file, as for --set.


@dataclass
class Staged:
    model: Path
    data: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    has_targets: bool = True
    options: list[str] = field(default_factory=list)

    def arguments(self) -> list[object]:
        settings = [f"--set={key}={json.dumps(value)}" for key, value in self.settings.items()]
        return [self.model, *settings, *self.options, *([f"--data={self.data}"] if self.data else [])]


def scratch_folder() -> str:
    """/tmp is often in memory, and a model may be large."""
    return os.environ.get("TMPDIR", "/var/tmp")


def is_keras(model: object) -> bool:
    return "keras" in sys.modules and isinstance(model, sys.modules["keras"].Model)


def is_torch(model: object) -> bool:
    """On Keras's torch back end, a Keras model is a torch.nn.Module too, but does not count."""
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module) and not is_keras(model)


@contextlib.contextmanager
def stage(model: object, data: object, policy: str | None, setup: Setup) -> Iterator[Staged]:
    """The files last as long as the context. A model or data that is a path already is used as it is."""
    if unknown := setup.keys() - Setup.__annotations__.keys():
        raise TypeError(f"Unknown argument {unknown.pop()!r}. The others are {', '.join(Setup.__annotations__)}.")
    if not is_torch(model) and setup.keys() & {"loss", "optimizer"}:
        raise TypeError("loss and optimizer are for a torch.nn.Module. Compile a Keras model with its own.")
    with tempfile.TemporaryDirectory(prefix="mantissa-", dir=scratch_folder()) as folder:
        staged = _write(model, data, Path(folder), setup)
        for key, name in [("training.batch_size", "batch_size"), ("data.validation_split", "validation_split")]:
            if name in setup:
                staged.settings[key] = setup.get(name)
        staged.settings |= setup.get("settings", {})
        staged.options += [f"--policy={policy}"] if policy else []
        staged.options += [f"--layer-policy={layer}={own}" for layer, own in setup.get("layer_policies", {}).items()]
        try:
            yield staged
        except MantissaError as error:
            message = str(error).replace(f"{Path(folder, 'data.npz')}", "the data")
            if staged.model.parent == Path(folder):
                message = message.replace(str(staged.model), staged.model.stem)
            error.args = (message,)
            raise


def _write(model: Any, data: Any, folder: Path, setup: Setup) -> Staged:
    if isinstance(model, str | os.PathLike):
        if data is None or isinstance(data, str | os.PathLike):
            return Staged(Path(model), None if data is None else Path(data))
        staged, arrays = Staged(Path(model)), gather(data, Signature(["x"]), setup.get("rows"))
    elif not (is_keras(model) or is_torch(model)):
        raise ModelError(f"The model is a {type(model).__name__}. Give a torch.nn.Module, a keras.Model or a path.")
    elif data is None:
        raise DataError("A live model needs data: a dict of arrays, a data loader or a dataset.")
    elif is_keras(model):
        from . import keras_models

        names = [each._keras_history.operation.name for each in getattr(model, "inputs", None) or []]
        arrays = gather(data, Signature(names if len(names) > 1 else ["x"]), setup.get("rows"))
        staged = Staged(keras_models.save(model, folder / "model", arrays), settings={"title": model.name})
        staged.has_targets = len(arrays) > max(1, len(names))
    else:
        from .torch_models import export, optimizers, wrappers

        arrays = export.bind(model, gather(data, export.signature_of(model), setup.get("rows")))
        rows = len(next(iter(arrays.values())))
        batch_size = setup.get("batch_size") or min(rows, getattr(data, "batch_size", 0) or export.DEFAULT_BATCH_SIZE)
        staged = Staged(folder / f"{type(wrappers.unwrap(model)).__name__}.pt2")
        if "optimizer" in setup:
            staged.settings["training.optimizer"] = optimizers.describe(setup["optimizer"])
        staged.has_targets = export.save(model, staged.model, arrays, batch_size, setup.get("loss"))
        staged.settings["training.batch_size"] = batch_size
    staged.data = folder / "data.npz"
    np.savez(staged.data, **arrays)  # type: ignore[arg-type]
    return staged
