"""Runs a recorded draw in Mantissa, and says where the result differs from Keras's. It needs no Keras.

Two results agree if the same tensors are finite, the same steps are skipped, and every tensor is within rounding error.
That error is a few roundoffs of the tensor, plus what Mantissa's own result moves by when the weights and the data are
nudged by one roundoff, and when it rounds stochastically: a gradient may be all cancellation, and a ReLU or an overflow
may be a last bit away. So a tensor that is zero on one side must be zero on the other, unless it is such noise.
"""

import json
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recording import BATCH, STEPS, Outcome, Recording

ROUNDOFFS = {"float32": 2.0**-24, "float16": 2.0**-11, "bfloat16": 2.0**-8, "float8": 2.0**-4}
# Adam's 1 - 0.999 ** step cancels ten of float32's bits, so four of these are one roundoff of that.
FLOAT32_NOISE = 2.0**-16
FLUSHED = 1e-30  # XLA flushes float32's subnormals, which products of such values reach.
ROUNDOFFS_ALLOWED, SPREADS_ALLOWED, NUDGES = 4, 2, 24
BACKEND = os.environ.get("MANTISSA_TEST_BACKEND", "cpu")


class RefusedError(Exception):
    pass


@dataclass
class Mantissa:
    program: Path
    scratch: Path
    options: tuple[str, ...] = ()

    def call(self, *arguments: object) -> list[dict[str, object]]:
        command = [self.program, *arguments, "--backend", BACKEND, "--threads", 1, "--batch-size", BATCH, "--json"]
        done = subprocess.run([*map(str, command), *self.options], capture_output=True, text=True, check=False)
        if done.returncode not in (0, 1):  # 1 is for a result that is not finite.
            raise RefusedError(f"exit status {done.returncode}: {done.stderr.strip()[-400:]}")
        return [json.loads(line) for line in done.stdout.splitlines()]

    def train(self, model: Path, *options: object) -> tuple[list[dict[str, object]], dict[str, np.ndarray]]:
        """Returns the lines that `train` prints, and the weights that it saves unless it fails."""
        saved = self.scratch / "trained.npz"
        saved.unlink(missing_ok=True)
        quiet = "--no-shuffle", "--no-twin", "--no-probes", "--store", self.scratch / "runs.sqlite"
        lines = self.call("train", model, *options, *quiet, "--save", saved)
        return lines, in_keras_order(dict(np.load(saved))) if saved.exists() else {}

    def run(
        self, model: Path, data: dict[str, np.ndarray], weights: dict[str, np.ndarray], *options: object
    ) -> Outcome:
        rows, start, predicted = (self.scratch / f"{name}.npz" for name in ("rows", "start", "predicted"))
        np.savez(start, **weights)  # type: ignore[arg-type]
        given = "--data", rows, "--set", f"model.weights={start}", *options
        np.savez(rows, x=data["x"][:BATCH])
        predicted.unlink(missing_ok=True)
        self.call("predict", model, *given, "--out", predicted)
        np.savez(rows, **data)  # type: ignore[arg-type]
        lines, trained = self.train(model, *given, "--steps", STEPS)
        steps = [line for line in lines if "step" in line]
        losses, scales = ([float(str(line[key])) for line in steps] for key in ("loss", "loss_scale"))
        failed = str(lines[-1].get("reason", "")).startswith(f"Step {len(steps)} ended")
        (predictions,) = np.load(predicted).values()
        return Outcome(
            predictions, losses, scales, len(steps) if failed else 0, by_position(weights), by_position(trained)
        )


