"""Names a model's layers by the layers that hold them, as in block_0/attention. The model's own name is left out."""

import collections
import itertools
from collections.abc import Iterator

import keras
from keras.src.models.functional import Functional

# A nested Functional or Sequential model's path stands for all its layers, so its own operations need another.
OPERATIONS_SUFFIX = "/operations"
# For a layer that is called as one of the model's inputs is.
LAYER_SUFFIX = " (layer)"


def sublayers(layer: keras.Layer) -> list[keras.Layer]:
    held = layer._flatten_layers(include_self=False, recursive=False)
    return [each for each in held if not isinstance(each, keras.layers.InputLayer)]


def is_container(layer: keras.Layer) -> bool:
    return type(layer).call in (Functional.call, keras.Sequential.call)


def walk(model: keras.Model) -> Iterator[tuple[str, keras.Layer, keras.Layer | None]]:
    """Yields each path, its layer and that layer's holder, outermost first. A shared layer has several."""
    taken, entered = {model.name}, set()
    queue: collections.deque[tuple[str, keras.Layer, keras.Layer | None]] = collections.deque([("", model, None)])
    while queue:
        path, layer, holder = queue.popleft()
        yield path or model.name, layer, holder
        if id(layer) in entered:
            continue
        entered.add(id(layer))
        for sublayer in sublayers(layer):
            wanted = f"{path}/{sublayer.name}".lstrip("/")
            choices = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(1)))
            own = next(choice for choice in choices if choice not in taken)
            taken.add(own)
            queue.append((own, sublayer, layer))


def paths_by_id(model: keras.Model) -> dict[int, str]:
    return {id(layer): path for path, layer, _ in reversed(list(walk(model)))}


def module_of(model: keras.Model, layer: str) -> str:
    """Returns the path of the Keras layer that a layer of the program stands for, or is a part of."""
    paths = {path for path, _, _ in walk(model)}
    name = layer.partition("#")[0].removesuffix(LAYER_SUFFIX)
    while name not in paths and "/" in name:
        name = name.rpartition("/")[0]
    return name if name in paths else layer
