"""Puts the program into the wheel.

scripts/package names a ready installation in MANTISSA_INSTALLATION. Otherwise, as when pip installs from a git URL, the
program is built here if its libraries are installed. If they are not, or with MANTISSA_PURE=1, the wheel is pure
Python, which is enough to watch a job.
"""

import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ProgramHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        installation = os.environ.get("MANTISSA_INSTALLATION")
        system = "manylinux_" + platform.libc_ver()[1].replace(".", "_") if installation else "linux"
        if not installation and version != "editable" and not os.environ.get("MANTISSA_PURE"):
            installation = self._build(Path(self._scratch.name))
        if installation:
            shutil.rmtree(Path(installation, "share/mantissa/python"))  # A second copy of this package.
            build_data["force_include"][installation] = "mantissa/installation"
            build_data.update(pure_python=False, tag=f"py3-none-{system}_{platform.machine()}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()

    def _build(self, folder: Path) -> str | None:
        build, prefix = str(folder / "build"), str(folder / "installation")
        configure = ["cmake", "-S", self.root, "--preset", "release", "-B", build]
        if not shutil.which("cmake") or subprocess.run(configure, check=False).returncode != 0:
            self.app.display_warning("The program is left out, since this machine lacks what scripts/setup installs.")
            return None
        subprocess.run(["cmake", "--build", build, "--target", "mantissa", "-j", str(os.cpu_count())], check=True)
        subprocess.run(["cmake", "--install", build, "--prefix", prefix, "--strip"], check=True)
        return prefix
