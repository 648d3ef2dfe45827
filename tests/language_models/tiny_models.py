"""Saves small Hugging Face language models, each with a tokenizer, as folders that `mantissa export-model` takes."""

from pathlib import Path

import torch
import transformers

import tiny_tokenizers

TEXT = "\n".join(tiny_tokenizers.CORPUS[i] for i in (0, 1, 3, 5))
PAIRS = {"the cat": "le garçon", "the dog sat": "une crème brûlée", "a small boat": "кошка", "the river": "on the mat"}
POSITIONS = 24


def save(family: str, folder: Path, training_steps: int = 0) -> Path:
    """With some steps of training, a model learns TEXT or PAIRS by heart."""
    backend = getattr(tiny_tokenizers, {"t5": "unigram", "llama": "llama2", "bart": "roberta"}.get(family, family))()
    names = {"eos_token": "</s>", "bos_token": "<s>", "pad_token": "<pad>", "mask_token": "<mask>"}
    special = {role: name for role, name in names.items() if backend.token_to_id(name) is not None}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special)
    shared = {f"{role}_id": getattr(tokenizer, f"{role}_id") for role in ("eos_token", "bos_token", "pad_token")}
    shared["vocab_size"] = len(tokenizer) + 2
    torch.manual_seed(0)
    model = _model_of(family, shared)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for step in range(training_steps):
        optimizer.zero_grad()
        model(**_batch(tokenizer, model.config.is_encoder_decoder, step)).loss.backward()
        optimizer.step()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _model_of(family: str, shared: dict[str, int]) -> transformers.PreTrainedModel:
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "max_position_embeddings": POSITIONS}
    encoder = sizes | {"num_hidden_layers": 1, "intermediate_size": 32}
    if family == "gpt2":
        config = transformers.GPT2Config(num_hidden_layers=1, **sizes, **shared)
        return transformers.GPT2LMHeadModel(config).eval()
    if family == "llama":
        config = transformers.LlamaConfig(num_key_value_heads=1, initializer_range=0.5, **encoder, **shared)
        return transformers.LlamaForCausalLM(config).eval()
    if family == "roberta":
        return transformers.RobertaForMaskedLM(transformers.RobertaConfig(**encoder, **shared)).eval()
    if family == "bart":
        halves = {"layers": 1, "ffn_dim": 32, "attention_heads": 2}
        both = {f"{half}_{key}": value for half in ("encoder", "decoder") for key, value in halves.items()}
        config = transformers.BartConfig(
            d_model=16, max_position_embeddings=POSITIONS, init_std=0.5, forced_eos_token_id=None, **both, **shared
        )
        return transformers.BartForConditionalGeneration(config).eval()
    config = transformers.T5Config(
        d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0, **shared
    )
    return transformers.T5ForConditionalGeneration(config).eval()


def _batch(tokenizer: transformers.PreTrainedTokenizerFast, is_pairs: bool, step: int) -> dict[str, torch.Tensor]:
    if is_pairs:
        source, target = list(PAIRS.items())[step % len(PAIRS)]
        inputs, labels = tokenizer(source).input_ids, tokenizer(target).input_ids
    else:
        lines = TEXT.split("\n")
        inputs = labels = [*tokenizer(lines[step % len(lines)]).input_ids, tokenizer.eos_token_id][:POSITIONS]
    return {"input_ids": torch.tensor([inputs]), "labels": torch.tensor([labels])}


def generate(name: str | Path, prompt: str, length: int) -> dict[str, object]:
    """Returns the ids and the text that `transformers` writes in float32, by greedy decoding."""
    is_pairs = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    loader = transformers.AutoModelForSeq2SeqLM if is_pairs else transformers.AutoModelForCausalLM
    model = loader.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(prompt, return_tensors="pt").input_ids
    written = model.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=length)[0]
    start = 1 if is_pairs else ids.shape[1]
    whole, given = (tokenizer.decode(each, skip_special_tokens=True) for each in (written, written[:start]))
    return {"ids": written[start:].tolist(), "text": whole.removeprefix(given)}
