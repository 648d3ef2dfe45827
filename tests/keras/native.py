"""Projects with the layers and settings that Keras has no direct counterpart of."""

from typing import Any

Layer = tuple[str, dict[str, Any]]

IDS, IMAGES, SEQUENCES = [None, None], [None, 8, 10, 3], [None, 5, 3]
WORDS: Layer = ("Embedding", {"input_dim": 9, "output_dim": 3, "mask_zero": True})
MEAN: Layer = ("GlobalAveragePooling1D", {})
CELL = {"units": 3, "return_sequences": True}
SWAP: Layer = ("Transpose", {"axes": [1, 0, 2]})


def wrapped(class_name: str, config: dict[str, Any]) -> dict[str, Any]:
    return {"layer": {"class_name": class_name, "config": config}}


CHAINS: dict[str, tuple[list[Any], list[Layer]]] = {
    "positions": (IDS, [WORDS, ("PositionEmbedding", {"sequence_length": 7}), MEAN]),
    "kept_masks": (IDS, [WORDS, ("LSTM", CELL), ("RMSNormalization", {}), ("Affine", {"offset": [1, 2, 3]}), MEAN]),
    "ended_masks": (IDS, [WORDS, ("GRU", CELL | {"keep_mask": False}), ("SimpleRNN", CELL), MEAN]),
    "time_major": (IDS, [WORDS, SWAP, ("Bidirectional", wrapped("GRU", CELL | {"time_major": True})), SWAP, MEAN]),
    "masked_maximum": (IDS, [WORDS, ("SpatialDropout1D", {"rate": 0.1}), ("GlobalMaxPooling1D", {})]),
    "masked_softmax": (IDS, [WORDS, ("Softmax", {}), ("Softmax", {"axis": 1}), MEAN]),
    "self_attention": (IDS, [WORDS, ("LSTM", CELL), ("MultiHeadAttention", {"num_heads": 2, "key_dim": 2})]),
    "each_step": (IDS, [WORDS, ("TimeDistributed", wrapped("Dense", {"units": 2, "activation": "gelu_tanh"})), MEAN]),
    "stateful": (SEQUENCES, [("Masking", {}), ("LSTM", {"units": 2, "stateful": True})]),
    "activations": (
        SEQUENCES,
        [("Activation", {"activation": name}) for name in ("hard_sigmoid_keras2", "log_sigmoid", "celu", "hard_tanh")]
        + [("PReLU", {"shared_axes": 1, "alpha_initializer": "he_normal"}), ("ELU", {})],
    ),
    "scaling": (
        IMAGES,
        [
            ("Normalization", {"axis": [], "mean": 1, "variance": 4}),
            ("Rescaling", {"scale": [1, 2, 3]}),
            ("Normalization", {}),
            ("Resizing", {"height": 6, "width": 6}),
            ("Reshape", {"target_shape": -1}),
            ("RepeatVector", {"n": 2}),
        ],
    ),
    "augmentation": (
        IMAGES,
        [
            ("RandomCrop", {"height": 7, "width": 8, "for_each_image": True}),
            ("RandomCrop", {"height": 4, "width": 4, "at_inference": "largest_window"}),
            ("RandomContrast", {"factor": 0.2}),
            ("RandomBrightness", {"factor": 0.2}),
            ("SpatialDropout2D", {"rate": 0.1}),
            ("Dropout", {"rate": 0.1, "noise_shape": [None, 1, 1, 1]}),
        ],
    ),
}


def project_of(shape: list[Any], chain: list[Layer]) -> dict[str, Any]:
    config = {"batch_shape": shape, "dtype": "int32" if shape == IDS else "float32"}
    layers: list[dict[str, Any]] = [{"name": "x", "class": "InputLayer", "config": config}]
    for i, (class_name, settings) in enumerate(chain):
        layers.append(
            {"name": f"part{i}/layer", "class": class_name, "config": settings, "inputs": [layers[-1]["name"]]}
        )
    output = layers[-1]["name"]
    training = {"losses": [{"output": output, "class": "mse"}], "batch_size": 6, "warmup_steps": 3}
    return {"mantissa_project": 1, "model": {"layers": layers, "outputs": [output]}, "training": training}


def native_projects() -> dict[str, dict[str, Any]]:
    return {name: project_of(*chain) for name, chain in CHAINS.items()}
