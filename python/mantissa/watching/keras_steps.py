"""Gets each step's own loss, its batch and its variables out of `fit()`, which gives a callback none of them."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import keras

_KEY = "mantissa"


class StepTap:
    """Calls `before()`, and `after(loss, batch)`, around each execution of the model's training function."""

    def __init__(
        self,
        model: keras.Model,
        before: Callable[[], None],
        after: Callable[[Any, Any], None],
        on_error: Callable[[BaseException], None],
    ) -> None:
        self._model, self._before, self._after, self._on_error = model, before, after, on_error
        self._is_jax = keras.backend.backend() == "jax"
        self._state: Sequence[Sequence[Any]] = ()
        self._places: dict[int, tuple[int, int]] = {}
        self._undo = contextlib.ExitStack()

    def value_of(self, variable: keras.Variable) -> Any:
        """On JAX the variables are empty during fit(), which passes their values from step to step."""
        if id(variable) not in self._places:
            return variable.value
        group, index = self._places[id(variable)]
        return self._state[group][index]

    def start(self) -> None:
        model, losses = self._model, []
        train_step, tracker = model.train_step, model._loss_tracker
        update_state = tracker.update_state

        def note_loss(loss: Any, *args: Any, **kwargs: Any) -> Any:
            losses.append(loss)
            return update_state(loss, *args, **kwargs)

        def step_with_more_logs(*arguments: Any) -> Any:
            """Its two further results are values that the step has anyway, so it computes as before."""
            losses.clear()
            result = train_step(*arguments)
            logs = dict(result[0] if self._is_jax else result)
            logs[_KEY] = (losses.pop() if losses else logs.get("loss", 0.0), arguments[-1])
            return (logs, result[1]) if self._is_jax else logs

        self._replace(tracker, "update_state", note_loss)
        self._replace(model, "train_step", step_with_more_logs)
        self._undo.callback(setattr, model, "train_function", model.train_function)
        model.make_train_function(force=True)
        train_function = model.train_function
        if self._is_jax:
            groups = (
                model.trainable_variables,
                model.non_trainable_variables,
                model.optimizer.variables,
                model.metrics_variables,
            )
            self._places = {id(x): (i, j) for i, group in enumerate(groups) for j, x in enumerate(group)}

        def tapped(*arguments: Any) -> Any:
            self._state = arguments[0] if self._is_jax else ()
            self._before()
            try:
                result = train_function(*arguments)
            except StopIteration:
                raise
            except BaseException as error:
                self._on_error(error)
                raise
            logs, self._state = result if self._is_jax else (result, ())
            self._after(*logs.pop(_KEY))
            self._state = ()
            return result

        model.train_function = tapped

    def stop(self) -> None:
        self._undo.close()

    def _replace(self, owner: object, name: str, function: Callable[..., Any]) -> None:
        if name in vars(owner):
            self._undo.callback(vars(owner).__setitem__, name, vars(owner)[name])
        else:
            self._undo.callback(vars(owner).pop, name, None)
        vars(owner)[name] = function
