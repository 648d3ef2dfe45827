"""What each function of Keras's back ends is in the program's primitives. Each has the back ends' own signature."""

from . import arranging, conversion, creation, elementwise, loops, networks, reductions
from .table import OPERATIONS

__all__ = ["OPERATIONS", "arranging", "conversion", "creation", "elementwise", "loops", "networks", "reductions"]
