"""FP8 and FP4 recipes, against torchao and against the parts of Transformer Engine that run without a GPU."""

import copy
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torchao.float8 import Float8LinearConfig, ScalingGranularity
from torchao.float8.float8_scaling_utils import hp_tensor_to_float8_dynamic
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import MXTensor
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

import transformer_engine_parts as te
from cases import Case, Tensors
from emitted_code import applied
from narrow import distance
from program import Mantissa, optimizer_option

Quantizer = Callable[[Tensor], Tensor]
STEPS = 8


def tensors() -> Tensors:
    def normal() -> Tensor:
        return torch.randn(256, 512)

    outliers = normal()
    outliers[::7, 3] *= 3000
    sparse = normal().relu()
    sparse[:40] = 0
    return {
        "normal": normal(),
        "bfloat16": normal().bfloat16().float(),
        "outliers": outliers,
        "wide": normal() * torch.logspace(-9, 3, 256)[:, None],
        "tiny": normal() * 1e-14,
        "sparse": sparse,
        "pixels": torch.randint(256, (256, 512)) / 255,
    }


def float8_operands(recipe: str) -> dict[str, Quantizer]:
    config = Float8LinearConfig.from_recipe_name(recipe)
    casts = {
        "fprop.input": config.cast_config_input,
        "fprop.weight": config.cast_config_weight,
        "dgrad.gradient": config.cast_config_grad_output,
        "dgrad.weight": config.cast_config_weight_for_grad_input,
        "wgrad.gradient": config.cast_config_grad_output_for_grad_weight,
        "wgrad.input": config.cast_config_input_for_grad_weight,
    }

    def quantize(x: Tensor, operand: str) -> Tensor:
        cast = casts[operand]
        if cast.scaling_type.value == "disabled":
            return x
        return hp_tensor_to_float8_dynamic(
            x,
            cast.target_dtype,
            None,
            scaling_granularity=cast.scaling_granularity,
            axiswise_dim=-1 if cast.scaling_granularity is ScalingGranularity.AXISWISE else None,
            round_scales_to_power_of_2=config.round_scales_to_power_of_2,
        ).to_original_precision()

    return {f"torchao_{recipe} {name}": lambda x, name=name: quantize(x, name) for name in casts}


def mx(element: object, mode: str) -> Quantizer:
    return lambda x: MXTensor.to_mx(x, element, 32, ScaleCalculationMode(mode)).dequantize(torch.float32)


def nvfp4(x: Tensor) -> Tensor:
    return NVFP4Tensor.to_nvfp4(x, per_tensor_scale=per_tensor_amax_to_scale(x.abs().max())).dequantize(torch.float32)


def rounded(mantissa: Mantissa, given: Tensors, recipe: str, operand: str = "fprop.input") -> Tensors:
    source, result = mantissa.scratch / "given.npz", mantissa.scratch / "rounded.npz"
    np.savez(source, **{name: x.numpy() for name, x in given.items()})
    result.unlink(missing_ok=True)
    mantissa.on_host("round", "--format", recipe, "--operand", operand, "--data", source, "--out", result)
    return {name: torch.from_numpy(x) for name, x in np.load(result).items()}


def value_differences(mantissa: Mantissa) -> Iterator[str]:
    """Every value must be the same float32 as torchao's."""
    quantizers = {
        **float8_operands("tensorwise"),
        **float8_operands("rowwise"),
        **float8_operands("rowwise_with_gw_hp"),
        "mxfp8": mx(torch.float8_e4m3fn, "rceil"),
        "te_mxfp8": mx(torch.float8_e4m3fn, "rceil"),
        "mxfp8+scale-rounding:ocp": mx(torch.float8_e4m3fn, "floor"),
        "mxfp8+element:float8_e5m2": mx(torch.float8_e5m2, "rceil"),
        "mxfp6": mx("fp6_e2m3", "floor"),
        "mxfp6+element:e3m2fn": mx("fp6_e3m2", "floor"),
        "mxfp4": mx(torch.float4_e2m1fn_x2, "floor"),
        "mxfp4+scale-rounding:up": mx(torch.float4_e2m1fn_x2, "rceil"),
        "nvfp4": nvfp4,
    }
    given = tensors()
    for name, quantize in quantizers.items():
        for kind, own in rounded(mantissa, given, *name.split()).items():
            if count := int((own != quantize(given[kind])).sum()):
                yield f"{name}: {count} of the {kind} values differ"


