"""Gives a draw targets that it can learn, and fits it in real Keras on JAX: under its policy, and in float32."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras_run  # noqa: F401  # It sets XLA's flags, so it comes before JAX.

# isort: split
import jax  # type: ignore[import-not-found]
import keras
import numpy as np
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask
from scipy.optimize import minimize  # type: ignore[import-untyped]
from scipy.special import softmax  # type: ignore[import-untyped]

from blocks import Choices, Tensor
from draws import CLASSES, Draw, draw, random_weights
from real_results import (
    BATCH,
    NEAR_TIE,
    ORDERS,
    STEPS,
    TRAINING_ROWS,
    VALIDATION_ROWS,
    Pair,
    PassedOver,
    RealResults,
    Training,
)
from row_order import mantissa_order

Arrays = dict[str, np.ndarray]  # x, y and perhaps sample_weight: the training rows, and then the validation rows.
NOISE = 0.2  # In a teacher's scores, as a share of their deviation.
CLEAR_GAIN = 0.1  # A problem is kept if float32 ends so far below the constant's loss, as a share of that loss.
NEAR_RATE_FACTORS = 1, 0.3, 0.1, 0.03  # The drawn rates are made to move weights far in four steps.
RATE_FACTORS = 100, 10, 1, 0.1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8, 1e-10, 1e-13  # SGD on inputs of 1e6 needs the last.


@dataclass
class Problem:
    teacher: str
    arrays: Arrays
    head: list[np.ndarray]  # The last layer's kernel and bias, before training.
    rate: float
    float32: Training
    constant: float
    mask: Tensor | None  # Of the answers that reach the loss.

    @property
    def gain(self) -> float:
        gain = (self.constant - self.float32.val_loss) / max(abs(self.constant), 1e-30)
        return gain if self.float32.finite else -math.inf


def in_float32(config: Any) -> Any:  # noqa: ANN401
    """Returns a model's configuration with every policy replaced."""
    if isinstance(config, list | tuple):
        return type(config)(map(in_float32, config))
    if not isinstance(config, dict):
        return config
    return {key: "float32" if key == "dtype" and "float" in str(v) else in_float32(v) for key, v in config.items()}


def is_float32_throughout(model: keras.Model) -> bool:
    layers = [each for top in model.layers[1:] for each in top._flatten_layers()]  # All but the input.
    return all(each.dtype_policy.name in ("float32", "float64") for each in layers)


def inner_optimizer(model: keras.Model) -> keras.Optimizer:
    return getattr(model.optimizer, "inner_optimizer", model.optimizer)


def copy_weights(model: keras.Model, twin: keras.Model) -> None:
    for layer in twin.layers:
        # A float8 layer has scales after its kernel and bias.
        for own, given in zip(layer.weights, model.get_layer(layer.name).weights, strict=False):
            own.assign(np.asarray(given).astype(own.dtype))


def float32_twin(model: keras.Model) -> keras.Model:
    """The same weights, loss and optimizer, without loss scaling. It leaves the global policy at float32."""
    keras.config.set_dtype_policy("float32")
    with random_weights(Choices(0)):  # Only for speed.
        twin = keras.Model.from_config(in_float32(model.get_config()))
    copy_weights(model, twin)
    optimizer = inner_optimizer(model)
    twin.compile(type(optimizer).from_config(optimizer.get_config() | {"loss_scale_factor": None}), model.loss)
    twin.optimizer.build(twin.trainable_variables)
    return twin


def last_features(model: keras.Model, x: np.ndarray) -> tuple[np.ndarray, Tensor | None]:
    """Returns what the last layer receives in training, before any update, and the mask that reaches the loss."""
    body = keras.Model(model.input, [model.layers[-1].input, model.output])

    def call(trainable: list[Tensor], others: list[Tensor], x: Tensor) -> tuple[Tensor, Tensor | None]:
        (features, outputs), _ = body.stateless_call(trainable, others, x, training=True)
        return features, get_keras_mask(outputs)

    values = ([each.value for each in group] for group in (body.trainable_variables, body.non_trainable_variables))
    features, mask = jax.jit(call)(*values, x)
    return np.nan_to_num(np.asarray(features, "float64"), posinf=0, neginf=0), mask


def without_outliers(values: np.ndarray) -> np.ndarray:
    return np.clip(values, *np.percentile(values.reshape(-1, values.shape[-1]), [0.5, 99.5], axis=0))


def standardized(values: np.ndarray) -> np.ndarray:
    """Gives each channel mean 0 and deviation 1, or makes it zero if it is constant to float32's precision."""
    rows = without_outliers(values).reshape(-1, values.shape[-1])
    mean, deviation = rows.mean(0), rows.std(0)
    return ((rows - mean) / np.where(deviation > 1e-6 * np.abs(mean), deviation, np.inf)).reshape(values.shape)


