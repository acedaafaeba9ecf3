"""Tokenise normalised text and cut it into windows that the encoder can read."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

Ids = NDArray[np.int64]

_TEXTS_PER_CALL = 2048  # bounds the tokenizer's memory on a book


class Windower:
    """A tokenizer, and the special tokens that frame each window of at most `size` tokens."""

    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # "</s>" in a user's text is text
        self.tokenizer = tokenizer
        probe = tokenizer.post_process(body := tokenizer.encode("a", add_special_tokens=False))
        first = probe.special_tokens_mask.index(0)
        self.prefix = np.array(probe.ids[:first], dtype=np.int64)
        self.suffix = np.array(probe.ids[first + len(body.ids) :], dtype=np.int64)
        self.capacity = size - len(self.prefix) - len(self.suffix)

    def tokenize(self, texts: Sequence[str]) -> tuple[Ids, Ids]:
        """Return the tokens of `texts` joined by spaces, and how many belong to each text."""
        pieces: list[list[int]] = []
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            spaced = [" " + text for text in texts[start : start + _TEXTS_PER_CALL]]
            pieces += [e.ids for e in self.tokenizer.encode_batch_fast(spaced, add_special_tokens=False)]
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


def pad(windows: Sequence[Ids], pad_id: int) -> tuple[Ids, Ids]:
    """Stack windows into `[B, T]` ids and their attention mask."""
    lengths = np.array([len(window) for window in windows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.full(mask.shape, pad_id, dtype=np.int64)
    ids[mask] = np.concatenate(windows)
    return ids, mask.astype(np.int64)
