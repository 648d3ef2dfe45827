"""What real Keras reached on a learnable draw, and the label that follows. Reading one needs no Keras.

A draw on disk is NAME.json, with NAME.keras and NAME.npz for Mantissa unless it was passed over.
"""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

TRAINING_ROWS, VALIDATION_ROWS, BATCH, STEPS = 1024, 512, 32, 320
BAD, BETWEEN, HEALTHY = "bad", "between", "healthy"


@dataclass
class Training:
    val_loss: float
    stayed_finite: bool  # The training loss, at every step.

    @property
    def finite(self) -> bool:
        return self.stayed_finite and math.isfinite(self.val_loss)

    def __str__(self) -> str:
        return f"{self.val_loss:.5g}{'' if self.stayed_finite else ' (a training loss was not finite)'}"


@dataclass
class KerasLosses:
    description: str
    policy: Training
    float32: Training
    constant: float  # The validation loss of the best constant prediction.

    @property
    def float32_learns(self) -> bool:
        return self.float32.finite and self.constant - self.float32.val_loss > 0.02 * abs(self.float32.val_loss)

    @property
    def label(self) -> str:
        """Where float32 itself is not finite, the policy can be neither blamed nor cleared."""
        if not self.float32.finite:
            return BETWEEN
        excess = self.policy.val_loss - self.float32.val_loss
        size, constant = abs(self.float32.val_loss), abs(self.constant)
        if not self.policy.finite or excess > max(0.15 * size, 0.01 * constant):
            return BAD
        return HEALTHY if excess <= max(0.02 * size, 0.001 * constant) else BETWEEN


@dataclass
class PassedOver:
    reason: str
    detail: str = ""


def save(result: KerasLosses | PassedOver, path: Path) -> None:
    """The file appears whole, so a folder can be scored while it is being recorded."""
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(asdict(result)) + "\n")
    partial.replace(path)


def load(path: Path) -> KerasLosses | PassedOver:
    saved = json.loads(path.read_text())
    if "reason" in saved:
        return PassedOver(**saved)
    return KerasLosses(**saved | {name: Training(**saved[name]) for name in ("policy", "float32")})
