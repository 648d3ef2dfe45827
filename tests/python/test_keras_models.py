"""Whole models with layers of their own predict and train as in Keras, or are refused by name."""

# ruff: noqa: E402

import copy
import random

import numpy as np
import pytest

keras = pytest.importorskip("keras")

from keras import layers, ops

import keras_examples as examples
from keras_comparison import error_of, live_predictions, predictions, saved, scrambled, training_errors, weights_after
from mantissa import keras_models, program
from mantissa.errors import MantissaError, ModelError


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def table(width=4, targets=2, rows=5):
    generator = np.random.default_rng(0)
    return {
        name: generator.normal(size=(rows, size)).astype("float32") for name, size in [("x", width), ("y", targets)]
    }


def around(layer, shape=(4,)):
    model = keras.Sequential([keras.Input(shape), layers.Dense(4, name="first"), layer, layers.Dense(2, name="last")])
    model.compile(keras.optimizers.SGD(1.0), "mse")
    return model


def assert_as_in_keras(model, arrays, steps=1):
    arguments = saved(*scrambled(model, arrays))
    assert error_of(predictions(arguments), live_predictions(model, arrays)) < 1e-5
    assert max(training_errors(model, arrays, arguments, steps)) < 1e-4
    return arguments


@pytest.mark.parametrize("build", [examples.vit, examples.gpt, examples.bert, examples.llama])
def test_a_transformer_predicts_and_trains_as_in_keras(build):
    assert_as_in_keras(*build())


def test_a_model_of_known_layers_is_saved_as_it_is():
    [path, *_] = saved(around(layers.LeakyReLU()), table())
    assert len(keras.saving.load_model(path).layers) == 3


def test_a_layer_of_keras_that_the_program_lacks_is_traced():
    arrays = {"x": table(12)["x"].reshape(5, 3, 4), "y": table()["y"]}
    assert_as_in_keras(around(layers.RNN([layers.GRUCell(3), layers.LSTMCell(3)]), (3, 4)), arrays)


def test_layers_keep_their_paths_and_classes_through_a_project():
    model, arrays = examples.vit()
    arguments = saved(model, arrays)
    program.run("train", *arguments, "--steps=0", "--save=vit.mantissa")
    listed = {line["layer"]: line["class"] for line in program.run("check", "vit.mantissa") if "class" in line}
    assert listed["block_1/scale"] == "LayerScale"
    assert listed["block_1/attention"] == "MultiHeadAttention"
    assert keras_models.module_of(model, "block_1/mlp/operations") == "block_1/mlp"
    assert error_of(predictions(["vit.mantissa", *arguments[1:]]), predictions(arguments)) == 0
    with pytest.raises(MantissaError, match="cannot hold a traced layer"):
        program.run("train", *arguments, "--steps=0", "--save=vit.keras")


class MaskedMean(layers.Layer):
    def call(self, x, mask=None):
        weights = ops.cast(mask, x.dtype)[..., None]
        return ops.sum(x * weights, axis=1) / ops.sum(weights, axis=1)

    def compute_mask(self, x, mask=None):
        return None


class TokensAndPlaces(layers.Layer):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = layers.Embedding(examples.VOCABULARY, 4), layers.Embedding(examples.STEPS, 4)

    def call(self, ids):
        return self.tokens(ids) + self.places(ops.arange(ops.shape(ids)[-1]))

    def compute_mask(self, ids, mask=None):
        return ops.not_equal(ids, 0)


class MinimalCell(layers.Layer):
    state_size = 3

    def build(self, shape):
        self.kernel = self.add_weight(shape=(shape[-1] + 3, 3))

    def call(self, x, states):
        state = ops.tanh(ops.concatenate([x, states[0]], axis=-1) @ self.kernel)
        return state, [state]


@pytest.mark.parametrize("embeds", [TokensAndPlaces, lambda: layers.Embedding(examples.VOCABULARY, 4, mask_zero=True)])
def test_masks_reach_layers_and_losses(embeds):
    ids = keras.Input((None,), dtype="int32", name="token_ids")
    x = embeds()(ids)
    attended = layers.MultiHeadAttention(2, 2)(x, x)
    x = layers.LayerNormalization()(layers.Multiply()([attended, layers.Dense(4)(attended)]))
    vectors = embeds()(ids)
    pooled = [MaskedMean()(vectors), layers.Bidirectional(layers.LSTM(2))(vectors), layers.RNN(MinimalCell())(vectors)]
    outputs = {"steps": layers.Dense(2)(x), "each": layers.Dense(2)(vectors), "whole": layers.Concatenate()(pooled)}
    model = keras.Model(ids, outputs)
    model.compile(
        keras.optimizers.SGD(1.0), dict.fromkeys(outputs, "mse"), loss_weights={"whole": 0.5, "steps": 2, "each": 1}
    )
    arrays = {"token_ids": examples.padded_text()["token_ids"]}
    arrays |= {name: np.ones(y.shape, "float32") for name, y in live_predictions(model, arrays).items()}
    assert_as_in_keras(model, arrays)


