"""Everyday layers, losses and optimizers."""

import keras
import numpy as np
from keras import layers, losses, optimizers

from ..assemble import graph, head, inferred, sparse_logits, stack, trained
from ..draw import Draw
from ..recipe import Recipe, case


def perceptron(draw: Draw, activation: str, last: str | None = None) -> keras.Model:
    return stack(
        (draw.size(5, 11),),
        layers.Dense(draw.size(9, 19), activation, name="hidden_a"),
        layers.Dense(draw.size(7, 13), activation, name="hidden_b"),
        head(draw, activation=last),
    )


def image_model(draw: Draw, height: int, width: int, *body: keras.Layer) -> keras.Model:
    return stack((height, width, draw.size(2, 3)), *body, layers.Flatten(name="flat"), head(draw))


@case
def dense_relu(draw: Draw) -> Recipe:
    """ReLU; sparse cross-entropy from logits; plain SGD."""
    return trained(draw, perceptron(draw, "relu"), sparse_logits())


@case
def dense_gelu(draw: Draw) -> Recipe:
    """GELU in its exact form, not the tanh one; mean squared error; SGD with momentum."""
    return trained(draw, perceptron(draw, "gelu"), optimizer=optimizers.SGD(0.03, momentum=0.9))


@case
def dense_silu(draw: Draw) -> Recipe:
    """Swish, which Keras saves as silu; Huber loss on both sides of delta; SGD with Nesterov momentum."""
    optimizer = optimizers.SGD(0.05, momentum=0.8, nesterov=True)
    return trained(draw, perceptron(draw, "swish"), losses.Huber(delta=draw.number(0.6, 0.9)), optimizer)


@case
def dense_sigmoid(draw: Draw) -> Recipe:
    """Sigmoid; binary cross-entropy from probabilities."""
    return trained(draw, perceptron(draw, "sigmoid", "sigmoid"), losses.BinaryCrossentropy(), optimizers.SGD(0.5))


@case
def dense_tanh(draw: Draw) -> Recipe:
    """Tanh; mean absolute error."""
    return trained(draw, perceptron(draw, "tanh"), losses.MeanAbsoluteError())


@case
def dense_softmax(draw: Draw) -> Recipe:
    """A softmax output; categorical cross-entropy from probabilities, with soft targets."""
    return trained(draw, perceptron(draw, "tanh", "softmax"), losses.CategoricalCrossentropy())


@case
def dense_elu(draw: Draw) -> Recipe:
    """ELU; binary cross-entropy from logits."""
    return trained(draw, perceptron(draw, "elu"), losses.BinaryCrossentropy(from_logits=True), optimizers.SGD(0.2))


@case
def dense_leaky_relu(draw: Draw) -> Recipe:
    """Leaky ReLU as an activation (slope 0.2) and as a layer; categorical cross-entropy from logits."""
    model = stack(
        (draw.size(5, 11),),
        layers.Dense(draw.size(9, 15), "leaky_relu", name="hidden_a"),
        layers.Dense(draw.size(7, 13), use_bias=False, name="hidden_b"),
        layers.LeakyReLU(draw.number(0.05, 0.15), name="leak"),
        head(draw),
    )
    return trained(draw, model, losses.CategoricalCrossentropy(from_logits=True))


@case
def conv_same_valid(draw: Draw) -> Recipe:
    """Conv2D with same and valid padding, an oblong kernel, and a dilated one."""
    model = image_model(
        draw,
        draw.size(7, 8),
        draw.size(9, 10),
        layers.Conv2D(draw.size(3, 5), 3, padding="same", activation="tanh", name="conv_same"),
        layers.Conv2D(draw.size(3, 5), (2, 3), activation="silu", name="conv_valid"),
        layers.Conv2D(3, 3, padding="same", dilation_rate=2, activation="tanh", name="dilated_same"),
        layers.Conv2D(3, 2, dilation_rate=(2, 3), name="dilated_valid"),
    )
    return trained(draw, model, sparse_logits(), optimizers.SGD(0.02))