def calibrated_head(features: np.ndarray, kernel: np.ndarray, unit: float, dtype: str) -> list[np.ndarray]:
    """Returns a kernel and a bias whose outputs have mean 0 and deviation `unit`, as far as `dtype` can store them."""
    rows = without_outliers(features).reshape(-1, len(kernel))
    limit = float(jax.numpy.finfo(dtype).max) / 2
    size = np.maximum(np.abs(kernel).max(0), np.abs(rows.mean(0) @ kernel))
    deviation = (rows @ kernel).std(0)
    factor = np.minimum(unit / np.where(deviation > 0, deviation, unit), limit / size)
    kernel = (kernel * factor).astype(dtype).astype("float32")
    return [kernel, (-rows.mean(0) @ kernel).astype(dtype).astype("float32")]


def constant_loss_of(model: keras.Model, mask: Tensor | None, unit: float) -> Callable[[Arrays], float]:
    """Returns a search for the least validation loss of one output for all rows, which starts at the size `unit`."""

    def batches(array: Tensor | None) -> Tensor | None:
        return None if array is None else np.asarray(array)[TRAINING_ROWS:].reshape(-1, BATCH, *array.shape[1:])

    def of_batch(scores: Tensor, y: Tensor, weights: Tensor | None, mask: Tensor | None) -> Tensor:
        outputs = model.layers[-1].activation(keras.ops.broadcast_to(scores, (BATCH, *model.output_shape[1:])))
        set_keras_mask(outputs, mask)
        return model.loss(y, outputs, weights)

    of_batches = jax.jit(jax.vmap(of_batch, (None, 0, 0, 0)))
    settings = {"initial_simplex": np.vstack([np.eye(CLASSES), -np.ones(CLASSES)]), "fatol": np.inf}

    def search(arrays: Arrays) -> float:
        given = batches(arrays["y"]), batches(arrays.get("sample_weight")), batches(mask)

        def loss(scores: np.ndarray) -> float:
            return float(np.asarray(of_batches((unit * scores).astype("float32"), *given), "float64").mean())

        return float(minimize(loss, np.zeros(CLASSES), method="Nelder-Mead", options=settings).fun)

    return search


def fit(model: keras.Model, arrays: Arrays, order: np.ndarray) -> Training:
    """The epochs are laid end to end as one, whose mean loss is finite only if each step's is."""
    training = {name: array[order] for name, array in arrays.items()}
    validation = {name: array[TRAINING_ROWS:] for name, array in arrays.items()}
    (mean_loss,) = model.fit(**training, batch_size=BATCH, shuffle=False, verbose=0).history["loss"]
    return Training(float(model.evaluate(**validation, batch_size=BATCH, verbose=0)), math.isfinite(mean_loss))


def class_probabilities(model: keras.Model, arrays: Arrays, kind: str) -> np.ndarray:
    """Returns those of each validation answer, on the last axis. A flag or a sign is an answer with two classes."""
    outputs = np.asarray(model.predict(arrays["x"][TRAINING_ROWS:], batch_size=VALIDATION_ROWS, verbose=0), "float64")
    are_logits = model.layers[-1].activation is keras.activations.linear
    if kind in ("flags", "signs"):
        outputs = np.stack([np.zeros_like(outputs) if are_logits else 1 - outputs, outputs], -1)
    return softmax(outputs, -1) if are_logits else outputs


def score_answers(result: Training, model: keras.Model, twin: keras.Model, problem: Problem, kind: str) -> None:
    """Sets a classifier's accuracy, and the share of its answers that float32 gives otherwise on the same weights."""
    if kind in ("reals", "counts"):
        return
    y = problem.arrays["y"][TRAINING_ROWS:]
    wanted = y if kind == "labels" else y > 0 if kind in ("flags", "signs") else y.argmax(-1)
    counted = np.s_[:] if problem.mask is None else np.asarray(problem.mask)[TRAINING_ROWS:]
    answers = class_probabilities(model, problem.arrays, kind).argmax(-1)
    result.accuracy = float((answers == wanted)[counted].mean())
    if model is not twin:
        copy_weights(model, twin)
        wide = class_probabilities(twin, problem.arrays, kind)
        of_answer = np.take_along_axis(wide, answers[..., None], -1)[..., 0]
        result.changed_answers = float((wide.max(-1) > NEAR_TIE * of_answer)[counted].mean())


def restorer(model: keras.Model) -> Callable[[], None]:
    """Returns a function that puts the model and its optimizer back as they are now."""
    saved = [(each, np.array(each)) for each in (*model.variables, *model.optimizer.variables)]

    def restore() -> None:
        for variable, value in saved:
            variable.assign(value.copy())

    return restore


def fit_in_each(
    orders: list[np.ndarray], model: keras.Model, twin: keras.Model, problem: Problem, kind: str
) -> list[Training]:
    restore, results = restorer(model), []
    for order in orders:
        restore()
        results.append(fit(model, problem.arrays, order))
        score_answers(results[-1], model, twin, problem, kind)
    return results