class TwoTowers(keras.Model):
    def __init__(self):
        super().__init__()
        self.left, self.norm = layers.Dense(3, name="left"), layers.BatchNormalization()

    def call(self, inputs, training=False):
        left, right = (self.left(inputs[key]) for key in ("left", "right"))
        mixed = layers.Activation("tanh")(self.norm(left, training=training))
        return {"sum": mixed + right, "score": layers.Dot(1)([left, right])}


def test_a_subclass_takes_and_gives_dicts():
    model = TwoTowers()
    model.compile(keras.optimizers.SGD(0.1), {"sum": "mae", "score": keras.losses.Huber()})
    arrays = {"left": table()["x"], "right": table()["x"][::-1].copy(), "sum": table(3)["x"], "score": table(1)["x"]}
    model({key: arrays[key] for key in ("left", "right")})
    assert_as_in_keras(model, arrays, steps=2)


class Penalized(layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight(shape=(), initializer="ones", regularizer=keras.regularizers.L2(0.1))
        self.largest = keras.metrics.Mean()

    def call(self, x, training=None):
        self.largest.update_state(ops.max(x))
        self.add_loss(-0.1 * ops.mean(ops.sin(x), axis=0))
        if training:
            self.add_loss(ops.mean(x * x))
        return x * self.gain * (2 if training else 1)


def test_added_losses_and_regularizers_join_the_compiled_one():
    assert_as_in_keras(around(Penalized(activity_regularizer=keras.regularizers.L1(0.1))), table())


class Vae(keras.Model):
    def __init__(self, noise):
        super().__init__()
        self.noise, self.seeds = noise, keras.random.SeedGenerator(0)
        self.encoder, self.decoder = layers.Dense(4), layers.Dense(4, "sigmoid")

    def call(self, x):
        mean, log_variance = ops.split(self.encoder(x), 2, axis=-1)
        draws = keras.random.normal(ops.shape(mean), stddev=self.noise, seed=self.seeds)
        decoded = self.decoder(mean + ops.exp(0.5 * log_variance) * draws)
        self.add_loss(-0.5 * ops.mean(1 + log_variance - ops.square(mean) - ops.exp(log_variance)))
        self.add_loss(ops.mean(keras.losses.binary_crossentropy(ops.sigmoid(x), decoded)))
        return {"decoded": decoded, "draws": draws}


def test_a_vae_trains_on_its_added_losses_alone():
    model = Vae(noise=0.0)
    model.compile(keras.optimizers.SGD(1.0))
    assert_as_in_keras(model, {"x": table()["x"]})


def test_random_numbers_have_their_distribution():
    draws = predictions(saved(Vae(noise=3.0), {"x": table(rows=2000)["x"]}), "--batch-size=2000")["draws"]
    assert abs(draws.mean()) < 0.2
    assert draws.std() == pytest.approx(3, rel=0.05)
    assert len(np.unique(draws)) > 3900


@pytest.mark.parametrize(
    "drop",
    [
        lambda: examples.DropPath(0.25),
        lambda: layers.Lambda(lambda x, training=False: keras.random.dropout(x, 0.25, seed=1) if training else x),
        lambda: layers.Lambda(lambda x: layers.Dropout(0.25, seed=1)(x), output_shape=(1,)),
    ],
)
def test_dropout_follows_the_mode(drop):
    arguments = saved(keras.Sequential([keras.Input((1,)), drop()]), {"x": np.ones((2000, 1), "float32")})
    [at_inference], [in_training] = predictions(arguments).values(), predictions(arguments, "--training").values()
    assert (at_inference == 1).all()
    assert np.unique(in_training) == pytest.approx([0, 4 / 3])
    assert (in_training == 0).mean() == pytest.approx(0.25, abs=0.04)


def test_lora_and_frozen_weights_train_as_in_keras():
    adapted = layers.Dense(4)
    model = around(adapted)
    adapted.enable_lora(2)
    model.get_layer("first").bias.trainable = False
    model.compile(keras.optimizers.SGD(1.0), "mse")
    assert_as_in_keras(model, table())


def test_the_optimizer_carries_on_from_its_state():
    model, arrays = scrambled(*examples.gpt())
    model.compile(keras.optimizers.Adam(0.01, epsilon=1e-3), model.loss)
    for _ in range(3):
        model.train_on_batch(arrays["x"], arrays["y"])
    model.reset_metrics()
    assert max(training_errors(model, arrays, saved(model, arrays), steps=2)) < 1e-4


class Remembers(layers.Layer):
    def __init__(self):
        super().__init__()
        self.seeds, self.seen, self.last = keras.random.SeedGenerator(0), [], None

    def call(self, x):
        self.last = x
        self.seen += ["a call"]
        return layers.Flatten()(x) + keras.random.normal(ops.shape(x), seed=self.seeds)


def test_the_model_and_keras_are_left_as_they_were():
    def state():
        attributes = [
            {key: copy.copy(each) if key == "seen" else id(each) for key, each in vars(layer).items()}
            for layer in model._flatten_layers()
        ]
        variables = [ops.convert_to_numpy(each).tolist() for each in model.variables]
        hooks = keras.Layer.__call__, keras.Variable.value, keras.src.ops.numpy.Add.call, keras.config.dtype_policy()
        return attributes, variables, hooks, random.getstate(), keras.config.is_traceback_filtering_enabled()

    model = around(Remembers())
    number = int(layers.Flatten().name.rpartition("_")[2])
    before = state()
    saved(model, table())
    assert state() == before
    assert layers.Flatten().name == f"flatten_{number + 1}"


class Counts(layers.Layer):
    def build(self, shape):
        self.count = self.add_weight(shape=(), initializer="zeros", trainable=False, name="count")

    def call(self, x):
        self.count.assign_add(1)
        return x


@ops.custom_gradient
def straight_through(x):
    return ops.round(x), lambda *arguments, upstream=None: arguments[0] if upstream is None else upstream


def function(call):
    return layers.Lambda(call, output_shape=(4,), name="odd")


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (lambda: function(lambda x: ops.sort(x)), "calls sort"),
        (lambda: function(lambda x: x if ops.max(x) > 0 else -x), "reads a tensor's values"),
        (lambda: function(lambda x: x + np.asarray(x)), "reads a tensor's values"),
        (lambda: function(lambda x: x[x[:, 0] > 0]), "boolean mask"),
        (lambda: function(lambda x: x / (ops.shape(x)[0] - 1)), "Divide has a setting that changes with the batch"),
        (lambda: function(lambda x: x * random.SystemRandom().random()), "training|from call to call"),
        (lambda: function(lambda x: straight_through(x)), "custom_gradient|JAX type"),
        (lambda: function(lambda x: x.mean()), "no attribute 'mean'"),
        (lambda: Counts(name="odd"), "assigns to its variable count"),
    ],
)
def test_what_cannot_be_traced_is_refused_by_its_path(layer, reason):
    model = around(keras.Sequential([layer()], name="inner"))
    with pytest.raises(ModelError, match=reason) as raised:
        saved(model, table())
    assert raised.value.module == "inner/odd"
    assert "'inner/odd'" in str(raised.value)


