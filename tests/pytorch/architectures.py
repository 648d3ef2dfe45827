"""Small, randomly initialised models of many architectures from transformers and timm."""

from collections.abc import Callable
from functools import partial

import timm
import torch
import transformers

from cases import Case, Tensors, WithLoss, without_dropout

ROWS, STEPS, VOCABULARY = 2, 12, 99
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "max_position_embeddings": 64,
    "pad_token_id": 0,
}
DECODER = SIZES | {"num_key_value_heads": 2, "head_dim": 8, "use_cache": False}
SEQ2SEQ = {
    "vocab_size": VOCABULARY,
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
    "pad_token_id": 0,
    "decoder_start_token_id": 1,
    "use_cache": False,
}
T5 = {
    "vocab_size": VOCABULARY,
    "d_model": 32,
    "d_kv": 8,
    "d_ff": 48,
    "num_layers": 2,
    "num_heads": 4,
    "decoder_start_token_id": 0,
    "use_cache": False,
}
VIT = SIZES | {"image_size": 32, "patch_size": 8}
WAVE = SIZES | {
    "conv_dim": (16, 16),
    "conv_stride": (4, 2),
    "conv_kernel": (8, 4),
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
    "apply_spec_augment": False,
    "mask_time_prob": 0.0,
    "layerdrop": 0.0,
}


# A maker of inputs takes 0 for those of the export, and 1 for others, with another batch size and length.


def text(other: int, labels: str = "") -> Tensors:
    mask = torch.ones(ROWS + other, STEPS - 2 * other, dtype=torch.int64)
    mask[-1, -3:] = 0
    inputs = {"input_ids": torch.randint(3, VOCABULARY, mask.shape), "attention_mask": mask}
    if labels == "tokens":
        inputs["labels"] = inputs["input_ids"].masked_fill(mask == 0, -100)
    if labels == "classes":
        inputs["labels"] = torch.arange(len(mask)) % 2
    return inputs


def pixels(other: int) -> Tensors:
    return {"pixel_values": torch.randn(ROWS + other, 3, 32, 32)}


def hugging_face(
    head: str, kind: str, config: dict[str, object], inputs: Callable[[int], Tensors], attention: str | None = None
) -> Case:
    settings = transformers.AutoConfig.for_model(kind, **config)
    model = getattr(transformers, "AutoModel" + head).from_config(settings, attn_implementation=attention)
    loops_over_steps = kind == "mamba"
    return Case(WithLoss(without_dropout(model)), inputs(0), None if loops_over_steps else inputs(1))


def from_timm(name: str, size: int = 64, **settings: object) -> Case:
    model = timm.create_model(name, num_classes=5, **settings)
    return Case(WithLoss(without_dropout(model)), {"x": torch.randn(ROWS, 3, size, size)})


def language_models() -> dict[str, Callable[[], Case]]:
    tokens, classes = partial(text, labels="tokens"), partial(text, labels="classes")
    gpt = {"vocab_size": VOCABULARY, "n_embd": 32, "n_layer": 2, "n_head": 4, "use_cache": False}
    causal = dict.fromkeys(["llama", "qwen2", "qwen3", "gemma", "olmo2", "phi", "granite", "cohere"], DECODER) | {
        "gemma2": DECODER | {"sliding_window": 4},
        "gemma3_text": DECODER | {"sliding_window": 4},
        "mistral": DECODER | {"sliding_window": 4},
        "phi3": DECODER,
        "starcoder2": DECODER,
        "stablelm": DECODER,
        "gpt2": gpt,
        "gptj": gpt | {"rotary_dim": 4},
        "gpt_bigcode": gpt,
        "gpt_neox": SIZES | {"use_cache": False},
        "gpt_neo": SIZES | {"attention_types": [[["global", "local"], 1]], "window_size": 4, "use_cache": False},
        "falcon": SIZES | {"use_cache": False},
        "bloom": SIZES | {"use_cache": False},
        "mamba": SIZES | {"state_size": 4, "use_cache": False},
    }
    masked = dict.fromkeys(["bert", "roberta", "mpnet", "deberta", "roformer", "convbert"], SIZES) | {
        "albert": SIZES | {"embedding_size": 16},
        "electra": SIZES | {"embedding_size": 16},
        "distilbert": SIZES | {"hidden_dim": 48},
        "deberta-v2": SIZES | {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]},
        "modernbert": SIZES | {"local_attention": 4},
    }
    seq2seq = {"t5": T5, "mt5": T5, "bart": SEQ2SEQ, "marian": SEQ2SEQ, "pegasus": SEQ2SEQ}
    cases = {}
    for head, kinds in [("ForCausalLM", causal), ("ForMaskedLM", masked), ("ForSeq2SeqLM", seq2seq)]:
        cases |= {kind: partial(hugging_face, head, kind, config, tokens) for kind, config in kinds.items()}
    for head, kind, config in [
        ("ForCausalLM", "llama", DECODER),
        ("ForCausalLM", "gpt2", gpt),
        ("ForSeq2SeqLM", "t5", T5),
    ]:
        cases[kind + "-eager"] = partial(hugging_face, head, kind, config, tokens, "eager")
    for kind, config in [("bert", SIZES), ("llama", DECODER)]:
        cases[kind + "-classifier"] = partial(hugging_face, "ForSequenceClassification", kind, config, classes)
    return cases


