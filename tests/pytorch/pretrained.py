#!/usr/bin/env python3
"""Holds Mantissa to eager PyTorch on public models from Hugging Face. Exits with 1 if any differs."""

import argparse
import copy
import math
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import timm
import torch
import transformers

import float32
from cases import Case, Tensors, WithLoss, without_dropout
from emitted_code import applied
from program import Mantissa, optimizer_option

TEXT = (
    "The ferry left an hour late, and by the time it reached the island the last bus had gone. We walked the four "
    "miles to the village in the dark, taking turns with the heavy bag, and found the door of the inn already locked "
    "for the night. A dog barked, a window opened, and somebody asked us what we wanted at such an hour."
)


class Float64Gradients(Case):
    """On the CPU, PyTorch's float32 log_softmax over a vocabulary leaves errors of 2e-3 in distilgpt2's gradients."""

    def stepped(self, learning_rate: float, autocast: torch.dtype | None = None) -> Tensors:
        data = {name: x.double() if x.is_floating_point() else x for name, x in self.data.items()}
        with mock.patch.object(torch.Tensor, "float", torch.Tensor.double):
            return Case(copy.deepcopy(self.model).double(), data).stepped(learning_rate, autocast)


def from_hub(head: str, name: str, inputs: Callable[[str, str], Tensors], text: str) -> Case:
    model = getattr(transformers, "AutoModel" + head).from_pretrained(name, dtype=torch.float32)
    for part in model.modules():
        if hasattr(part, "config"):
            part.config.use_cache = False
    return Float64Gradients(WithLoss(without_dropout(model)), inputs(name, text))


def tokens(name: str, text: str) -> Tensors:
    encoded = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt")
    return {key: encoded[key] for key in ("input_ids", "attention_mask")}


def prose(name: str, text: str) -> Tensors:
    return tokens(name, text) | {"labels": tokens(name, text)["input_ids"]}


def pair(name: str, text: str) -> Tensors:
    split = text.index(" ", 2 * len(text) // 5)
    return tokens(name, text[:split]) | {"labels": tokens(name, text[split:])["input_ids"]}


def speech(name: str, text: str) -> Tensors:
    return {"input_features": 0.3 * torch.randn(1, 80, 3000), "labels": tokens(name, text)["input_ids"]}


def pictures(_name: str, _text: str) -> Tensors:
    return {"pixel_values": torch.randn(2, 3, 224, 224)}


def resnet(_text: str) -> Case:
    """The pictures are small. Among the millions of ReLU inputs of large ones, rounding turns the sign of a few, and
    PyTorch's own gradients in float32 and float64 can then differ by 3%."""
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True)
    return Case(WithLoss(model), {"x": torch.randn(4, 3, 64, 64)})


MODELS: dict[str, Callable[[str], Case]] = {
    "resnet18": resnet,
    "distilgpt2": partial(from_hub, "ForCausalLM", "distilbert/distilgpt2", prose),
    "gpt2": partial(from_hub, "ForCausalLM", "openai-community/gpt2", prose),
    "smollm2": partial(from_hub, "ForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct", prose),
    "t5-small": partial(from_hub, "ForSeq2SeqLM", "google-t5/t5-small", pair),
    "flan-t5-small": partial(from_hub, "ForSeq2SeqLM", "google/flan-t5-small", pair),
    "flan-t5-base": partial(from_hub, "ForSeq2SeqLM", "google/flan-t5-base", pair),
    "minilm": partial(from_hub, "", "sentence-transformers/all-MiniLM-L6-v2", tokens),
    "whisper-tiny": partial(from_hub, "ForSpeechSeq2Seq", "openai/whisper-tiny", speech),
    "dinov2-small": partial(from_hub, "", "facebook/dinov2-small", pictures),
}
# A policy, and a layer that the advice must name. None means that it must name no layer.
ADVICE = {
    "flan-t5-base": ("mixed_float16", "model.encoder.block.1.layer.1.DenseReluDense.wo"),
    "t5-small": ("mixed_float16", None),
    "gpt2": ("mixed_bfloat16", "model.lm_head"),
}


