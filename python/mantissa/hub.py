"""`mantissa export-model`: makes a project, with its tokenizer, from a Hugging Face language model and a text."""

import argparse
import contextlib
import enum
import hashlib
import importlib.util
import json
import os
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from . import hub_text
from .data import Arrays
from .errors import DataError, MantissaError, MantissaWarning, ModelError
from .workbench import PathLike, export

Progress = Callable[[float, str], None]
Pretrained = Any  # A config, a tokenizer or a model of `transformers`, which is imported only when it is needed.

# The settings of a generation_config that change greedy decoding, with the values at which they do not.
_NEUTRAL_GENERATION_SETTINGS = {
    "num_beams": 1,
    "repetition_penalty": 1,
    "no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "bad_words_ids": [],
    "suppress_tokens": [],
    "begin_suppress_tokens": [],
}


class _Kind(enum.Enum):
    """Each value is the class that loads such a model."""

    CAUSAL = "AutoModelForCausalLM"
    ENCODER_DECODER = "AutoModelForSeq2SeqLM"
    MASKED = "AutoModelForMaskedLM"


def export_model(
    name: PathLike,
    text: PathLike,
    out: PathLike,
    *,
    policy: str = "mixed_bfloat16",
    window: int = 64,
    rows: int = 1024,
    validation_split: float = 0.1,
    revision: str | None = None,
    trust_remote_code: bool = False,
    progress: Progress | None = None,
) -> Path:
    """Writes the project `out`, with its weights, data and tokenizer beside it, and returns its path.

    `name` is a model on the Hugging Face Hub, or a folder. The file `text` becomes at most `rows` rows of `window`
    tokens. `progress` is called with the share of the work that is done, and what comes next.
    """
    name, text, out = os.fspath(name), Path(text), Path(out)
    report = progress or (lambda share, stage: None)
    if window < 2 or rows < 2 or not 0 <= validation_split < 1:
        raise MantissaError("window and rows must be at least 2, and the validation split from 0 to below 1.")
    _check_destination(out, text)
    with _about(text):
        content = hub_text.read_text(text)
    if missing := [package for package in ("torch", "transformers") if importlib.util.find_spec(package) is None]:
        install = f"{sys.executable} -m pip install {' '.join(missing)}"
        raise MantissaError(f"exporting a model needs {' and '.join(missing)}. Run `{install}`.")

    report(0.05, "Reading the model's config and tokenizer")
    # Left at None, trust_remote_code would ask at the terminal.
    source = {"revision": revision, "trust_remote_code": bool(trust_remote_code)}
    config = _load("AutoConfig", name, **source)
    kind = _kind_of(config, name)
    tokenizer = _load("AutoTokenizer", name, **source)
    tokenizer_json = _tokenizer_json(tokenizer, name)
    positions = getattr(config, "max_position_embeddings", None) or 0
    if kind is _Kind.MASKED and positions:
        positions = min(positions, tokenizer.model_max_length)  # RoBERTa's first two positions are not for tokens.
    if 0 < positions < window:
        raise ModelError(f"{name} takes at most {positions} tokens, but the window is {window}. Give a shorter one.")
    with _about(text):
        arrays, sample_prompt = _rows_of(content, tokenizer, kind, window, rows)

    report(0.2, "Loading the model's weights")
    model = _load_model(kind, name, **source)
    if arrays["input_ids"].max() >= model.get_input_embeddings().num_embeddings:
        raise ModelError(f"{name}: its tokenizer has more tokens than its embedding, so the two are not a pair.")
    settings: dict[str, Any] = {
        "sha256": hashlib.sha256(tokenizer_json).hexdigest(),
        "max_positions": max(positions, 0),
    }
    generates = kind is _Kind.ENCODER_DECODER or (kind is _Kind.CAUSAL and _is_causal(model, arrays["input_ids"][0]))
    settings |= _generation_settings(model, name) if generates else {"generates": False}
    if kind is _Kind.ENCODER_DECODER:
        arrays["decoder_input_ids"] = _decoder_inputs(model, arrays["labels"], settings["decoder_start_ids"][0])

    report(0.45, "Exporting the model")
    count, length = arrays["input_ids"].shape
    with tempfile.TemporaryDirectory(prefix="mantissa-") as folder:
        staged = Path(folder, "tokenizer.json")  # Saving the project copies it.
        staged.write_bytes(tokenizer_json)
        project = {
            "title": Path(name).absolute().name,
            "description": f"{name}, on {count} rows of {length} tokens from {text.name}.",
            "tokenizer": settings | {"path": str(staged), "sample_prompt": sample_prompt},
        }
        # Both parts need a row.
        split = min(validation_split, 1 - 1.001 / count)
        return export(model, out, arrays, policy, validation_split=split, settings=project)


