"""What real Keras or PyTorch reached on a learnable draw, and the label that follows. Reading one needs neither.

A draw on disk is NAME.json, with the model and NAME.npz for Mantissa unless it was passed over.
"""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path

TRAINING_ROWS, VALIDATION_ROWS, BATCH, STEPS, ORDERS = 1024, 512, 32, 320, 3
NEAR_TIE = 1.1  # The ratio of two probabilities, as docs/reference/verdict.md gives it.
BAD, BETWEEN, HEALTHY = "bad", "between", "healthy"


@dataclass
class Training:
    val_loss: float
    stayed_finite: bool  # The training loss, at every step.
    # For a classifier. The answers are compared with float32's on the same weights, and near ties do not count.
    accuracy: float = 0
    changed_answers: float = 0

    @property
    def finite(self) -> bool:
        return self.stayed_finite and math.isfinite(self.val_loss)

    def __str__(self) -> str:
        return f"{self.val_loss:.5g}{'' if self.stayed_finite else ' (a training loss was not finite)'}"


@dataclass
class Pair:
    """The policy and float32, on the same batches in the same order."""

    policy: Training
    float32: Training

    def label(self, constant: float) -> str:
        """Where float32 itself is not finite, the policy can be neither blamed nor cleared."""
        if not self.float32.finite:
            return BETWEEN
        excess, size = self.policy.val_loss - self.float32.val_loss, abs(self.float32.val_loss)
        if not self.policy.finite or excess > max(0.15 * size, 0.01 * abs(constant)):
            return BAD
        answers_hold = self.policy.accuracy >= self.float32.accuracy - 0.02 and self.policy.changed_answers <= 0.02
        return HEALTHY if answers_hold and excess <= max(0.02 * size, 0.001 * abs(constant)) else BETWEEN

    def __str__(self) -> str:
        return f"{self.policy} against {self.float32}"


@dataclass
class RealResults:
    description: str
    pairs: list[Pair]  # For several orders of the rows, of which the last is Mantissa's.
    constant: float  # The validation loss of the best constant prediction.
    options: list[str] = field(default_factory=list)  # For `mantissa train`: what the model's file does not say.

    @property
    def float32_learns(self) -> bool:
        first = self.pairs[0].float32
        return first.finite and self.constant - first.val_loss > 0.02 * abs(first.val_loss)

    @property
    def label(self) -> str:
        """Some harm strikes only in some orders. So one bad pair makes a draw bad, and a healthy one has no other."""
        labels = {pair.label(self.constant) for pair in self.pairs}
        return BAD if BAD in labels else BETWEEN if BETWEEN in labels else HEALTHY


@dataclass
class PassedOver:
    reason: str
    detail: str = ""


def save(result: RealResults | PassedOver, path: Path) -> None:
    """The file appears whole, so a folder can be scored while it is being recorded."""
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(asdict(result)) + "\n")
    partial.replace(path)


def load(path: Path) -> RealResults | PassedOver:
    saved = json.loads(path.read_text())
    if "reason" in saved:
        return PassedOver(**saved)
    pairs = [Pair(Training(**pair["policy"]), Training(**pair["float32"])) for pair in saved["pairs"]]
    return RealResults(saved["description"], pairs, saved["constant"], saved["options"])
