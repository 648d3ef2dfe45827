"""Autocast and model.to(dtype) against eager PyTorch: dtypes by CUDA's rules on fake tensors, values on the CPU."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensorMode
from torch.utils._pytree import tree_leaves

from cases import Case, Tensors
from float32 import LEARNING_RATE
from operations import Calls, losses, recurrent
from program import Mantissa, optimizer_option

DTYPES = {"float16": torch.float16, "bfloat16": torch.bfloat16}
# These take several roundings, whose places differ between the CPU's kernels and CUDA's.
ROUNDED_IN_STEPS = {
    *["log_softmax", "logsumexp", "cube", "index_add", "instance_norm", "batch_norm_untracked"],
    *["transposed1d", "transposed2d", "linear", "trilinear", "corners", "bilinear", "bicubic", "area"],
    *["grouped", "attention_weights", "encoder", "decoder", "steps_first", *recurrent(), *losses()],
}
# A float32 export lacks the casts and clamps that these models' code has for 16 bits.
BRANCH_ON_DTYPE = {"t5", "mt5", "t5-eager"}


def dtype_name(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.") if tensor.is_floating_point() else "integer"


def watch_dtypes(model: nn.Module) -> dict[str, str]:
    """Returns a dict that a forward pass fills with the dtype of each module whose last operation is its own."""
    dtypes: dict[str, str] = {}
    seen: list[Tensor] = []

    def watched(name: str, forward: Callable[..., object], *arguments: object, **keywords: object) -> object:
        result = forward(*arguments, **keywords)
        if isinstance(result, Tensor) and not any(result is each for each in (*seen, *arguments)):
            dtypes[name] = dtype_name(result)
        seen.extend(tree_leaves(result))
        return result

    for name, module in model.named_modules():
        module.forward = partial(watched, name, module.forward)
    return dtypes


@torch.no_grad()
def result_dtypes(model: nn.Module, inputs: Tensors) -> dict[str, str]:
    dtypes = watch_dtypes(model)
    model(**inputs)
    return dtypes


@contextlib.contextmanager
def cuda_autocast(dtype: torch.dtype) -> Iterator[None]:
    """Without a GPU, torch.autocast would turn itself off, and fake tensors would compute small constants for real."""
    with (
        mock.patch("torch.cuda.is_available", return_value=True),
        mock.patch("torch.cuda.is_bf16_supported", return_value=True),
        mock.patch("torch._subclasses.fake_tensor.CONSTANT_NUMEL_LIMIT", 0),
        torch.autocast("cuda", dtype),
    ):
        yield


def cuda_dtypes(case: Case, dtype: torch.dtype) -> dict[str, str]:
    def fake(tensor: Tensor) -> Tensor:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="cuda")

    model = copy.deepcopy(case.model).eval()
    with FakeTensorMode(allow_non_fake_inputs=True), torch.device("cuda"):
        for module in model.modules():
            for tensors in (module._parameters, module._buffers):
                tensors.update({name: fake(each) for name, each in tensors.items() if each is not None})
        with cuda_autocast(dtype):
            return result_dtypes(model, {name: fake(each) for name, each in case.data.items()})


def own_dtypes(mantissa: Mantissa, model: Path, *options: object) -> dict[str, str]:
    return {line["layer"]: line["output_dtype"] for line in mantissa.call("check", model, *options) if "layer" in line}


def dtype_differences(own: dict[str, str], expected: dict[str, str]) -> Iterator[str]:
    if not own.keys() & expected.keys():
        yield "no module has been compared"
    for name in sorted(own.keys() & expected.keys()):
        if own[name] != expected[name]:
            yield f"{name} gives {own[name]}, and in PyTorch {expected[name]}"


def autocast_dtype_differences(mantissa: Mantissa, case: Case, model: Path) -> Iterator[str]:
    for name, dtype in DTYPES.items():
        yield from dtype_differences(own_dtypes(mantissa, model, "--policy", f"mixed_{name}"), cuda_dtypes(case, dtype))


def distance(first: Tensor, second: Tensor) -> float:
    return torch.where(first == second, 0, first.double() - second.double()).norm().item()


def value_differences(case: Case, own: Tensors, narrow: Tensors, exact: Tensors) -> Iterator[str]:
    """A single operation rounds as PyTorch's does, so its result is far nearer to that than to float32's. In a deep
    model the roundings come apart, and only the size of the error is the same."""
    for name, expected in narrow.items():
        if expected.ndim == 0 or name not in own:
            continue
        error = distance(expected, exact[name])
        slack = 1e-6 * exact[name].double().nan_to_num(0, 0, 0).norm().item()
        if isinstance(case.model.model, Calls) and name not in ROUNDED_IN_STEPS:
            if not (gap := distance(own[name], expected)) <= error / 2 + slack:
                yield f"{name} is {gap:.2g} from PyTorch's, which is {error:.2g} from float32's"
        elif not error / 2 - slack <= (own_error := distance(own[name], exact[name])) <= 2 * error + slack:
            yield f"{name} is {own_error:.2g} from float32's, and in PyTorch {error:.2g}"


def autocast_value_differences(mantissa: Mantissa, case: Case, model: Path) -> Iterator[str]:
    """Leaves out each result whose dtype on the CPU is not that on CUDA."""
    for name, dtype in DTYPES.items():
        with torch.autocast("cpu", dtype):
            narrow, on_cpu = case.predict(), result_dtypes(copy.deepcopy(case.model).eval(), case.data)
        on_cuda = cuda_dtypes(case, dtype)
        differing = [path for path in on_cpu if on_cpu[path] != on_cuda.get(path)]
        narrow = {key: y for key, y in narrow.items() if not any(f".{key}_." in f"{path}." for path in differing)}
        narrow.pop("cross_entropy", None)  # Its log-softmax is narrow only on CUDA.
        narrow.pop("attention_weights", None)  # Its softmax is narrow only on the CPU.
        own = mantissa.predict(model, case.data, "--policy", f"mixed_{name}")
        yield from (f"{name}: {each}" for each in value_differences(case, own, narrow, case.predict()))


def converted(case: Case, dtype: torch.dtype) -> Case:
    def cast(inputs: Tensors) -> Tensors:
        return {name: x.to(dtype) if x.is_floating_point() else x for name, x in inputs.items()}

    return Case(copy.deepcopy(case.model).to(dtype), cast(case.inputs), case.other_inputs and cast(case.other_inputs))


def plain_differences(mantissa: Mantissa, case: Case, model: Path) -> Iterator[str]:
    """Tries the float32 export under a plain policy, and then an export of the converted model."""
    own_export = "float16" if model.stem in BRANCH_ON_DTYPE else "bfloat16"
    for name, dtype in DTYPES.items():
        narrow = converted(case, dtype)
        dtypes = result_dtypes(copy.deepcopy(narrow.model).eval(), narrow.data)
        for path in [model, narrow.export(mantissa.scratch / f"{name}.pt2")] if name == own_export else [model]:
            own = mantissa.predict(path, case.data, "--policy", name)
            found = [*dtype_differences(own_dtypes(mantissa, path, "--policy", name), dtypes)]
            if path == model and model.stem in BRANCH_ON_DTYPE:
                warned = any(
                    line.get("hazard") == "export-dtype" and line["severity"] == "warning"
                    for line in mantissa.call("check", path, "--policy", name)
                )
                found = [] if warned else ["it does not warn that the model needs its own export"]
            found += value_differences(case, own, narrow.predict(), case.predict())
            yield from (f"{path.name} in {name}: {each}" for each in found)


def gradient_differences(mantissa: Mantissa, case: Case, model: Path) -> Iterator[str]:
    """Rounding does as much harm to the gradients as it does under the CPU's autocast."""
    options = "--policy", "mixed_bfloat16", *optimizer_option("SGD", learning_rate=LEARNING_RATE)
    names = [name for name, _ in case.model.named_parameters()]
    own, narrow, exact = (
        torch.cat([weights[name].flatten() for name in names])
        for weights in [
            mantissa.train(model, case.data, 1, *options)[1],
            case.stepped(LEARNING_RATE, torch.bfloat16),
            case.stepped(LEARNING_RATE),
        ]
    )
    if not 1 / 3 <= (ratio := distance(own, exact) / distance(narrow, exact)) <= 3:
        yield f"the gradients' error is {ratio:.2g} times PyTorch's"
