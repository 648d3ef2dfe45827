"""Records each step of a PyTorch loop."""

import contextlib
import functools
import itertools
import math
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import TracebackType
from typing import Any
from unittest import mock

import numpy as np
import torch

from ..results import Run
from ..torch_models.wrappers import unwrap
from . import faults, statistics
from .job_log import JobLog, Options, Process, new_job_id, warn
from .schedule import SampleSchedule
from .torch_calls import Listener
from .torch_inspector import Inspector, WeightSample
from .torch_tracer import TorchTracer, is_fsdp_unit, local, to_numpy

# After a fault, the job's own passes are traced for so many steps, since the next is often near.
_STEPS_ON_ALERT = 8
# A model that cannot be replayed is checked module by module for so many steps, and then block by block.
_FIRST_STEPS = 100
_watch_numbers = itertools.count()


def _this_process() -> Process:
    """The ranks agree on an id through the store that they met by. That is no collective, so some need not watch."""
    distributed = torch.distributed
    if not distributed.is_available() or not distributed.is_initialized():
        return Process(new_job_id())
    key = f"mantissa/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{next(_watch_numbers)}"
    job = distributed.distributed_c10d._get_default_store().compare_set(key, "", new_job_id()).decode()
    return Process(job, distributed.get_rank(), distributed.get_world_size())


def _is_sharded(model: torch.nn.Module) -> bool:
    return any(map(is_fsdp_unit, model.modules())) or any(hasattr(x, "_local_tensor") for x in model.parameters())


def _telltales_among(weights: list[torch.Tensor]) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """Returns the weights whose whole gradient is checked in a job without a scaler, and those of which a column is.

    NaN reaches every earlier bias and norm, and whole rows of a matrix, so these tell of it at a fraction of the cost.
    What they miss shows at the next step. A float16 gradient can overflow by itself.
    """
    ordered = sorted(weights, key=torch.numel)
    allowed = max(1 << 16, sum(map(torch.numel, weights)) >> 10)
    totals = itertools.accumulate(map(torch.numel, ordered))
    whole = {x for x, total in zip(ordered, totals, strict=True) if total <= allowed or x.dtype == torch.float16}
    return list(whole), [x for x in weights if x not in whole and x.dim() > 1 and len(x) <= allowed >> 4][:1]