@contextlib.contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{path}: {error}") from error


def _check_destination(out: Path, text: Path) -> None:
    """Saving checks its files too, but only after the download and the export."""
    if out.suffix != ".mantissa":
        raise MantissaError(f"{out}: a project's name ends in .mantissa.")
    if not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise MantissaError(f"{out}: {out.parent} is not a folder that you can write to.")
    named = {}
    try:
        if "mantissa_project" in (earlier := json.loads(out.read_bytes())):
            named = {".mantissa": out.name, ".weights.npz": earlier["model"].get("weights")}
            named[".data.npz"] = earlier.get("data", {}).get("path")
            named[".tokenizer.json"] = earlier.get("tokenizer", {}).get("path")
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        named = {}
    for suffix in (".mantissa", ".weights.npz", ".data.npz", ".tokenizer.json"):
        path = out.with_suffix(suffix)
        if path.exists() and (named.get(suffix) != path.name or (text.exists() and path.samefile(text))):
            what = "a project" if path == out else f"a part of {out.name}"
            raise MantissaError(f"{path}: there is such a file already, and it is not {what}. Name another project.")


def _load(loader: str, name: str, **options: object) -> Pretrained:
    import transformers

    if not Path(name).is_dir() and (Path(name).exists() or name.startswith((".", "/")) or name.count("/") > 1):
        raise ModelError(
            f"{name}: there is no such folder. Name one that save_pretrained() wrote, or a model on the Hub."
        )
    try:
        return getattr(transformers, loader).from_pretrained(name, **options)
    except Exception as error:  # It raises many kinds, from the network and from each file's reader.
        if "trust_remote_code" in str(error):
            raise ModelError(
                f"{name} comes with Python code of its own. If you have read and trust it, use --trust-remote-code."
            ) from error
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(f"{name} cannot be loaded: {reason}") from error


def _kind_of(config: Pretrained, name: str) -> _Kind:
    import transformers

    def loads(kind: _Kind, mapping: Any) -> bool:
        return type(config) in mapping or kind.value in (getattr(config, "auto_map", None) or {})

    if getattr(config, "is_encoder_decoder", False):
        if loads(_Kind.ENCODER_DECODER, transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING):
            return _Kind.ENCODER_DECODER
    # BERT and its kin have both heads, and a causal mask only with is_decoder.
    elif loads(_Kind.MASKED, transformers.MODEL_FOR_MASKED_LM_MAPPING) and not getattr(config, "is_decoder", False):
        return _Kind.MASKED
    elif loads(_Kind.CAUSAL, transformers.MODEL_FOR_CAUSAL_LM_MAPPING):
        return _Kind.CAUSAL
    raise ModelError(
        f"{name} is a {config.model_type} model, which does not read text alone. Use mantissa.export() with its data."
    )


def _tokenizer_json(tokenizer: Pretrained, name: str) -> bytes:
    """Returns the tokenizer as `transformers` has set it up, which may differ from the model's own tokenizer.json."""
    # For a folder without a tokenizer's files, transformers makes one that has only special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise ModelError(f"{name} has no tokenizer. Save one into its folder with save_pretrained().")
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ModelError(f"{name}: its {type(tokenizer).__name__} cannot be saved as a tokenizer.json.")
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.no_padding()
    return str(tokenizer.backend_tokenizer.to_str()).encode()


def _rows_of(content: str, tokenizer: Pretrained, kind: _Kind, window: int, rows: int) -> tuple[Arrays, str]:
    """Also returns a prompt for the Decode page: the first source, or the text's first words."""
    tokenizer.model_max_length = sys.maxsize  # Otherwise it warns of the whole text's length.
    if kind is _Kind.ENCODER_DECODER and (pairs := hub_text.read_pairs(content)) is not None:
        return hub_text.pair_rows(pairs, tokenizer, window, rows), pairs[0][0][:200]
    if kind is _Kind.ENCODER_DECODER:
        _warn("The text is not pairs with a tab between them, so the target of each window is the one after it.")
    cut = {
        _Kind.CAUSAL: hub_text.causal_rows,
        _Kind.ENCODER_DECODER: hub_text.continuation_rows,
        _Kind.MASKED: hub_text.masked_rows,
    }[kind]
    return cut(content, tokenizer, window, rows), " ".join(content.split(maxsplit=8)[:8])[:80]


def _load_model(kind: _Kind, name: str, **source: object) -> Pretrained:
    import torch

    with torch.random.fork_rng([]):
        torch.manual_seed(0)  # For any weights that the checkpoint lacks.
        # Other checkpoints are pickles.
        model, loading = _load(
            kind.value, name, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **source
        )
    if missing := sorted(loading["missing_keys"]):
        _warn(f"{name} lacks {len(missing)} weights of {type(model).__name__}, such as {missing[0]}. They are random.")
    return model


