"""Appends a job's steps to a file of JSON Lines, and has the program follow that file into the store."""

import contextlib
import json
import math
import os
import platform
import secrets
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypedDict

from .. import program
from ..errors import MantissaError, MantissaWarning
from ..results import Run

_VERSION = 1
_SECONDS_FOR_FOLLOWER = 20


class Options(TypedDict, total=False):
    """The keyword arguments that watch() and the callbacks share."""

    name: str  # The run's name. Default: its policy's.
    log: str | os.PathLike[str]  # The file to append to. Default: a new one in ./mantissa-logs.
    store: str | os.PathLike[str] | bool  # False writes the log alone.
    steps: int  # The job's length, for the forecast.
    every: int  # The steps between samples. Default: as many as keep their cost under 1% of the time.
    float32: bool  # Whether each sample is also replayed in float32, for its local error.
    replay: bool  # False never runs the model again, and checks every module at every step instead.


def check_options(options: Options) -> None:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"Unknown argument {unknown.pop()!r}. The others are {', '.join(Options.__annotations__)}.")
    for name in ("steps", "every"):
        if not isinstance(value := options.get(name, 1), int) or value < 1:
            raise ValueError(f"{name} is {value!r}, but must be a whole number from 1.")


@dataclass(frozen=True)
class Process:
    """This process's place in its job."""

    job: str
    rank: int = 0
    ranks: int = 1


def new_job_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


def warn(message: str) -> None:
    try:
        warnings.warn_explicit(message, MantissaWarning, "mantissa", 0)  # No line of the user's is at fault.
    except MantissaWarning:  # Under `python -W error`.
        print(f"mantissa: {message}", file=sys.stderr)


def _with_plain_numbers(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, dict):
        return {key: _with_plain_numbers(member) for key, member in value.items() if member is not None}
    return [_with_plain_numbers(item) for item in value] if isinstance(value, list) else value


class JobLog:
    """Nothing here raises for a full disk or a missing program."""

    def __init__(self, options: Options) -> None:
        check_options(options)
        self.path: Path | None = None
        self.run: Run | None = None  # On rank 0, once the job has ended and is in the store.
        self._options = options
        store = options.get("store", True)
        self._store = None if isinstance(store, bool) else Path(store).absolute()
        self._file: IO[bytes] | None = None
        self._follower: subprocess.Popen[str] | None = None
        self._notices: list[str] = []
        self._exits = contextlib.ExitStack()

    def begin(self, process: Process, header: Mapping[str, Any]) -> None:
        path = Path(self._options.get("log") or f"mantissa-logs/{process.job}.jsonl").absolute()
        self.path = path.with_suffix(f".rank{process.rank}{path.suffix}") if process.rank > 0 else path
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._open(self.path)
        except OSError as error:
            return warn(f"the job is not recorded, as {self.path} cannot be written: {error.strerror or error}.")
        machine = {"python": platform.python_version(), **header["machine"]}
        given = {"name": self._options.get("name"), "steps": self._options.get("steps", header.get("steps"))}
        self.write({"mantissa_log": _VERSION, **vars(process), **header, **given, "machine": machine})
        for message in self._notices:
            self.write({"notice": message})
        if self._file is not None and process.rank == 0 and self._options.get("store") is not False:
            self._follow(process.job)

    def _open(self, path: Path) -> None:
        start = b""
        if path.is_file():
            with path.open("rb") as earlier:
                start = earlier.read(64)
        if not b'{"mantissa_log"'.startswith(start[:15]):
            raise OSError("it is a file of another kind")
        self._file = path.open("ab")
        self._file.write(b"\n" if start else b"")  # An earlier job may have been killed in mid-line.

    def _follow(self, job: str) -> None:
        options = program.options({"follow": True, "pid": os.getpid(), "job": job, "store": self._store, "json": True})
        try:
            self._output = self._exits.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))  # noqa: SIM115
            self._follower = program.start("watch", self.path, *options, stdout=self._output, stderr=subprocess.STDOUT)
        except (MantissaError, OSError) as error:
            self._warn_of_store(str(error))

    def _warn_of_store(self, reason: str) -> None:
        warn(f"the job is not in the store. {reason} `mantissa watch {self.path}` reads its log in later.")

    def write(self, line: dict[str, Any]) -> None:
        if self._file is None:
            return
        try:
            self._file.write(json.dumps(_with_plain_numbers(line), separators=(",", ":")).encode() + b"\n")
            self._file.flush()
        except OSError as error:
            warn(f"the rest of the job is not recorded, as {self.path} cannot be written: {error.strerror}.")
            self._close()
            if self._follower is not None:
                self._follower.terminate()  # It stores what it has read, and ends.

    def validation(self, loss: float, accuracy: float | None) -> None:
        self.write({"validation": {"loss": float(loss), "accuracy": None if accuracy is None else float(accuracy)}})

    def notice(self, message: str, is_warning: bool = True) -> None:
        """Adds a sentence to the run's events, the first time that it is given."""
        if message not in self._notices:
            self._notices.append(message)
            self.write({"notice": message})
            if is_warning:
                warn(message)

    def watching_stopped(self, error: Exception) -> None:
        self.notice(f"Watching has stopped, and the job goes on. {type(error).__name__}: {error}")

    def end(self, error: BaseException | None = None) -> None:
        is_stop = isinstance(error, KeyboardInterrupt | SystemExit)
        status = "finished" if error is None else "stopped" if is_stop else "failed"
        reason = f"{type(error).__name__}: {error}".partition("\n")[0] if status == "failed" else None
        self.write({"end": status, "reason": reason})
        self._close()
        follower, self._follower = self._follower, None
        with self._exits, contextlib.suppress(subprocess.TimeoutExpired):
            if follower is not None:
                has_failed = follower.wait(_SECONDS_FOR_FOLLOWER) != 0
                self._output.seek(0)
                lines = self._output.read().splitlines() or [""]
                if has_failed or not lines[-1].startswith("{"):
                    return self._warn_of_store(lines[0].removeprefix("mantissa: "))
                self.run = Run(program.parse_line(lines[-1]), self._store)

    def _close(self) -> None:
        file, self._file = self._file, None
        with contextlib.suppress(OSError):
            if file is not None:
                file.close()
