import math

import numpy as np
import pytest

import mantissa

keras = pytest.importorskip("keras")
pytestmark = pytest.mark.usefixtures("no_warning_from_mantissa")


class Attention(keras.Layer):
    """Its mask is -inf on purpose."""

    def __init__(self, policy):
        super().__init__(dtype=policy, name="attention")
        self.scores = keras.layers.Lambda(self.masked_scores, output_shape=(6, 6), dtype=policy, name="scores")
        self.softmax = keras.layers.Softmax(dtype=policy, name="softmax")

    @staticmethod
    def masked_scores(x):
        return keras.ops.where(np.tri(6, dtype=bool), keras.ops.einsum("btd,bsd->bts", x, x) / 100, -np.inf)

    def call(self, x):
        return self.softmax(self.scores(x)) @ x


def model_under(policy, scale=256.0, rate=1e-2):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((6, 4)),
            layers.Dense(8, dtype=policy, name="stem"),
            Attention(policy),
            layers.Dropout(0.2, dtype=policy, name="dropout"),
            layers.Rescaling(200.0, dtype=policy, name="gain"),
            layers.GlobalAveragePooling1D(dtype="float32", name="pool"),
            layers.BatchNormalization(dtype="float32", name="statistics"),
            layers.Dense(3, dtype=policy, name="head"),
        ]
    )
    optimizer = keras.optimizers.Adam(rate)
    if policy == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer, initial_scale=scale)
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
    return model


def data(spike=None):
    x = np.random.default_rng(0).normal(size=(48, 6, 4)).astype("float32")
    y = x[:, :, :3].sum(1).argmax(1)
    if spike is not None:
        x[8 * 3 + 1] *= spike  # In the fourth batch.
    return x, y


def fit(model, rows, *callbacks, **options):
    keras.utils.set_random_seed(1)  # On PyTorch, dropout draws from the global generator.
    return model.fit(*rows, batch_size=8, shuffle=False, verbose=0, callbacks=list(callbacks), **options).history


def test_it_records_each_steps_own_loss_and_changes_no_bit():
    plain, model = model_under("mixed_float16", 2.0**19), model_under("mixed_float16", 2.0**19)
    callback = mantissa.KerasCallback(every=4, float32=True)
    expected = fit(plain, data(), epochs=2, validation_data=data())
    assert fit(model, data(), callback, epochs=2, validation_data=data()) == expected
    assert all(map(np.array_equal, plain.get_weights(), model.get_weights()))
    assert "train_step" not in vars(model)
    assert fit(model, data()) == fit(plain, data())

    run, steps = callback.run, callback.run.steps()
    assert (run.status, run.fields["policy"], run.fields["framework"]) == ("finished", "mixed_float16", "keras")
    assert np.mean([step["loss"] for step in steps[6:]]) == pytest.approx(expected["loss"][1], rel=1e-5)
    assert (steps[-1]["val_loss"], steps[-1]["val_accuracy"]) == (expected["val_loss"][1], expected["val_accuracy"][1])
    skips = [event for event in run.events() if "skipped:" in event["cause"]]
    assert len(skips) == sum(step["skipped"] for step in steps) > 0
    assert all((x["kind"], x["pass"]) == ("scale-probing", "backward") and x["layer"] for x in skips)
    assert run.findings == []
    rows = {row["layer"]: row for row in run.probes() if row["step"] == 12}
    assert (rows["stem"]["policy"], rows["pool"]["policy"]) == ("mixed_float16", "float32")
    assert 1e-5 < rows["stem"]["output_error"] < 2e-3
    assert rows["stem"]["gradient_cosine"] > 0.99
    assert rows["stem"]["lost_updates"] == 0
    assert rows["attention/scores"]["largest_output"] < 10


@pytest.mark.parametrize(
    ("spike", "layer", "kind"),
    [(1e6, "stem", "forward-overflow"), (300, "attention/scores", "forward-overflow"), (math.nan, "", "bad-data")],
)
def test_a_skip_names_the_layer(spike, layer, kind):
    callback = mantissa.KerasCallback()
    fit(model_under("mixed_float16"), data(spike), callback)
    cause = callback.run.explain()
    assert (cause["step"], cause["layer"], cause["pass"], cause["kind"]) == (4, layer, "forward", kind)
    assert [math.isfinite(step["loss"]) for step in callback.run.steps()] == [True, True, True, False, True, True]
    assert callback.run.safety == ("inconclusive" if kind == "bad-data" else "unsafe")


def test_a_bfloat16_job_says_what_narrower_formats_would_do_and_what_ruined_it():
    callback = mantissa.KerasCallback(every=1)
    fit(model_under("mixed_bfloat16"), data(300), callback)
    assert {x["kind"]: x["layer"] for x in callback.run.findings}["float16-overflow"] == "gain"
    callback = mantissa.KerasCallback()
    fit(model_under("mixed_bfloat16"), data(1e25), callback)
    assert callback.run.status == "failed"
    assert (callback.run.explain()["step"], callback.run.explain()["layer"]) == (4, "attention/scores")


def test_lost_updates_and_a_missing_program(monkeypatch):
    callback = mantissa.KerasCallback()
    model = keras.Sequential(
        [
            keras.Input((6, 4)),
            keras.layers.Flatten(),
            keras.layers.Dense(1, use_bias=False, dtype="bfloat16", name="head"),
        ]
    )
    model.compile(keras.optimizers.SGD(1e-6), "mse")
    fit(model, data(), callback)
    assert [(x["layer"], x["kind"]) for x in callback.run.findings] == [("head", "lost-updates")]
    monkeypatch.setenv("MANTISSA", "missing")
    with pytest.warns(mantissa.MantissaWarning, match="reads its log in later"):
        assert len(fit(model, data(), callback)["loss"]) == 1
    assert callback.run is None
    assert len(callback.log.read_text().splitlines()) == 8
