"""Models of 3-D layers, channels_first, ConvLSTM and the layers of keras.applications, for Keras 3."""

from __future__ import annotations

from collections.abc import Callable

import keras
from keras import layers

FIRST = {"data_format": "channels_first"}


def flattened(inputs: object, *branches: keras.KerasTensor) -> keras.Model:
    """Every value of every branch is an output, so that a wrong order shows."""
    model = keras.Model(inputs, layers.Concatenate()([layers.Flatten()(branch) for branch in branches]))
    model.compile(keras.optimizers.SGD(0.1), "mse")
    return model


def volumes() -> keras.Model:
    x = keras.Input((4, 3, 3, 2), name="x")
    y = layers.ZeroPadding3D(((1, 0), (0, 1), (0, 1)))(x)
    y = layers.Conv3D(4, (2, 2, 3), padding="same", dilation_rate=(2, 1, 1), groups=2, activation="tanh")(y)
    small = layers.Conv3D(2, (3, 2, 2), strides=(2, 1, 2), padding="same")(layers.MaxPooling3D((2, 2, 1), 1)(y))
    large = layers.Conv3DTranspose(1, (3, 1, 2), strides=(2, 1, 1), padding="same")(small)
    large = layers.Cropping3D(((1, 2), (0, 1), (1, 0)))(layers.UpSampling3D((2, 1, 2))(large))
    average = layers.AveragePooling3D((3, 2, 3), (2, 3, 2), "same")(y)
    return flattened(x, large, average, layers.GlobalMaxPooling3D()(y), layers.GlobalAveragePooling3D()(y))


def volume_settings() -> keras.Model:
    x = keras.Input((2, 5, 4, 3), name="x")
    y = layers.SpatialDropout3D(0.0, **FIRST)(layers.Conv3D(3, (2, 1, 2), use_bias=False, **FIRST)(x))
    return flattened(
        x,
        layers.Conv3D(2, (1, 2, 1), strides=(3, 1, 1), activation="softmax", **FIRST)(y),
        layers.Conv3DTranspose(2, 2, dilation_rate=(2, 1, 2), **FIRST)(y),
        layers.Conv3DTranspose(1, (2, 3, 1), strides=(3, 2, 2), **FIRST)(y),
        layers.Conv3DTranspose(1, (4, 3, 2), strides=(3, 2, 2), padding="same", output_padding=(2, 0, 1), **FIRST)(y),
        layers.Conv3DTranspose(1, 3, strides=2, output_padding=1, use_bias=False, **FIRST)(y),
        layers.MaxPooling3D(3, 2, "same", **FIRST)(y),
        layers.AveragePooling3D((3, 2, 1), **FIRST)(y),
        layers.GlobalMaxPooling3D(keepdims=True, **FIRST)(y),
        layers.Cropping3D((1, 0, 1), **FIRST)(layers.ZeroPadding3D(1, **FIRST)(layers.UpSampling3D(2, **FIRST)(y))),
    )


def channels_first() -> keras.Model:
    x = keras.Input((2, 5, 4), name="x")
    y = layers.Conv2D(3, (2, 3), activation="tanh", **FIRST)(layers.ZeroPadding2D(((1, 0), (2, 1)), **FIRST)(x))
    y = layers.MaxPooling2D((2, 1), **FIRST)(layers.BatchNormalization(axis=1)(y))
    shares = layers.SeparableConv2D(2, (1, 2), activation="softmax", **FIRST)(y)
    return flattened(x, shares, layers.Flatten(**FIRST)(y), layers.GlobalAveragePooling2D(**FIRST)(y))


def channels_first_elsewhere() -> keras.Model:
    x, steps = keras.Input((2, 5, 4), name="x"), keras.Input((3, 6), name="steps")
    y = layers.SpatialDropout2D(0.0, **FIRST)(layers.DepthwiseConv2D(2, depth_multiplier=2, **FIRST)(x))
    z = layers.Conv1D(2, 2, padding="causal", **FIRST)(layers.ZeroPadding1D((1, 2), **FIRST)(steps))
    return flattened(
        [x, steps],
        layers.Conv2DTranspose(2, 2, strides=(2, 1), **FIRST)(layers.AveragePooling2D((2, 1), **FIRST)(y)),
        layers.Cropping2D((1, 2), **FIRST)(layers.UpSampling2D((1, 2), interpolation="bilinear", **FIRST)(y)),
        layers.CenterCrop(4, 3, **FIRST)(layers.Resizing(6, 5, **FIRST)(y)),
        layers.GlobalMaxPooling2D(keepdims=True, **FIRST)(y),
        layers.Conv1DTranspose(3, 2, activation="softmax", **FIRST)(layers.MaxPooling1D(**FIRST)(z)),
        layers.SeparableConv1D(3, 2, **FIRST)(layers.DepthwiseConv1D(2, **FIRST)(z)),
        layers.GlobalAveragePooling1D(**FIRST)(layers.AveragePooling1D(2, **FIRST)(z)),
        layers.GlobalMaxPooling1D(**FIRST)(z),
    )


def conv_lstm() -> keras.Model:
    """JAX takes a mask only where the layer is unrolled."""
    x, ids = keras.Input((4, 3, 4, 1), name="x"), keras.Input((4,), dtype="int32", name="ids")
    mask = keras.ops.not_equal(ids, 0)
    first = layers.ConvLSTM2D(2, 2, (1, 2), return_sequences=True, return_state=True, unroll=True)
    y, h, c = first(x, mask=mask)
    second = layers.ConvLSTM2D(2, (2, 1), padding="same", go_backwards=True, return_sequences=True, unroll=True)
    both = layers.Bidirectional(layers.ConvLSTM2D(1, 2, **FIRST))(layers.Permute((1, 4, 2, 3))(x))
    return flattened([x, ids], second(y, initial_state=[h, c], mask=mask), both)


def conv_lstm_settings() -> keras.Model:
    rows, blocks = keras.Input((3, 2, 5), name="rows"), keras.Input((2, 3, 2, 2, 1), name="blocks")
    first = layers.ConvLSTM1D(3, 2, dilation_rate=2, activation="elu", use_bias=False, return_state=True, **FIRST)
    y, h, c = first(rows)
    second = layers.ConvLSTM1D(3, 3, recurrent_activation="hard_sigmoid", return_sequences=True, **FIRST)
    third = layers.ConvLSTM3D(2, (2, 1, 2), (2, 1, 1), "same", return_sequences=True, recurrent_regularizer="l2")
    return flattened([rows, blocks], y, second(rows, initial_state=[h, c]), layers.Bidirectional(third, "sum")(blocks))


def application_layers() -> keras.Model:
    """JAX cannot train a StochasticDepth, which has no seed, so record this on another back end."""
    from keras.src.applications.convnext import LayerScale, StochasticDepth
    from keras.src.applications.inception_resnet_v2 import CustomScaleLayer

    x = keras.Input((2, 3), name="x")
    y = StochasticDepth(0.0)(LayerScale(0.5, 3)(layers.Dense(3, "tanh")(x)))
    return flattened(x, CustomScaleLayer(0.17)([x, y]), y)


SPATIAL_MODELS: dict[str, Callable[[], keras.Model]] = {
    build.__name__: build
    for build in (
        volumes,
        volume_settings,
        channels_first,
        channels_first_elsewhere,
        conv_lstm,
        conv_lstm_settings,
        application_layers,
    )
}
