#!/usr/bin/env python3
"""Records small tokenizers and language models in tests/fixtures/language_models, with what `tokenizers` and
`transformers` make of them. The C++ tests read those, and need no Python. It needs the package `mantissa`."""

import gzip
import json
import tempfile
from pathlib import Path

import tiny_models
import tiny_tokenizers
from mantissa.hub import export_model

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/language_models"
PROMPTS = {"gpt2": ["the cat", "a", "le garçon", "кошка"], "t5": list(tiny_models.PAIRS)}


def write_compressed(path: Path, text: str) -> None:
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def record_tokenizers() -> None:
    texts = tiny_tokenizers.varied_texts(60)
    recorded = {}
    for make in tiny_tokenizers.TOKENIZERS:
        tokenizer = make()
        recorded[make.__name__] = {"json": tokenizer.to_str()} | tiny_tokenizers.cases_of(tokenizer, texts)
    write_compressed(FIXTURES / "tokenizers.json.gz", json.dumps({"texts": texts, "tokenizers": recorded}))


def record_models(scratch: Path) -> None:
    pairs = "\n".join(f"{source}\t{target}" for source, target in tiny_models.PAIRS.items())
    generated = {}
    for family, text in [("gpt2", tiny_models.TEXT), ("t5", pairs)]:
        folder = tiny_models.save(family, scratch / family, training_steps=600)
        (scratch / "text.txt").write_text(text)
        project = export_model(folder, scratch / "text.txt", FIXTURES / f"{family}.mantissa", window=16)
        settings = json.loads(project.read_text()) | {"description": ""}
        project.write_text(json.dumps(settings, separators=(",", ":")) + "\n")
        generated[family] = {prompt: tiny_models.generate(folder, prompt, 14) for prompt in PROMPTS[family]}
    (FIXTURES / "generated.json").write_text(json.dumps(generated, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    record_tokenizers()
    with tempfile.TemporaryDirectory() as name:
        record_models(Path(name))