def transformer_engine_value_differences(mantissa: Mantissa) -> Iterator[str]:
    """Every element must be the same. The float32 products with their scales may differ in the last bits."""
    quantizers: dict[str, Quantizer] = {
        "te_current": lambda x: te.scaled_float8(x, x.shape, False),
        "te_blockwise": lambda x: te.scaled_float8(x, (1, 128), True),
        "te_blockwise fprop.weight": lambda x: te.scaled_float8(x, (128, 128), True),
        "te_nvfp4": lambda x: te.nvfp4(x, (1, 16)),
        "te_nvfp4 fprop.weight": lambda x: te.nvfp4(x, (16, 16)),
        "te_nvfp4 wgrad.input": lambda x: te.hadamard(te.nvfp4(te.hadamard(x), (1, 16)), inverse=True),
    }
    # With few bits, the sums of the Hadamard transform are exact in any order.
    given = tensors() | {"integers": torch.randint(-99, 99, (256, 512)).float()}
    for name, quantize in quantizers.items():
        for kind, own in rounded(mantissa, given, *name.split()).items():
            if "wgrad" in name and kind != "integers":
                continue
            floor = 1e-4 if "wgrad" in name else 0
            if count := int((~torch.isclose(own, quantize(given[kind]), 1e-6, floor)).sum()):
                yield f"{name}: {count} of the {kind} values differ"


class Network(nn.Module):
    """The libraries cannot convert its head, whose width is no multiple of 16."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.up = nn.Linear(32, 64), nn.Linear(64, 96, bias=False)
        self.down, self.head = nn.Linear(96, 64), nn.Linear(64, 10)

    def forward(self, x: Tensor, labels: Tensor) -> Tensors:
        hidden = self.first(x).relu()
        logits = self.head(hidden + self.down(self.up(hidden).relu()))
        return {"loss": nn.functional.cross_entropy(logits.float().flatten(0, 1), labels.flatten())}


def network_case() -> Case:
    x = torch.randn(8, 8, 32) * torch.logspace(-2, 1, 32)
    return Case(Network(), {"x": x, "labels": torch.randint(10, (8, 8))})


def train(case: Case, code: str) -> nn.Module:
    model = copy.deepcopy(case.model)
    names = applied(code, model)
    optimizer = torch.optim.SGD(model.parameters(), 2**-4)
    for _ in range(STEPS):
        names["train_step"](model, optimizer, case.data)
    return model


def step_differences(mantissa: Mantissa) -> Iterator[str]:
    """The emitted code trains on torchao's emulation. We must be far nearer to that than it is to having no recipe."""
    case = network_case()
    model = case.export(mantissa.scratch / "network.pt2")

    def flat(weights: Tensors) -> Tensor:
        return torch.cat([weights[name].flatten() for name in case.model.state_dict()])

    def in_torchao(*options: str) -> Tensor:
        return flat(train(case, mantissa.text("check", model, *options, "--code", "pytorch")).state_dict())

    recipes = ["torchao_tensorwise{}", "torchao_rowwise{}", "torchao_rowwise_with_gw_hp{}", "mxfp8{}+layers:linear"]
    recipes.append("mxfp8{}+layers:linear+scale-rounding:ocp+wgrad.element:none")
    for base in ["float32", "mixed_bfloat16"]:
        plain = in_torchao("--policy", base)
        variants = [("--policy", recipe.format(f"_from_{base}")) for recipe in recipes]
        variants.append((*variants[0], "--layer-policy", f"up={base}", "--layer-policy", f"down={variants[1][1]}"))
        for options in variants:
            expected = in_torchao(*options)
            own = mantissa.train(model, case.data, STEPS, *options, *optimizer_option("SGD", learning_rate=2**-4))[1]
            gap, effect = distance(flat(own), expected), distance(plain, expected)
            print(
                f"  {' '.join(options[1:])}: {gap:.1e} from torchao's weights, which the recipe moves by {effect:.1e}"
            )
            if not gap < effect / 100:
                yield f"{' '.join(options)} ends {gap:.2g} from torchao's weights"


def transformer_engine_code_differences(mantissa: Mantissa) -> Iterator[str]:
    """The emitted code runs on Transformer Engine's real recipe classes, and a stand-in for its GPU layers."""
    case = network_case()
    model = case.export(mantissa.scratch / "network.pt2")
    for policy, class_name, settings in [
        ("te_delayed+history:16+amax-factor:4", "DelayedScaling", {"amax_history_len": 16, "margin": 2}),
        ("te_current", "Float8CurrentScaling", {}),
        ("te_blockwise+scale:float32", "Float8BlockScaling", {"use_f32_scales": True}),
        ("te_mxfp8", "MXFP8BlockScaling", {}),
        ("nvfp4+hadamard:off", "NVFP4BlockScaling", {"disable_rht": True, "disable_stochastic_rounding": False}),
    ]:
        own = "--layer-policy", "up=mixed_bfloat16", "--layer-policy", "down=te_mxfp8"
        with te.stand_in():
            trained = train(case, mantissa.text("check", model, "--policy", policy, *own, "--code", "pytorch"))
        used = {name: getattr(module, "recipe", None) for name, module in trained.named_children()}
        classes = {name: type(recipe).__name__ for name, recipe in used.items() if recipe}
        if classes != {"first": class_name, "down": "MXFP8BlockScaling"}:
            yield f"{policy} runs under {classes}"
        elif any(getattr(used["first"], name) != value for name, value in settings.items()):
            yield f"{policy} runs under {used['first']}"


CHECKS = {
    "recipe-values": value_differences,
    "recipe-steps": step_differences,
    "recipe-values-te": transformer_engine_value_differences,
    "recipe-code-te": transformer_engine_code_differences,
}
