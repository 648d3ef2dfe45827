"""The losses and the optimizer of a traced model."""

from typing import Any

import keras

from .catalogue import is_from_keras
from .steps import ADD_LOSS, Slot, Step, Trace, Value

_OWN_LOSS = "loss"


def has_only_added_losses(model: keras.Model, trace: Trace) -> bool:
    return getattr(model, "loss", None) is None and any(step.name == ADD_LOSS for step in trace.steps)


def with_loss_as_output(trace: Trace, model: str, batch: int) -> Trace:
    """The program trains towards an output, so the sum of what add_loss() was given becomes one."""
    steps = [step for step in trace.steps if step.name != ADD_LOSS]

    def add(name: str, inputs: list[Value], shape: tuple[int, ...], /, **settings: Any) -> Value:
        steps.append(Step(model, name, {"inputs": list(map(Slot, range(len(inputs)))), **settings}, inputs, [shape]))
        return Value(steps[-1])

    terms = [step.inputs[0] for step in trace.steps if step.name == ADD_LOSS]
    total = add("Sum", [add("Stack", terms, (len(terms),))], ())
    return Trace(steps, trace.outputs | {_OWN_LOSS: add("BroadcastTo", [total], (batch,), shape=[None])})


def _serialized(setting: Any) -> Any:
    """Whatever is the user's own becomes a name that the program refuses for training, but not for inference."""
    if setting is None or isinstance(setting, str | int | float):
        return setting
    name = getattr(setting, "__name__", type(setting).__name__)
    module = getattr(setting, "__module__", "")
    try:
        return keras.saving.serialize_keras_object(setting) if module.startswith("keras.") else f"custom {name}"
    except (NotImplementedError, TypeError):
        return f"{name} with a custom setting"


def _by_output(setting: Any, model: keras.Model, outputs: list[str]) -> Any:
    if isinstance(setting, dict):
        # Keras also takes the names of the output layers, where the outputs have keys.
        aliases = dict(zip(getattr(model, "output_names", None) or [], outputs, strict=False))
        return {key if key in outputs else aliases.get(key, key): _serialized(each) for key, each in setting.items()}
    if isinstance(setting, list | tuple):
        return dict(zip(outputs, map(_serialized, setting), strict=False))
    return _serialized(setting)


def _own_training_method(model: keras.Model) -> str | None:
    for method in ("train_step", "compute_loss"):
        kind = next(each for each in type(model).__mro__ if method in vars(each))
        if not is_from_keras(kind):
            return f"custom {kind.__name__}.{method}"
    return None


def compile_config(model: keras.Model, outputs: list[str], has_loss_output: bool) -> dict[str, Any]:
    config = {"optimizer": _serialized(getattr(model, "optimizer", None))}
    if method := _own_training_method(model):
        return config | {"loss": method}
    if has_loss_output:
        return config | {"loss": {_OWN_LOSS: "ModelLoss"}}
    weights = getattr(getattr(model, "_compile_loss", None), "_user_loss_weights", None)
    return config | {
        "loss": _by_output(getattr(model, "loss", None), model, outputs),
        "loss_weights": _by_output(weights, model, outputs),
    }
