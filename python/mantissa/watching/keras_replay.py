"""Runs a batch through a Keras model again, eagerly and without state, under the tracer."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import keras
import numpy as np
from keras.src import backend
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask

from .tracer import Module, Tracer, stride_for

_NARROW = ("float16", "bfloat16")
Values = Mapping[int, Any]  # By the id of their variables.


def to_numpy(tensor: Any) -> np.ndarray:
    if keras.backend.backend() == "torch":
        tensor = tensor.detach().float() if tensor.is_floating_point() else tensor
    while hasattr(tensor, "primal"):  # A value under jax.grad().
        tensor = tensor.primal
    array = np.asarray(keras.ops.convert_to_numpy(tensor))
    return array.astype(np.float32) if array.dtype.name in _NARROW else array


def sample_of(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1)[:: stride_for(max(1, array.size))].copy()


def describe(model: keras.Model) -> dict[int, Module]:
    """Returns each layer's description by its id. Its path is as the program spells it, without the model's name."""
    modules: dict[int, Module] = {}

    def visit(layer: keras.Layer, path: str) -> None:
        inner = list(layer._flatten_layers(include_self=False, recursive=False))
        modules[id(layer)] = Module(path or layer.name, not inner, bool(layer.weights))
        for each in inner:
            if id(each) not in modules:
                visit(each, f"{path}/{each.name}" if path else each.name)

    visit(model, "")
    return modules


class KerasTracer(Tracer):
    def __init__(self) -> None:
        super().__init__(takes_samples=True, isolates=True)

    def measure(self, tensor: Any) -> tuple[str, Any, Any, Any]:
        array = to_numpy(tensor)
        return keras.backend.standardize_dtype(tensor.dtype), float(array.min()), float(array.max()), sample_of(array)

    def map_tensors(self, visit: Callable[[Any], Any], tree: Any, replaces: bool) -> Any:
        def on_leaf(x: Any) -> Any:
            is_measured = keras.ops.is_tensor(x) and keras.backend.is_float_dtype(x.dtype) and 0 not in x.shape
            return visit(x) if is_measured else x

        return keras.tree.map_structure(on_leaf, tree)

    def tap(self, tensor: Any, on_gradient: Callable[[Any], None], as_alias: bool) -> Any:
        def gradient(*given: Any, upstream: Any = None) -> Any:
            upstream = given[0] if upstream is None else upstream
            on_gradient(upstream)
            return upstream

        if keras.backend.backend() == "jax":  # Keras's custom_gradient() would give it a tracer, and no values.
            import jax

            tap = jax.custom_vjp(keras.ops.copy)
            tap.defvjp(lambda x: (keras.ops.copy(x), None), lambda _, upstream: (gradient(upstream),))
        else:
            tap = keras.ops.custom_gradient(lambda x: (keras.ops.copy(x), gradient))
        tapped = tap(tensor)
        if (mask := get_keras_mask(tensor)) is not None:
            set_keras_mask(tapped, mask)
        if hasattr(tensor, "_keras_logits"):
            tapped._keras_logits = tensor._keras_logits
        return tapped

    def is_differentiable(self, tensor: Any) -> bool:
        if keras.backend.backend() == "jax":
            import jax

            return isinstance(tensor, jax.core.Tracer)
        return bool(getattr(tensor, "requires_grad", True))


def _gradients(loss_of: Callable[[Sequence[Any]], Any], weights: Sequence[Any]) -> Sequence[Any]:
    if keras.backend.backend() == "jax":
        import jax

        return list(jax.grad(loss_of)(list(weights)))
    if keras.backend.backend() == "torch":
        import torch

        with torch.enable_grad():
            leaves = [weight.detach().requires_grad_() for weight in weights]
            return list(torch.autograd.grad(loss_of(leaves), leaves, allow_unused=True))
    import tensorflow

    with tensorflow.GradientTape() as tape:
        tape.watch(weights)
        loss = loss_of(weights)
    return [None if x is None else tensorflow.convert_to_tensor(x) for x in tape.gradient(loss, weights)]


def rewinder(model: keras.Model) -> Callable[[], None]:
    """Returns a function that sets the back end's own generators to where they stand now. Only PyTorch has such."""
    if keras.backend.backend() != "torch" or not model.weights:
        return lambda: None
    from .torch_replay import random_states, set_random_states

    device = model.weights[0].value.device
    return functools.partial(set_random_states, device, random_states(device))


@contextlib.contextmanager
def _in_float32(model: keras.Model) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        policy = keras.DTypePolicy("float32")
        for layer in model._flatten_layers():
            if layer.compute_dtype in _NARROW and layer.quantization_mode is None:
                stack.enter_context(mock.patch.dict(vars(layer), _dtype_policy=policy))
        for variable in model.variables:
            if variable.dtype in _NARROW:
                stack.enter_context(mock.patch.dict(vars(variable), _dtype="float32"))
        yield


def replay(
    model: keras.Model,
    modules: Mapping[int, Module],
    batch: Any,
    values: Values,
    rewind: Callable[[], None],
    scale: float,
    in_float32: bool = False,
    with_dropout: bool = True,
) -> tuple[KerasTracer, float]:
    """Returns the trace of both passes and the loss, with these values for the variables, none of which changes."""
    tracer = KerasTracer()
    losses: list[float] = []
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(batch)
    trainable, call = model.trainable_variables, keras.Layer.__call__
    loss_method = getattr(model, "_compute_loss", model.compute_loss)

    def traced_call(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        if id(layer) not in modules:
            return call(layer, *args, **kwargs)
        return tracer.call(modules[id(layer)], lambda *a, **k: call(layer, *a, **k), args, kwargs)

    def value_of(variable: keras.Variable) -> Any:
        return keras.ops.convert_to_tensor(values[id(variable)], dtype=variable.dtype)

    def scaled_loss(weights: Sequence[Any]) -> Any:
        state = [*zip(trainable, weights, strict=True), *((each, value_of(each)) for each in others)]
        with keras.StatelessScope(state, collect_losses=True):
            prediction = model(x, training=True) if model._call_has_training_arg else model(x)
            loss = loss_method(x=x, y=y, y_pred=prediction, sample_weight=sample_weight, training=True)
        losses.append(float(to_numpy(loss)))
        return loss * scale

    others = [each for each in [*model.non_trainable_variables, *model.metrics_variables] if id(each) in values]
    with contextlib.ExitStack() as stack:
        stack.callback(rewinder(model))
        rewind()
        if in_float32:
            stack.enter_context(_in_float32(model))
        if not with_dropout:  # Some back ends draw other masks for float32 than for 16 bits.
            stack.enter_context(mock.patch.object(backend.random, "dropout", lambda inputs, *_, **__: inputs))
        stack.enter_context(mock.patch.object(keras.Layer, "__call__", traced_call))
        gradients = _gradients(scaled_loss, [value_of(each) for each in trainable])
    owners = owners_of_variables(model, modules)
    for variable, gradient in reversed(list(zip(trainable, gradients, strict=True))):
        if gradient is not None and id(variable) in owners:
            norm = float(np.linalg.norm(to_numpy(gradient).astype(np.float64).reshape(-1)))
            tracer.on_weight_gradient(gradient, owners[id(variable)], variable.name, norm)
    if tracer.error is not None:
        raise tracer.error
    return tracer, losses[0]


def owners_of_variables(model: keras.Model, modules: Mapping[int, Module]) -> dict[int, Module]:
    layers = model._flatten_layers()
    return {
        id(x): modules[id(layer)]
        for layer in layers
        for x in [*layer._trainable_variables, *layer._non_trainable_variables]
    }