def set_start(model: keras.Model, head: list[np.ndarray], rate: float, schedule: str = "constant") -> None:
    model.layers[-1].set_weights([each.copy() for each in head])
    optimizer = inner_optimizer(model)
    optimizer.learning_rate = rate
    if schedule == "cosine":
        optimizer.learning_rate = keras.optimizers.schedules.CosineDecay(rate, STEPS)
        model.make_train_function(force=True)


def learnable_problem(drawn: Draw, twin: keras.Model, order: np.ndarray, random: np.random.Generator) -> Problem:
    """Takes the first problem that float32 clearly learns, or else the best. No run under the policy has a say.

    Each is trained as its owner would, at the best of a few learning rates. The model is first tried from the weights
    that were drawn. Failing that, it is fine-tuned from a last layer that suits the data's scales and is partly right.
    """
    features, mask = last_features(twin, drawn.arrays["x"])
    restore = restorer(twin)
    drawn_head, drawn_rate = twin.layers[-1].get_weights(), float(twin.optimizer.learning_rate)
    unit = drawn.targets.scale if drawn.targets.kind == "reals" else 1
    constant_loss = constant_loss_of(twin, mask, unit)

    def tuned(teacher: str, scores: np.ndarray, head: list[np.ndarray], factors: tuple[float, ...]) -> Problem:
        scores = standardized(scores) + NOISE * random.normal(size=scores.shape)
        arrays = drawn.arrays | {"y": drawn.targets.encode(scores.argmax(-1), (scores > 0).astype(int), scores)}
        constant, best = constant_loss(arrays), None
        for rate in (factor * drawn_rate for factor in factors):
            restore()
            set_start(twin, head, rate)
            problem = Problem(teacher, arrays, head, rate, fit(twin, arrays, order), constant, mask)
            if best is None or problem.gain > best.gain + 0.005:  # A tie goes to the higher rate.
                best = problem
            elif best.gain > CLEAR_GAIN:
                break
        assert best is not None
        return best

    new = standardized(standardized(features) @ random.normal(size=drawn_head[0].shape))
    head = calibrated_head(features, drawn_head[0], unit, drawn.model.layers[-1].variable_dtype)
    problems = []
    for attempt in (
        ("a new last layer", new, drawn_head, NEAR_RATE_FACTORS),
        ("its own standardized outputs", features @ drawn_head[0], drawn_head, NEAR_RATE_FACTORS),
        ("a change to its calibrated outputs", standardized(features @ head[0]) + 0.7 * new, head, RATE_FACTORS),
    ):
        problems.append(tuned(*attempt))
        if problems[-1].gain > CLEAR_GAIN:
            break
    restore()
    return max(problems, key=lambda problem: problem.gain)


def record(seed: int, schedule: str, path: Path) -> RealResults | PassedOver:
    """Saves the model at `path` as it is before training, and its data beside it. Raises whatever Keras raises."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        drawn = draw(seed, TRAINING_ROWS + VALIDATION_ROWS)
        if is_float32_throughout(drawn.model):
            return PassedOver("the policy is float32 throughout")
        if not drawn.model.jit_compile:
            return PassedOver("Keras cannot compile it, and would take too long")
        for weight in drawn.model.weights:
            if weight.name.startswith("lora_"):  # Both factors load from a file as zeros.
                weight.assign(np.zeros(weight.shape, weight.dtype))
        random = np.random.default_rng([seed, 2])
        epochs = STEPS * BATCH // TRAINING_ROWS
        tuning, *orders = (
            np.concatenate([random.permutation(TRAINING_ROWS) for _ in range(epochs)]) for _ in range(1 + ORDERS)
        )
        orders.append(np.array(mantissa_order(TRAINING_ROWS, epochs)))
        policy = keras.config.dtype_policy()
        twin = float32_twin(drawn.model)
        problem = learnable_problem(drawn, twin, tuning, random)
        set_start(twin, problem.head, problem.rate, schedule)
        wide = fit_in_each(orders, twin, twin, problem, drawn.targets.kind)
        keras.config.set_dtype_policy(policy)
        set_start(drawn.model, problem.head, problem.rate, schedule)
        drawn.model.save(path)
        under_policy = fit_in_each(orders, drawn.model, twin, problem, drawn.targets.kind)
    parts: dict[str, Any] = {f"{name}_train": array[:TRAINING_ROWS] for name, array in problem.arrays.items()}
    parts |= {f"{name}_val": array[TRAINING_ROWS:] for name, array in problem.arrays.items()}
    np.savez(path.with_suffix(".npz"), **parts)
    targets = f"y ~ {drawn.targets.scale:.0e}" if drawn.targets.kind == "reals" else drawn.targets.kind
    description = f"{drawn.description}; {targets} from {problem.teacher}, at a {schedule} rate of {problem.rate:.0e}"
    return RealResults(description, list(map(Pair, under_policy, wide)), problem.constant)
