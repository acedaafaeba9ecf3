"""Pass documents through the encoder once. Detection and every later training stage start from the result."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from deer_cli.engines.base import Engine
from deer_cli.text.prose import Prose, extract_prose
from deer_cli.text.windows import Ids

T = TypeVar("T")


@dataclass(frozen=True)
class Scan:
    prose: Prose
    state: NDArray[np.float32] | None  # the mean over all windows; None if there was nothing to read
    token_logits: NDArray[np.float32]
    sentence_tokens: Ids  # how many of those tokens each sentence has


def scan(engine: Engine, documents: Iterable[tuple[T, str]]) -> Iterator[tuple[T, Scan]]:
    """Scan each text, lazily and in order. Its tag comes back with it."""
    windower = engine.windower

    def prepared() -> Iterator[tuple[tuple[T, Prose, Ids], list[Ids]]]:
        for tag, text in documents:
            prose = extract_prose(text)
            ids, counts = windower.tokenize([sentence.text for sentence in prose.sentences])
            yield (tag, prose, counts), windower.windows(ids) if prose.words else []

    for (tag, prose, counts), windows in engine.encode(prepared()):
        if windows:
            state = np.mean([window.state for window in windows], axis=0)
            logits = np.concatenate([windower.unframe(window.token_logits) for window in windows])
            yield tag, Scan(prose, state, logits, counts)
        else:
            yield tag, Scan(prose, None, np.empty(0, np.float32), counts)
