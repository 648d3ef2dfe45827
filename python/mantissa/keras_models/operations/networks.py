"""The functions of keras.ops.nn and keras.ops.image: activations, convolutions, attention and losses."""

import functools
from typing import Any

import keras

from ..tensors import Tensor, UntraceableError, emit
from .arranging import expand_dims, reshape, split, squeeze
from .conversion import as_float, as_tensor, cast, integers, promoted, symbolic
from .creation import one_hot
from .table import OPERATIONS, operation

ACTIVATIONS = frozenset(
    "relu relu6 sigmoid tanh softplus softsign silu log_sigmoid hard_sigmoid hard_silu selu hard_tanh".split()  # noqa: SIM905
)


def _per_element(name: str, x: Any, /, **settings: Any) -> Tensor:
    """The program's activations are layers, which take no scalar."""
    x = as_float(x)
    if x.ndim == 0:
        return squeeze(_per_element(name, expand_dims(x, 0), **settings))
    return emit(name, [x], x.shape, x.dtype, **settings)


def _activate(activation: str, x: Any) -> Tensor:
    return _per_element("Activation", x, activation=activation)


for _name in ACTIVATIONS:
    OPERATIONS[_name] = functools.partial(_activate, _name)
OPERATIONS["exp"] = functools.partial(_activate, "exponential")
OPERATIONS["gelu"] = lambda x, approximate=True: _activate("gelu_tanh" if approximate else "gelu", x)
OPERATIONS["elu"] = lambda x, alpha=1.0: _per_element("ELU", x, alpha=float(alpha))
OPERATIONS["celu"] = lambda x, alpha=1.0: keras.ops.elu(as_float(x) / alpha) * alpha


@operation()
def leaky_relu(x: Any, negative_slope: float = 0.2) -> Tensor:
    return _per_element("LeakyReLU", x, negative_slope=float(negative_slope))


@operation()
def glu(x: Any, axis: int = -1) -> Any:
    values, gates = split(x, 2, axis)
    return keras.ops.multiply(values, keras.ops.sigmoid(gates))


@operation()
def softmax(x: Any, axis: int | None = -1) -> Tensor:
    x = as_float(x)
    if axis is None:
        return reshape(softmax(reshape(x, -1)), x.shape)
    if axis % x.ndim == 0:
        return squeeze(softmax(expand_dims(x, 0), 1), 0)
    return emit("Softmax", [x], x.shape, x.dtype, axis=axis)


@operation()
def log_softmax(x: Any, axis: int | None = -1) -> Tensor:
    x = as_float(x)
    return emit("LogSoftmax", [x], x.shape, x.dtype, axis=list(range(x.ndim)) if axis is None else axis)


@operation()
def batch_normalization(
    x: Any, mean: Any, variance: Any, axis: int, offset: Any = None, scale: Any = None, epsilon: float = 1e-3
) -> Any:
    shape = [1] * len(x.shape)
    shape[axis] = -1
    factor = keras.ops.rsqrt(reshape(variance + epsilon, shape))
    factor = factor if scale is None else factor * reshape(scale, shape)
    shift = -(reshape(mean, shape) * factor)
    return x * factor + (shift if offset is None else shift + reshape(offset, shape))


@operation()
def rms_normalization(x: Any, scale: Any = None, axis: Any = -1, epsilon: float = 1e-7) -> Any:
    result = x * keras.ops.rsqrt(keras.ops.mean(keras.ops.square(x), axis, keepdims=True) + epsilon)
    return result if scale is None else result * scale


@operation()
def layer_normalization(x: Any, gamma: Any = None, beta: Any = None, axis: Any = -1, epsilon: float = 1e-7) -> Any:
    axes = [each % x.ndim for each in integers(axis)]
    shape = [size if i in axes else 1 for i, size in enumerate(x.shape)]
    mean, variance = keras.ops.moments(x, axes, keepdims=True)
    result = (x - mean) * keras.ops.rsqrt(variance + epsilon)
    result = result if gamma is None else result * reshape(gamma, shape)
    return result if beta is None else result + reshape(beta, shape)


