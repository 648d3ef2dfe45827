"""Traced layers cast and overflow as they do in Keras, and advice cures the live model."""

# ruff: noqa: E402

import contextlib

import numpy as np
import pytest

keras = pytest.importorskip("keras")

from keras import layers, ops

import keras_examples as examples
import mantissa
from keras_comparison import error_of, live_predictions, predictions, saved, scrambled, training_errors
from mantissa import keras_models, program
from mantissa.errors import MantissaError, ModelError

MIXED = ["mixed_float16", "mixed_bfloat16"]


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


@contextlib.contextmanager
def global_policy(policy):
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy("float32")


class Own(layers.Layer):
    def __init__(self, function, **keywords):
        super().__init__(**keywords)
        self.function = function
        self.gain = self.add_weight(shape=(1,), initializer=keras.initializers.Constant(1.001))
        self.exact = self.add_weight(shape=(1,), initializer=keras.initializers.Constant(1.001), autocast=False)

    def call(self, x):
        return self.function(self, x)


class Holder(layers.Layer):
    def __init__(self, inner, **keywords):
        super().__init__(**keywords)
        self.inner = inner

    def call(self, x):
        return self.inner(x)


def lowest(dtype):
    return -6e4 if dtype == "float16" else -1e9


FUNCTIONS = {
    "weight": lambda self, x: x * self.gain,
    "uncast_weight": lambda self, x: x * self.exact,
    "upcast": lambda self, x: ops.square(ops.cast(x, "float32")),
    "square": lambda self, x: ops.square(x),
    "back": lambda self, x: ops.cast(ops.cast(x, "float32") / 3, x.dtype),
    "back_by_name": lambda self, x: ops.cast(ops.cast(x, "float32") / 3, f"{self.compute_dtype}"),
    "variable_dtype": lambda self, x: ops.cast(x, self.dtype) / 3,
    "mask": lambda self, x: x + ops.cast(x > 0, x.dtype) * -1e9,
    "integer_mask": lambda self, x: x + ops.cast(x > 0, "int32") * -1e9,
    "where": lambda self, x: ops.where(x > 0, x, -1e9),
    "where_of_numbers": lambda self, x: x + ops.where(x > 0, 0.0, -1e9),
    "lowest": lambda self, x: ops.where(x > 0, x, lowest(self.compute_dtype)),
    "clamp": lambda self, x: ops.clip(x * x, 0, 1000) if self.compute_dtype == "float16" else x * x,
    "narrow_range": lambda self, x: x * 0 + ops.cast(ops.arange(2049, 2053), self.compute_dtype),
    "wide_range": lambda self, x: x + ops.arange(4, dtype="float32"),
    "scalar_tensor": lambda self, x: x * x / ops.sqrt(ops.cast(9, "float32")),
    "scalar_function": lambda self, x: x * x / ops.sqrt(16.0),
    "scalar_divide": lambda self, x: ops.divide(x, ops.sqrt(16.0)),
    "numpy_scalar": lambda self, x: x / np.sqrt(9.0),
    "layer_norm": lambda self, x: ops.rms_normalization(x),
}


def every_function():
    x = keras.Input((4,), name="x")
    outputs = {name: Own(function, name=name)(x) for name, function in FUNCTIONS.items()}
    for name in ("weight", "back"):
        outputs[f"no_autocast_{name}"] = Holder(
            Own(FUNCTIONS[name], autocast=False, name="inner"), name=f"no_autocast_{name}"
        )(x)
    outputs["no_autocast"] = Own(FUNCTIONS["back"], autocast=False, name="no_autocast")(x)
    return keras.Model(x, outputs)


@pytest.mark.parametrize("policy", MIXED)
def test_each_dtype_and_value_is_that_of_a_model_built_under_the_policy(policy):
    arrays = {"x": np.array([[0.3337, -1.001, 300.7, -2.5], [1e-3, 7.77, -301.0, 2.0]], "float32")}
    arguments = [*saved(every_function(), arrays), f"--policy={policy}"]
    with global_policy(policy):
        live = every_function()(arrays["x"])
    actual = predictions(arguments)
    listed = {
        line["layer"]: line["output_dtype"]
        for line in program.run("check", arguments[0], arguments[-1])
        if "output_dtype" in line
    }
    for name, y in live.items():
        dtype = keras.backend.standardize_dtype(y.dtype)
        assert listed[f"{name}/inner" if name.startswith("no_autocast_") else name] == dtype, name
        expected = ops.convert_to_numpy(ops.cast(y, "float32"))
        np.testing.assert_allclose(actual[name], expected, rtol=1e-6, err_msg=name)