def test_a_layer_that_the_model_does_not_hold_must_be_frozen():
    outside = keras.Sequential([keras.Input((4,)), layers.Dense(4), layers.Dense(4)])
    model = around(function(lambda x: outside(x)))
    with pytest.raises(ModelError, match="Keras would not train it"):
        saved(model, table())
    outside.trainable = False
    assert_as_in_keras(model, table())
    assert {layer.dtype_policy.name for layer in outside.layers} == {"float32"}


def test_a_trace_that_predicts_otherwise_is_refused():
    model = around(function(lambda x: x if "traced" in repr(x) else -x))
    with pytest.raises(ModelError, match="does not predict as the model does"):
        saved(model, table())


def test_a_loss_or_a_train_step_of_ones_own_is_refused_only_for_training():
    class OwnStep(Vae):
        def train_step(self, *arguments):
            raise NotImplementedError

    own_loss = around(function(ops.tanh))
    own_loss.compile("sgd", lambda y, predicted: ops.sum(y - predicted))
    for model, name in [(own_loss, "custom <lambda>"), (OwnStep(0.0), "custom OwnStep.train_step")]:
        arguments = saved(model, table())
        assert error_of(predictions(arguments), live_predictions(model, table())) < 1e-5
        with pytest.raises(MantissaError, match=name):
            weights_after(arguments, 1)
