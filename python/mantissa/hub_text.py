"""Reads a text file, and cuts it into the rows of token ids that a language model trains on."""

import json
import re
import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .data import Arrays
from .errors import DataError, MantissaWarning

Pair = tuple[str, str]
Tokenizer = Any  # A transformers.PreTrainedTokenizerFast.

IGNORED_LABEL = -100
_MAX_TEXT_BYTES = 64 << 20
_MASKED_SHARE = 0.15
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')


def read_text(path: Path) -> str:
    """Returns the same string whatever the file's encoding, line ends and form of accents."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise DataError(f"cannot read it: {error.strerror}.") from error
    if len(content) > _MAX_TEXT_BYTES:
        raise DataError(f"it is past the limit of {_MAX_TEXT_BYTES >> 20} MiB.")
    encoding = json.detect_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        text = error.object[: error.start].decode(encoding, "replace") + "\0"
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(f"line {line} is not text in UTF-8. Save it with that encoding.")
    if not text.strip():
        raise DataError("it has no text.")
    return unicodedata.normalize("NFC", text).rstrip(" \n")


def read_pairs(text: str) -> list[Pair] | None:
    """Returns each line's source and target, or None unless most lines have both."""
    lines = {number: line.split("\t")[:2] for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    if 2 * sum(len(cells) == 2 and all(map(str.strip, cells)) for cells in lines.values()) <= len(lines):
        return None
    if number := next((number for number, cells in lines.items() if len(cells) < 2), None):
        raise DataError(f"line {number} has no tab. Each line needs a sentence, a tab and its translation.")
    cells = [cell.strip() for line in lines.values() for cell in line]
    # A spreadsheet quotes every cell that has a quote in it.
    if all('"' not in cell or _QUOTED_CELL.fullmatch(cell) for cell in cells):
        cells = [cell[1:-1].replace('""', '"').strip() if '"' in cell else cell for cell in cells]
    pairs = dict(zip(lines, zip(cells[::2], cells[1::2], strict=True), strict=True))
    if empty := [number for number, pair in pairs.items() if not all(pair)]:
        warnings.warn(f"Left out for an empty sentence: {_lines(empty)}.", MantissaWarning, stacklevel=2)
    return [pair for pair in pairs.values() if all(pair)]


def _lines(numbers: Sequence[int]) -> str:
    shown = ", ".join(map(str, numbers[:12])) + (f" and {len(numbers) - 12} more" if len(numbers) > 12 else "")
    return f"line{'s' * (len(numbers) > 1)} {shown}"


def causal_rows(text: str, tokenizer: Tokenizer, window: int, rows: int) -> Arrays:
    """The model shifts its labels itself."""
    before, _ = _special_tokens(tokenizer)
    ids = _windows(text, tokenizer, window, rows, before, [])
    return {"input_ids": ids, "labels": ids.copy()}


def masked_rows(text: str, tokenizer: Tokenizer, window: int, rows: int) -> Arrays:
    """Hides the same number of tokens in each row, and the same ones every time."""
    if tokenizer.mask_token_id is None:
        raise DataError("the tokenizer has no mask token to hide parts of it with.")
    before, after = _special_tokens(tokenizer)
    ids = _windows(text, tokenizer, window, rows, before, after)
    width = window - len(before) - len(after)
    ranks = np.random.default_rng(0).permuted(np.tile(np.arange(width), (len(ids), 1)), axis=1)
    is_hidden = np.pad(ranks < max(1, round(_MASKED_SHARE * width)), [(0, 0), (len(before), len(after))])
    return {
        "input_ids": np.where(is_hidden, tokenizer.mask_token_id, ids),
        "labels": np.where(is_hidden, ids, IGNORED_LABEL),
    }


def continuation_rows(text: str, tokenizer: Tokenizer, window: int, rows: int) -> Arrays:
    """For an encoder-decoder: one window is the source, and the next its target."""
    ids = _windows(text, tokenizer, window, 2 * rows, *_special_tokens(tokenizer), fewest=4)
    sources, targets = ids[:-1:2], ids[1::2]
    return {"input_ids": sources, "attention_mask": np.ones_like(sources), "labels": targets}


def pair_rows(pairs: Sequence[Pair], tokenizer: Tokenizer, window: int, rows: int) -> Arrays:
    if len(pairs) < 2:
        raise DataError("it has one sentence pair, but at least two are needed.")
    _require_room(window, *_special_tokens(tokenizer))
    sources, targets = (list(column) for column in zip(*pairs[:rows], strict=True))
    source_ids = tokenizer(sources, truncation=True, max_length=window).input_ids
    target_ids = tokenizer(text_target=targets, truncation=True, max_length=window).input_ids
    whole = zip(tokenizer(sources).input_ids, tokenizer(text_target=targets).input_ids, strict=True)
    if cut := sum(max(map(len, pair)) > window for pair in whole):
        message = f"{cut} of the {len(sources)} pairs are cut to {window} tokens. A longer window keeps more."
        warnings.warn(message, MantissaWarning, stacklevel=2)
    return {
        "input_ids": _padded(source_ids, tokenizer.pad_token_id or 0),
        "attention_mask": _padded([[1] * len(ids) for ids in source_ids], 0),
        "labels": _padded(target_ids, IGNORED_LABEL),
    }


def _padded(rows: Sequence[list[int]], filler: int) -> np.ndarray:
    width = max(2, *map(len, rows))  # torch.export fixes an axis of size 1.
    return np.array([row + [filler] * (width - len(row)) for row in rows], np.int64)


def _special_tokens(tokenizer: Tokenizer) -> tuple[list[int], list[int]]:
    """Returns the ids that the tokenizer puts before a text, and those that it puts after."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    own = [index for index, is_added in enumerate(encoded.special_tokens_mask) if not is_added]
    return (encoded.input_ids[: own[0]], encoded.input_ids[own[-1] + 1 :]) if own else ([], [])


def _require_room(window: int, before: list[int], after: list[int]) -> None:
    if window <= len(before) + len(after):
        raise DataError(f"a window of {window} tokens has no room for it beside the tokenizer's special tokens.")


def _windows(
    text: str, tokenizer: Tokenizer, window: int, rows: int, before: list[int], after: list[int], fewest: int = 2
) -> np.ndarray:
    """Returns consecutive rows of `window` ids, each of which begins with `before` and ends with `after`."""
    _require_room(window, before, after)
    width = window - len(before) - len(after)
    # Tokenizing a large file would take gigabytes, so take more of it only until there are enough tokens.
    size = 8 * rows * width + 1000
    while len(ids := tokenizer(text[:size], add_special_tokens=False).input_ids) <= 1.1 * rows * width + 100:
        if size >= len(text):
            break
        size *= 2
    count = min(rows, len(ids) // width)
    if count < fewest:
        raise DataError(
            f"it has {len(ids)} tokens, but {fewest * width} are needed. Give more text, or a shorter window."
        )
    return np.array([before + ids[row * width : (row + 1) * width] + after for row in range(count)], np.int64)
