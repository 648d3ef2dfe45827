"""Watches the `Trainer` of Hugging Face's `transformers`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import transformers

from ..results import Run
from .job_log import Options, check_options
from .torch_watch import Watch

if TYPE_CHECKING:
    from typing_extensions import Unpack


class TrainerCallback(transformers.TrainerCallback):  # type: ignore[misc]
    """Records each call of `Trainer.train()` as a run. It takes the keyword arguments of mantissa.watch()."""

    def __init__(self, **options: "Unpack[Options]") -> None:
        check_options(options)  # A wrong argument is refused now, and not once the job has begun.
        self._options = options
        self._watch: Watch | None = None
        self._is_watching = False

    @property
    def log(self) -> Path | None:
        return self._watch.log if self._watch else None

    @property
    def run(self) -> Run | None:
        return self._watch.run if self._watch else None

    def on_train_begin(self, args: object, state: Any, control: object, **given: Any) -> None:
        # Trainer tells no callback of an exception, so an earlier call may still be watched.
        self._end(KeyboardInterrupt())
        options: Options = {"steps": max(1, state.max_steps - state.global_step), **self._options}
        self._watch = Watch(given["model"], given["optimizer"], None, options).__enter__()
        self._is_watching = True
        if state.global_step > 0:
            self._watch.notice(f"The job was resumed: step 1 here is its step {state.global_step + 1}.")

    def on_evaluate(self, args: object, state: object, control: object, metrics: dict[str, float], **_: object) -> None:
        if self._watch is not None and "eval_loss" in metrics:
            self._watch.validation(metrics["eval_loss"], metrics.get("eval_accuracy"))

    def on_train_end(self, args: object, state: object, control: object, **_: object) -> None:
        self._end(None)

    def _end(self, error: BaseException | None) -> None:
        if self._watch is not None and self._is_watching:
            self._is_watching = False
            self._watch.__exit__(None, error, None)
