"""Finds the `mantissa` program, runs it, and reads its JSON Lines."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .errors import MantissaError, ProgramNotFoundError

Line = dict[str, Any]

_BUNDLED = Path(__file__).parent / "installation" / "bin" / "mantissa"
_SECONDS_TO_STOP = 30
_TEXT_FIELDS = {"input", "layer", "name", "note", "text", "title", "variant"}


def find() -> Path:
    """Returns the program that MANTISSA names, or else the one from the wheel, or else an installed one."""
    if named := os.environ.get("MANTISSA"):
        if found := shutil.which(named):
            return Path(found)
        raise ProgramNotFoundError(f"MANTISSA is {named}, which is not a program.")
    if _BUNDLED.exists():
        return _BUNDLED
    for folder in os.get_exec_path():
        if (found := shutil.which("mantissa", path=folder)) and not _is_python_script(found):
            return Path(found)
    raise ProgramNotFoundError(
        "This copy of the package has no mantissa program. Install the wheel that scripts/package builds, or set "
        "MANTISSA to the program's path."
    )


def _is_python_script(path: str) -> bool:
    """The `mantissa` command that pip installs only leads back here."""
    with open(path, "rb") as file:
        return b"mantissa.__main__" in file.read(4096)


def environment() -> dict[str, str]:
    return {"MANTISSA_PYTHON": sys.executable, **os.environ}


def options(values: Mapping[str, object]) -> list[str]:
    """Turns {"batch_size": 8, "no_twin": True, "seed": None} into ["--batch-size=8", "--no-twin"]."""
    flags = {"--" + name.replace("_", "-"): x for name, x in values.items() if x is not None and x is not False}
    return [flag if value is True else f"{flag}={value}" for flag, value in flags.items()]


def start(*arguments: object, **popen: Any) -> subprocess.Popen[str]:
    """The program gets a session of its own, so that it is signalled once, and only by us."""
    command = [str(each) for each in (find(), *arguments)]
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, encoding="utf-8", env=environment(), start_new_session=True, **popen
    )


def parse_line(text: str) -> Line:
    """Reads one line of the program's JSON, in which numbers that are not finite are strings."""

    def with_numbers(members: Line) -> Line:
        numbers = [key for key, value in members.items() if value in ("nan", "inf", "-inf") and key not in _TEXT_FIELDS]
        return members | {key: float(members[key]) for key in numbers}

    line: Line = json.loads(text, object_hook=with_numbers)
    return line


def run(*arguments: object, on_line: Callable[[Line], None] | None = None, as_json: bool = True) -> list[Line]:
    """Runs a command, and returns its lines. A run that fails is a result, but a refusal raises MantissaError.

    The last line of a result also has `notices`, which are what the program said on standard error.
    Ctrl+C stops the program as it would in a terminal, so that a run can be resumed, and is then raised again.
    """
    lines = []
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as errors:
        with start(*arguments, *(["--json"] if as_json else []), stdout=subprocess.PIPE, stderr=errors) as process:
            try:
                for text in process.stdout or []:
                    if not as_json:
                        continue
                    lines.append(parse_line(text))
                    if on_line is not None:
                        on_line(lines[-1])
                process.wait()
            except BaseException:
                _stop(process)
                raise
        errors.seek(0)
        messages = [message.removeprefix("mantissa: ") for message in errors.read().splitlines()]
    if lines and isinstance(lines[-1].get("error"), str):
        raise MantissaError(lines[-1]["error"])
    is_result = bool(lines) and "status" in lines[-1]
    if is_result and messages:
        lines[-1]["notices"] = messages
    if process.returncode not in (0, 3) and not (is_result and process.returncode == 1):
        ending = f"was killed by signal {-process.returncode}" if process.returncode < 0 else "failed"
        raise MantissaError("\n".join(messages) or f"mantissa {arguments[0]} {ending}.")
    return lines


def _stop(process: subprocess.Popen[str]) -> None:
    process.send_signal(signal.SIGINT)
    try:
        process.communicate(timeout=_SECONDS_TO_STOP)
    finally:
        process.kill()
