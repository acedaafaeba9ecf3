"""Tokenise normalised text and cut it into windows that the encoder can read."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

type Ids = NDArray[np.int64]

_TEXTS_PER_CALL = 2048  # bounds the tokenizer's memory on a book
_HYPHENATED = re.compile(r"\b[A-Za-z][a-z]++(?:-[a-z]{2,})+\b")


class Windower:
    """A tokenizer, and the special tokens that frame each window of at most `size` tokens."""

    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # "</s>" in a user's text is text
        self.tokenizer, self.size = tokenizer, size
        probe = tokenizer.post_process(body := tokenizer.encode("a", add_special_tokens=False))
        first = probe.special_tokens_mask.index(0)
        self.prefix = np.array(probe.ids[:first], dtype=np.int64)
        self.suffix = np.array(probe.ids[first + len(body.ids) :], dtype=np.int64)
        self.capacity = size - len(self.prefix) - len(self.suffix)
        self._mend = lru_cache(maxsize=1 << 14)(self._without_breaks)

    def tokenize(self, texts: Sequence[str]) -> tuple[Ids, Ids]:
        """Return the tokens of `texts` joined by spaces, and how many belong to each text."""
        pieces: list[list[int]] = []
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            part = texts[start : start + _TEXTS_PER_CALL]
            pieces += self._encode([_HYPHENATED.sub(lambda m: self._mend(m[0]), t) if "-" in t else t for t in part])
        return np.fromiter(chain.from_iterable(pieces), np.int64), np.fromiter(map(len, pieces), np.int64)

    def frame(self, ids: Ids) -> Ids:
        return np.concatenate([self.prefix, ids, self.suffix])

    def unframe(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Drop the special tokens' entries from one window's per-token values."""
        return values[len(self.prefix) : len(values) - len(self.suffix)]

    def windows(self, ids: Ids) -> list[Ids]:
        """Cover every token once with windows of equal length, so that no short tail is judged alone."""
        count = -(-len(ids) // self.capacity)
        return [self.frame(part) for part in np.array_split(ids, count)] if count else []

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        spaced = [" " + text for text in texts]
        return [encoding.ids for encoding in self.tokenizer.encode_batch_fast(spaced, add_special_tokens=False)]

    def _without_breaks(self, word: str) -> str:
        """Undo a typesetter's hyphens. The vocabulary is the dictionary: "example" takes fewer tokens than "exam" and
        "ple", while "wellknown" takes no fewer than "well" and "known". Line ends play no part, so wrapping cannot."""
        first, *rest = word.split("-")
        parts = [first]
        for part in rest:
            left, right, joined = map(len, self._encode([parts[-1], part, parts[-1] + part]))
            parts[-1:] = [parts[-1] + part] if joined < left + right else [parts[-1], part]
        return "-".join(parts)


def pad(windows: Sequence[Ids], pad_id: int) -> tuple[Ids, Ids]:
    """Stack windows into `[B, T]` ids and their attention mask."""
    lengths = np.array([len(window) for window in windows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.full(mask.shape, pad_id, dtype=np.int64)
    ids[mask] = np.concatenate(windows)
    return ids, mask.astype(np.int64)
