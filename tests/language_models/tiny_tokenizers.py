"""Trains small tokenizers that are laid out as those of GPT-2, SmolLM2, Qwen 2, Llama, T5 and RoBERTa are."""

import json
import random
import tempfile
from collections.abc import Callable
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

CORPUS = [
    "the cat sat on the mat and the dog sat on the log",
    "a small boat drifts down the river, and it's nearly dark",
    "We'll count 12 ducks, 345 geese and 6789 swans!",
    "le garçon a mangé une crème brûlée",
    "def add(a, b):\n    return a + b\n\n",
    "кошка спит на окне 猫が窓で寝る 🙂🙂",
]
_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def _byte_level(
    pre_tokenizer: pre_tokenizers.PreTokenizer, special: list[str], ignore_merges: bool = False
) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizer, decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=340, initial_alphabet=alphabet, special_tokens=special, show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def _template(tokenizer: Tokenizer, single: str) -> processors.TemplateProcessing:
    special = [(name, tokenizer.token_to_id(name)) for name in single.split() if name != "$A"]
    return processors.TemplateProcessing(single=single, special_tokens=special)


def gpt2() -> Tokenizer:
    tokenizer = _byte_level(pre_tokenizers.ByteLevel(add_prefix_space=False), ["</s>"])
    tokenizer.post_processor = processors.ByteLevel()
    return tokenizer


def smollm2() -> Tokenizer:
    stages = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    tokenizer = _byte_level(pre_tokenizers.Sequence(stages), ["<s>", "</s>"])
    tokenizer.add_tokens(["<s>>", "é é", AddedToken("cat", single_word=True), AddedToken("<r>", rstrip=True)])
    return tokenizer


def llama3() -> Tokenizer:
    """With Qwen 2's normalizer."""
    bytes_only = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    split = pre_tokenizers.Split(Regex(_SPLIT), "isolated")
    tokenizer = _byte_level(pre_tokenizers.Sequence([split, bytes_only]), ["<s>", "</s>"], ignore_merges=True)
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), _template(tokenizer, "<s> $A")])
    layout = json.loads(tokenizer.to_str())
    layout["model"]["vocab"]["Ġzebra"] = len(layout["model"]["vocab"])  # No merge leads to it.
    return Tokenizer.from_str(json.dumps(layout))


def roberta() -> Tokenizer:
    tokenizer = _byte_level(pre_tokenizers.ByteLevel(add_prefix_space=True), ["<s>", "<pad>", "</s>"])
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True)])
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer


