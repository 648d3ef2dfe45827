"""The benchmark workloads as compiled Keras 3 models, each with one batch of data."""

import math
from collections.abc import Callable

import keras
import numpy as np
from keras import layers

Batch = tuple[dict[str, np.ndarray], np.ndarray]
Workload = tuple[keras.Model, Batch]

rng = np.random.default_rng(0)


def classifier(inputs: list, features: keras.KerasTensor, classes: int, optimizer: str) -> keras.Model:
    logits = layers.Dense(classes, name="logits")(features)
    model = keras.Model(inputs, logits)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer=optimizer, loss=loss)
    return model


def uniform(*shape: int) -> np.ndarray:
    return rng.random(shape, dtype=np.float32)


def labels(classes: int, *shape: int) -> np.ndarray:
    return rng.integers(0, classes, shape, dtype=np.int32)


def mlp() -> Workload:
    x = keras.Input((784,), name="x")
    h = layers.Dense(1024, activation="relu")(x)
    h = layers.Dense(1024, activation="relu")(h)
    return classifier([x], h, 10, "adam"), ({"x": uniform(256, 784)}, labels(10, 256))


def cnn() -> Workload:
    h = x = keras.Input((28, 28, 1), name="x")
    for filters in (32, 64):
        h = layers.Conv2D(filters, 3, padding="same", use_bias=False)(h)
        h = layers.MaxPooling2D()(layers.ReLU()(layers.BatchNormalization()(h)))
    h = layers.Dense(128, activation="relu")(layers.Flatten()(h))
    return classifier([x], h, 10, "adam"), ({"x": uniform(128, 28, 28, 1)}, labels(10, 128))


def seq2seq() -> Workload:
    source = keras.Input((14, 70), name="source")
    target = keras.Input((59, 91), name="target")
    _, *state = layers.LSTM(256, return_state=True)(source)
    h = layers.LSTM(256, return_sequences=True)(target, initial_state=state)
    inputs = {
        "source": np.eye(70, dtype=np.float32)[labels(70, 64, 14)],
        "target": np.eye(91, dtype=np.float32)[labels(91, 64, 59)],
    }
    return classifier([source, target], h, 91, "rmsprop"), (inputs, labels(91, 64, 59))


def transformer() -> Workload:
    x = keras.Input((128,), dtype="int32", name="x")
    h = layers.Embedding(96, 128)(x)
    for _ in range(2):
        n = layers.LayerNormalization()(h)
        h = layers.Add()([h, layers.MultiHeadAttention(4, 32)(n, n, use_causal_mask=True)])
        n = layers.Dense(512, activation="gelu")(layers.LayerNormalization()(h))
        h = layers.Add()([h, layers.Dense(128)(n)])
    return classifier([x], h, 96, "adamw"), ({"x": labels(96, 32, 128)}, labels(96, 32, 128))


def efficientnet_b0() -> Workload:
    x = keras.Input((224, 224, 3), name="x")
    base = keras.applications.EfficientNetB0(include_top=False, weights=None, pooling="avg", input_shape=x.shape[1:])
    return classifier([x], base(x), 10, "adam"), ({"x": 255 * uniform(8, 224, 224, 3)}, labels(10, 8))


def products_of(layer: keras.Layer) -> tuple[int, int]:
    """Multiplications in a row's forward pass: those with the layer's input, and the rest."""
    if isinstance(layer, layers.LSTM):
        steps = keras.tree.flatten(layer.input)[0].shape[1]
        return steps * math.prod(layer.cell.kernel.shape), steps * math.prod(layer.cell.recurrent_kernel.shape)
    if isinstance(layer, layers.MultiHeadAttention):
        steps, kernels = layer.output.shape[1], [each for each in layer.weights if each.name == "kernel"]
        pairs = steps * (steps + 1) // 2  # It is causal.
        return steps * sum(math.prod(each.shape) for each in kernels), 2 * pairs * layer.num_heads * layer.key_dim
    if isinstance(layer, layers.Dense | layers.Conv2D | layers.DepthwiseConv2D):
        return math.prod(layer.output.shape[1:-1]) * math.prod(layer.kernel.shape), 0
    return 0, 0


def operations_in_a_step(model: keras.Model) -> int:
    """For one row, in products and convolutions. Each has two gradients, but none is needed for the data."""
    total = 0
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            total += operations_in_a_step(layer)
            continue
        with_input, rest = products_of(layer)
        if with_input > 0:
            before = keras.Model(model.inputs, keras.tree.flatten(layer.input)[0])
            total += 2 * ((3 if before.trainable_weights else 2) * with_input + 3 * rest)
    return total


WORKLOADS: dict[str, Callable[[], Workload]] = {
    build.__name__: build for build in (mlp, cnn, seq2seq, transformer, efficientnet_b0)
}
