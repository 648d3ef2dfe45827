"""Models whose optimizers save their state in each of Keras's layouts."""

from __future__ import annotations

from collections.abc import Callable

import keras
from keras import layers, optimizers


def trained_by(optimizer: Callable[[], keras.optimizers.Optimizer]) -> Callable[[], keras.Model]:
    def build() -> keras.Model:
        x = keras.Input((3, 2), name="x")
        y = layers.Conv1D(3, 2, activation="tanh", name="conv")(layers.LayerNormalization(name="norm")(x))
        model = keras.Model(x, layers.Dense(2, name="head")(layers.Dense(4, name="wide")(layers.Flatten()(y))))
        model.compile(optimizer(), "mse")
        return model

    return build


# A saved model has the averages as its weights, as after fit(). They replace the weights after each second step, so
# that train_on_batch() leaves the same.
OPTIMIZER_MODELS = {
    "nadam_averaged": trained_by(
        lambda: optimizers.Nadam(0.01, use_ema=True, ema_momentum=0.6, ema_overwrite_frequency=2)
    ),
    "adafactor": trained_by(lambda: optimizers.Adafactor(0.05)),
    "muon": trained_by(lambda: optimizers.Muon(0.02, exclude_layers=["head"], weight_decay=None)),
}
