"""Decides which steps of a job are sampled."""

import time

_SHARE_OF_TIME = 0.006
_FREE_SECONDS = 0.1  # So that a job of a few seconds has samples too.


def _is_on_grid(step: int) -> bool:
    """Steps 8, 12, 16, 24 … 128, then every 64th, and from step 4,096 on, 32 for each doubling of the step."""
    power = 1 << (step.bit_length() - 1)
    return step >= 8 and step % max(min(power // 2, 64), power // 32) == 0


class SampleSchedule:
    """The first step is sampled, and then those on a grid that all ranks share, as far as their cost allows."""

    def __init__(self, every: int | None) -> None:
        self._every = every
        self._started = time.perf_counter()
        self._spent = self._last_cost = 0.0
        self._needs_healthy_sample = True

    def is_due(self, step: int) -> bool:
        if self._every is not None:
            return self._needs_healthy_sample or step % self._every == 0
        allowed = max(_SHARE_OF_TIME * (time.perf_counter() - self._started), _FREE_SECONDS)
        return self._needs_healthy_sample or (_is_on_grid(step) and self._spent + self._last_cost <= allowed)

    def record(self, seconds: float, was_healthy: bool) -> None:
        """A step that was skipped says little about ranges, so the next is sampled too."""
        self._spent += seconds
        self._last_cost = seconds
        self._needs_healthy_sample = not was_healthy
