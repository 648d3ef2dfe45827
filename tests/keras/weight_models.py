"""Models with float8, LoRA, tied embeddings, the kinds of attention and the category layers. They need Keras 3.16."""

from __future__ import annotations

from collections.abc import Callable

import keras
import numpy as np
from keras import layers, optimizers


def finished(inputs: object, branches: list[keras.KerasTensor], optimizer: object) -> keras.Model:
    flat = [layers.Flatten()(branch) for branch in branches]
    model = keras.Model(inputs, layers.Dense(2, name="head")(layers.Concatenate()(flat) if len(flat) > 1 else flat[0]))
    model.compile(optimizer, "mse")
    return model


def float8() -> keras.Model:
    """The history is shorter than the training. One layer is called twice, and gradients are accumulated."""
    policy = keras.dtype_policies.QuantizedFloat8DTypePolicy("float8", "float32", 3)
    projections = keras.dtype_policies.DTypePolicyMap("float32", {".*/(query|key|value|attention_output)": policy})
    x, shared = keras.Input((3, 4), name="x"), layers.Dense(4, "tanh", dtype=policy)
    y = layers.EinsumDense("abc,cd->abd", (3, 4), bias_axes="d", dtype=policy)(shared(shared(x)))
    y = layers.MultiHeadAttention(2, 2, use_bias=False, dtype=projections)(y, y)
    return finished(x, [y], optimizers.SGD(0.1, 0.5, gradient_accumulation_steps=2))


def lora() -> keras.Model:
    ids = keras.Input((5,), dtype="int32", name="ids")
    y = layers.Conv1D(3, 2, lora_rank=1)(layers.Embedding(9, 3, lora_rank=2, lora_alpha=8)(ids))
    y = layers.Dense(3, "tanh", lora_rank=2, lora_alpha=3, kernel_regularizer="l2")(y)
    y = layers.EinsumDense("abc,cde->abde", (4, 2, 2), bias_axes="e", lora_rank=1)(y)
    return finished(ids, [y], optimizers.SGD(0.3, 0.9))


def language_model() -> keras.Model:
    ids = keras.Input((5,), dtype="int32", name="ids")
    tied = layers.ReversibleEmbedding(9, 4, embeddings_initializer="he_normal", logit_soft_cap=2.0)
    untied = layers.ReversibleEmbedding(9, 4, tie_weights=False, mask_zero=True, embeddings_initializer="he_normal")
    grouped = layers.GroupQueryAttention(2, 4, 2, use_bias=False, use_gate=True, sliding_window=2)
    x, words = tied(ids), untied(ids)
    y = layers.Add()([grouped(x, x, use_causal_mask=True), grouped(x, words)])
    pooled = layers.GlobalAveragePooling1D()(words)
    return finished(ids, [tied(y, reverse=True), untied(y, reverse=True), pooled], optimizers.SGD(0.05))


def axial_attention() -> keras.Model:
    x = keras.Input((3, 4, 2), name="x")
    y = layers.MultiHeadAttention(2, 2, attention_axes=1, sliding_window=2, use_bias=False)(x, x)
    y = layers.MultiHeadAttention(1, 2, attention_axes=2, use_gate=True, activity_regularizer="l2")(y, x)
    return finished(x, [y], optimizers.SGD(0.1))


def categories() -> keras.Model:
    """Keras trains the lookup layers only on TensorFlow."""
    ids, x = keras.Input((4,), dtype="int32", name="ids"), keras.Input((3,), name="x")
    adapted = layers.IntegerLookup(mask_token=0, num_oov_indices=2)
    weighted = layers.IntegerLookup(output_mode="tf_idf", max_tokens=6, pad_to_max_tokens=True)
    for lookup in (adapted, weighted):
        lookup.adapt(np.array([[5, 7, 7], [2, 7, 5]]))
    bins = layers.Discretization([-0.5, 0.0, 0.7])(x)
    indices = [
        adapted(ids),
        layers.IntegerLookup(vocabulary=[8, 3, 4], oov_token=1, invert=True)(ids),
        layers.IntegerLookup(vocabulary=[3], num_oov_indices=3, oov_method="farmhash")(ids),
        layers.Hashing(7, mask_value=2)(ids),
        bins,
    ]
    vectors = layers.Embedding(9, 1)
    counts = [
        layers.IntegerLookup(vocabulary=[4, 1], mask_token=0, output_mode="one_hot")(ids),
        layers.IntegerLookup(vocabulary=[4, 1], mask_token=0, output_mode="multi_hot")(ids),
    ]
    encodings = [
        *(keras.ops.cast(each, "float32") for each in counts),
        weighted(ids),
        layers.IntegerLookup(vocabulary=[4, 1], idf_weights=[0.5, 0.25], output_mode="tf_idf")(ids),
        layers.Hashing(3, output_mode="count")(ids),
        layers.Discretization([0.0], output_mode="one_hot")(x),
        layers.CategoryEncoding(4, "count")(bins, count_weights=x),
    ]
    return finished([ids, x], [*map(vectors, indices), *encodings], optimizers.SGD(0.02))


WEIGHT_MODELS: dict[str, Callable[[], keras.Model]] = {
    build.__name__: build for build in (float8, lora, language_model, axial_attention, categories)
}
# Saving changes these, so their training goes through a file wherever Mantissa's does.
CHANGED_BY_SAVING = {"lora"}
