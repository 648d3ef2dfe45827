"""Decides which layers the program runs as layers of its own. All others are traced."""

import re
from typing import Any

import keras

from .backend import traced_backend
from .operations.networks import ACTIVATIONS
from .paths import is_container, sublayers
from .steps import INPUT
from .tensors import Recording, emit, recording_into

# Merging and reshaping layers are left out: traced, they work on any axis and keep their own handling of masks.
_KNOWN = re.compile(
    r"Dense|EinsumDense|(Reversible)?Embedding|(Spatial|Gaussian|Alpha)?Dropout(\dD)?|GaussianNoise"
    r"|(Depthwise|Separable)?Conv\dD(Transpose)?|(Global)?(Max|Average)Pooling\dD|(ZeroPadding|Cropping|UpSampling)\dD"
    r"|(Batch|Layer|Group|RMS|Unit)?Normalization|LSTM|GRU|SimpleRNN|ConvLSTM\dD|Bidirectional|TimeDistributed"
    r"|(MultiHead|GroupedQuery|Additive)?Attention|Activation|(Leaky|P)?ReLU|ELU|Softmax|Resizing|CenterCrop|Rescaling"
    r"|Random(Flip|Crop|Zoom|Rotation|Translation|Brightness|Contrast)|IntegerLookup|Hashing|Discretization"
    r"|CategoryEncoding"
)
_NEVER_AUTOCAST = (keras.layers.LayerNormalization, keras.layers.GroupNormalization, keras.layers.Embedding)
_NAMED_ACTIVATIONS = ACTIVATIONS | {"linear", "softmax", "gelu", "elu", "celu", "leaky_relu", "mish", "exponential"}
_HARMLESS_OVERRIDES = frozenset(["get_config", "from_config"])


def is_from_keras(kind: type) -> bool:
    return kind.__module__.startswith("keras.src.")


def keras_class(layer: keras.Layer) -> type | None:
    """Returns the class of Keras that the layer is, or that it only gives other defaults."""
    for kind in type(layer).__mro__:
        if is_from_keras(kind):
            return kind
        methods = {name for name, member in vars(kind).items() if callable(member) or isinstance(member, property)}
        if any(name == "__call__" or not name.startswith("__") for name in methods - _HARMLESS_OVERRIDES):
            break
    return None


def _builtin_activation(function: Any) -> str | None:
    name = getattr(function, "__name__", "")
    return name if name in _NAMED_ACTIVATIONS and getattr(keras.activations, name) is function else None


def activation_name(function: Any) -> str | None:
    """Also knows a function that only calls one of Keras's, as `lambda x: gelu(x, approximate=True)` does."""
    if isinstance(function, keras.Layer) or _builtin_activation(function):
        return _builtin_activation(function)
    for dtype in ("float32", "float16", "bfloat16"):
        probe = Recording(batch=7919, owner="")
        with traced_backend(), recording_into(probe):
            try:
                result = function(emit(INPUT, [], (2, 2), dtype))
            except Exception:  # Tracing the whole layer will say what is wrong.
                return None
        if [step.name for step in probe.steps] != [INPUT, "Activation"] or result.traced.step is not probe.steps[1]:
            return None
    return str(probe.steps[1].settings["activation"])


def _activations(layer: keras.Layer) -> list[Any]:
    return [each for name in ("activation", "recurrent_activation") if (each := getattr(layer, name, None))]


def _is_as_configured(layer: keras.Layer) -> bool:
    """Whether the layer's config and a file's weights say all about it. They have no place for LoRA's factors."""
    has_frozen_part = layer.trainable and not all(each.trainable for each in layer._trainable_variables)
    casts_as_usual = layer.autocast or isinstance(layer, _NEVER_AUTOCAST)
    return casts_as_usual and not has_frozen_part and not getattr(layer, "lora_enabled", False)


def shared_variables(model: keras.Model) -> set[int]:
    """Returns the ids of the variables that more than one layer holds."""
    seen: set[int] = set()
    shared: set[int] = set()
    for layer in model._flatten_layers():
        own = {id(each) for each in own_variables(layer)}
        shared |= own & seen
        seen |= own
    return shared


def own_variables(layer: keras.Layer) -> list[keras.Variable]:
    return [*layer._trainable_variables, *layer._non_trainable_variables]


def is_known(layer: keras.Layer, shared: set[int]) -> bool:
    kind = keras_class(layer)
    if kind is None or not _KNOWN.fullmatch(kind.__name__):
        return False
    if isinstance(layer, keras.layers.Softmax) and not isinstance(layer.axis, int):
        return False
    parts = layer._flatten_layers()
    if isinstance(layer, keras.layers.Bidirectional | keras.layers.TimeDistributed):
        if not all(is_from_keras(type(each)) and is_known(each, shared) for each in sublayers(layer)):
            return False
    elif any(each.compute_dtype != layer.compute_dtype or each.trainable != layer.trainable for each in parts):
        return False
    name_of = activation_name if len(parts) == 1 else _builtin_activation
    return all(
        _is_as_configured(part)
        and all(map(name_of, _activations(part)))
        and not any(id(each) in shared for each in own_variables(part))
        for part in parts
    )


def can_be_saved_as_it_is(model: keras.Model) -> bool:
    """Whether a .keras file holds all of the model, with no code of the user's."""
    return (
        is_container(model)
        and model.built
        and not shared_variables(model)
        and all(
            is_from_keras(type(layer))
            and not isinstance(layer, keras.layers.Lambda)
            and _is_as_configured(layer)
            and all(isinstance(each, keras.Layer) or _builtin_activation(each) for each in _activations(layer))
            for layer in model._flatten_layers()
        )
    )


def entry_of(layer: keras.Layer) -> dict[str, Any]:
    """Returns a known layer as a Functional model's config lists it."""
    kind: Any = keras_class(layer)
    attributes = vars(layer)
    function = attributes.get("activation")
    if function is not None:
        attributes["activation"] = keras.activations.linear  # Keras cannot serialize a lambda.
    try:
        config = keras.saving.serialize_keras_object(kind.get_config(layer))
    finally:
        attributes.update({} if function is None else {"activation": function})
    if function is not None:
        config["activation"] = activation_name(function)
    if "mask_zero" in config:
        config["mask_zero"] = False  # The trace works out each mask, and hands it to the layers that read it.
    return {"module": "keras.layers", "class_name": kind.__name__, "config": config}
