"""Prepare texts in other processes, because a GPU encodes far faster than one core can normalise.

loky starts them without importing the caller's script again, which `multiprocessing` would.
"""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from loky import ProcessPoolExecutor
from tokenizers import Tokenizer

from deer_cli.text.prepare import Prepared, prepare
from deer_cli.text.windows import Windower

_CHUNK_CHARS = 200_000
_CHUNK_TEXTS = 1000
# Without the first, a new Python would import modules from the current folder, which may hold strangers' files.
_ENVIRONMENT = {"PYTHONSAFEPATH": "1", "TOKENIZERS_PARALLELISM": "false"}

_windower: Windower  # set in each helper


def prepare_in_helpers[T](
    windower: Windower, documents: Iterable[tuple[T, str]], helpers: int
) -> Iterator[tuple[T, Prepared]]:
    """Lazy, in order, and with a bounded look-ahead."""
    waiting: deque[tuple[list[T], Future[list[Prepared]]]] = deque()

    def finished(chunks_left: int) -> Iterator[tuple[T, Prepared]]:
        while len(waiting) > chunks_left:
            tags, job = waiting.popleft()
            yield from zip(tags, job.result(), strict=True)

    with _pool(windower, helpers) as pool:
        for tags, texts in _chunks(documents):
            waiting.append((tags, pool.submit(_prepare_chunk, texts)))
            yield from finished(2 * helpers)
        yield from finished(0)


def _chunks[T](documents: Iterable[tuple[T, str]]) -> Iterator[tuple[list[T], list[str]]]:
    tags, texts, chars = [], [], 0
    for tag, text in documents:
        tags.append(tag)
        texts.append(text)
        chars += len(text)
        if chars >= _CHUNK_CHARS or len(texts) >= _CHUNK_TEXTS:
            yield tags, texts
            tags, texts, chars = [], [], 0
    yield tags, texts


@contextmanager
def _pool(windower: Windower, helpers: int) -> Iterator[ProcessPoolExecutor]:
    settings = (os.getpid(), windower.tokenizer.to_str(), windower.size)
    added = {name: value for name, value in _ENVIRONMENT.items() if name not in os.environ}
    os.environ.update(added)  # `env` does not reach the processes that loky starts for itself
    try:
        pool = ProcessPoolExecutor(helpers, initializer=_start_helper, initargs=settings, env=_ENVIRONMENT)
        pool.submit(int)  # the first job starts them all
    finally:
        for name in added:
            os.environ.pop(name, None)
    with pool:
        yield pool


def _start_helper(parent: int, tokenizer: str, size: int) -> None:
    global _windower
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    if os.name == "posix":
        threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    _windower = Windower(Tokenizer.from_str(tokenizer), size)


def _end_with(parent: int) -> None:
    """A parent that is killed cannot stop its helpers."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _prepare_chunk(texts: list[str]) -> list[Prepared]:
    return [prepare(_windower, text) for text in texts]