@pytest.mark.parametrize("policy", MIXED)
@pytest.mark.parametrize("build", [examples.vit, examples.gpt, examples.bert, examples.llama])
def test_a_transformer_rounds_as_much_as_in_keras(build, policy):
    if (keras.backend.backend(), policy) == ("jax", "mixed_float16") and build is not examples.gpt:
        pytest.skip("JAX has no float16 attention on a CPU")
    model, arrays = scrambled(*build())
    actual = predictions(saved(model, arrays), f"--policy={policy}")
    exact = live_predictions(model, arrays)
    with global_policy(policy):
        narrow, _ = scrambled(*build())
    narrow.set_weights(model.get_weights())
    expected = live_predictions(narrow, arrays)
    assert 0.5 < error_of(actual, exact) / error_of(expected, exact) < 2
    keras_models.apply(model, policy, {}, [])
    assert error_of(live_predictions(model, arrays), expected) == 0


class Block(layers.Layer):
    def __init__(self, upcasts, **keywords):
        super().__init__(**keywords)
        self.dense, self.norm = layers.Dense(8, name="dense"), examples.RmsNorm(upcasts, name="norm")

    def call(self, x):
        return self.norm(self.dense(x) * 300)


def regression(upcasts):
    model = keras.Sequential([keras.Input((4,)), Block(upcasts, name="block"), layers.Dense(1, name="head")])
    model.compile(keras.optimizers.Adam(0.02), "mse")
    x, noise = np.split(np.random.default_rng(0).normal(size=(256, 5)).astype("float32"), [4], axis=1)
    return model, {"x": x, "y": np.tanh(x[:, :1]) + 0.3 * noise}


@pytest.mark.parametrize("upcasts", [False, True])
def test_a_norm_overflows_on_just_the_rows_that_it_does_in_keras(upcasts):
    model, arrays = regression(upcasts)
    actual = predictions(saved(model, arrays), "--policy=mixed_float16")["head"]
    keras_models.apply(model, "mixed_float16", {}, [])
    expected = live_predictions(model, arrays)["head"]
    is_zeroed = expected == 0  # The mean square is infinite.
    assert ((actual == 0) == is_zeroed).all()
    assert not is_zeroed.any() if upcasts else 0.2 < is_zeroed.mean() < 0.95


def test_advice_names_the_users_layer_and_cures_the_live_model():
    model, arrays = regression(upcasts=False)
    options = ["--policy=mixed_float16", "--set=training.epochs=10"]
    [advice] = program.run("advise", *saved(model, arrays), *options)
    assert (advice["safety"], advice["layers"]) == ("unsafe", ["block/norm"])
    exact = model.predict(arrays["x"], verbose=0)
    keras_models.apply(model, advice["advised_policy"], advice["layer_policies"], advice["remedies"])
    assert model.get_layer("block").dense.compute_dtype == "float16"
    assert 0 < np.abs(model.predict(arrays["x"], verbose=0) - exact).max() < 0.01
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
    assert model.fit(arrays["x"], arrays["y"], epochs=10, verbose=0).history["loss"][-1] < 0.15


@pytest.mark.parametrize("widened", ["block", "block/dense", "block/norm"])
def test_a_layer_policy_is_that_layers_dtype_policy(widened):
    model, arrays = regression(upcasts=False)
    actual = predictions(saved(model, arrays), "--policy=mixed_float16", f"--layer-policy={widened}=float32")
    keras_models.apply(model, "mixed_float16", {}, [])
    block = model.get_layer("block")
    {"block": block, "block/dense": block.dense, "block/norm": block.norm}[widened].dtype_policy = "float32"
    expected = live_predictions(model, arrays)
    assert ((actual["head"] == 0) == (expected["head"] == 0)).all()
    assert error_of(actual, expected) < 2e-3