def _never_raising(method: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(method)
    def guarded(self: "Watch", *arguments: object) -> None:
        try:
            if not self._has_failed:
                method(self, *arguments)
        except Exception as error:
            self._fail(error)

    return torch.compiler.disable(guarded)  # type: ignore[no-any-return]


class Watch:
    """The context that mantissa.watch() returns."""

    def __init__(self, model: torch.nn.Module, optimizer: Any, scaler: Any, options: Options) -> None:
        self._log = JobLog(options)
        self._model, self._options = unwrap(model), options
        if type(optimizer).__name__ == "AcceleratedOptimizer":
            optimizer, scaler = optimizer.optimizer, scaler or optimizer.scaler
        self._optimizer = optimizer
        self._scaler = scaler if scaler is not None and scaler.is_enabled() else None
        self._exits = contextlib.ExitStack()
        # What a failure undoes at once. The optimizer's hooks stay until the end, as it may be looping over them.
        self._listening = self._exits.enter_context(contextlib.ExitStack())
        self._has_failed = False
        self._steps = self._faults_in_a_row = self._alert_until = 0

    @property
    def log(self) -> Path | None:
        """This rank's file, from the end of the first step."""
        return self._log.path

    @property
    def run(self) -> Run | None:
        """The run in the store, once the context has ended. It is None on other ranks than 0, and without a store."""
        return self._log.run

    def validation(self, loss: float, accuracy: float | None = None) -> None:
        """Records the result of a validation after the latest step."""
        self._log.validation(loss, accuracy)

    def notice(self, message: str) -> None:
        """Adds a remark to the run's events."""
        self._log.notice(message, is_warning=False)

    def __enter__(self) -> "Watch":
        self._start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._exits.close()
        if self._steps == 0 and error is None and not self._has_failed:
            warn("nothing was recorded, as the optimizer took no step.")
        self._log.end(error)

    def _fail(self, error: Exception) -> None:
        if not self._has_failed:
            self._has_failed = True
            self._listening.close()
            self._log.watching_stopped(error)

    @_never_raising
    def _start(self) -> None:
        self._process = _this_process()
        self._weights = [weight for group in self._optimizer.param_groups for weight in group["params"]]
        self._telltales = _telltales_among(self._weights)
        self._listener = Listener(self._model, self._weights, self._fail)
        self._listener.keeps_calls = self._options.get("replay", True) and not _is_sharded(self._model)
        self._listener.on_cleared_gradients = self._on_dropped_step
        self._inspector = Inspector(self._model, self._weights, self._listener, self._log)
        self._listener.start(self._listening)
        self._listening.callback(self._stop_tracing)
        self._exits.callback(self._optimizer.register_step_pre_hook(self._before_update).remove)
        self._exits.callback(self._optimizer.register_step_post_hook(self._after_update).remove)
        if self._scaler is not None:
            update = self._scaler.update

            def update_scale(*args: object, **kwargs: object) -> None:
                self._inspect()
                update(*args, **kwargs)
                self._end_step()

            self._exits.enter_context(mock.patch.object(self._scaler, "update", update_scale))
        self._schedule = SampleSchedule(self._options.get("every"))
        self._begin_step()

    def _stop_tracing(self) -> None:
        if self._listener.tracer is not None:
            self._listener.tracer.close()
        self._listener.tracer = None

    def _begin_step(self) -> None:
        self._stop_tracing()
        self._line: dict[str, Any] | None = None
        self._trace: TorchTracer | None = None
        self._figures: dict[str, statistics.Figures] = {}
        self._weight_samples: list[WeightSample] = []
        self._is_healthy, self._sample_seconds = True, 0.0
        keeps_failing = self._faults_in_a_row >= faults.MOST_IN_A_ROW
        self._is_sampled = self._schedule.is_due(self._steps + 1) and not keeps_failing
        is_thorough = self._is_sampled or self._steps < self._alert_until
        is_settled = self._steps >= _FIRST_STEPS and self._options.get("replay", True)
        self._listener.traces_only_blocks = is_settled and not is_thorough
        if (is_thorough or not self._listener.keeps_calls) and not keeps_failing:
            self._listener.tracer = TorchTracer(self._inspector.modules, self._is_sampled, checks_weights=is_thorough)
        self._started = time.perf_counter()

    @contextlib.contextmanager
    def _as_sampling_time(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._sample_seconds += time.perf_counter() - started

    @_never_raising
    def _before_update(self, *_: object) -> None:
        if self._listener.losses:  # With a closure, the backward pass is still to come.
            self._inspect()
        if self._is_sampled and self._is_healthy:
            with self._as_sampling_time():
                self._weight_samples = self._inspector.sample_weights(self._optimizer)

    @_never_raising
    def _after_update(self, *_: object) -> None:
        self._inspect()
        if self._weight_samples and self._line is not None:
            with self._as_sampling_time():
                updates = self._inspector.updates_since(self._weight_samples)
                self._line["lost_updates"] = statistics.add_updates(self._figures, updates)
        if self._scaler is None or self._found_inf() is None:
            self._end_step()

    @_never_raising
    def _on_dropped_step(self) -> None:
        """The loop has cleared the gradients without a step, as some do when the loss is not finite."""
        if all(math.isfinite(loss.item()) for loss in self._listener.losses):
            return self._listener.end_step()
        self._inspect(True)
        self._end_step()

    def _found_inf(self) -> list[torch.Tensor] | None:
        state = self._scaler._per_optimizer_states.get(id(self._optimizer)) if self._scaler is not None else None
        return list(state["found_inf_per_device"].values()) if state and state["found_inf_per_device"] else None

    def _telltale_extremes(self) -> list[torch.Tensor]:
        """Returns numbers that are not finite if some gradient is not."""
        small, large = ([local(x.grad) for x in weights if x.grad is not None] for weights in self._telltales)
        parts = [x.reshape(-1) for x in small] + [x.flatten(1)[:, 0] for x in large if x.dim() > 1 and x.numel()]
        if len({x.device for x in parts}) == 1 and self._inspector.weight_dtypes[""] != "float16":
            parts = [torch.cat(parts)]
        return [end for x in parts if x.numel() for end in torch.aminmax(x)]

    @_never_raising
    def _inspect(self, is_dropped: bool = False) -> None:
        """Looks at the step while the weights are still those that it used."""
        found_inf, losses = self._found_inf(), self._listener.losses
        if self._line is not None or (self._scaler is not None and found_inf is None and not losses):
            return
        values = to_numpy([*losses, *(found_inf or self._telltale_extremes())])
        checks = np.concatenate([[0.0], *values[len(losses) :]])
        scale = float(self._scaler.get_scale()) if self._scaler is not None else 1.0
        loss = float(sum(float(each[0]) for each in values[: len(losses)])) / scale if scale else math.nan
        is_skipped = is_dropped or (found_inf is not None and bool(checks.any()))
        self._is_healthy = not is_skipped and math.isfinite(loss) and bool(np.isfinite(checks).all())
        self._line = {
            "step": self._steps + 1,
            "loss": loss,
            "loss_scale": scale if self._scaler is not None else None,
            "learning_rate": float(self._optimizer.param_groups[0].get("lr") or 0),
            "skipped": is_skipped or None,
        }
        if not losses:
            self._log.notice("No call of backward() on a single number was seen, so the loss is recorded as 0.")
        if not self._listener.has_seen_call:
            self._log.notice(
                "No call of the model was seen, so its modules are not sampled. That happens if a compiled function "
                "calls it, or if its forward() is called directly."
            )
        is_diagnosed = not self._is_healthy and self._faults_in_a_row < faults.MOST_IN_A_ROW
        self._line["unexamined"] = (not self._is_healthy and not is_diagnosed) or None
        if self._is_sampled or is_diagnosed:
            self._look_inside(scale)
        if is_diagnosed:
            fault = self._inspector.fault(self._steps + 1, self._trace, loss, scale)
            self._line["fault"] = None if fault is None else fault.describe()

    def _look_inside(self, scale: float) -> None:
        # A model may communicate in ways that only a replay shows. That must be known before the first fault.
        tries_replay = self._steps == 0 and self._process.ranks > 1
        with self._as_sampling_time():
            self._trace = self._inspector.trace(self._is_sampled, self._is_healthy, tries_replay)
            if self._trace is not None and self._is_sampled:
                self._figures = self._inspector.figures(self._trace, scale, self._is_healthy)
                if self._is_healthy and self._options.get("float32"):
                    self._inspector.add_errors(self._figures)
        self._sample_seconds += self._listener.tracer.seconds if self._listener.tracer else 0

    @_never_raising
    def _end_step(self) -> None:
        if self._line is None:
            return
        if self._steps == 0:
            self._log.begin(self._process, self._header())
        self._steps += 1
        line = self._line | {"modules": list(self._figures.values()) or None}
        if self._scaler is not None and (scale := float(self._scaler.get_scale())) != line["loss_scale"]:
            line["next_loss_scale"] = scale
        self._faults_in_a_row = 0 if self._is_healthy else self._faults_in_a_row + 1
        if not self._is_healthy:
            self._alert_until = self._steps + _STEPS_ON_ALERT
        with self._as_sampling_time():
            self._log.write(line | {"ms": round(1000 * (time.perf_counter() - self._started), 3)})
        if self._is_sampled:
            self._schedule.record(self._sample_seconds, self._is_healthy)
        self._listener.end_step()
        self._begin_step()

    def _header(self) -> dict[str, Any]:
        call = next(iter(self._listener.calls), None)
        autocast = str(call.autocast).removeprefix("torch.") if call and call.autocast else None
        compute = autocast or ("float16" if self._scaler is not None and self._trace is None else "float32")
        inputs = torch.utils._pytree.tree_leaves((call.args, call.kwargs)) if call else []
        rows = next((len(x) for x in inputs if isinstance(x, torch.Tensor) and x.dim() > 0), 0)
        device = self._weights[0].device
        title = type(getattr(self._model, "_fsdp_wrapped_module", self._model)).__name__
        group, size = self._optimizer.param_groups[0], sum(weight.numel() for weight in self._weights)
        optimizer = f"{type(self._optimizer).__name__} at {float(group.get('initial_lr', group.get('lr')) or 0):g}"
        return {
            "title": title,
            "model": f"{title} with {size:,} trainable parameters, by {optimizer}",
            "framework": "pytorch",
            "policy": statistics.policy_of(self._trace, self._inspector.weight_dtypes[""], compute),
            "loss_scaling": "off" if self._scaler is None else "dynamic",
            "batch_size": rows * max(1, len(self._listener.losses)) * self._process.ranks or None,
            "seed": torch.initial_seed() % (1 << 53),
            "device": device.type,
            "machine": {
                "torch": str(torch.__version__),
                "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            },
        }
