"""A draw as Keras ran it, on disk: NAME.keras, NAME.data.npz and NAME.expected.npz. Reading one needs no Keras."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

BATCH, STEPS = 8, 4


@dataclass
class Outcome:
    """What a few steps of training gave, in Keras or in Mantissa."""

    predictions: np.ndarray  # Before training.
    losses: list[float] = field(default_factory=list)
    scales: list[float] = field(default_factory=list)  # The loss scale of each step.
    failed_at: int = 0  # The step that leaves a weight or a float16 slot not finite, or 0.
    # Weights are keyed by LAYER/INDEX. A run that failed has none after.
    before: dict[str, np.ndarray] = field(default_factory=dict)
    after: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass
class Recording:
    description: str
    formats: dict[str, str]  # Of each weight.
    narrowest: str  # The least precise format that any layer computes in.
    outcome: Outcome

    def save(self, model: Path) -> None:
        own = self.outcome
        arrays = {"predictions": own.predictions, "losses": np.array(own.losses), "scales": np.array(own.scales)}
        arrays |= {"failed_at": np.array(own.failed_at), "text": np.array([self.description, self.narrowest])}
        arrays |= {"formats": np.array(list(self.formats.items()))}
        arrays |= {f"before/{name}": value for name, value in own.before.items()}
        arrays |= {f"after/{name}": value for name, value in own.after.items()}
        np.savez_compressed(model.with_suffix(".expected.npz"), **arrays)

    @staticmethod
    def load(model: Path) -> "Recording":
        with np.load(model.with_suffix(".expected.npz")) as saved:
            before, after = (
                {key.removeprefix(prefix): saved[key] for key in saved if key.startswith(prefix)}
                for prefix in ("before/", "after/")
            )
            steps = list(saved["losses"]), list(saved["scales"])
            outcome = Outcome(saved["predictions"], *steps, int(saved["failed_at"]), before, after)
            return Recording(str(saved["text"][0]), dict(saved["formats"].tolist()), str(saved["text"][1]), outcome)
