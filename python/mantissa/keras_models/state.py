"""Puts a model, and Keras, back as they were."""

import contextlib
import random
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import keras
from keras.src.backend.common import global_state


@contextlib.contextmanager
def replaced(target: Any, name: str, value: Any) -> Iterator[None]:
    """For an attribute of a module or a class, which the class may only have inherited."""
    missing = object()
    before = vars(target).get(name, missing)
    setattr(target, name, value)
    try:
        yield
    finally:
        delattr(target, name) if before is missing else setattr(target, name, before)


def _contents(container: Any) -> list[Any]:
    return list(container.items() if isinstance(container, dict) else container)


def _restore(container: Any, contents: list[Any]) -> None:
    """Bypasses Keras's tracking wrappers, which would take the contents for new state."""
    if isinstance(container, list):
        list.__setitem__(container, slice(None), contents)
        return
    base: Any = next(each for each in (OrderedDict, dict, set) if isinstance(container, each))
    base.clear(container)
    base.update(container, contents)


@contextlib.contextmanager
def attributes_preserved(*holders: Any) -> Iterator[None]:
    """Also restores the contents of the attributes that are lists, dicts or sets."""
    namespaces = [vars(each) for each in holders]
    inner = [each for namespace in namespaces for each in namespace.values() if isinstance(each, list | dict | set)]
    saved = [(each, _contents(each)) for each in namespaces + inner]
    try:
        yield
    finally:
        for container, contents in saved:
            _restore(container, contents)


@contextlib.contextmanager
def preserved(model: keras.Model) -> Iterator[None]:
    """Undoes whatever call() or tracing does to the layers, their variables, and Keras's names, policy and seeds."""
    layers = model._flatten_layers()
    metrics = [metric for layer in layers for metric in layer._metrics]
    seeds = random.getstate()  # A new seed generator draws from Python's.
    with attributes_preserved(*layers, *metrics, global_state.GLOBAL_STATE_TRACKER), keras.StatelessScope():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield
        finally:
            random.setstate(seeds)
