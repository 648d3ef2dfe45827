"""Gives a live model the policies and remedies that the advisor names."""

from collections.abc import Mapping, Sequence

import keras

from ..errors import ModelError
from . import catalogue
from .paths import LAYER_SUFFIX, OPERATIONS_SUFFIX, is_container, sublayers, walk

_INFER = "_infer"


def _layers_by_name(model: keras.Model) -> dict[str, keras.Layer]:
    """Has every name that the program may give a layer, whether the model was traced or saved as it is."""
    found = {path: layer for path, layer, _ in walk(model)}
    for path, layer in list(found.items()):
        found.setdefault(path + (OPERATIONS_SUFFIX if is_container(layer) else LAYER_SUFFIX), layer)
        if isinstance(getattr(layer, "activation", None), keras.Layer):
            found.setdefault(f"{path}/activation", layer.activation)
        if isinstance(layer, keras.layers.TimeDistributed) and is_container(layer.layer):
            found |= {f"{path}/{inner}": each for inner, each, holder in walk(layer.layer) if holder is not None}
    return found


def _own_policies(model: keras.Model, layer_policies: Mapping[str, str]) -> dict[int, str]:
    """Returns them by the layers' ids. The parts of a layer that the program knows, such as attention, go with it."""
    layers, shared = _layers_by_name(model), catalogue.shared_variables(model)
    policies: dict[int, str] = {}
    for name, policy in layer_policies.items():
        if name in layers:
            parts = layers[name]._flatten_layers() if catalogue.is_known(layers[name], shared) else []
            policies |= {id(each): policy for each in parts}
        elif policy != _INFER and not _is_unchanged_operation(name, policy, model, layers):
            raise ModelError(
                f"'{name}' is not a layer that {model.name} holds, so it cannot be given {policy} in place. If it is "
                f'an operation, put it in a keras.layers.Lambda with dtype="{policy}". If a call() makes it, give it '
                "that dtype there.",
                name,
            )
    return policies | {id(layers[name]): policy for name, policy in layer_policies.items() if name in layers}


def _is_unchanged_operation(name: str, policy: str, model: keras.Model, layers: Mapping[str, keras.Layer]) -> bool:
    """Such as a cast, whose dtype the program lists as a policy, or a layer that the program added to end a mask."""
    path, _, own = name.rpartition("/")
    operations = getattr(layers.get(path or model.name), "operations", [])
    return own.endswith("_unmasked") or any(
        each.name == own and getattr(each, "dtype", None) == policy for each in operations
    )


def _checked_policy(name: str, path: str, layer: keras.Layer) -> keras.DTypePolicy:
    if name == layer.dtype_policy.name:
        return layer.dtype_policy
    if "_from_" in name or layer.quantization_mode:
        raise ModelError(
            f"'{path}' cannot be given {name} in place. Build the model again, and see `mantissa check --code keras`.",
            path,
        )
    try:
        policy = keras.DTypePolicy(name)
    except ValueError:
        raise ModelError(f"Keras has no policy {name}, which is advised for '{path}'.", path) from None
    if policy.variable_dtype != layer.variable_dtype and any(
        each.dtype == layer.variable_dtype for each in catalogue.own_variables(layer)
    ):
        raise ModelError(
            f"'{path}' keeps its variables in {layer.variable_dtype}, and Keras cannot convert them in place. "
            f'Build the model again with dtype="{name}" for that layer, copy the weights with set_weights(), and apply '
            "the advice to that.",
            path,
        )
    return policy


def _scale_loss(model: keras.Model, initial_scale: float) -> None:
    inner = model.optimizer
    wrapper = keras.optimizers.LossScaleOptimizer(inner, initial_scale)
    if inner.built:
        # The wrapper would build it again, which drops its slots.
        inner.build = lambda variables: None
        try:
            wrapper.build(inner._trainable_variables)
        finally:
            del inner.build
    model.optimizer = wrapper
    model._compile_config.config["optimizer"] = wrapper


def _widen_losses(model: keras.Model) -> None:
    for loss in keras.tree.flatten(model.loss):
        if isinstance(loss, keras.losses.Loss):
            loss._dtype_policy, loss._dtype = keras.DTypePolicy("float32"), "float32"


def apply(
    model: keras.Model,
    policy: str,
    layer_policies: Mapping[str, str],
    remedies: Sequence[str],
    initial_scale: float = 2.0**15,
) -> None:
    """Changes nothing if it raises. Keras's global policy stays as it is."""
    own, changes = _own_policies(model, layer_policies), {}
    for path, layer, _ in walk(model):
        if "float" in layer.compute_dtype and id(layer) not in changes:
            changes[id(layer)] = layer, _checked_policy(own.get(id(layer), policy), path, layer)
    # Under mixed_float16 the program scales the loss as compile() does, unless the model was compiled not to.
    optimizer = getattr(model, "optimizer", None)
    is_newly_float16 = policy == "mixed_float16" and model.dtype_policy.name != policy
    scales = "loss-scaling" in remedies or (is_newly_float16 and not getattr(optimizer, "loss_scale_factor", None))
    is_saved_as_it_is = catalogue.can_be_saved_as_it_is(model)

    for layer, new in changes.values():
        layer.dtype_policy = new
        if isinstance(layer, keras.layers.Normalization) and layer.built:
            layer.finalize_state()  # It keeps its statistics in the compute dtype.
    for layer, _ in changes.values():
        # A Sequential model casts its input before its first layer does, which the program sees only in a trace.
        if is_saved_as_it_is and isinstance(layer, keras.Sequential):
            first = sublayers(layer)[0]
            layer.autocast = first.autocast and first.compute_dtype == layer.compute_dtype
        if isinstance(layer, keras.Model):
            layer.train_function = layer.test_function = layer.predict_function = None
    if optimizer is not None and scales and not isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        _scale_loss(model, initial_scale)
    elif optimizer is not None and "loss-scaling" in remedies:
        optimizer.initial_scale = initial_scale
        if optimizer.built:
            optimizer.dynamic_scale.assign(initial_scale)
    if "float32-loss" in remedies:
        _widen_losses(model)
