"""Records each step of a PyTorch loop."""

import collections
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
from .torch_replay import replay
from .torch_tracer import TorchTracer, describe, dtype_name, local, sample_of, to_numpy
from .tracer import Module

# After a fault, the job's own passes are traced for so many steps, since the next is often near.
_STEPS_ON_ALERT = 8
_MOST_FAULTS_IN_A_ROW = 20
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
    is_fsdp = any(
        kind.__module__.startswith("torch.distributed.fsdp") for x in model.modules() for kind in type(x).__mro__
    )
    return is_fsdp or any(hasattr(weight, "_local_tensor") for weight in model.parameters())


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
        self._has_failed = False
        self._steps = self._faults_in_a_row = self._alert_until = 0
        self._masks: set[faults.Mask] = set()
        self._probing: Module | None = None  # Where the last step's gradient overflowed, if it would fit unscaled.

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
        self._log.write(
            {"validation": {"loss": float(loss), "accuracy": None if accuracy is None else float(accuracy)}}
        )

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
            self._exits.close()
            self._log.notice(f"Watching has stopped, and the job goes on. {type(error).__name__}: {error}")

    @_never_raising
    def _start(self) -> None:
        self._process = _this_process()
        self._modules = describe(self._model)
        self._owners = {x: own for module, own in self._modules.items() for x in module.parameters(recurse=False)}
        self._weights = [weight for group in self._optimizer.param_groups for weight in group["params"]]
        sizes: collections.Counter[str] = collections.Counter()
        for weight in self._weights:
            sizes[dtype_name(weight)] += weight.numel()
        self._weight_dtypes = {own.path: dtype_name(weight) for weight, own in self._owners.items()}
        self._weight_dtypes[""] = sizes.most_common(1)[0][0]

        self._listener = Listener(self._model, self._weights, self._fail)
        self._listener.keeps_calls = self._options.get("replay", True) and not _is_sharded(self._model)
        self._listener.on_cleared_gradients = self._on_dropped_step
        self._listener.start(self._exits)
        self._exits.callback(self._stop_tracing)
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
        self._before: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = []
        self._is_healthy, self._sample_seconds = True, 0.0
        is_hopeless = self._faults_in_a_row >= _MOST_FAULTS_IN_A_ROW
        self._is_sampled = self._schedule.is_due(self._steps + 1) and not is_hopeless
        is_alert = self._steps < self._alert_until or not self._listener.keeps_calls
        if (self._is_sampled or is_alert) and not is_hopeless:
            self._listener.tracer = TorchTracer(self._modules, self._is_sampled, isolates=False)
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
        if not self._is_sampled or not self._is_healthy:
            return
        with self._as_sampling_time():
            groups = [group for group in self._optimizer.param_groups if group.get("lr") != 0]
            for weight in (
                x for group in groups for x in group["params"] if x.grad is not None and not x.grad.is_sparse
            ):
                if local(weight).numel() > 0 and weight in self._owners:
                    self._before.append((weight, sample_of(local(weight)), sample_of(local(weight.grad))))

    @_never_raising
    def _after_update(self, *_: object) -> None:
        self._inspect()
        if self._before and self._line is not None:
            with self._as_sampling_time():
                parts = to_numpy([x for weight, *samples in self._before for x in (*samples, sample_of(local(weight)))])
                updates = collections.defaultdict(list)
                for (weight, _before, _gradient), before, gradient, after in zip(
                    self._before, parts[::3], parts[1::3], parts[2::3], strict=True
                ):
                    updates[self._owners[weight].path].append(statistics.Update(before, after, gradient != 0))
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
        return list(state["found_inf_per_device"].values()) or None if state else None

    def _telltale_gradients(self) -> list[torch.Tensor]:
        """Returns a number that is not finite if some gradient is not. NaN reaches every earlier bias and norm, so a
        large model's small gradients tell of it at a fraction of the cost. What they miss shows at the next step."""
        gradients = sorted((local(x.grad) for x in self._weights if x.grad is not None), key=torch.numel)
        allowed = max(1 << 20, sum(map(torch.numel, gradients)) // 32)
        sizes = itertools.accumulate(map(torch.numel, gradients))
        chosen = [
            x
            for x, size in zip(gradients, sizes, strict=True)
            if x.numel() and (size <= allowed or x.dtype == torch.float16)
        ]
        return torch._foreach_norm(chosen, math.inf) if chosen else []

    @_never_raising
    def _inspect(self, is_dropped: bool = False) -> None:
        """Looks at the step while the weights are still those that it used."""
        found_inf, losses = self._found_inf(), self._listener.losses
        if self._line is not None or (self._scaler is not None and found_inf is None and not losses):
            return
        values = to_numpy([*losses, *(found_inf or self._telltale_gradients())])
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
        is_diagnosed = not self._is_healthy and self._faults_in_a_row < _MOST_FAULTS_IN_A_ROW
        self._line["unexamined"] = (not self._is_healthy and not is_diagnosed) or None
        if self._is_sampled or is_diagnosed:
            with self._as_sampling_time():
                self._trace = self._trace_of_step()
                if self._trace is not None and self._is_sampled:
                    self._sample(self._trace, scale)
        if is_diagnosed:
            self._sample_seconds = 0.0
            fault = self._diagnose(loss, scale) or self._fault_in_gradients()
            self._line["fault"] = None if fault is None else fault.describe()

    def _replay(self, only_first: bool = False, **how: Any) -> TorchTracer | None:
        calls = [call for call in self._listener.calls if call.has_gradient]
        if not self._listener.keeps_calls or not calls:
            return None
        try:
            return replay(self._model, self._modules, calls[:1] if only_first else calls, **how)
        except Exception as error:
            reason = str(error).partition("\n")[0]
            if how.get("in_float32"):
                self._log.notice(f"The model cannot be replayed in float32: {reason}")
            else:
                self._listener.keeps_calls = False
                self._log.notice(f"The model cannot be replayed, so its own passes are traced at every step: {reason}")
            return None

    def _trace_of_step(self) -> TorchTracer | None:
        live = self._listener.tracer
        # A model may communicate in ways that only a replay shows. That must be known before the first fault.
        if live is None or self._listener.is_compiled or (self._steps == 0 and self._process.ranks > 1):
            again = self._replay(only_first=self._is_healthy, takes_samples=self._is_sampled)
            if again is not None:
                return again
        if live is None:
            return None
        self._sample_seconds += live.seconds
        live.fetch()
        return live if live.forward else None

    def _sample(self, trace: TorchTracer, scale: float) -> None:
        self._figures = statistics.describe_modules(trace, self._weight_dtypes, scale, self._is_healthy)
        if not self._is_healthy:
            return
        self._masks |= faults.infinite_on_purpose(trace)
        if not self._options.get("float32"):
            return
        if not self._listener.keeps_calls:
            return self._log.notice("There are no local errors, as a sharded model or replay=False rules out a replay.")
        how = {"only_first": True, "takes_samples": True, "with_dropout": False}
        narrow, exact = self._replay(**how), self._replay(**how, in_float32=True)
        if narrow is not None and exact is not None:
            statistics.add_errors(self._figures, narrow, exact)

    def _diagnose(self, loss: float, scale: float) -> faults.Fault | None:
        probing, self._probing = self._probing, None
        found = self._trace and faults.first_fault(self._trace, loss, self._masks)
        if self._trace is None or not found:
            return None
        fault, tensor = found
        if tensor is None:  # The loss is at fault, unless the model's outputs were and the replay did not repeat that.
            outputs = [x for call in self._listener.calls if call.has_gradient for x in call.outputs.values()]
            return fault if all(local(x).isfinite().all() for x in outputs) else None
        if fault.source == "data":
            return fault
        if fault.in_pass == "forward":
            return self._fault_in_weights(fault) or self._with_replayed(
                fault, tensor, 1.0, backward=False, in_float32=True
            )
        from_loss = [x for call in self._listener.calls for x in call.gradients.values()]
        if scale != 1 and fault.module is not probing and all(local(x).isfinite().all() for x in from_loss):
            self._with_replayed(fault, tensor, scale, divisor=scale)
        fits = (
            fault.module is probing
            if fault.replayed is None
            else fault.replayed / scale <= torch.finfo(torch.float16).max
        )
        self._probing = fault.module if fits else None
        return fault

    def _with_replayed(self, fault: faults.Fault, tensor: Any, scale: float, **how: Any) -> faults.Fault:
        again = self._replay(**how)
        if again is not None and self._trace is not None:
            largest = faults.largest_in_replay(tensor, self._trace, again, fault.in_pass)
            fault.replayed = None if largest is None else largest * scale
        return fault

    def _fault_in_weights(self, fault: faults.Fault) -> faults.Fault | None:
        for module in (module for module, own in self._modules.items() if own is fault.module):
            for name, weight in module.named_parameters(recurse=False):
                if not local(weight).isfinite().all():
                    is_nan = bool(local(weight).isnan().any())
                    return faults.Fault(
                        "weights", "forward", fault.module, f"its {name}", dtype_name(weight), is_nan, fault.order
                    )
        return None

    def _fault_in_gradients(self) -> faults.Fault | None:
        """What is left to go by when no trace shows the fault. If all are NaN, clipping may have spread it."""
        gradients = [(own, local(x.grad)) for x, own in self._owners.items() if x.grad is not None]
        spoilt = [(own, x) for own, x in gradients if not x.isfinite().all()]
        if not spoilt or len(spoilt) == len(gradients):
            return None
        own, gradient = spoilt[-1]
        is_nan = bool(gradient.isnan().any())
        return faults.Fault("gradients", "backward", own, "its gradients", dtype_name(gradient), is_nan)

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
        if self._is_healthy:
            self._probing = None
        else:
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
        device, title = (
            self._weights[0].device,
            type(getattr(self._model, "_fsdp_wrapped_module", self._model)).__name__,
        )
        group, size = self._optimizer.param_groups[0], sum(weight.numel() for weight in self._weights)
        optimizer = f"{type(self._optimizer).__name__} at {float(group.get('initial_lr', group.get('lr')) or 0):g}"
        return {
            "title": title,
            "model": f"{title} with {size:,} trainable parameters, by {optimizer}",
            "framework": "pytorch",
            "policy": statistics.policy_of(self._trace, self._weight_dtypes[""], compute),
            "loss_scaling": "off" if self._scaler is None else "dynamic",
            "batch_size": rows * max(1, len(self._listener.losses)) * self._process.ranks or None,
            "seed": torch.initial_seed() % (1 << 53),
            "device": device.type,
            "machine": {
                "torch": str(torch.__version__),
                "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            },
        }
