from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

OPERATIONS: dict[str, Callable[..., Any]] = {}


def operation(*names: str) -> Callable[[Function], Function]:
    """Registers a function under the names of those that it stands for, by default its own."""

    def register(function: Function) -> Function:
        OPERATIONS.update(dict.fromkeys(names or [function.__name__], function))
        return function

    return register
