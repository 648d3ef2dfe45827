"""Models that call each ATen operation which Mantissa has, in groups. Every call has its own output and gradient."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as f

from cases import Case, Tensors, WithLoss

Call = Callable[[Tensor], Tensor]  # It takes [batch, 4, 6, 6].


class Apply(nn.Module):
    def __init__(self, function: Callable[..., Tensor], **parts: nn.Module) -> None:
        super().__init__()
        self.function, self.parts = function, nn.ModuleDict(parts)

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, *self.parts.values())


class Calls(nn.Module):
    """Each call follows a Linear of its own, which gives it a narrow input under autocast."""

    def __init__(self, calls: dict[str, Call]) -> None:
        super().__init__()
        self.names = list(calls)
        self.first = nn.ModuleDict({f"{name}_": nn.Linear(6, 6) for name in calls})
        modules = {name: call if isinstance(call, nn.Module) else Apply(call) for name, call in calls.items()}
        self.call = nn.ModuleDict({f"{name}_": module for name, module in modules.items()})

    def forward(self, x: Tensor) -> Tensors:
        return {name: self.call[f"{name}_"](self.first[f"{name}_"](x)) for name in self.names}


class BesideUpcast(nn.Module):
    """In a float32 export, the later lines seem to read the result of the cast."""

    def forward(self, x: Tensor) -> Tensor:
        scale = x.float().square().mean(-1, keepdim=True)
        return x * scale.type_as(x)


def elementwise() -> dict[str, Call]:
    anywhere = "neg abs sign expm1 sin cos erf floor ceil round trunc frac square exp exp2 sinh cosh sigmoid tanh"
    positive = "sqrt rsqrt log log1p log2 log10 reciprocal"
    pairs = "add sub mul maximum minimum eq ne lt le gt ge logical_and logical_or logical_xor"
    calls = {name: getattr(torch, name) for name in anywhere.split()}
    calls |= {name: lambda x, name=name: getattr(torch, name)(x.abs() + 0.5) for name in positive.split()}
    calls |= {name: lambda x, name=name: getattr(torch, name)(x, x[:, :1].relu() / 2) for name in pairs.split()}
    return calls | {
        "tan": lambda x: (x / 4).tan(),
        "add_alpha": lambda x: torch.add(x, x.flip(1), alpha=0.3),
        "rsub": lambda x: 2 - x,
        "div": lambda x: x / (x.flip(2).abs() + 1),
        "div_integers": lambda x: (x * 5).long() / 4,
        "div_trunc": lambda x: torch.div((x * 9).long(), 4, rounding_mode="trunc"),
        "floor_divide": lambda x: (x * 9).long() // 4,
        "remainder": lambda x: x % 0.75,
        "fmod": lambda x: x.fmod(0.75),
        "cube": lambda x: x**3,
        "root": lambda x: (x.abs() + 1) ** -0.5,
        "power": lambda x: (x.abs() + 0.5) ** x,
        "power_of_number": lambda x: 2.5**x,
        "clamp": lambda x: x.clamp(-0.3, 0.4),
        "clamp_min": lambda x: x.clamp_min(0.1),
        "clamp_tensor": lambda x: x.clamp(max=x.flip(3) + 0.01),
        "where": lambda x: torch.where(x > 0, x, 0.25),
        "masked_fill": lambda x: x.masked_fill(x[:, :1] < 0, 3),
        "booleans": lambda x: ~((x > 0) & (x < 1) | (x < -1)) ^ (x > 0.5),
        "addcmul": lambda x: torch.addcmul(x, x.flip(1), x.flip(2), value=0.5),
        "addcdiv": lambda x: torch.addcdiv(x, x.flip(1), x.abs() + 1, value=0.5),
        "lerp": lambda x: x.lerp(x.flip(1), 0.3),
        "nan_to_num": lambda x: x.masked_fill(x > 1, torch.inf).nan_to_num(posinf=7),
        "isinf": lambda x: x.masked_fill(x > 0, -torch.inf).isinf() | x.isnan() | ~x.isfinite(),
        "detach": lambda x: x * x.detach(),
        "scalar_tensor": lambda x: x * torch.tensor(1.5, device="cpu"),
        "upcast": lambda x: x.float() * 3,
        "beside_upcast": BesideUpcast(),
        "upcast_and_back": lambda x: (x.float() * 3).to(x.dtype),
        "type_as": lambda x: torch.arange(6).type_as(x) * x,
    }


def activations() -> dict[str, Call]:
    plain = "relu relu6 leaky_relu gelu hardtanh silu mish selu hardsigmoid hardswish elu celu softplus logsigmoid"
    others = "hardshrink softshrink softsign tanhshrink glu"
    calls = {name: lambda x, name=name: getattr(f, name)(x * 4) for name in f"{plain} {others}".split()}
    return calls | {
        "gelu_tanh": nn.GELU("tanh"),
        "elu_alpha": nn.ELU(0.5),
        "softplus_beta": nn.Softplus(2, 1),
        "threshold": nn.Threshold(0.2, -1),
        "prelu": nn.PReLU(4),
        "softmax": nn.Softmax(1),
        "log_softmax": nn.LogSoftmax(-1),
        "softmax_dtype": lambda x: x.softmax(2, torch.float32).to(x.dtype),
    }


def layout() -> dict[str, Call]:
    return {
        "view": lambda x: x.view(x.size(0), -1, 9),
        "permute": lambda x: x.permute(0, 3, 1, 2),
        "merge_permuted": lambda x: x.permute(0, 2, 3, 1).flatten(1, 2),
        "merge_apart": lambda x: x.transpose(1, 2).reshape(x.size(0), 24, 6),
        "split_permuted": lambda x: x.movedim(1, -1).unflatten(1, (2, 3)).mT,
        "squeeze": lambda x: x[:, 1:2].squeeze(1).unsqueeze(-1),
        "expand": lambda x: x[:, :1].expand(-1, 3, -1, -1),
        "slices": lambda x: x[:, -3:, 1::2, -1],
        "narrow": lambda x: x.narrow(2, -4, 2),
        "split": lambda x: torch.cat(x.split([1, 3], 1)[::-1], 1),
        "chunk": lambda x: torch.stack(x.chunk(3, 2), -1),
        "unbind": lambda x: sum(i * part for i, part in enumerate(x.unbind(1))),
        "repeat": lambda x: x.repeat(1, 2, 1, 3),
        "tile": lambda x: x.mT.tile((2,)),
        "repeat_interleave": lambda x: x.repeat_interleave(2, 1),
        "roll": lambda x: x.roll((1, -2), (1, 3)),
        "pad": lambda x: f.pad(x, (1, -2, 0, 3), value=0.5),
        "reflect": lambda x: f.pad(x, (2, 1, 0, 3), "reflect"),
        "replicate": lambda x: f.pad(x, (2, 1, 0, 3), "replicate"),
        "circular": lambda x: f.pad(x, (2, 1, 1, 3), "circular"),
        "triangles": lambda x: x.tril(1) + 2 * x.mT.triu(2),
        "diagonal": lambda x: x.diagonal(1, 1, 3),
        "diff": lambda x: x.diff(2, 2, prepend=x[:, :, -1:]),
        "pixel_shuffle": nn.PixelShuffle(2),
        "pixel_unshuffle": nn.PixelUnshuffle(3),
        "channel_shuffle": nn.ChannelShuffle(2),
        "meshgrid": lambda x: x * torch.meshgrid(torch.arange(6.0), torch.linspace(0, 1, 6), indexing="xy")[1],
        "factories": lambda x: x * torch.eye(6) + torch.full((6,), 0.5) + x.new_ones(4, 1, 1) + torch.arange(1, 4, 0.5),
    }


def write_to_slice(x: Tensor) -> Tensor:
    y = x.new_zeros(x.shape)
    y[..., 1:] = x[..., :-1]
    y[:, 0].fill_(2)
    return y


def write_to_base(x: Tensor) -> Tensor:
    y = x.clone()
    view = y.transpose(1, 2)[:, ::2]
    y.mul_(3)
    return view


def write_through_views(x: Tensor) -> Tensor:
    y = x * 1
    y.view(x.size(0), 24, 6).mT[:, 1::2].add_(x[:, 0, :3, :1]).relu_()
    return y


def write_to_copy(x: Tensor) -> Tensor:
    y = x * 1
    y.mT.reshape(x.size(0), -1).zero_()
    y.mT.contiguous().zero_()
    return y


def write_to_parts(x: Tensor) -> Tensor:
    y = (x * 1).detach()
    first, second = y.chunk(2, 1)
    first += second
    return y * x


def write_by_index(x: Tensor) -> Tensor:
    y = x.clone()
    y[:, torch.arange(3, -1, -3)] = x[:, 1:3] * 2
    y[y > 0.5] = -1
    return y


def add_in_place(x: Tensor) -> Tensor:
    y = x * 1
    y += torch.linspace(0, 1, 6)  # It keeps its dtype.
    return y


def without_gradients(x: Tensor) -> Tensor:
    with torch.no_grad():
        scale = x.abs().amax(1, keepdim=True)
    return x / scale


class RunningMean(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.ones(6))

    def forward(self, x: Tensor) -> Tensor:
        y = x - self.mean
        if self.training:
            self.mean.mul_(0.5).add_(x.detach().mean((0, 1, 2)))
        return y


def writes() -> dict[str, Call]:
    functions = [write_to_slice, write_to_base, write_through_views, write_to_copy, write_to_parts, write_by_index]
    calls: dict[str, Call] = {each.__name__: each for each in [*functions, add_in_place, without_gradients]}
    return calls | {"relu_in_place": nn.ReLU(inplace=True), "buffer": RunningMean()}


def indexing() -> dict[str, Call]:
    def some() -> Tensor:
        return 3 - 3 * torch.arange(3) + torch.arange(3) // 2  # 3, 0 and -2.

    def ids(x: Tensor) -> Tensor:
        return (torch.arange(144).view(4, 6, 6) * 7 // 3 % 6).expand_as(x)

    return {
        "embedding": Apply(lambda x, table: table(ids(x)) * x[..., None], table=nn.Embedding(6, 3, padding_idx=2)),
        "index": lambda x: x[:, some()],
        "index_adjacent": lambda x: x[:, some()[:, None], some()],
        "index_apart": lambda x: x[:, some(), :, some()].transpose(0, 1),
        "index_rows": lambda x: x[torch.arange(x.size(0)), ids(x)[:, 0, 0, 1]],
        "index_put": lambda x: x.transpose(0, 1).index_put((some(),), x[:, 1], accumulate=True).transpose(0, 1),
        "index_select": lambda x: x.index_select(2, some().abs()),
        "index_add": lambda x: x.index_add(1, some().abs() // 2, x[:, :3], alpha=2),
        "gather": lambda x: x.gather(2, ids(x)[:, :2, :3, :5]),
        "take_along_dim": lambda x: x.take_along_dim(ids(x), 3),
        "scatter": lambda x: x.scatter(3, ids(x)[:, :2, :, :1], x[:, 2:, :, 3:4] * 2),
        "scatter_value": lambda x: x.scatter(2, ids(x)[:, :, :1], 4.0),
        "scatter_add": lambda x: x.scatter_add(3, ids(x), x * 2),
        "one_hot": lambda x: f.one_hot(ids(x)[..., 0], 6) * x,
        "sort": lambda x: x.sort(2, descending=True).values,
        "argsort": lambda x: x.argsort(stable=True),
        "topk": lambda x: x.topk(2, 1).values,
    }


def reductions() -> dict[str, Call]:
    over_axes = "sum mean amax amin logsumexp var std"
    calls = {name: lambda x, name=name: getattr(x.mT, name)((1, 3)) for name in over_axes.split()}
    return calls | {
        "keepdim": lambda x: x - x.mean(-1, keepdim=True) + x.sum() / 100 + x.max(),
        "biased": lambda x: x.var(1, unbiased=False),
        "var_mean": lambda x: sum(torch.var_mean(x, 2, correction=0)),
        "norm": lambda x: x.norm(dim=1) + x.norm(1, 1) + x.norm(3, 1) + x.norm(torch.inf, 1),
        "normalize": f.normalize,
        "max": lambda x: x.max(2).values + x.min(2).indices,
        "argmax": lambda x: x.argmax(1) - x.argmin(1),
        "any": lambda x: (x > 1).any(1) ^ (x > -1).all(1),
        "count": lambda x: (x > 0).sum((1, 2)),
        "cumsum": lambda x: x.cumsum(2) + (x > 0).cumsum(1),
        "cosine_similarity": lambda x: f.cosine_similarity(x, x.mT, 2),
        "layer_norm": nn.LayerNorm((6, 6)),
        "rms_norm": nn.RMSNorm(6),
        "group_norm": nn.GroupNorm(2, 4),
        "instance_norm": nn.InstanceNorm2d(4, affine=True),
        "batch_norm": nn.BatchNorm2d(4, momentum=0.3),
        "batch_norm_untracked": nn.BatchNorm2d(4, affine=False, track_running_stats=False),
        "weight_norm": nn.utils.parametrizations.weight_norm(nn.Linear(6, 3)),
    }


def products() -> dict[str, Call]:
    attention = f.scaled_dot_product_attention
    layer = partial(nn.TransformerEncoderLayer, 6, 2, 8, 0.0)
    return {
        "matmul": lambda x: x @ x[:, :1].mT,
        "vectors": lambda x: x @ x[0, 0, 0] + x[0, 0, 1] @ x,
        "bmm": lambda x: x[:, 0].bmm(x[:, 1]),
        "baddbmm": lambda x: x[:, 2].baddbmm(x[:, 0], x[:, 1], beta=0.5, alpha=2),
        "addmm": lambda x: x[:, 0, 0].addmm(x[:, 1, 1], x[0, 2], alpha=2),
        "einsum": lambda x: torch.einsum("bhik,bhjk->bij", x, x),
        "outer": lambda x: x * x[0, 0, 0].outer(x[0, 1, 1]),
        "attention": lambda x: attention(x, x.mT, x.flip(1)),
        "causal": lambda x: attention(x, x.mT, x[..., :3], is_causal=True, scale=0.7),
        "boolean_mask": lambda x: attention(x, x.mT, x, torch.ones(6, 6).tril(-1) > 0),
        "learned_mask": lambda x: attention(x, x.mT, x, x[:, :1].flip(2)),
        "grouped": lambda x: attention(x, x[:, :2], x[:, 2:], enable_gqa=True),
        "one_head": lambda x: attention(x[:, 0], x[:, 1, :4], x[:, 2, :4]),
        "encoder": Apply(lambda x, layer: layer(x[:, 0]), layer=layer(batch_first=True)),
        "steps_first": Apply(lambda x, layer: layer(x[:, 0].transpose(0, 1)).transpose(0, 1), layer=layer()),
        "decoder": Apply(
            lambda x, layer: layer(x[:, 0], x[:, 1, :4], nn.Transformer.generate_square_subsequent_mask(6)),
            layer=nn.TransformerDecoderLayer(6, 2, 8, 0.0, batch_first=True, norm_first=True),
        ),
        "attention_weights": Apply(
            lambda x, layer: layer(x[:, 0], x[:, 1], x[:, 2])[1], layer=nn.MultiheadAttention(6, 3, batch_first=True)
        ),
    }


def windows() -> dict[str, Call]:
    def on(view: Call, layer: nn.Module) -> Apply:
        return Apply(lambda x, layer: layer(view(x)), layer=layer)

    line, volume = partial(on, lambda x: x.flatten(2)), partial(on, lambda x: x.unflatten(1, (1, 4)))
    calls: dict[str, Call] = {
        "conv1d": line(nn.Conv1d(4, 6, 5, 2, 3, groups=2)),
        "conv2d": nn.Conv2d(4, 3, (3, 2), (2, 1), (1, 0), (1, 2)),
        "same": nn.Conv2d(4, 4, 2, padding="same", groups=4, bias=False),
        "wide_padding": nn.Conv2d(4, 2, 1, padding=2),
        "conv3d": volume(nn.Conv3d(1, 2, 3, (1, 2, 1), 1)),
        "transposed1d": line(nn.ConvTranspose1d(4, 2, 4, 2, 1)),
        "transposed2d": nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2),
        "max_pool1d": line(nn.MaxPool1d(3, 2, 1)),
        "max_pool2d": nn.MaxPool2d(3, 2, ceil_mode=True),
        "max_pool3d": volume(nn.MaxPool3d(2)),
        "avg_pool1d": line(nn.AvgPool1d(5, 4, 2, ceil_mode=True)),
        "avg_pool2d": nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        "adaptive_avg": nn.AdaptiveAvgPool2d((4, 1)),
        "adaptive_max": nn.AdaptiveMaxPool2d((5, 2)),
        "unfold": lambda x: x.unfold(2, 3, 2),
        "im2col": nn.Unfold(3, padding=1, stride=2),
        "linear": line(nn.Upsample(scale_factor=1.5, mode="linear")),
        "trilinear": volume(nn.Upsample((3, 7, 4), mode="trilinear")),
        "corners": nn.Upsample((9, 4), mode="bilinear", align_corners=True),
    }
    for mode in ["nearest", "nearest-exact", "bilinear", "bicubic", "area"]:
        calls[mode.replace("-", "_")] = partial(f.interpolate, size=(11, 4), mode=mode)
    return calls


def wide_only() -> dict[str, Call]:
    """On the CPU, PyTorch cannot run these in 16 bits or under autocast."""
    return {
        "avg_pool3d": lambda x: f.avg_pool3d(x.unflatten(1, (1, 4)), 2, divisor_override=3),
        "bilinear_antialiased": partial(f.interpolate, size=(3, 8), mode="bilinear", antialias=True),
        "bicubic_antialiased": partial(f.interpolate, size=(3, 8), mode="bicubic", antialias=True),
        "bilinear_layer": Apply(lambda x, layer: layer(x, x.mT), layer=nn.Bilinear(6, 6, 2)),
        "binary_cross_entropy": lambda x: x * f.binary_cross_entropy(x.sigmoid(), x.detach().mT.sigmoid()),
    }


def recurrent() -> dict[str, Call]:
    def sequence(layer: nn.Module) -> Apply:
        return Apply(lambda x, layer: layer(x[:, 0])[0], layer=layer)

    def cell(layer: nn.Module) -> Apply:
        return Apply(lambda x, layer: layer(x[:, 0, 0], x[:, 1, 0]), layer=layer)

    return {
        "lstm": sequence(nn.LSTM(6, 5, 2, batch_first=True, bidirectional=True)),
        "gru": sequence(nn.GRU(6, 5, 2, batch_first=True)),
        "rnn": sequence(nn.RNN(6, 5, batch_first=True, bias=False)),
        "rnn_relu": sequence(nn.RNN(6, 5, batch_first=True, nonlinearity="relu")),
        "last_states": Apply(
            lambda x, layer: torch.cat(layer(x[:, 0].transpose(0, 1))[1]).transpose(0, 1), layer=nn.LSTM(6, 5, 2)
        ),
        "lstm_cell": Apply(lambda x, layer: sum(layer(x[:, 0, 0], (x[:, 1, 0], x[:, 2, 0]))), layer=nn.LSTMCell(6, 6)),
        "gru_cell": cell(nn.GRUCell(6, 6)),
        "rnn_cell": cell(nn.RNNCell(6, 6)),
    }


def losses() -> dict[str, Call]:
    def labels(x: Tensor) -> Tensor:
        return (torch.arange(36).view(6, 6) % 4).expand(x.size(0), 6, 6)

    def soft(x: Tensor) -> Tensor:
        return x.detach().flip(2).softmax(1)

    def weights(x: Tensor) -> Tensor:
        return torch.linspace(0.5, 2, 4).type_as(x)

    calls: dict[str, Call] = {
        name: lambda x, name=name: getattr(f, name)(x * 3, x.detach().mT, reduction="none")
        for name in ["mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"]
    }
    return calls | {
        "cross_entropy": lambda x: f.cross_entropy(x, labels(x), reduction="none"),
        "weighted": lambda x: x * f.cross_entropy(x, labels(x), weights(x), ignore_index=1, label_smoothing=0.1),
        "probabilities": lambda x: x * f.cross_entropy(x, soft(x), weights(x), label_smoothing=0.2),
        "nll_loss": lambda x: x * f.nll_loss(x.log_softmax(1), labels(x), reduction="sum") / 100,
        "with_logits": lambda x: f.binary_cross_entropy_with_logits(
            x, soft(x), pos_weight=torch.linspace(1, 2, 6), reduction="none"
        ),
        "kl_div": lambda x: x * f.kl_div(x.log_softmax(1), soft(x), reduction="batchmean") / 10,
    }


GROUPS = [
    elementwise,
    activations,
    layout,
    writes,
    indexing,
    reductions,
    products,
    windows,
    recurrent,
    losses,
    wide_only,
]


def case_of(group: Callable[[], dict[str, Call]]) -> Case:
    has_fixed_batch = group is indexing
    other = None if has_fixed_batch else {"x": torch.randn(3, 4, 6, 6)}
    return Case(WithLoss(Calls(group())), {"x": torch.randn(2, 4, 6, 6)}, other)


def all_cases() -> dict[str, Callable[[], Case]]:
    return {group.__name__: partial(case_of, group) for group in GROUPS}