def in_keras_order(weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Keras lists each of float8's scales before its history."""
    state = sorted(name for name in weights if name.endswith("_amax_history"))
    ordered = [each for name in state for each in (name.replace("_amax_history", "_scale"), name)]
    return {name: weights[name] for name in [*(name for name in weights if name not in ordered), *ordered]}


def by_position(weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Renames LAYER/WEIGHT to LAYER/INDEX, since Keras's own names repeat within a layer."""
    layers = [name.partition("/")[0] for name in weights]
    return {f"{layers[i]}/{layers[:i].count(layers[i])}": value for i, value in enumerate(weights.values())}


def tensors_of(outcome: Outcome) -> dict[str, np.ndarray]:
    """Returns all that is compared. Of a weight, that is its change."""
    tensors = {"predictions": outcome.predictions.astype("float64")}
    tensors |= {f"the loss of step {i + 1}": np.array([loss], "float64") for i, loss in enumerate(outcome.losses)}
    with np.errstate(invalid="ignore"):
        return tensors | {name: value.astype("float64") - outcome.before[name] for name, value in outcome.after.items()}


def course_of(outcome: Outcome) -> tuple[int, list[float]]:
    return outcome.failed_at, outcome.scales


def distance(first: np.ndarray, second: np.ndarray) -> float:
    """Over the elements that are finite in both."""
    both = np.isfinite(first) & np.isfinite(second)
    return float(np.linalg.norm(first[both] - second[both]))


def allowance(name: str, wanted: np.ndarray, recording: Recording) -> float:
    """A weight's change may also be off by a step of its format in a few elements, as rounding tips either way."""
    size = distance(wanted, np.zeros_like(wanted))
    allowed = ROUNDOFFS_ALLOWED * max(ROUNDOFFS[recording.narrowest], FLOAT32_NOISE) * size + FLUSHED
    if name not in recording.formats:
        return allowed
    weights = np.nan_to_num(recording.outcome.after[name].astype("float64"), posinf=0, neginf=0)
    roundoff, tipping = ROUNDOFFS.get(recording.formats[name], 0), 1 if recording.formats[name] == "float32" else 0.1
    steps = np.sort(2 * roundoff * np.abs(weights).ravel())[::-1]
    return allowed + float(np.linalg.norm(steps[: max(1, round(tipping * steps.size))]))


def differences(recording: Recording, runs: list[Outcome]) -> list[str]:
    """`runs` holds Mantissa's result, and then any that it gave when nudged."""
    keras = recording.outcome
    found = []
    alike = [run for run in runs if course_of(run) == course_of(keras)]
    if not alike:
        own, theirs = (
            f"scales {list(map(float, each.scales))} and fails at {each.failed_at or 'none'}"
            for each in (runs[0], keras)
        )
        found.append(f"it has {own}, where Keras has {theirs}")
    candidates = [tensors_of(run) for run in alike or runs]
    for name, wanted in tensors_of(keras).items():
        own_values = [each[name].reshape(wanted.shape) for each in candidates if name in each]
        if not own_values:
            # A run that ends with a statistic that is not finite saves no weights.
            if alike and all(np.isfinite(value).all() for value in keras.after.values()):
                found.append(f"it lacks {name}")
            continue
        if all(np.isfinite(each).all() != np.isfinite(wanted).all() for each in own_values):
            found.append(f"{name} is {'not ' if np.isfinite(wanted).all() else ''}finite, unlike Keras's")
            continue
        error = min(distance(each, wanted) for each in own_values)
        spread = max(distance(each, own_values[0]) for each in own_values)
        if error > allowance(name, wanted, recording) + SPREADS_ALLOWED * spread:
            sizes = (distance(each, np.zeros_like(wanted)) for each in (own_values[0], wanted))
            found.append("{} is off by {:.2g}: its size is {:.2g}, and Keras's {:.2g}".format(name, error, *sizes))
    return found


def nudged(arrays: dict[str, np.ndarray], roundoff: float, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Whole numbers, such as ids, labels and padding, stay as they are."""
    return {
        name: array
        if (array == np.round(array)).all() and np.abs(array).max(initial=0) < 2**10
        else (array * (1 + roundoff * random.uniform(-1, 1, array.shape))).astype(array.dtype)
        for name, array in arrays.items()
    }


def stochastic_policies(mantissa: Mantissa, model: Path) -> list[str]:
    """Returns the options that make each layer round stochastically: a float32 one in its last three bits."""
    policies = {line["layer"]: str(line["policy"]) for line in mantissa.call("check", model) if "compute_dtype" in line}
    return [
        f"--layer-policy={layer}={policy.replace('float32', 'mixed_e8m20')}+rounding:stochastic"
        for layer, policy in policies.items()
    ]


def runs_of(mantissa: Mantissa, model: Path, recording: Recording) -> Iterator[Outcome]:
    data = dict(np.load(model.with_suffix(".data.npz")))
    _, weights = mantissa.train(model, "--steps", 0)
    # A saved file holds no LoRA factors, so they come from the recording.
    for name, position in zip(list(weights), by_position(weights), strict=True):
        if "/lora_" in name:
            weights[name] = recording.outcome.before[position]
    yield mantissa.run(model, data, weights)
    random, roundoff = np.random.default_rng(0), 2 * max(ROUNDOFFS[recording.narrowest], FLOAT32_NOISE)
    # Nudged sample weights shake each row's gradient, as a sum in 16 bits or in another order would.
    terms = data["y"].shape if data["y"].dtype.kind == "i" else data["y"].shape[:-1]
    stochastic = stochastic_policies(mantissa, model)
    for nudge in range(NUDGES):
        rows = data | nudged({"x": data["x"]}, roundoff, random)
        if ", Dice, " not in recording.description:  # It has no term for each row.
            rows["sample_weight"] = data.get("sample_weight", 1) * (1 + roundoff * random.uniform(-1, 1, terms))
        options = ["--seed", nudge, *stochastic] if nudge % 2 else []
        yield mantissa.run(model, rows, nudged(weights, roundoff, random), *options)


def compare(mantissa: Mantissa, model: Path) -> list[str]:
    """Returns the differences. It nudges only for as long as there are any."""
    recording, runs, found = Recording.load(model), [], ["it did not run"]
    try:
        for run in runs_of(mantissa, model, recording):
            runs.append(run)
            if not (found := differences(recording, runs)):
                break
    except RefusedError as error:
        return [f"it is refused, with {error}"]
    return found