def _is_causal(model: Pretrained, row: np.ndarray) -> bool:
    """A config may turn the causal mask off, as for an embedding model. Decoding would then read its own padding."""
    import torch

    with torch.no_grad():
        pair = [torch.tensor([[row[0], second]]) for second in (row[1], abs(row[1] - 1))]
        first, second = (model(input_ids=ids).logits[0, 0] for ids in pair)
    return bool(torch.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True))


def _generation_settings(model: Pretrained, name: str) -> dict[str, Any]:
    def ids_of(key: str) -> list[int]:
        value = getattr(model.generation_config, key, None)
        return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]

    if ignored := [
        key
        for key, neutral in _NEUTRAL_GENERATION_SETTINGS.items()
        if getattr(model.generation_config, key, None) not in (None, neutral)
    ]:
        _warn(f"Decoding always takes the likeliest token, and so ignores the model's {', '.join(ignored)}.")
    settings = {"eos_ids": ids_of("eos_token_id")}
    if model.config.is_encoder_decoder:
        if not (start := ids_of("decoder_start_token_id") or ids_of("bos_token_id")):
            raise ModelError(f"{name}: its config has no decoder_start_token_id.")
        settings["decoder_start_ids"] = start + ids_of("forced_bos_token_id")
    return settings


def _decoder_inputs(model: Pretrained, labels: np.ndarray, start_id: int) -> Any:
    """The model would make these from its labels, but then decoding could not set them."""
    import torch

    if hasattr(model, "prepare_decoder_input_ids_from_labels"):
        return model.prepare_decoder_input_ids_from_labels(labels=torch.from_numpy(labels)).numpy()
    shifted = torch.nn.functional.pad(torch.from_numpy(labels)[:, :-1], (1, 0), value=start_id)
    return shifted.clamp(min=0).numpy()


def _warn(message: str) -> None:
    warnings.warn(message, MantissaWarning, stacklevel=3)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise MantissaError(f"{message}. See `mantissa export-model --help`.")


def _parser() -> argparse.ArgumentParser:
    """app/cli/commands/export_model.cpp declares the same options."""
    parser = _Parser(
        "mantissa export-model",
        description="Make a project from a Hugging Face model and a text",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("name", metavar="NAME", help="A language model on the Hugging Face Hub, or a folder with one")
    text = "Plain text to train on, or for an encoder-decoder also lines of a source, a tab and its target"
    add("--text", metavar="PATH", required=True, help=text)
    add("--out", metavar="PATH", required=True, help="The .mantissa project to write")
    add("--policy", metavar="P", help="The policy of the project's variant. Default: mixed_bfloat16")
    add("--window", metavar="N", type=int, help="Tokens in a row. Default: 64")
    add("--rows", metavar="N", type=int, help="The most rows to take from the text. Default: 1024")
    add("--validation-split", metavar="SHARE", type=float, help="The rows to hold out. Default: 0.1")
    add("--revision", metavar="NAME", help="A branch, tag or commit of the model on the Hub")
    add("--trust-remote-code", action="store_true", help="Run Python code that comes with the model")
    add("--json", action="store_true", help="Print JSON Lines")
    return parser


def main(arguments: list[str]) -> int:
    """Returns the exit status: 2 for bad input, and 1 if it was stopped or failed."""
    as_json = "--json" in arguments

    def show_progress(share: float, stage: str) -> None:
        line = json.dumps({"progress": share, "message": stage}) if as_json else f"{stage}..."
        print(line, flush=True)

    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if as_json or not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # The window cancels with SIGTERM. As an exception, it lets the temporary files be removed.
    earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        options = vars(_parser().parse_args(arguments))
        options.pop("json", None)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", MantissaWarning)
            project = export_model(**options, progress=show_progress)
    except (MantissaError, OSError) as error:
        message = " ".join(str(error).splitlines())
        print(f"mantissa: {message}", file=sys.stderr)
        if as_json:
            print(json.dumps({"error": message}))
        return 2 if isinstance(error, MantissaError) else 1
    except KeyboardInterrupt:
        print("mantissa: the export was stopped.", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)
    notes = [str(each.message) for each in caught if each.category is MantissaWarning]
    description = json.loads(project.read_bytes())["description"]
    for note in notes:
        print(f"mantissa: {note}", file=sys.stderr)
    result = {"project": str(project), "description": description, "notes": notes}
    print(json.dumps(result) if as_json else f"Wrote {options['out']}: {description}")
    return 0
