"""Watches Keras's `fit()`."""

import collections
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras

from ..results import Run
from . import faults, statistics
from .job_log import JobLog, Options, Process, new_job_id
from .keras_replay import KerasTracer, describe, owners_of_variables, replay, rewinder, sample_of, to_numpy
from .keras_steps import StepTap
from .schedule import SampleSchedule

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _is_distributed(model: keras.Model) -> bool:
    replicas = getattr(getattr(model, "distribute_strategy", None), "num_replicas_in_sync", 1)
    has_processes = keras.backend.backend() == "jax" and sys.modules["jax"].process_count() > 1
    return replicas > 1 or has_processes or getattr(model, "ddp_model", None) is not None


class KerasCallback(keras.callbacks.Callback):  # type: ignore[misc]
    """Records each call of `fit()` as a run. It takes the keyword arguments of mantissa.watch()."""

    def __init__(self, **options: "Unpack[Options]") -> None:
        super().__init__()
        self._options = options
        self._log = JobLog(options)
        self._tap: StepTap | None = None
        self._values: dict[int, Any] = {}  # Those of the variables before the latest sampled step.

    @property
    def log(self) -> Path | None:
        return self._log.path

    @property
    def run(self) -> Run | None:
        return self._log.run

    def on_train_begin(self, logs: object = None) -> None:
        self._end(KeyboardInterrupt())  # Keras tells no callback of an exception in another callback.
        self._log, self._has_failed = JobLog(self._options), False
        self._guarded(self._start)()

    def on_epoch_end(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        if logs and "val_loss" in logs:
            names = [x for x in logs if x.startswith("val_") and "acc" in x and "top_k" not in x]
            self._log.validation(logs["val_loss"], logs[names[0]] if names else None)

    def on_train_end(self, logs: object = None) -> None:
        self._end(None)

    def _end(self, error: BaseException | None) -> None:
        tap, self._tap = self._tap, None
        if tap is not None:
            tap.stop()
            self._values = {}
            self._log.end(error)

    def _guarded(self, method: Callable[..., None]) -> Callable[..., None]:
        def guarded(*arguments: object) -> None:
            try:
                if not self._has_failed:
                    method(*arguments)
            except Exception as error:
                self._has_failed = True
                self._log.watching_stopped(error)

        return guarded

    def _start(self) -> None:
        self._watched = model = self.model
        self._modules = describe(model)
        self._scaler = model.optimizer if isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer) else None
        self._optimizer = getattr(self._scaler, "inner_optimizer", model.optimizer)
        self._schedule = SampleSchedule(self._options.get("every"))
        self._steps = self._faults_in_a_row = 0
        self._masks: set[faults.Mask] = set()

        self._may_replay = self._options.get("replay", True)
        if self._may_replay and (_is_distributed(model) or model.steps_per_execution > 1):
            self._may_replay = False
            self._log.notice(
                "Layers are not sampled in a job of several processes or replicas, or with steps_per_execution, where "
                "each execution is recorded as one step."
            )
        self._tap = StepTap(model, self._guarded(self._before_step), self._guarded(self._after_step), self._end)
        self._value_of = self._tap.value_of
        self._tap.start()

    def _scale(self) -> float:
        if self._scaler is None:
            return float(self._optimizer.loss_scale_factor or 1)
        return float(self._value_of(self._scaler.dynamic_scale) if self._scaler.built else self._scaler.initial_scale)

    def _learning_rate(self) -> float:
        rate = self._optimizer._learning_rate
        if isinstance(rate, keras.Variable):
            return float(self._value_of(rate))
        return float(rate(self._value_of(self._optimizer._iterations)))

    def _before_step(self) -> None:
        model, self._started = self._watched, time.perf_counter()
        if self._steps == 0:
            self._seeds = [each.state for layer in model._flatten_layers() for each in layer._seed_generators]
            self._next_scale = self._scale()
        keeps_failing = self._faults_in_a_row >= faults.MOST_IN_A_ROW
        self._is_sampled = (
            self._may_replay and model.built and self._schedule.is_due(self._steps + 1) and not keeps_failing
        )
        if self._is_sampled:
            self._values = self._current_values()
        self._seed_values = {id(x): to_numpy(self._value_of(x)).copy() for x in self._seeds if self._may_replay}
        self._rewind = rewinder(model)
        self._rate = self._learning_rate()
        self._sample_seconds = time.perf_counter() - self._started

    def _current_values(self) -> dict[int, Any]:
        """They are copied to the host, since the step overwrites them."""
        variables = [*self._watched.variables, *self._watched.metrics_variables]
        return {id(x): to_numpy(self._value_of(x)).copy() for x in variables}

    def _after_step(self, loss: Any, batch: Any) -> None:
        loss, scale, self._next_scale = float(to_numpy(loss)), self._next_scale, self._scale()
        is_skipped = self._next_scale < scale or (self._scaler is not None and math.isinf(scale))
        is_healthy = math.isfinite(loss) and not is_skipped
        started = time.perf_counter()
        line = {"step": self._steps + 1, "loss": loss, "learning_rate": self._rate, "skipped": is_skipped or None}
        line |= {"loss_scale": scale, "next_loss_scale": None if self._next_scale == scale else self._next_scale}
        line["ms"] = round(1000 * (started - self._started), 3)
        if self._steps == 0:
            self._log.begin(Process(new_job_id()), self._header(batch))
        is_diagnosed = not is_healthy and self._faults_in_a_row < (faults.MOST_IN_A_ROW if is_skipped else 1)
        line["unexamined"] = (not is_healthy and not is_diagnosed) or None
        try:
            if self._may_replay and (self._is_sampled or is_diagnosed):
                line |= self._look_inside(batch, loss, scale, is_skipped)
        except Exception as error:
            self._may_replay = False
            reason = str(error).strip().partition("\n")[0]
            self._log.notice(f"The model cannot be replayed, so its layers are not sampled: {reason}")
        self._log.write(line)
        self._steps += 1
        self._faults_in_a_row = 0 if is_healthy else self._faults_in_a_row + 1
        if self._is_sampled:
            self._schedule.record(self._sample_seconds + time.perf_counter() - started, is_healthy)

    def _look_inside(self, batch: Any, loss: float, scale: float, is_skipped: bool) -> dict[str, Any]:
        """A skip leaves the weights as the step found them. A step that was applied has only the last sample's."""
        values = (self._current_values() if is_skipped and not self._is_sampled else self._values) | self._seed_values

        def again(scale: float, **how: bool) -> KerasTracer:
            return replay(self._watched, self._modules, batch, values, self._rewind, scale, **how)[0]

        trace, replayed_loss = replay(self._watched, self._modules, batch, values, self._rewind, scale)
        is_healthy = math.isfinite(loss) and not is_skipped
        fields: dict[str, Any] = {}
        if self._is_sampled:
            figures = statistics.describe_modules(trace, self._weight_dtypes(), scale, is_healthy)
            if is_healthy:
                self._masks |= faults.infinite_on_purpose(trace)
                fields["lost_updates"] = statistics.add_updates(figures, self._updates(trace))
                if self._options.get("float32"):
                    narrow, exact = (again(scale, in_float32=x, with_dropout=False) for x in (False, True))
                    statistics.add_errors(figures, narrow, exact)
            fields["modules"] = list(figures.values())
        is_repeated = math.isfinite(loss) == math.isfinite(replayed_loss)
        if not is_healthy and is_repeated and (found := faults.first_fault(trace, loss, self._masks)):
            fault, tensor = found
            if tensor is not None and fault.source == "module" and fault.in_pass == "forward":
                fault.replayed = faults.largest_in_replay(tensor, trace, again(1.0, in_float32=True), "forward")
            elif tensor is not None and fault.source == "module" and scale != 1:
                largest = faults.largest_in_replay(tensor, trace, again(1.0), "backward")
                fault.replayed = None if largest is None else largest * scale
            fields["fault"] = fault.describe()
        return fields

    def _weight_dtypes(self) -> dict[str, str]:
        owners = owners_of_variables(self._watched, self._modules)
        dtypes = {owners[id(x)].path: x.dtype for x in self._watched.trainable_variables if id(x) in owners}
        return dtypes | {"": self._usual_policy().variable_dtype}

    def _updates(self, trace: KerasTracer) -> dict[str, list[statistics.Update]]:
        owners = owners_of_variables(self._watched, self._modules)
        gradients = {(x.module, x.name): x.sample for x in trace.backward if x.norm is not None}
        updates = collections.defaultdict(list)
        is_update = self._rate != 0 and not self._optimizer.gradient_accumulation_steps
        for variable in self._watched.trainable_variables if is_update else []:
            module = owners.get(id(variable))
            gradient = gradients.get((module, f"the gradient of its {variable.name}"))
            before, after = sample_of(self._values[id(variable)]), sample_of(to_numpy(self._value_of(variable)))
            if module is not None and gradient is not None and gradient.shape == before.shape:
                updates[module.path].append(statistics.Update(before, after, gradient != 0))
        return updates

    def _usual_policy(self) -> keras.DTypePolicy:
        """Returns the narrow policy that has the most weights, if any is narrow."""
        sizes: collections.Counter[str] = collections.Counter()
        for layer in self._watched._flatten_layers():
            if layer.compute_dtype in ("float16", "bfloat16"):
                name = (
                    layer.compute_dtype
                    if layer.variable_dtype == layer.compute_dtype
                    else f"mixed_{layer.compute_dtype}"
                )
                sizes[name] += sum(math.prod(x.shape) for x in layer._trainable_variables)
        return keras.DTypePolicy(sizes.most_common(1)[0][0] if sizes else "float32")

    def _header(self, batch: Any) -> dict[str, Any]:
        model, params = self._watched, self.params or {}
        steps = math.ceil((params.get("steps") or 0) / model.steps_per_execution) * (params.get("epochs") or 0)
        scaling = "dynamic" if self._scaler is not None else "fixed" if self._optimizer.loss_scale_factor else "off"
        size = sum(math.prod(x.shape) for x in model.trainable_variables)
        optimizer = f"{type(self._optimizer).__name__} at {self._rate:g}"
        first = next(x for x in keras.tree.flatten(batch) if x is not None)
        return {
            "title": model.name,
            "model": f"{size:,} trainable parameters in {len(self._modules)} layers, by {optimizer}",
            "framework": "keras",
            "policy": self._usual_policy().name,
            "loss_scaling": scaling,
            "steps": steps or None,
            "batch_size": int(first.shape[0]) if len(first.shape) else None,
            "device": keras.backend.backend(),
            "machine": {"keras": keras.__version__},
        }
