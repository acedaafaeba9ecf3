"""Pass documents through the encoder once. Detection and every later training stage start from the result."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from deer_cli.engines.base import Engine
from deer_cli.text.prepare import Prepared, prepare
from deer_cli.text.prose import Prose
from deer_cli.text.windows import Ids

HELPERS_AFTER_CHARS = 1_500_000  # a smaller job is done before helpers would have started


@dataclass(frozen=True)
class Scan:
    prose: Prose
    state: NDArray[np.float32] | None  # the mean over all windows; None if there was nothing to read
    token_logits: NDArray[np.float32]
    sentence_tokens: Ids  # how many of those tokens each sentence has


def scan[T](engine: Engine, documents: Iterable[tuple[T, str]]) -> Iterator[tuple[T, Scan]]:
    """Scan each text, lazily and in order. Its tag comes back with it."""
    prepared = (((tag, text), text.windows) for tag, text in _prepare_all(engine, iter(documents)))
    for (tag, (prose, counts, _)), windows in engine.encode(prepared):
        if windows:
            state = np.mean([window.state for window in windows], axis=0)
            logits = np.concatenate([engine.windower.unframe(window.token_logits) for window in windows])
            yield tag, Scan(prose, state, logits, counts)
        else:
            yield tag, Scan(prose, None, np.empty(0, np.float32), counts)


def _prepare_all[T](engine: Engine, documents: Iterator[tuple[T, str]]) -> Iterator[tuple[T, Prepared]]:
    chars = 0
    for tag, text in documents:
        if engine.helpers and chars >= HELPERS_AFTER_CHARS:
            from deer_cli.text.helpers import prepare_in_helpers

            yield from prepare_in_helpers(engine.windower, chain([(tag, text)], documents), engine.helpers)
        else:
            yield tag, prepare(engine.windower, text)
            chars += len(text)
