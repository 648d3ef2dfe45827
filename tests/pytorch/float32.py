"""Float32 outputs, gradients and buffers, against eager PyTorch."""

import copy
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from cases import Case
from program import Mantissa, optimizer_option

OUTPUT_TOLERANCE, GRADIENT_TOLERANCE = 1e-4, 1e-3
# One step of SGD at this rate leaves the gradient in the weights, to nearly all its digits.
LEARNING_RATE = 2.0**20


def relative_error(actual: Tensor, expected: Tensor, least_scale: float = 1e-30) -> float:
    """The largest difference, as a share of the largest expected magnitude."""
    differences = torch.where(actual == expected, 0, actual.double() - expected.double())
    difference = differences.nan_to_num(torch.inf).abs().max().item()
    return difference / max(expected.double().nan_to_num(0, 0, 0).abs().max().item(), least_scale)


def output_errors(mantissa: Mantissa, case: Case, model: Path) -> dict[str, float]:
    actual = mantissa.predict(model, case.data)
    rows = len(next(iter(case.data.values())))
    errors = {}
    for name, expected in case.predict().items():
        if expected.ndim == 0 or len(expected) == rows:
            fits = actual[name].shape == (expected.shape or (rows,))
            errors[name] = relative_error(actual[name], expected) if fits else torch.inf
    return errors


def gradient_errors(mantissa: Mantissa, case: Case, model: Path) -> dict[str, float]:
    """A gradient that is all cancellation, such as that of a key's bias, is measured against the largest one."""
    _, saved = mantissa.train(model, case.data, 1, *optimizer_option("SGD", learning_rate=LEARNING_RATE))
    trained = copy.deepcopy(case.model)
    trained.load_state_dict(saved)
    before, expected = case.model.state_dict(), case.stepped(LEARNING_RATE)
    parameters = dict(case.model.named_parameters(remove_duplicate=False))
    largest = max((expected[name] - before[name]).abs().max().item() for name in parameters)
    return {
        name: relative_error(actual - before[name], expected[name] - before[name], largest / 1000)
        if name in parameters
        else relative_error(actual, expected[name], 1e-3)
        for name, actual in trained.state_dict().items()
    }


def differences(mantissa: Mantissa, case: Case, model: Path) -> Iterator[str]:
    for kind, errors, tolerance in [
        ("output", output_errors, OUTPUT_TOLERANCE),
        ("gradient", gradient_errors, GRADIENT_TOLERANCE),
    ]:
        for name, error in errors(mantissa, case, model).items():
            if not error <= tolerance:
                yield f"the {kind} of {name} is off by {error:.2g}"
