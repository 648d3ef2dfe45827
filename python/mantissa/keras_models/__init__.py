"""Takes a live Keras model to the program, and the program's advice back to the model."""

from .paths import module_of
from .policies import apply
from .saving import save

__all__ = ["apply", "module_of", "save"]