@operation()
def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    scale: Any = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: float | None = None,
) -> Tensor:
    if attn_logits_soft_cap is not None:
        raise UntraceableError("it calls dot_product_attention with attn_logits_soft_cap")
    inputs = [as_float(each) for each in (query, key, value)]
    settings: dict[str, Any] = {"scale": None if scale is None else float(scale), "is_causal": bool(is_causal)}
    if bias is not None:
        settings["bias"] = [as_float(bias)]
    if mask is not None:
        settings["attention_mask"] = [cast(mask, "bool")]
    shape = (*inputs[0].shape[:-1], inputs[2].shape[-1])
    return emit("DotProductAttention", inputs, shape, promoted(*inputs), **settings)


def _convolve(
    function: str, inputs: Any, kernel: Any, strides: Any = 1, padding: str = "valid", **window: Any
) -> Tensor:
    x, kernel = as_float(inputs), as_float(kernel)
    window |= {"strides": strides, "padding": padding}
    window["data_format"] = window.get("data_format") or keras.config.image_data_format()
    shape = symbolic(getattr(keras.ops, function), x, kernel, **window).shape
    channels = x.shape[-1 if window["data_format"] == "channels_last" else 1]
    name, settings = {
        "conv": ("Conv{}D", {"filters": kernel.shape[-1], "groups": channels // kernel.shape[-2]}),
        "depthwise_conv": ("DepthwiseConv{}D", {"depth_multiplier": kernel.shape[-1]}),
        "conv_transpose": ("Conv{}DTranspose", {"filters": kernel.shape[-2]}),
    }[function]
    window |= {"kernel": [kernel], "kernel_size": kernel.shape[:-2], "use_bias": False}
    return emit(name.format(x.ndim - 2), [x], shape, x.dtype, **settings, **window)


def _convolution(function: str, *more: str) -> None:
    def convolve(inputs: Any, kernel: Any, *arguments: Any, **keywords: Any) -> Tensor:
        names = ("strides", "padding", *more, "data_format", "dilation_rate")
        return _convolve(function, inputs, kernel, **dict(zip(names, arguments, strict=False)), **keywords)

    OPERATIONS[function] = convolve


_convolution("conv")
_convolution("depthwise_conv")
_convolution("conv_transpose", "output_padding")


@operation()
def separable_conv(
    inputs: Any,
    depthwise_kernel: Any,
    pointwise_kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Any:
    filtered = keras.ops.depthwise_conv(inputs, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return keras.ops.conv(filtered, pointwise_kernel, data_format=data_format)


def _pool(
    kind: str, inputs: Any, pool_size: Any, strides: Any = None, padding: str = "valid", data_format: str | None = None
) -> Tensor:
    x = as_float(inputs)
    window = {"pool_size": pool_size, "strides": strides or pool_size, "padding": padding}
    window["data_format"] = data_format or keras.config.image_data_format()
    shape = symbolic(keras.ops.max_pool, x, **window).shape
    return emit(f"{kind}Pooling{x.ndim - 2}D", [x], shape, x.dtype, **window)


OPERATIONS["max_pool"] = functools.partial(_pool, "Max")
OPERATIONS["average_pool"] = functools.partial(_pool, "Average")


@operation()
def resize(images: Any, size: Any, **settings: Any) -> Tensor:
    x, (height, width) = as_float(images), integers(size)
    if x.ndim == 3:
        return squeeze(resize(expand_dims(x, 0), size, **settings), 0)
    settings["data_format"] = settings.get("data_format") or keras.config.image_data_format()
    shape = symbolic(keras.ops.image.resize, x, (height, width), **settings).shape
    return emit("Resizing", [x], shape, x.dtype, height=height, width=width, **settings)


def _clipped(probabilities: Any) -> Any:
    return keras.ops.clip(probabilities, keras.config.epsilon(), 1 - keras.config.epsilon())


@operation()
def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Any:
    x: Any = as_float(output)
    y: Any = cast(target, x.dtype)
    if from_logits:
        return -(y * keras.ops.log_sigmoid(x) + (1 - y) * keras.ops.log_sigmoid(-x))
    x = _clipped(x)
    return -(y * keras.ops.log(x) + (1 - y) * keras.ops.log(1 - x))


@operation()
def categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Any:
    x = as_float(output)
    logarithms = log_softmax(x, axis) if from_logits else keras.ops.log(_clipped(x / keras.ops.sum(x, axis, True)))
    return -keras.ops.sum(keras.ops.multiply(target, logarithms), axis)


@operation()
def sparse_categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Any:
    classes = as_tensor(target)
    classes = squeeze(classes, axis) if classes.ndim == output.ndim else classes
    return categorical_crossentropy(one_hot(classes, output.shape[axis], axis), output, from_logits, axis)
