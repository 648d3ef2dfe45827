"""Records a call of a layer that the program knows as one step, in place of the operations inside it."""

import inspect
from collections.abc import Callable
from typing import Any

import keras

from .operations.conversion import as_keras_tensor
from .steps import CALL, Value, leaves, map_leaves
from .tensors import Tensor, UntraceableError, add_step, emit, is_recording, recording, recording_into

_FLAGS = ("use_causal_mask", "return_attention_scores", "reverse")


def known_call(name: str, layer: keras.Layer) -> Callable[..., Any]:
    real = layer.call
    signature = inspect.signature(real)

    def call(*arguments: Any, **keywords: Any) -> Any:
        if not is_recording():
            return real(*arguments, **keywords)
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        return _record(name, layer, dict(bound.arguments))

    return call


def _record(name: str, layer: keras.Layer, given: dict[str, Any]) -> Any:
    training = bool(given.pop("training")) if "training" in given else None
    settings = {key: value for key, value in given.items() if any(each is not None for each in leaves(value))}
    for key, value in settings.items():
        if key not in _FLAGS and not all(isinstance(each, Tensor | None) for each in leaves(value)):
            raise UntraceableError(f"it is called with {key}={value!r}, which Mantissa does not have")
    first = next(iter(given))
    with recording_into(None):
        specs = map_leaves(as_keras_tensor, {key: value for key, value in settings.items() if "mask" not in key})
        if isinstance(layer, keras.layers.EinsumDense):  # It would answer for the shape that it was built with.
            results = keras.ops.einsum(
                layer.equation, specs[first], keras.KerasTensor(layer.kernel.shape, layer.input_dtype)
            )
        else:
            results = layer.compute_output_spec(specs.pop(first), **specs)
    output_mask = _take_masks(layer, settings)
    shapes = [each.shape for each in leaves(results)]
    step = add_step(CALL, settings, shapes, owner=name, training=training, caller=recording().owner)
    outputs = [Tensor(Value(step, i), each.dtype) for i, each in enumerate(leaves(results))]
    if any("mask" in key and key != "attention_mask" for key in settings if key not in _FLAGS):
        # The program would pass the mask on by its own rules. A traced operation ends it.
        outputs = [emit("Identity", [each], each.shape, each.dtype) for each in outputs]
    outputs[0]._keras_mask = output_mask
    remaining = iter(outputs)
    return map_leaves(lambda _: next(remaining), results)


def _take_masks(layer: keras.Layer, settings: dict[str, Any]) -> Tensor | None:
    """Does to the masks what these layers' own call() does, and returns any that it gives the output."""
    if isinstance(layer, keras.layers.MultiHeadAttention):
        mask: Tensor | None = settings["query"]._keras_mask
        settings.pop("query_mask", None)
        settings |= {} if mask is None else {"query_mask": mask}
        for key in settings.keys() & {"query", "value", "key"}:
            settings[key]._keras_mask = None
        return mask
    if "reverse" in settings and not settings["reverse"]:
        padding: Tensor | None = keras.layers.Embedding.compute_mask(layer, settings["inputs"])
        return padding
    if isinstance(layer, keras.layers.Softmax) and "mask" in settings:
        kept = settings["mask"] if settings["mask"].dtype == "bool" else settings["mask"] > 0.5
        settings["mask"] = kept[(None,) * (settings["inputs"].ndim - kept.ndim)]
    return None
