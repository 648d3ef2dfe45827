#!/usr/bin/env python3
"""Records exported models, with what PyTorch makes of them, in tests/fixtures/pytorch/VERSION. The tests read those,
and need no PyTorch. With --all it also records the operations, the models to refuse and the example."""

import json
import runpy
import sys
import zipfile
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

import narrow
import operations
import small_models
from cases import Case, WithLoss
from float32 import LEARNING_RATE

ROOT = Path(__file__).resolve().parents[2]


def without_paths(node: object) -> object:
    """Of each stack trace, only the last line of source stays, and only if that is this project's."""
    if isinstance(node, list):
        return [without_paths(each) for each in node]
    if not isinstance(node, dict):
        return node
    kept = {key: without_paths(value) for key, value in node.items() if key not in ("from_node", "stack_trace")}
    lines = node.get("stack_trace", "").splitlines()
    if len(lines) > 1 and str(ROOT) in lines[-2]:
        kept["stack_trace"] = lines[-1]
    return kept


def shrink(path: Path) -> None:
    """Compresses the archive. Its sample inputs stay, as PyTorch would not load it without them."""
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            if name.endswith("models/model.json"):
                content = json.dumps(without_paths(json.loads(content))).encode()
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)


def record(name: str, case: Case, folder: Path, with_dtypes: bool) -> None:
    shrink(case.export(folder / f"{name}.pt2"))
    tensors = {f"input.{key}": x for key, x in case.data.items()}
    tensors |= {f"eval.{key}": y for key, y in case.predict().items()}
    before = case.model.state_dict()
    tensors |= {f"before.{key}": weight for key, weight in before.items()}
    tensors |= {f"after.{key}": weight for key, weight in case.stepped(LEARNING_RATE).items()}
    save_file(
        {key: x.clone(memory_format=torch.contiguous_format) for key, x in tensors.items()},
        folder / f"{name}.safetensors",
    )
    if with_dtypes:
        half = narrow.converted(case, torch.float16)
        dtypes = {"mixed_float16": narrow.cuda_dtypes(case, torch.float16)}
        dtypes["float16"] = narrow.result_dtypes(half.model.eval(), half.data)
        (folder / f"{name}.dtypes.json").write_text(json.dumps(dtypes, separators=(",", ":")) + "\n")


def large_mask(x: Tensor) -> Tensor:
    return x.masked_fill(x < 0, -1e9).softmax(-1)


def main() -> None:
    folder = ROOT / "tests/fixtures/pytorch" / ".".join(torch.__version__.split(".")[:2])
    folder.mkdir(parents=True, exist_ok=True)
    records_all = "--all" in sys.argv
    for name, build in (small_models.all_cases() | (operations.all_cases() if records_all else {})).items():
        torch.manual_seed(0)
        record(name, build(), folder, records_all and name not in ("recurrent", "wide_only"))
    if not records_all:
        return
    unsupported = {"first": torch.lgamma, "second": torch.lgamma, "third": lambda x: x.cummax(1).values}
    refused: dict[str, nn.Module] = {
        "unsupported": operations.Calls(unsupported),
        "large_mask": operations.Calls({"weights": large_mask}),
    }
    for name, model in refused.items():
        shrink(Case(WithLoss(model), {"x": torch.zeros(2, 6)}).export(folder / f"{name}.pt2"))
    example = ROOT / "projects/pytorch-transformer.pt2"
    torch.export.save(runpy.run_path(str(example.with_suffix(".py")))["export"](), example)
    shrink(example)


if __name__ == "__main__":
    main()
