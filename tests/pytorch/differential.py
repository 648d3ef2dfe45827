#!/usr/bin/env python3
"""Holds the framework `pytorch` to real PyTorch. Exits with 1 if any case differs."""

import argparse
import fnmatch
import sys
import tempfile
import warnings
from pathlib import Path

import torch

import architectures
import float32
import operations
from program import Mantissa, RefusedError

CHECKS = {"float32": float32.differences}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="the cases to run, such as 'gpt*'")
    parser.add_argument("--check", choices=CHECKS, action="append", help="the default is all of them")
    parser.add_argument("--program", type=Path, default=Path("build/bin/mantissa"))
    parser.add_argument("--keep", type=Path, help="a folder for the exported models, which are then exported only once")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    passed = failed = 0
    with tempfile.TemporaryDirectory() as folder:
        mantissa = Mantissa(options.program, Path(folder))
        for name, build in (operations.all_cases() | architectures.all_cases()).items():
            if not any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns):
                continue
            torch.manual_seed(0)
            case, model = build(), (options.keep or mantissa.scratch) / f"{name}.pt2"
            if not model.exists():
                case.export(model)
            for check in options.check or CHECKS:
                try:
                    found = list(CHECKS[check](mantissa, case, model))
                except RefusedError as error:
                    found = [str(error)]
                passed, failed = passed + (not found), failed + bool(found)
                for difference in found[:8]:
                    print(f"{name}, {check}: {difference}", flush=True)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