@case
def conv_stride(draw: Draw) -> Recipe:
    """Stride 2 and an even kernel, where same padding puts the extra row and column at the bottom and right."""
    model = image_model(
        draw,
        draw.even(10, 12),
        draw.odd(9, 11),
        layers.Conv2D(draw.size(3, 5), 3, strides=2, padding="same", activation="tanh", name="strided_same"),
        layers.Conv2D(draw.size(3, 5), (2, 4), padding="same", activation="tanh", name="even_kernel"),
        layers.Conv2D(draw.size(3, 5), 2, strides=2, use_bias=False, name="strided_valid"),
    )
    return trained(draw, model)


@case
def pooling(draw: Draw) -> Recipe:
    """Max and average pooling, same and valid. Padding never wins a maximum and never counts in an average."""
    model = image_model(
        draw,
        draw.even(10, 12),
        draw.odd(9, 11),
        layers.Conv2D(draw.size(3, 4), 3, padding="same", name="conv"),
        layers.MaxPooling2D(3, strides=2, padding="same", name="max_same"),
        layers.AveragePooling2D((3, 2), strides=1, padding="same", name="average_same"),
        layers.AveragePooling2D(2, strides=1, name="average_valid"),
        layers.MaxPooling2D(2, name="max_valid"),
    )
    return trained(draw, model, sparse_logits(), optimizers.SGD(0.01))


@case
def global_pooling(draw: Draw) -> Recipe:
    """Global average and max pooling, with and without keepdims; Reshape and Flatten."""
    height, width, channels = draw.size(3, 5), draw.size(4, 6), draw.size(3, 5)
    source = keras.Input((height * width * 2,), name="source")
    x = layers.Reshape((height, -1, 2), name="to_image")(source)
    x = layers.Conv2D(channels, 2, name="conv")(x)
    mean = layers.Flatten(name="flat")(layers.GlobalAveragePooling2D(keepdims=True, name="average_pool")(x))
    x = layers.Concatenate(name="join")([mean, layers.GlobalMaxPooling2D(name="max_pool")(x)])
    return trained(draw, graph(source, head(draw)(x)), optimizer=optimizers.SGD(0.02))


@case
def batch_norm(draw: Draw) -> Recipe:
    """BatchNormalization on images and on vectors: moving statistics to predict, biased batch ones to train."""
    model = stack(
        (draw.size(4, 5), draw.size(5, 6), 2),
        layers.Conv2D(draw.size(3, 4), 3, use_bias=False, name="conv"),
        layers.BatchNormalization(name="norm_image"),
        layers.Activation("silu", name="act_a"),
        layers.Flatten(name="flat"),
        layers.Dense(draw.size(6, 9), use_bias=False, name="hidden"),
        layers.BatchNormalization(momentum=0.9, epsilon=0.02, scale=False, name="norm_vector"),
        layers.Activation("tanh", name="act_b"),
        head(draw),
    )
    return trained(draw, model, sparse_logits())


@case
def small_classifier(draw: Draw) -> Recipe:
    """A small image classifier on uint8 pixels: Rescaling, ReLU and Softmax layers, Dropout at rate 0, and sparse
    cross-entropy from probabilities."""
    shape = (draw.size(6, 8), draw.size(6, 8), 1)
    model = stack(
        shape,
        layers.Rescaling(1 / 127.5, offset=-1.0, name="rescale"),
        layers.Conv2D(draw.size(3, 5), 3, name="conv"),
        layers.ReLU(name="rectify"),
        layers.MaxPooling2D(name="pool"),
        layers.Flatten(name="flat"),
        layers.Dropout(0.0, name="drop"),
        head(draw),
        layers.Softmax(name="probabilities"),
    )
    pixels = draw.uniform(0, 256, *shape).astype(np.uint8)
    return trained(draw, model, losses.SparseCategoricalCrossentropy(), optimizers.SGD(0.02), [pixels])


