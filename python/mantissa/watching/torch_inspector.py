"""Looks inside one step of a PyTorch job: for its modules' figures, and for the cause of a fault."""

import collections
from collections.abc import Sequence
from typing import Any

import torch

from . import faults, statistics
from .job_log import JobLog
from .torch_calls import Listener
from .torch_replay import replay
from .torch_tracer import TorchTracer, describe, dtype_name, local, sample_of, to_numpy
from .tracer import Module, Observation

# A weight, and samples of it and of its gradient before an update.
WeightSample = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


class Inspector:
    """Call it while the weights are still those that the step used."""

    def __init__(
        self, model: torch.nn.Module, weights: Sequence[torch.Tensor], listener: Listener, log: JobLog
    ) -> None:
        self.modules = describe(model)
        self._model, self._listener, self._log = model, listener, log
        self._owners = {x: own for module, own in self.modules.items() for x in module.parameters(recurse=False)}
        sizes: collections.Counter[str] = collections.Counter()
        for weight in weights:
            sizes[dtype_name(weight)] += weight.numel()
        self.weight_dtypes = {own.path: dtype_name(weight) for weight, own in self._owners.items()}
        self.weight_dtypes[""] = sizes.most_common(1)[0][0]
        self._masks: set[faults.Mask] = set()
        # The last step whose gradient overflowed but would have fitted unscaled, and the module in which it did.
        self._probing: tuple[int, Module] | None = None

    def trace(self, is_sampled: bool, is_healthy: bool, prefers_replay: bool) -> TorchTracer | None:
        """Returns the trace of the step's own passes, or else of a replay."""
        live = self._listener.tracer
        if live is None or self._listener.is_compiled or prefers_replay:
            again = self._replay(only_first=is_healthy, takes_samples=is_sampled)
            if again is not None or live is None:
                return again
        live.fetch()
        return live if live.forward else None

    def _replay(self, only_first: bool = False, **how: Any) -> TorchTracer | None:
        calls = [call for call in self._listener.calls if call.has_gradient]
        if not self._listener.keeps_calls or not calls:
            return None
        try:
            return replay(self._model, self.modules, calls[:1] if only_first else calls, **how)
        except Exception as error:
            reason = str(error).partition("\n")[0]
            if how.get("in_float32"):
                self._log.notice(f"The model cannot be replayed in float32: {reason}")
            else:
                self._listener.keeps_calls = False
                self._log.notice(f"The model cannot be replayed, so its own passes are checked at every step: {reason}")
            return None

    def figures(self, trace: TorchTracer, scale: float, is_healthy: bool) -> dict[str, statistics.Figures]:
        if is_healthy:
            self._masks |= faults.infinite_on_purpose(trace)
        return statistics.describe_modules(trace, self.weight_dtypes, scale, is_healthy)

    def add_errors(self, figures: dict[str, statistics.Figures]) -> None:
        if not self._listener.keeps_calls:
            return self._log.notice("There are no local errors, as a sharded model or replay=False rules out a replay.")
        how = {"only_first": True, "takes_samples": True, "with_dropout": False}
        narrow, exact = self._replay(**how), self._replay(**how, in_float32=True)
        if narrow is not None and exact is not None:
            statistics.add_errors(figures, narrow, exact)

    def sample_weights(self, optimizer: torch.optim.Optimizer) -> list[WeightSample]:
        weights = [x for group in optimizer.param_groups if group.get("lr") != 0 for x in group["params"]]
        return [
            (x, sample_of(local(x)), sample_of(local(x.grad)))
            for x in weights
            if x in self._owners and x.grad is not None and not x.grad.is_sparse and local(x).numel() > 0
        ]

    def updates_since(self, samples: Sequence[WeightSample]) -> dict[str, list[statistics.Update]]:
        arrays = iter(to_numpy([x for weight, *earlier in samples for x in (*earlier, sample_of(local(weight)))]))
        updates = collections.defaultdict(list)
        for weight, _, _ in samples:
            before, gradient, after = next(arrays), next(arrays), next(arrays)
            updates[self._owners[weight].path].append(statistics.Update(before, after, gradient != 0))
        return updates

    def fault(self, step: int, trace: TorchTracer | None, loss: float, scale: float) -> faults.Fault | None:
        found = None if trace is None else faults.first_fault(trace, loss, self._masks)
        if trace is None or found is None:
            return self._fault_in_gradients()
        fault, tensor = found
        if tensor is None:  # The loss is at fault, unless the model's outputs were and the replay did not repeat that.
            outputs = [x for call in self._listener.calls if call.has_gradient for x in call.outputs.values()]
            return fault if all(local(x).isfinite().all() for x in outputs) else None
        if fault.in_pass == "backward":
            self._replay_unscaled(step, fault, tensor, trace, scale)
        elif in_weights := self._fault_in_weights(fault):
            return in_weights
        elif fault.source == "module" and (exact := self._replay(backward=False, in_float32=True)):
            fault.replayed = faults.largest_in_replay(tensor, trace, exact, "forward")
        return fault

    def _replay_unscaled(
        self, step: int, fault: faults.Fault, tensor: Observation, trace: TorchTracer, scale: float
    ) -> None:
        """A scale that is finding its ceiling skips several steps in a row. Only the first needs this replay."""
        from_loss = [x for call in self._listener.calls for x in call.gradients.values()]
        if self._probing == (step - 1, fault.module):
            self._probing = step, fault.module
        elif scale != 1 and all(local(x).isfinite().all() for x in from_loss):
            again = self._replay(divisor=scale)
            if (
                again is not None
                and (largest := faults.largest_in_replay(tensor, trace, again, "backward")) is not None
            ):
                fault.replayed = largest * scale
                self._probing = (step, fault.module) if largest <= torch.finfo(torch.float16).max else None

    def _fault_in_weights(self, fault: faults.Fault) -> faults.Fault | None:
        for module in (module for module, own in self.modules.items() if own is fault.module):
            for name, weight in module.named_parameters(recurse=False):
                if not local(weight).isfinite().all():
                    is_nan, dtype = bool(local(weight).isnan().any()), dtype_name(weight)
                    return faults.Fault("weights", "forward", fault.module, f"its {name}", dtype, is_nan, fault.order)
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
