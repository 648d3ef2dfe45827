"""Runs the mantissa program on exported models."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from cases import Tensors

BACKEND = os.environ.get("MANTISSA_TEST_BACKEND", "cpu")
Lines = list[dict[str, Any]]


class RefusedError(Exception):
    pass


@dataclass
class Mantissa:
    program: Path
    scratch: Path

    def text(self, *arguments: object) -> str:
        return self.on_host(*arguments, "--backend", BACKEND)

    def on_host(self, *arguments: object) -> str:
        command = [str(each) for each in (self.program, *arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode not in (0, 1):  # 1 is for a result that is not finite.
            raise RefusedError(f"exit status {done.returncode}: {done.stderr.strip()[-500:]}")
        return done.stdout

    def call(self, *arguments: object) -> Lines:
        return [json.loads(line) for line in self.text(*arguments, "--json").splitlines()]

    def one_batch(self, inputs: Tensors) -> tuple[object, ...]:
        """Returns the options that make these tensors the data."""
        path = self.scratch / "data.safetensors"
        save_file({name: value.clone().contiguous() for name, value in inputs.items()}, path)
        return "--data", path, "--batch-size", len(next(iter(inputs.values())))

    def predict(self, model: Path, inputs: Tensors, *options: object) -> Tensors:
        path = self.scratch / "predicted.npz"
        path.unlink(missing_ok=True)
        self.call("predict", model, *self.one_batch(inputs), *options, "--out", path)
        return {name: torch.from_numpy(value) for name, value in np.load(path).items()}

    def train(self, model: Path, inputs: Tensors, steps: int, *options: object) -> tuple[Lines, Tensors]:
        """Returns the lines that `train` prints, and the state_dict that it saves unless it fails."""
        saved = self.scratch / "trained.safetensors"
        saved.unlink(missing_ok=True)
        quiet = "--no-shuffle", "--no-twin", "--no-probes", "--no-backup", "--store", self.scratch / "runs.sqlite"
        length = "--steps", steps, "--validation-split", 0
        lines = self.call("train", model, *self.one_batch(inputs), *length, *quiet, *options, "--save", saved)
        return lines, load_file(saved) if saved.exists() else {}


def optimizer_option(name: str, **config: object) -> tuple[str, str]:
    return "--set", "training.optimizer=" + json.dumps({"class": name, "config": config})
