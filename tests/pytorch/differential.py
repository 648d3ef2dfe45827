#!/usr/bin/env python3
"""Holds the framework `pytorch` to real PyTorch. Exits with 1 if any case differs."""

import argparse
import fnmatch
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

import architectures
import emitted_code
import float32
import narrow
import operations
import optimizers
import recipes
import small_models
from program import Mantissa

CHECKS = {
    "float32": float32.differences,
    "autocast-dtypes": narrow.autocast_dtype_differences,
    "autocast-values": narrow.autocast_value_differences,
    "autocast-gradients": narrow.gradient_differences,
    "plain": narrow.plain_differences,
    "code": emitted_code.differences,
}


# What PyTorch cannot run without a GPU. Under autocast, DeBERTa raises an error on its own mask.
IMPOSSIBLE = {
    "recurrent": {"autocast-dtypes", "autocast-values"},
    "wide_only": CHECKS.keys() - {"float32"},
    "deberta": CHECKS.keys() - {"float32", "plain"},
}


def cases_in(mantissa: Mantissa, options: argparse.Namespace) -> Iterator[tuple[str, Callable[[], Iterator[str]]]]:
    def is_chosen(name: str) -> bool:
        return any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns)

    whole = {"optimizers": optimizers.formula_differences, "scaler": optimizers.scaler_differences, **recipes.CHECKS}
    for name, check in whole.items():
        if is_chosen(name):
            torch.manual_seed(0)
            yield name, partial(check, mantissa)
    for name, build in (operations.all_cases() | small_models.all_cases() | architectures.all_cases()).items():
        if not is_chosen(name):
            continue
        torch.manual_seed(0)
        case = build()
        model = case.export(mantissa.scratch / f"{name}.pt2")
        for kind in options.check or CHECKS:
            if kind not in IMPOSSIBLE.get(name, ()):
                yield f"{name}, {kind}", partial(CHECKS[kind], mantissa, case, model)
        model.unlink()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="the cases to run, such as 'gpt*'")
    parser.add_argument("--check", choices=CHECKS, action="append", help="the default is all of them")
    parser.add_argument("--program", type=Path, default=Path("build/bin/mantissa"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    passed = failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, differences in cases_in(Mantissa(options.program, Path(folder)), options):
            try:
                found = list(differences())
            except Exception as error:  # A refusal or an error of PyTorch's is a result, and the others still run.
                found = [repr(error)]
            passed, failed = passed + (not found), failed + bool(found)
            for difference in found[:6]:
                print(f"{name}: {difference}", flush=True)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
