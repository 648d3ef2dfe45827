"""Holds Mantissa to Keras 3 on the smallest member of each family in keras.applications.

Mantissa must give the same logits and the same loss, and Keras must find the same change in what Mantissa exports after
one step of training.
"""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import keras
import numpy as np

from check_import import OUTPUT_TOLERANCE, ROOT, Mantissa, error_of, flat, report
from record import predict

ROWS, CLASSES = 8, 10
# Among millions of ReLUs a few lie within rounding error of zero, and each of those changes the gradient.
CHANGE_TOLERANCE = 2e-2
# Each family's smallest member, and the side of the smallest image that it takes.
FAMILIES = {
    "VGG": ("VGG16", 32),
    "ResNet": ("ResNet50", 32),
    "ResNetV2": ("ResNet50V2", 32),
    "InceptionV3": ("InceptionV3", 75),
    "InceptionResNetV2": ("InceptionResNetV2", 75),
    "Xception": ("Xception", 71),
    "MobileNet": ("MobileNet", 32),
    "MobileNetV2": ("MobileNetV2", 32),
    "MobileNetV3": ("MobileNetV3Small", 32),
    "DenseNet": ("DenseNet121", 32),
    "NASNet": ("NASNetMobile", 32),
    "EfficientNet": ("EfficientNetB0", 32),
    "EfficientNetV2": ("EfficientNetV2B0", 32),
    "ConvNeXt": ("ConvNeXtTiny", 32),
}


def draw_weight(layer: keras.Layer, variable: keras.Variable, random: np.random.Generator) -> np.ndarray:
    """Kernels keep the signal's size. Positive offsets keep a deep stack from magnifying its rounding errors."""
    shape = tuple(variable.shape)
    if len(shape) > 1:
        is_depthwise = isinstance(layer, keras.layers.DepthwiseConv2D) or variable.name == "depthwise_kernel"
        fan_in = np.prod(shape[:2] if is_depthwise else shape[:-1])
        return random.standard_normal(shape, "float32") * np.float32(np.sqrt(2 / fan_in))
    low, high = {"bias": (-0.1, 0.1), "beta": (0.2, 1.0)}.get(variable.name, (0.4, 0.8))
    return random.uniform(low, high, shape)


def randomize(model: keras.Model, x: np.ndarray, random: np.random.Generator) -> None:
    """Draws the weights, and sets the moving statistics near those of x. Dropout is off, so that steps compare."""
    for layer in model.layers:
        for variable in layer.trainable_weights:
            variable.assign(draw_weight(layer, variable, random))
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0
    norms = {layer: layer.momentum for layer in model.layers if isinstance(layer, keras.layers.BatchNormalization)}
    for layer in norms:
        layer.momentum = 0.0
    model(x, training=True)
    for layer, momentum in norms.items():
        layer.momentum = momentum
        layer.moving_variance.assign(layer.moving_variance.numpy() * random.uniform(0.9, 1.3, layer.beta.shape))


def record(family: str, path: Path) -> None:
    name, side = FAMILIES[family]
    random = np.random.default_rng(1)
    model = getattr(keras.applications, name)(
        weights=None, input_shape=(side, side, 3), classes=CLASSES, classifier_activation=None
    )
    # Each image has a colour of its own, which pooling does not average away.
    x = (random.uniform(0, 127, (ROWS, side, side, 3)) + random.uniform(0, 128, (ROWS, 1, 1, 3))).astype("float32")
    y = random.integers(CLASSES, size=ROWS).astype("int32")
    randomize(model, x, random)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(0.01, global_clipnorm=1.0), loss)
    model.save(path)
    np.savez(path.with_suffix(".data.npz"), x=x, y=y)
    before, losses = predict(model, [x])[0], flat([model.train_on_batch(x, y)])
    np.savez(path.with_suffix(".expected.npz"), before=before, losses=losses, after=predict(model, [x])[0])


def check_family(mantissa: Mantissa, family: str, folder: Path) -> dict[str, float]:
    model, exported = folder / f"{family}.keras", mantissa.scratch / "exported.keras"
    if not model.with_suffix(".expected.npz").exists():
        record(family, model)
    data, expected = model.with_suffix(".data.npz"), np.load(model.with_suffix(".expected.npz"))
    before, after = flat([expected["before"]]), flat([expected["after"]])
    if not expected["before"].std(axis=0).mean() > 100 * OUTPUT_TOLERANCE * np.abs(before).mean():
        raise ValueError("Keras's logits hardly depend on the image, so they would show no mistake")
    errors = {"logits": error_of("logits", flat(mantissa.predict(model, data)), before, OUTPUT_TOLERANCE)}
    errors["loss"] = error_of("losses", mantissa.train(model, data, 1, exported), expected["losses"], OUTPUT_TOLERANCE)
    found = flat(predict(keras.saving.load_model(exported), [np.load(data)["x"]]))
    return errors | {"changes": error_of("changes", found - before, after - before, CHANGE_TOLERANCE)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES), help=f"by default all: {', '.join(FAMILIES)}")
    parser.add_argument("--mantissa", type=Path, default=ROOT / "build/bin/mantissa")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the models and Keras's results between runs")
    arguments = parser.parse_args()
    if unknown := [family for family in arguments.families if family not in FAMILIES]:
        parser.error(f"unknown family {', '.join(unknown)}. Use any of: {', '.join(FAMILIES)}")
    warnings.simplefilter("ignore")
    passed = []
    for family in arguments.families:
        with tempfile.TemporaryDirectory() as scratch:
            folder = arguments.keep or Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            passed.append(report(family, check_family, Mantissa(arguments.mantissa, Path(scratch)), family, folder))
    print(f"{sum(passed)} of {len(passed)} passed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