def _byte_fallback() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer.train_from_iterator(
        CORPUS[:4], trainers.BpeTrainer(vocab_size=350, special_tokens=special, show_progress=False)
    )
    layout = json.loads(tokenizer.to_str())
    del layout["added_tokens"][3:]
    tokenizer = Tokenizer.from_str(json.dumps(layout))
    restore_spaces = decoders.Replace("▁", " ")
    tokenizer.decoder = decoders.Sequence(
        [restore_spaces, decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    )
    tokenizer.post_processor = _template(tokenizer, "<s> $A")
    return tokenizer


def llama2() -> Tokenizer:
    tokenizer = _byte_fallback()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    return tokenizer


def llama2_legacy() -> Tokenizer:
    tokenizer = _byte_fallback()
    tokenizer.pre_tokenizer = None
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.add_tokens([AddedToken("<r>", normalized=True)])
    return tokenizer


def unknown_characters() -> Tokenizer:
    """A BPE without bytes, under the remaining normalizers and ways to split."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKD(), normalizers.Lowercase(), normalizers.Strip()])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(",", "merged_with_previous"),
            pre_tokenizers.Split(Regex(r"\S+"), "removed", invert=True),
            pre_tokenizers.Digits(individual_digits=False),
        ]
    )
    trainer = trainers.BpeTrainer(vocab_size=90, special_tokens=["<unk>"], show_progress=False)
    tokenizer.train_from_iterator(CORPUS[:3], trainer)
    return tokenizer


def _character_map() -> bytes:
    import sentencepiece
    from sentencepiece import sentencepiece_model_pb2

    rules = {"\t": " ", "\n": " ", "\u00a0": " ", "\ufb01": "fi", "\uff21": "A", "e\u0301": "é", "\u200b": ""}
    with tempfile.TemporaryDirectory() as folder:
        lines = ("\t".join(" ".join(f"{ord(each):X}" for each in side) for side in rule) for rule in rules.items())
        Path(folder, "rules.tsv").write_text("\n".join(lines) + "\n")
        normalizer = sentencepiece.SentencePieceNormalizer(rule_tsv=str(Path(folder, "rules.tsv")))
    model = sentencepiece_model_pb2.ModelProto.FromString(normalizer.serialized_model_proto())
    return bytes(model.normalizer_spec.precompiled_charsmap)


def unigram() -> Tokenizer:
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    tokenizer.decoder = decoders.Metaspace()
    special = ["<pad>", "</s>", "<unk>"]
    trainer = trainers.UnigramTrainer(vocab_size=120, special_tokens=special, unk_token="<unk>", show_progress=False)
    tokenizer.train_from_iterator(CORPUS * 3, trainer)
    tokenizer.post_processor = _template(tokenizer, "$A </s>")
    return tokenizer


def t5() -> Tokenizer:
    tokenizer = unigram()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    one_space = normalizers.Replace(Regex(" {2,}"), " ")
    tokenizer.normalizer = normalizers.Sequence([normalizers.Precompiled(_character_map()), one_space])
    return tokenizer


TOKENIZERS: list[Callable[[], Tokenizer]] = [
    gpt2,
    smollm2,
    llama3,
    roberta,
    llama2,
    llama2_legacy,
    unknown_characters,
    unigram,
    t5,
]

_PARTS = [
    *" ".join(CORPUS).split(" "),
    *[" "] * 30,
    *["  ", "     ", "\t", "\n", "\n\n", "\r\n", " \n ", "\u00a0", "\u3000", "\u2028", "\u0085", "\u180e", "\u200b"],
    *["<s>", "</s>", "<s>>", "<mask>", "<r>", "<unk>", "</s", "<|endoftext|>", "<|im_start|>", "<extra_id_3>"],
    *["'S", "'LL", "n't", "1234567", "٣٤", "½", "3.14", ",,", "...", "$", "\\1", "_", "▁", "Ġ", "é é", " zebra"],
    *["e\u0301", "a\u0308\u0323", "\ufb01", "\uff21", "\uff21\u0301", "İ", "ß", "\ufeff", "\ufffd", "\x01", "한글"],
    *["👩\u200d👩\u200d👧", "🇫🇷", "👍🏽", "❤\ufe0f", "\U0001d538", "مرحبا", "नमस्ते", "สวัสดี", "aaaaaaaaa"],
]


def varied_texts(count: int) -> list[str]:
    """Every part appears in the first 40."""
    draw = random.Random(0)
    shuffled = draw.sample(_PARTS, len(_PARTS))
    texts = ["", " ", "\ufeffa", *CORPUS, *("".join(shuffled[first::30]) for first in range(30))]
    return texts + ["".join(draw.choices(_PARTS, k=draw.randint(1, 12))) for _ in range(count - len(texts))]


def cases_of(tokenizer: Tokenizer, texts: list[str]) -> dict[str, list[object]]:
    """A model may write any ids, so decoding is also tried on random ones, a few of them past the vocabulary."""
    draw = random.Random(1)
    size = tokenizer.get_vocab_size()
    encoded = [tokenizer.encode(text).ids for text in texts]
    drawn = [draw.choices(range(draw.choice([min(size, 400), size + 3])), k=8) for _ in range(len(texts) // 2)]
    return {"ids": [*encoded, *drawn], "decoded": [tokenizer.decode(ids) for ids in encoded + drawn]}
