"""Writes a traced model in the layout of a .keras file, so that the program reads its known layers as in any other."""

import collections
import itertools
import json
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras.src.saving import saving_lib
from keras.src.utils.naming import to_snake_case

from .graph import Graph
from .steps import INPUT
from .tracer import Member

# The program follows this release's rules for a call's `training`, which are those that a trace needs.
_METADATA = {"keras_version": "3.16.0"}


def _trainable_variables(name: str, graph: Graph, members: Mapping[str, Member]) -> list[int]:
    if graph.entries[name]["class_name"] == INPUT:
        return []
    variables = members[name].layer.trainable_variables if members[name].entry else graph.weights.get(name, [])
    return [id(each) for each in variables if getattr(each, "trainable", False)]


def _optimizer_variables(optimizer: Any, order: list[int]) -> list[keras.Variable]:
    """The program finds the slots by their order. Given none, it says that the optimizer starts afresh."""
    if optimizer is None:
        return []
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    if [id(each) for each in inner._trainable_variables] == order:
        return list(optimizer.variables)
    return list(itertools.takewhile(lambda each: each.shape == (), optimizer.variables))


def _save_arrays(store: Any, group: str, arrays: list[Any]) -> None:
    variables = store.make(group)
    for i, array in enumerate(arrays):
        values = np.asarray(keras.ops.convert_to_numpy(array) if isinstance(array, keras.Variable) else array)
        variables[str(i)] = values if "float" in values.dtype.name else values.astype("int32")


def write_archive(
    path: Path, model: keras.Model, graph: Graph, members: Mapping[str, Member], compiled: dict[str, Any]
) -> None:
    positions = {id(variable): i for i, variable in enumerate(model.trainable_variables)}
    trainable = {name: _trainable_variables(name, graph, members) for name in graph.entries}
    # Layers with weights take the order of the optimizer's slots. The others keep their places.
    by_slots = iter(
        sorted((name for name in trainable if trainable[name]), key=lambda x: positions.get(trainable[x][0], 0))
    )
    names = [next(by_slots) if trainable[name] else name for name in graph.entries]
    config = {
        "name": model.name,
        "layers": [graph.entries[name] for name in names],
        "input_layers": [[name, 0, 0] for name in names if graph.entries[name]["class_name"] == INPUT],
        "output_layers": graph.outputs,
    }
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        store = saving_lib.H5IOStore(str(Path(folder, "model.weights.h5")), mode="w")
        assets = saving_lib.DiskIOStore(str(Path(folder, "assets")), mode="w")
        counts = collections.Counter[str]()
        for name in names:
            kind = to_snake_case(graph.entries[name]["class_name"])
            group = f"layers/{kind}_{counts[kind]}" if counts[kind] else f"layers/{kind}"
            counts[kind] += 1
            if name in graph.weights:
                _save_arrays(store, group, graph.weights[name])
            elif name in members and members[name].entry:
                saving_lib._save_state(members[name].layer, store, assets, group, set())
        order = [each for name in names for each in trainable[name]]
        _save_arrays(store, "optimizer", _optimizer_variables(getattr(model, "optimizer", None), order))
        store.close()
        with zipfile.ZipFile(path, "w") as archive:
            document = {"class_name": "Functional", "config": config, "compile_config": compiled}
            archive.writestr("config.json", json.dumps(document, separators=(",", ":"), default=_as_json))
            archive.writestr("metadata.json", json.dumps(_METADATA))
            for file in Path(folder).rglob("*"):
                if file.is_file():
                    archive.write(file, file.relative_to(folder))


def _as_json(number: np.generic | np.ndarray) -> object:
    return number.tolist()
