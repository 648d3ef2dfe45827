"""Runs a model's call() on stand-ins. Keras itself handles masks and the `training` argument meanwhile."""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import keras
from keras.src.models.functional import Functional
from keras.src.utils.naming import to_snake_case

from ..errors import ModelError
from . import catalogue
from .backend import traced_backend
from .inputs import Inputs, named_outputs
from .known_calls import known_call
from .operations.conversion import IS_JAX, as_float, as_keras_tensor, as_tensor, cast
from .paths import LAYER_SUFFIX, OPERATIONS_SUFFIX, is_container, module_of, paths_by_id
from .state import attributes_preserved, preserved, replaced
from .steps import ADD_LOSS, INPUT, WEIGHT, Trace, Value, leaves, map_leaves
from .tensors import (
    Dtype,
    Recording,
    Tensor,
    UntraceableError,
    add_step,
    emit,
    is_float,
    is_recording,
    recording,
    recording_into,
)


@dataclass
class Member:
    """One layer of the model, as the program will have it."""

    name: str
    layer: keras.Layer
    policy: str | None  # None follows the global one.
    entry: dict[str, Any] | None  # None for a layer that is traced.


class Tracer:
    def __init__(self, model: keras.Model, inputs: Inputs) -> None:
        self.model, self.inputs = model, inputs
        self.members: dict[str, Member] = {}
        self._by_id: dict[int, Member] = {}
        self._adopted: dict[int, Member] = {}  # In the present trace.
        self._adopted_names: dict[tuple[object, ...], str] = {}
        self._undo = contextlib.ExitStack()
        self._tracked = {id(variable) for variable in model.weights}
        self._stack: list[Member] = []
        self._policy = "float32"
        self._variable_dtypes: dict[int, str] = {}
        paths, shared = paths_by_id(model), catalogue.shared_variables(model)
        for layer in model._flatten_layers():
            if id(layer) not in paths:
                continue
            name = paths[id(layer)] + (OPERATIONS_SUFFIX if is_container(layer) and layer is not model else "")
            name += LAYER_SUFFIX if name in inputs.names else ""
            entry = catalogue.entry_of(layer) if catalogue.is_known(layer, shared) else None
            policy = None if isinstance(layer, Functional) and is_container(layer) else _policy_name(layer)
            self._by_id[id(layer)] = self.members[name] = Member(name, layer, policy, entry)
            for variable in catalogue.own_variables(layer):
                if variable.dtype == layer.variable_dtype:
                    self._variable_dtypes[id(variable)] = "float32"

    def trace(self, policy: str, training: bool, batch: int) -> Trace:
        """Traces the model as if every layer had this policy."""
        root = self._by_id[id(self.model)]
        target, self._policy, self._adopted = Recording(batch, root.name), policy, {}
        with preserved(self.model), traced_backend(), self._hooks(), self._undo:
            keras.config.set_dtype_policy(policy)
            keras.config.disable_traceback_filtering()  # It would wrap each error anew.
            for member in self._by_id.values():
                self._prepare(member)
            with recording_into(target):
                x = self.inputs.pack([self._input(name, batch) for name in self.inputs.names])
                # As fit() does. Without that argument, Keras leaves even dropout off.
                results = self.model(x, **({"training": training} if self.model._call_has_training_arg else {}))
                with self._blaming(root):
                    outputs = {name: self._output(y) for name, y in named_outputs(self.model, results).items()}
        return Trace(target.steps, outputs).without_dead_steps()

    def _input(self, name: str, batch: int) -> Tensor:
        spec = self.inputs.specs[name]
        return Tensor(Value(add_step(INPUT, {}, [(batch, *spec.shape[1:])], owner=name)), spec.dtype)

    def _output(self, result: object) -> Value:
        y = as_tensor(result)
        if y.shape[:1] != (recording().batch,):
            raise UntraceableError("one of its outputs does not have the batch for its first axis")
        if y._keras_mask is not None:
            y = emit("WithMask", [y], y.shape, y.dtype, mask=[cast(y._keras_mask, "bool")])
        return y.traced

    @contextlib.contextmanager
    def _hooks(self) -> Iterator[None]:
        def while_recording(real: Any, traced: Any) -> Callable[..., Any]:
            return lambda *arguments, **keywords: (traced if is_recording() else real)(*arguments, **keywords)

        variable, layer = keras.Variable, keras.Layer
        call = layer.__call__
        with contextlib.ExitStack() as stack:
            for target, name, traced in [
                (layer, "__call__", lambda *arguments, **keywords: self._call(call, *arguments, **keywords)),
                (layer, "add_loss", self._add_loss),
                (variable, "assign", self._assign),
                (variable, "value", self._read),
                (variable, "dtype", lambda read: self._read(read).dtype),
            ]:
                real = getattr(target, name)
                hook = while_recording(real.fget if isinstance(real, property) else real, traced)
                stack.enter_context(replaced(target, name, property(hook) if isinstance(real, property) else hook))
            yield

    def _prepare(self, member: Member) -> None:
        layer, attributes = member.layer, vars(member.layer)
        if is_float(layer.compute_dtype):
            policy: Any = keras.DTypePolicy(self._policy)
            policy._compute_dtype = Dtype(policy.compute_dtype, f"compute:{member.name}")
            policy._variable_dtype = Dtype(policy.variable_dtype, f"variable:{member.name}")
            attributes["_dtype_policy"] = policy
        attributes["_remat_mode"] = None
        if member.entry is not None:
            attributes["call"] = known_call(member.name, layer)
            attributes["activity_regularizer"] = None  # It is in the entry.
        for metric in layer._metrics:
            vars(metric)["update_state"] = lambda *arguments, **keywords: None

    @contextlib.contextmanager
    def _blaming(self, member: Member) -> Iterator[None]:
        try:
            yield
        except ModelError:
            raise
        except Exception as error:
            path = module_of(self.model, member.name)
            why = str(error).rstrip(".")
            if not isinstance(error, UntraceableError):
                why = f"it raises {type(error).__name__}: {why}. Only operators and Keras's own functions can be traced"
            kind = type(member.layer).__name__
            raise ModelError(f"The layer '{path}' ({kind}) cannot be traced: {why}.", path) from error

    def _call(self, call: Callable[..., Any], layer: keras.Layer, /, *arguments: Any, **keywords: Any) -> Any:
        member = self._by_id.get(id(layer)) or self._adopted.get(id(layer)) or self._adopt(layer)
        outer = recording().owner
        with self._blaming(member):
            arguments, keywords = map_leaves(_as_tensor_if_array, (arguments, keywords))
            if not layer.built:
                self._build(layer, arguments, keywords)
            if member.entry is None:
                if "_from_" in (member.policy or ""):
                    raise UntraceableError("it is quantized")
                self._stack.append(member)
                recording().owner = member.name
            try:
                if layer._convert_input_args and layer.autocast:
                    arguments, keywords = _autocast(member, (arguments, keywords))
                return call(layer, *arguments, **keywords)
            finally:
                if member.entry is None:
                    self._stack.pop()
                    recording().owner = outer

    def _adopt(self, layer: keras.Layer) -> Member:
        """For a layer that the model does not hold, such as one made afresh by `layers.Dropout(0.1)(x)`."""
        self._require_tracked(layer.weights)
        self._undo.enter_context(attributes_preserved(layer, *layer._metrics))
        with recording_into(None):
            entry = catalogue.entry_of(layer) if catalogue.is_known(layer, set()) else None
        settings = entry and {key: value for key, value in entry["config"].items() if key not in ("name", "dtype")}
        key = (recording().owner, type(layer), id(layer) if layer.weights else json.dumps(settings))
        number = sum(each[:2] == key[:2] for each in self._adopted_names)
        name = self._adopted_names.setdefault(key, f"{key[0]}/new_{to_snake_case(type(layer).__name__)}_{number}")
        follows = layer.compute_dtype == keras.DTypePolicy(self._policy).compute_dtype
        earlier = self.members.get(name)
        policy = layer.dtype_policy.name if not follows else earlier.policy if earlier else None
        member = self._adopted[id(layer)] = self.members[name] = Member(name, layer, policy, entry)
        self._prepare(member)
        return member

    def _require_tracked(self, variables: list[keras.Variable]) -> None:
        for variable in variables:
            if variable.trainable and id(variable) not in self._tracked:
                raise UntraceableError(
                    f"it uses {variable.path}, which no layer of the model holds, so Keras would not train it. Make it "
                    "an attribute of a layer, or freeze it"
                )

    def _build(self, layer: keras.Layer, arguments: Any, keywords: Any) -> None:
        arguments, keywords = map_leaves(as_keras_tensor, (arguments, keywords))
        with recording_into(None):
            layer(*arguments, **keywords)
        if layer.weights:
            raise UntraceableError(
                "it is not built yet. Call the model once, as in training, so that it has its weights"
            )

    def _read(self, variable: keras.Variable) -> Tensor:
        self._require_tracked([variable])
        with recording_into(None):
            dtype = self._variable_dtypes.get(id(variable)) or keras.backend.standardize_dtype(variable._dtype)
        settings = {} if id(variable) in self._variable_dtypes else {"dtype": dtype if is_float(dtype) else "int32"}
        value = Tensor(Value(add_step(WEIGHT, settings, [variable.shape], stored=variable)), dtype)
        reader = self._stack[-1].layer
        # JAX's fit() opens no autocast scope for the model, and outside one even `autocast=False` casts variables.
        casts = reader.autocast or len(self._stack) <= (2 if IS_JAX else 1)
        if casts and variable._autocast and is_float(dtype) and is_float(reader.compute_dtype):
            return cast(value, reader.compute_dtype)
        return value

    def _assign(self, variable: keras.Variable, value: object) -> NoReturn:
        raise UntraceableError(f"it assigns to its variable {variable.name}")

    def _add_loss(self, layer: keras.Layer, loss: Any) -> None:
        for term in leaves(loss):
            total = keras.ops.sum(as_float(term))
            emit(ADD_LOSS, [total], (), total.dtype)


def _policy_name(layer: keras.Layer) -> str:
    policy = layer.dtype_policy
    return str((policy[layer.path] if isinstance(policy, keras.dtype_policies.DTypePolicyMap) else policy).name)


def _as_tensor_if_array(argument: object) -> object:
    return as_tensor(argument) if hasattr(argument, "__array__") else argument


def _autocast(member: Member, arguments: Any) -> Any:
    """Casts as Keras does, but also where the dtype is the same, since under another policy it will not be."""
    dtype = member.layer.input_dtype

    def convert(x: object) -> object:
        if not isinstance(x, Tensor) or not is_float(x.dtype) or not is_float(dtype):
            return x
        # The program makes the casts of a layer that it knows.
        y = cast(x, dtype) if member.entry is None else Tensor(x.traced, dtype)
        y.mask_cell = x.mask_cell if x.dtype == dtype else [x._keras_mask]
        y.evaluate = x.evaluate and (lambda: keras.ops.cast(x.constant(), str(dtype)))
        return y

    return map_leaves(convert, arguments)