@case
def dropout_inference(draw: Draw) -> Recipe:
    """Dropout does nothing at inference. The model was never compiled."""
    model = stack(
        (draw.size(5, 11),),
        layers.Dropout(0.2, name="drop_a"),
        layers.Dense(draw.size(9, 15), "relu", name="hidden"),
        layers.Dropout(0.5, name="drop_b"),
        head(draw),
    )
    return inferred(draw, model)


@case
def merge_graph(draw: Draw) -> Recipe:
    """Two inputs; Add, Multiply and Concatenate; tensors that feed several layers."""
    width = draw.size(6, 10)
    right, left = keras.Input((draw.size(3, 6),), name="right"), keras.Input((width,), name="left")
    a = layers.Dense(width, "tanh", name="branch_a")(left)
    b = layers.Dense(width, "sigmoid", name="branch_b")(right)
    product = layers.Multiply(name="product")([a, b])
    total = layers.Add(name="total")([left, a, product])
    x = layers.Concatenate(name="join")([total, right, b])
    return trained(draw, graph([right, left], head(draw)(x)))


@case
def shared_layer(draw: Draw) -> Recipe:
    """One layer called three times: its gradients add up and it is updated once."""
    width = draw.size(6, 10)
    first, second = keras.Input((width,), name="first"), keras.Input((width,), name="second")
    tied = layers.Dense(width, "tanh", name="tied")
    x = layers.Concatenate(name="join")([tied(tied(first)), tied(second)])
    return trained(draw, graph([first, second], head(draw)(x)), optimizer=optimizers.SGD(0.05, momentum=0.5))


@case
def short_last_batch(draw: Draw) -> Recipe:
    """Two epochs that each end in a short batch, whose loss is the mean over its own rows."""
    recipe = trained(draw, perceptron(draw, "tanh"), sparse_logits(), epochs=2)
    rows = draw.batch_size + draw.size(2, 4)
    recipe.inputs, recipe.targets = [recipe.inputs[0][:rows]], [recipe.targets[0][:rows]]
    return recipe


@case
def adam(draw: Draw) -> Recipe:
    """Adam with its default betas and epsilon."""
    return trained(draw, perceptron(draw, "tanh"), sparse_logits(), optimizers.Adam(0.005))


@case
def adam_epsilon(draw: Draw) -> Recipe:
    """Adam with a large epsilon. Keras adds it to the root of the second moment before correcting the bias."""
    optimizer = optimizers.Adam(0.01, beta_1=0.8, beta_2=0.95, epsilon=0.01)
    return trained(draw, perceptron(draw, "silu"), optimizer=optimizer)


@case
def adamw(draw: Draw) -> Recipe:
    """AdamW. Every weight, biases too, decays by learning rate times weight decay before Adam's update."""
    optimizer = optimizers.AdamW(0.02, weight_decay=draw.number(0.3, 0.6), epsilon=1e-4)
    return trained(draw, perceptron(draw, "tanh"), optimizer=optimizer)


@case
def rmsprop(draw: Draw) -> Recipe:
    """RMSprop. Keras adds epsilon under the root."""
    return trained(draw, perceptron(draw, "tanh"), optimizer=optimizers.RMSprop(0.004, rho=0.85, epsilon=1e-4))


@case
def optimizer_amsgrad(draw: Draw) -> Recipe:
    """Adam with amsgrad and weight decay; categorical cross-entropy with label smoothing."""
    optimizer = optimizers.Adam(0.02, beta_2=0.5, epsilon=1e-3, amsgrad=True, weight_decay=0.2)
    loss = losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.2)
    return trained(draw, perceptron(draw, "softsign"), loss, optimizer)


@case
def rmsprop_centered(draw: Draw) -> Recipe:
    """Centred RMSprop with momentum; binary cross-entropy with label smoothing."""
    optimizer = optimizers.RMSprop(0.004, momentum=0.6, epsilon=1e-4, centered=True)
    loss = losses.BinaryCrossentropy(from_logits=True, label_smoothing=0.2)
    return trained(draw, perceptron(draw, "mish"), loss, optimizer)