@pytest.mark.parametrize(("policy", "roundoff"), [("mixed_float16", 2**-11), ("mixed_bfloat16", 2**-8)])
def test_a_mixed_step_is_that_of_keras(policy, roundoff):
    with global_policy(policy):
        model, arrays = scrambled(*examples.gpt())
    model.compile(keras.optimizers.SGD(1.0, loss_scale_factor=128.0), model.loss, auto_scale_loss=False)
    assert max(training_errors(model, arrays, saved(model, arrays))) < 16 * roundoff


def test_a_mask_of_minus_infinity_is_no_fault():
    model, arrays = examples.gpt()
    model.compile(keras.optimizers.Adam(0.01), model.loss)
    [advice] = program.run("advise", *saved(model, arrays), "--policy=mixed_float16", "--inference")
    assert (advice["safety"], advice["layers"]) == ("safe", [])


def test_code_that_fails_in_one_dtype_is_refused_only_there():
    own = Own(lambda self, x: x + {"float32": 1, "float16": 2}[self.compute_dtype], name="own")
    arguments = saved(keras.Sequential([keras.Input((1,)), own]), {"x": np.zeros((2, 1), "float32")})
    assert (predictions(arguments, "--policy=mixed_float16")["own"] == 2).all()
    with pytest.raises(MantissaError, match=r"'own'.*KeyError"):
        predictions(arguments, "--policy=mixed_bfloat16")


def test_apply_keeps_the_optimizers_state_and_widens_an_input():
    model = keras.Sequential([keras.Input((1,)), layers.Rescaling(1e-6, name="scale"), layers.Dense(1)])
    model.compile("adam", "mse")
    x = np.full((4, 1), 1e6, "float32")
    model.fit(x, x * 0, verbose=0)
    slots = list(map(id, model.optimizer.variables))
    keras_models.apply(model, "mixed_float16", {"scale": "float32"}, [])
    assert list(map(id, model.optimizer.inner_optimizer.variables)) == slots
    assert np.isfinite(ops.convert_to_numpy(model(x))).all()
    assert np.isfinite(model.fit(x, x * 0, verbose=0).history["loss"]).all()
    assert keras.config.dtype_policy().name == "float32"
    keras_models.apply(model, "mixed_float16", {"scale": "float32"}, ["loss-scaling"], 64.0)
    assert float(model.optimizer.scale_loss(1.0)) == 64


@pytest.mark.parametrize(
    ("policy", "layer_policies", "module", "reason"),
    [
        ("bfloat16", {}, "dense", "set_weights"),
        ("mixed_float16", {"square": "float32"}, "square", "Lambda"),
        ("mixed_float16", {"dense": "mixed_e4m3"}, "dense", "no policy"),
    ],
)
def test_what_cannot_be_applied_in_place_changes_nothing(policy, layer_policies, module, reason):
    x = keras.Input((1,))
    model = keras.Model(x, ops.square(layers.Dense(1, name="dense")(x)))
    with pytest.raises(ModelError, match=reason) as raised:
        keras_models.apply(model, policy, layer_policies, [])
    assert raised.value.module == module
    assert {layer.dtype_policy.name for layer in model._flatten_layers()} == {"float32"}


def test_the_packages_own_functions_take_a_keras_model():
    model, arrays = regression(upcasts=False)
    advice = mantissa.advise(model, (arrays["x"], arrays["y"]), steps=80)
    assert advice.layers == ["block/norm"]
    mantissa.apply(model, advice)
    assert model.get_layer("block").norm.compute_dtype == "float32"
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)

    first, second = keras.Input((4,)), keras.Input((4,))
    model = keras.Model([first, second], layers.Dense(1)(layers.Subtract()([first, second])))
    model.compile("sgd", "mse")
    data = (arrays["x"], 3 * arrays["x"]), arrays["y"]
    run = mantissa.train(mantissa.export(model, "two.mantissa", data, batch_size=256), steps=1)
    assert run.steps()[0]["loss"] == pytest.approx(model.evaluate(*data, verbose=0), rel=1e-5)
