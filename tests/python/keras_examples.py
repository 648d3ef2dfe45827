"""Small models that are written with layers of their own, and data for each."""

import keras
import numpy as np
import pytest
from keras import layers, ops
from keras.src.backend.common import masking

VOCABULARY, STEPS, WIDTH = 23, 6, 8


class Patches(layers.Layer):
    def call(self, images):
        patches = ops.image.extract_patches(images, size=4)
        rows, down, across, values = ops.shape(patches)
        return ops.reshape(patches, (rows, down * across, values))


class PatchEmbedding(layers.Layer):
    def build(self, shape):
        self.count = shape[1] + 1
        self.projection = layers.Dense(WIDTH, name="projection")
        self.places = layers.Embedding(self.count, WIDTH, name="places")
        self.token = self.add_weight(shape=(1, 1, WIDTH), initializer="random_normal", name="class_token")

    def call(self, patches):
        tokens = ops.tile(self.token, (ops.shape(patches)[0], 1, 1))
        return ops.concatenate([tokens, self.projection(patches)], axis=1) + self.places(ops.arange(self.count))


class LayerScale(layers.Layer):
    def build(self, shape):
        self.gamma = self.add_weight(shape=shape[-1:], initializer=keras.initializers.Constant(0.5), name="gamma")

    def call(self, x):
        return x * self.gamma


class DropPath(layers.Layer):
    def __init__(self, rate, **keywords):
        super().__init__(**keywords)
        self.rate, self.seeds = rate, keras.random.SeedGenerator(1)

    def call(self, x, training=False):
        if not training or self.rate == 0:
            return x
        draws = keras.random.uniform((ops.shape(x)[0],) + (1,) * (x.ndim - 1), dtype=x.dtype, seed=self.seeds)
        return x / (1 - self.rate) * ops.floor(draws + 1 - self.rate)


class EncoderBlock(layers.Layer):
    def __init__(self, rate, **keywords):
        super().__init__(**keywords)
        self.norms = [layers.LayerNormalization(name=f"norm_{i}") for i in range(2)]
        self.attention = layers.MultiHeadAttention(2, 4, name="attention")
        self.scale, self.drop = LayerScale(name="scale"), DropPath(rate, name="drop")
        widen = layers.Dense(16, activation=lambda x: x * ops.sigmoid(1.702 * x), name="widen")
        self.mlp = keras.Sequential([widen, layers.Dropout(rate), layers.Dense(WIDTH, name="narrow")], name="mlp")

    def call(self, x):
        normal = self.norms[0](x)
        x = x + self.drop(self.scale(self.attention(normal, normal)))
        return x + self.mlp(self.norms[1](x))


def vit(rate=0.0):
    images = keras.Input((8, 8, 3), name="images")
    x = PatchEmbedding(name="embedding")(Patches(name="patches")(images))
    for i in range(2):
        x = EncoderBlock(rate, name=f"block_{i}")(x)
    x = layers.Lambda(lambda tokens: tokens[:, 0], name="first")(x)
    model = keras.Model(images, layers.Dense(3, name="logits")(x), name="vit")
    model.compile(keras.optimizers.SGD(1.0), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    generator = np.random.default_rng(0)
    return model, {"x": generator.normal(size=(5, 8, 8, 3)).astype("float32"), "y": generator.integers(3, size=5)}


class RmsNorm(layers.Layer):
    def __init__(self, upcasts=True, **keywords):
        super().__init__(**keywords)
        self.upcasts = upcasts

    def build(self, shape):
        self.scale = self.add_weight(shape=shape[-1:], initializer="ones", name="scale")

    def call(self, x):
        wide = ops.cast(x, "float32") if self.upcasts else x
        normal = wide / ops.sqrt(ops.mean(ops.square(wide), axis=-1, keepdims=True) + 1e-4)
        return ops.cast(normal, x.dtype) * self.scale


class CausalAttention(layers.Layer):
    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.qkv, self.out = layers.Dense(3 * WIDTH, name="qkv"), layers.Dense(WIDTH, name="out")

    def call(self, x):
        rows, steps, _ = ops.shape(x)
        q, k, v = (
            ops.reshape(ops.transpose(ops.reshape(part, (rows, steps, 2, -1)), (0, 2, 1, 3)), (rows * 2, steps, -1))
            for part in ops.split(self.qkv(x), 3, axis=-1)
        )
        scores = q @ ops.swapaxes(k, -1, -2) / ops.sqrt(ops.cast(ops.shape(k)[-1], self.compute_dtype))
        is_past = ops.arange(steps)[:, None] >= ops.arange(steps)
        mixed = ops.softmax(ops.where(is_past, scores, -np.inf)) @ v
        return self.out(ops.reshape(ops.transpose(ops.reshape(mixed, (rows, 2, steps, -1)), (0, 2, 1, 3)), x.shape))


class DecoderBlock(layers.Layer):
    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.norm, self.attention = RmsNorm(name="norm"), CausalAttention(name="attention")
        self.widen, self.narrow = layers.Dense(16, "gelu", name="widen"), layers.Dense(WIDTH, name="narrow")

    def call(self, x):
        x = x + self.attention(self.norm(x))
        return x + self.narrow(self.widen(x))


class Gpt(keras.Model):
    def __init__(self):
        super().__init__(name="gpt")
        self.tokens = layers.Embedding(VOCABULARY, WIDTH, keras.initializers.RandomNormal(0, 0.5), name="tokens")
        self.places = self.add_weight(shape=(16, WIDTH), initializer="random_normal", name="places")
        self.blocks = [DecoderBlock(name=f"block_{i}") for i in range(2)]
        self.norm = RmsNorm(name="norm")

    def call(self, ids, training=False):
        x = self.tokens(ids) + self.places[: ops.shape(ids)[1]]
        for block in self.blocks:
            x = block(x)
        return ops.matmul(self.norm(x), ops.transpose(self.tokens.embeddings))


def token_ids(rows=5):
    return np.random.default_rng(0).integers(1, VOCABULARY, size=(rows, STEPS)).astype("int32")


def gpt():
    model, ids = Gpt(), token_ids()
    model.compile(keras.optimizers.SGD(1.0), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model, {"x": ids, "y": np.roll(ids, -1, axis=1)}


def import_keras_hub():
    """KerasHub 0.32 imports two private functions from where they were before Keras 3.16."""
    for name in ("get_keras_mask", "set_keras_mask"):
        vars(keras.src.backend).setdefault(name, getattr(masking, name))
    return pytest.importorskip("keras_hub")


def padded_text():
    is_text = np.arange(STEPS) < np.array([6, 3, 4, 6, 2])[:, None]
    return {"token_ids": token_ids() * is_text, "padding_mask": is_text.astype("int32")}


def bert():
    keras_hub = import_keras_hub()
    backbone = keras_hub.models.BertBackbone(
        VOCABULARY, 2, 2, WIDTH, 16, dropout=0, max_sequence_length=16, name="bert"
    )
    backbone.compile(keras.optimizers.SGD(1.0), {"pooled_output": "mse"})
    targets = np.random.default_rng(1).normal(size=(5, WIDTH)).astype("float32")
    return backbone, padded_text() | {"segment_ids": token_ids() % 2, "pooled_output": targets}


def llama():
    keras_hub = import_keras_hub()
    backbone = keras_hub.models.LlamaBackbone(VOCABULARY, 2, 4, 16, 24, 2, name="llama")
    model = keras_hub.models.LlamaCausalLM(backbone, preprocessor=None, name="causal_lm")
    model.compile(keras.optimizers.SGD(1.0), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model, padded_text() | {"y": np.roll(token_ids(), -1, axis=1)}