@torch.no_grad()
def training_differences(mantissa: Mantissa, case: Case, model: Path) -> Iterator[str]:
    """Under each policy the first loss is near to PyTorch's, and then falls. Or else it is finite in neither."""
    exact = copy.deepcopy(case.model).train()(**case.data)["loss"].item()
    for policy in ["mixed_bfloat16", "mixed_float16", "bfloat16", "float16"]:
        real = copy.deepcopy(case.model).train()
        applied(mantissa.text("check", model, "--policy", policy, "--code", "pytorch"), real)
        expected = real(**case.data)["loss"].item()
        # The usual epsilon vanishes in float16, and the usual loss scale skips the first steps.
        options = optimizer_option("AdamW", learning_rate=1e-4, epsilon=1e-3 if policy == "float16" else 1e-8)
        scale = "--set", "variants.0.loss_scale.initial=16"
        lines, _ = mantissa.train(model, case.data, 4, "--policy", policy, *options, *scale)
        losses = [float(line["loss"]) for line in lines if "step" in line]
        print(f"  {policy}: {lines[-1]['status']} with losses {losses}; PyTorch's first is {expected}", flush=True)
        # transformers clamps T5's infinities, in code that only a float16 export has.
        is_clamped = policy == "float16" and "t5" in model.name and not math.isfinite(losses[0])
        if is_clamped or not (math.isfinite(losses[0]) or math.isfinite(expected)):
            continue
        if not math.isclose(losses[0], expected, rel_tol=0.02, abs_tol=2 * abs(expected - exact)):
            yield f"under {policy} the first loss is {losses[0]}, and in PyTorch {expected}"
        if lines[-1]["status"] != "finished" or not losses[-1] < max(losses[:2]):  # The first step may overshoot.
            yield f"under {policy} it does not train"


@torch.no_grad()
def advice_differences(mantissa: Mantissa, case: Case, model: Path, policy: str, culprit: str | None) -> Iterator[str]:
    options = "--policy", policy, "--inference", "--budget", 600
    (advice,) = mantissa.call("advise", model, *mantissa.one_batch(case.data), *options)
    if advice["layers"] if culprit is None else culprit not in advice["layers"]:
        yield f"the advice is for {advice['layers']}"
    overrides = [part for layer in advice["layer_policies"].items() for part in ("--layer-policy", "=".join(layer))]
    real = copy.deepcopy(case.model).eval()
    applied(mantissa.text("check", model, "--policy", policy, *overrides, "--code", "pytorch"), real)
    loss, exact = real(**case.data)["loss"].item(), case.predict()["loss"].item()
    print(f"  With {advice['layers']} wide, PyTorch's loss is {loss}, and {exact} in float32", flush=True)
    if not math.isclose(loss, exact, rel_tol=1e-3):
        yield f"with the advice, PyTorch's loss is {loss} against {exact}"


def range_differences(mantissa: Mantissa, case: Case, model: Path) -> Iterator[str]:
    """GPT-2's residual stream has a few massive activations."""
    real, peaks = copy.deepcopy(case.model).eval(), []
    for block in real.model.transformer.h:
        block.register_forward_hook(lambda _block, _inputs, y: peaks.append(y.abs().max().item()))
    real(**case.data)
    lines = mantissa.call("check", model, *mantissa.one_batch(case.data), "--ranges")
    own = max(max(line["highest"], -line["lowest"]) for line in lines if line.get("class") == "GPT2Block")
    print(f"  The largest output of a block is {own}, and in PyTorch {max(peaks)}", flush=True)
    if not math.isclose(own, max(peaks), rel_tol=1e-3):
        yield "the largest output of a block differs"


def differences(mantissa: Mantissa, name: str, case: Case) -> Iterator[str]:
    model = case.export(mantissa.scratch / f"{name}.pt2")
    outputs, gradients = (
        max(errors(mantissa, case, model).values()) for errors in (float32.output_errors, float32.gradient_errors)
    )
    print(f"  Outputs are within {outputs:.1e}, and gradients within {gradients:.1e}", flush=True)
    if not (outputs <= float32.OUTPUT_TOLERANCE and gradients <= float32.GRADIENT_TOLERANCE):
        yield "float32 differs"
    yield from training_differences(mantissa, case, model)
    if name in ADVICE:
        yield from advice_differences(mantissa, case, model, *ADVICE[name])
    if name == "gpt2":
        yield from range_differences(mantissa, case, model)
    model.unlink()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--program", type=Path, default=Path("build/bin/mantissa"))
    parser.add_argument("--text", default=TEXT)
    options = parser.parse_args()
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names:
            print(name, flush=True)
            torch.manual_seed(0)
            for difference in differences(Mantissa(options.program, Path(folder)), name, MODELS[name](options.text)):
                failed += 1
                print(f"  FAILED: {difference}", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