def vision_and_audio_models() -> dict[str, Callable[[], Case]]:
    stages = {"hidden_sizes": [8, 16], "depths": [1, 1]}
    swin = {"image_size": 32, "embed_dim": 8, "depths": [2, 2], "num_heads": [2, 2], "window_size": 4, "patch_size": 2}
    vision = {
        "vit": VIT,
        "deit": VIT,
        "dinov2": VIT | {"image_size": 48},
        "beit": VIT | {"use_relative_position_bias": True},
        "clip_vision_model": VIT,
        "siglip_vision_model": VIT,
        "resnet": stages | {"embedding_size": 8},
        "convnext": stages | {"num_stages": 2},
        "convnextv2": stages | {"num_stages": 2},
        "swin": swin,
        "swinv2": swin,
        "mobilenet_v2": {"depth_multiplier": 0.25, "hidden_act": "gelu", "output_stride": 8},
    }
    cases = {kind: partial(hugging_face, "", kind, config, pixels) for kind, config in vision.items()}
    segformer = stages | {"num_encoder_blocks": 2, "num_attention_heads": [1, 2], "sr_ratios": [2, 1]}
    cases["segformer"] = partial(
        hugging_face,
        "ForSemanticSegmentation",
        "segformer",
        segformer | {"decoder_hidden_size": 8, "num_labels": 3},
        lambda other: pixels(other) | {"labels": torch.randint(3, (ROWS + other, 32, 32))},
    )
    both = {"text_config": SIZES | {"eos_token_id": 2}, "vision_config": VIT, "projection_dim": 8}
    cases["clip"] = partial(hugging_face, "", "clip", both, lambda _: text(0) | pixels(0))
    for kind in ["wav2vec2", "hubert", "wavlm"]:
        cases[kind] = partial(
            hugging_face, "", kind, WAVE, lambda other: {"input_values": torch.randn(ROWS + other, 200)}
        )
    cases["whisper"] = partial(
        hugging_face,
        "ForSpeechSeq2Seq",
        "whisper",
        SEQ2SEQ | {"num_mel_bins": 8, "max_source_positions": 10},
        lambda other: {"input_features": torch.randn(ROWS + other, 8, 20), "labels": text(other)["input_ids"]},
    )
    cases["audio-spectrogram-transformer"] = partial(
        hugging_face,
        "",
        "audio-spectrogram-transformer",
        SIZES | {"num_mel_bins": 32, "max_length": 40},
        lambda other: {"input_values": torch.randn(ROWS + other, 40, 32)},
    )
    return cases


def timm_models() -> dict[str, Callable[[], Case]]:
    cases = {
        name: partial(from_timm, name)
        for name in [
            "test_efficientnet",
            "test_efficientnet_evos",
            "test_convnext",
            "test_nfnet",
            "test_byobnet",
            "test_resnet",
            "test_mambaout",
            "tf_mobilenetv3_small_minimal_100",
            "mobilenetv3_small_050",
            "regnety_002",
            "ghostnet_050",
            "mobilevitv2_050",
            "edgenext_xx_small",
            "efficientvit_b0",
            "pvt_v2_b0",
            "resnetblur18",
            "dla46x_c",
        ]
    }
    tiny = {"img_size": 64, "embed_dim": 32}
    cases["timm-vit"] = partial(from_timm, "test_vit", img_size=64, drop_path_rate=0.2)
    cases["timm-eva"] = partial(from_timm, "eva02_tiny_patch14_224", 56, img_size=56, depth=1)
    cases["timm-mixer"] = partial(from_timm, "gmlp_ti16_224", img_size=64)
    cases["timm-xcit"] = partial(from_timm, "xcit_nano_12_p16_224", depth=1, **tiny)
    cases["timm-poolformer"] = partial(from_timm, "poolformer_s12")
    cases["timm-maxvit"] = partial(from_timm, "maxvit_pico_rw_256", img_size=64)
    return cases


def all_cases() -> dict[str, Callable[[], Case]]:
    return language_models() | vision_and_audio_models() | timm_models()