@case
def other_activations(draw: Draw) -> Recipe:
    """The less common activations side by side, on an input with a middle axis."""
    source = keras.Input((2, draw.size(3, 5)), name="source")
    x = layers.Rescaling(2.5, name="widen")(layers.Dense(draw.size(3, 4), name="hidden")(source))
    names = ("selu", "softplus", "hard_sigmoid", "hard_silu", "relu6")
    functions = [layers.Activation(name, name=f"by_{name}") for name in names] + [
        layers.ReLU(max_value=2.0, negative_slope=0.1, threshold=0.5, name="clipped"),
        layers.ELU(0.7, name="scaled_elu"),
        layers.PReLU(shared_axes=[1], name="learnt"),
    ]
    x = layers.Concatenate(axis=1, name="join")([function(x) for function in functions])
    return trained(draw, graph(source, head(draw)(layers.Flatten(name="flat")(x))), optimizer=optimizers.SGD(0.004))


@case
def stretched_merges(draw: Draw) -> Recipe:
    """Merges that stretch an input, as in a squeeze-and-excite block; a grouped convolution; a scale per channel."""
    source = keras.Input((draw.size(4, 5), draw.size(5, 6), 4), name="source")
    x = layers.Rescaling([0.5, 1.0, 1.5, 2.0], offset=0.25, name="by_channel")(source)
    x = layers.Conv2D(6, 3, groups=2, activation="tanh", name="grouped")(x)
    gate = layers.Dense(6, "sigmoid", name="gate")(layers.GlobalAveragePooling2D(name="squeeze")(x))
    spot = layers.Conv2D(1, 1, name="spot")(x)
    excited = layers.Multiply(name="excite")([x, gate])
    x = layers.Average(name="blend")([layers.Subtract(name="less")([excited, spot]), x])
    return trained(draw, graph(source, head(draw)(layers.Flatten(name="flat")(x))))


@case
def middle_axes(draw: Draw) -> Recipe:
    """BatchNormalization and Softmax along an axis other than the last."""
    model = stack(
        (draw.size(3, 4), draw.size(5, 6)),
        layers.Dense(draw.size(5, 7), use_bias=False, name="hidden"),
        layers.BatchNormalization(axis=1, momentum=0.8, center=False, name="norm"),
        layers.Softmax(axis=1, name="shares"),
        layers.Flatten(name="flat"),
        head(draw),
    )
    return trained(draw, model, optimizer=optimizers.SGD(0.1))


@case
def nested_shared(draw: Draw) -> Recipe:
    """A Functional model with a Sequential one inside it, called twice and once more to give the output."""
    width = draw.size(5, 7)
    inner = keras.Sequential(
        [keras.Input((width,)), layers.Dense(width, "tanh", name="deep_a"), layers.Dense(width, name="deep_b")],
        name="inner",
    )
    entry = keras.Input((width,), name="entry")
    block = keras.Model(entry, layers.Dense(width, "tanh", name="leave")(entry + inner(entry)), name="block")
    first, second = keras.Input((width,), name="first"), keras.Input((width,), name="second")
    x = layers.Dense(width, name="between")(layers.Concatenate(name="join")([block(first), block(second)]))
    return trained(draw, graph([first, second], block(x)))


@case
def weighted_outputs(draw: Draw) -> Recipe:
    """Two outputs, each with its own loss and weight."""
    source = keras.Input((draw.size(5, 9),), name="source")
    x = layers.Dense(draw.size(7, 11), "tanh", name="trunk")(source)
    model = graph(source, [layers.Dense(4, name="kind")(x), layers.Dense(2, name="amount")(x)])
    pair = [sparse_logits(), losses.MeanSquaredError()]
    model.compile(optimizers.SGD(0.05), pair, loss_weights=[0.7, 0.2])
    targets = [draw.targets(loss, tensor.shape[1:]) for loss, tensor in zip(pair, model.outputs, strict=True)]
    return inferred(draw, model, targets=targets, batch_size=draw.batch_size, steps=draw.steps)
