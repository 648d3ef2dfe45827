"""Is this dtype policy safe for my model, and if not, which layer? See docs/reference/python.md."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import DataError, MantissaError, MantissaWarning, ModelError, ProgramNotFoundError
from .hub import export_model
from .results import Advice, Run, Table
from .workbench import advise, apply, export, load_run, runs, train, watch, window

if TYPE_CHECKING:
    from .watching.keras_callback import KerasCallback as KerasCallback
    from .watching.trainer_callback import TrainerCallback as TrainerCallback

__all__ = [
    "Advice",
    "DataError",
    "MantissaError",
    "MantissaWarning",
    "ModelError",
    "ProgramNotFoundError",
    "Run",
    "Table",
    "advise",
    "apply",
    "export",
    "export_model",
    "load_run",
    "runs",
    "train",
    "watch",
    "window",
]

# These are subclasses of a framework's classes, so each is imported only when it is asked for.
_CALLBACKS = {"KerasCallback": "keras_callback", "TrainerCallback": "trainer_callback"}


def __getattr__(name: str) -> Any:
    if name not in _CALLBACKS:
        raise AttributeError(f"module 'mantissa' has no attribute {name!r}")
    return getattr(importlib.import_module(f".watching.{_CALLBACKS[name]}", __name__), name)
