"""Finds a model's inputs among the arrays, as the program will, and names its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from ..errors import ModelError
from .paths import is_container
from .steps import leaves, map_leaves

Arrays = Mapping[str, np.ndarray]

_SPLITS = ("_val", "_test")


@dataclass(frozen=True)
class InputSpec:
    shape: tuple[Any, ...]  # The first size is None, unless the model fixes the batch size.
    dtype: str
    array: np.ndarray | None


@dataclass(frozen=True)
class Inputs:
    structure: Any  # What call() takes, with a name in place of each tensor.
    specs: dict[str, InputSpec]

    @property
    def names(self) -> list[str]:
        return list(self.specs)

    def pack(self, tensors: Sequence[Any]) -> Any:
        return map_leaves(dict(zip(self.names, tensors, strict=True)).get, self.structure)

    def sample(self) -> dict[str, np.ndarray]:
        """Returns one small batch. It is made up for an input that has no array."""
        generator, rows = np.random.default_rng(0), next(iter(self.specs.values())).shape[0] or 2
        sample = {}
        for name, spec in self.specs.items():
            shape = (rows, *spec.shape[1:])
            made_up = generator.normal(size=shape) if "float" in spec.dtype else np.ones(shape)
            sample[name] = np.resize(made_up if spec.array is None else spec.array[:rows], shape).astype(spec.dtype)
        return sample


def _lone_array(arrays: Arrays) -> np.ndarray | None:
    return next((arrays[key] for key in ("x", "x_train", "X", "X_train") if key in arrays), None)


def _dtype_of(name: str) -> str:
    return "float32" if "float" in name else "bool" if name == "bool" else "int32"


def _declared_inputs(model: keras.Model, arrays: Arrays) -> Inputs:
    declared = (model._functional if isinstance(model, keras.Sequential) else model)._inputs_struct
    keys = {id(each): key for key, each in declared.items()} if isinstance(declared, dict) else {}

    def name_of(tensor: keras.KerasTensor) -> str:
        names = [tensor._keras_history.operation.name, keys.get(id(tensor), ""), tensor.name]
        unnamed = names[1] or ("x" if len(model.inputs) == 1 else names[0])
        fallback = unnamed if names[0].startswith("input_layer") else names[0]
        return str(next((name for name in names if name in arrays), fallback))

    specs = {}
    for tensor in model.inputs:
        name, shape = name_of(tensor), tuple(tensor.shape)
        array = arrays.get(name, _lone_array(arrays) if len(model.inputs) == 1 else None)
        if None in shape[1:]:
            if array is None:
                raise ModelError(
                    f"The input '{name}' leaves a size open, so the data needs an array of that name.", name
                )
            given = (*array.shape, 1)[1 : len(shape)]
            shape = (shape[0], *(own if size is None else size for size, own in zip(shape[1:], given, strict=False)))
        specs[name] = InputSpec(shape, _dtype_of(tensor.dtype), array)
    return Inputs(map_leaves(name_of, declared), specs)


def _from_arrays(structure: Any, arrays: Arrays) -> Inputs:
    specs = {name: arrays[name] for name in leaves(structure)}
    return Inputs(
        structure, {name: InputSpec((None, *x.shape[1:]), _dtype_of(x.dtype.name), x) for name, x in specs.items()}
    )


def _candidates(model: keras.Model, arrays: Arrays) -> list[Inputs]:
    """Returns the ways in which a subclassed model may take the arrays, the likeliest first."""
    built_for = next(iter((model._build_shapes_dict or {}).values()), None)
    if isinstance(built_for, dict) and built_for.keys() <= arrays.keys():
        return [_from_arrays({key: key for key in built_for}, arrays)]
    names = [
        name
        for name in arrays
        if name.lower().removesuffix("_train") != "y" and "sample_weight" not in name and not name.endswith(_SPLITS)
    ]
    if isinstance(built_for, list | tuple) and built_for and isinstance(built_for[0], list | tuple):
        return [_from_arrays(names[: len(built_for)], arrays)]
    if (x := _lone_array(arrays)) is not None:
        return [_from_arrays("x", {"x": x})]
    if not names:
        raise ModelError(f"{model.name} declares no inputs, so the data needs an array x.", model.name)
    by_name, by_position = {name: name for name in names}, names if len(names) > 1 else names[0]
    structures = [by_position] if built_for is not None else [by_name, by_position]
    return [_from_arrays(structure, arrays) for structure in structures]


def find_inputs(model: keras.Model, arrays: Arrays) -> Inputs:
    """Builds the model if it has never been called."""
    if is_container(model) and getattr(model, "inputs", None):
        return _declared_inputs(model, arrays)
    candidates, errors = _candidates(model, arrays), []
    if model.built and (model._called or all(layer.built for layer in model._flatten_layers())):
        return candidates[0]
    for inputs in candidates:
        try:
            model(inputs.pack([keras.ops.convert_to_tensor(each) for each in inputs.sample().values()]))
        except Exception as error:
            errors.append(error)
        else:
            return inputs
    names = ", ".join(candidates[0].names)
    raise ModelError(f"{model.name} cannot be built from the arrays {names}: {errors[0]}", model.name) from errors[0]


def named_outputs(model: keras.Model, results: Any) -> dict[str, Any]:
    """Outputs keep their keys or their layers' names. Otherwise they are output, or output_0 and so on."""
    paths, tensors = zip(*keras.tree.flatten_with_path(results), strict=True)
    if any(isinstance(part, str) for path in paths for part in path):
        names = ["_".join(map(str, path)) for path in paths]
    elif is_container(model) and getattr(model, "outputs", None):
        layers = [tensor._keras_history.operation.name for tensor in model.outputs]
        names = [f"{name}:{layers[:i].count(name)}".removesuffix(":0") for i, name in enumerate(layers)]
    else:
        names = ["output"] if len(tensors) == 1 else [f"output_{i}" for i in range(len(tensors))]
    return {name: tensor for name, tensor in zip(names, tensors, strict=True) if tensor is not None}
