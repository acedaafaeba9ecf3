"""What every engine shares: windows stream through worker threads while the caller prepares the next ones."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deer_cli.text.windows import Ids, Windower

_MAX_WAITING_DOCUMENTS = 4096


class Encoded(NamedTuple):
    state: NDArray[np.float32]  # [H]
    token_logits: NDArray[np.float32]  # [T]


class Engine(ABC):
    name: str
    windower: Windower
    coarse = False  # whether its rounding can decide a close call
    helpers = 0  # processes that it takes to prepare texts as fast as they are encoded
    head_batch = 1  # documents that go through the experts together
    workers: int  # calls of `run` at a time
    job_tokens: int  # how many tokens to gather for one call
    jobs_ahead: int  # how far reading may run ahead of the results

    @abstractmethod
    def run(self, windows: Sequence[Ids]) -> list[Encoded]: ...

    def encode[T](self, documents: Iterable[tuple[T, list[Ids]]]) -> Iterator[tuple[T, list[Encoded]]]:
        """Encode each document's windows. Lazy, in order, and with a bounded look-ahead."""
        waiting: deque[tuple[T, int]] = deque()
        jobs: deque[Future[list[Encoded]]] = deque()
        done: deque[Encoded] = deque()
        gathered: list[Ids] = []
        tokens = 0
        pool = ThreadPoolExecutor(self.workers)

        def submit() -> None:
            nonlocal gathered, tokens
            if gathered:
                jobs.append(pool.submit(self.run, gathered))
                gathered, tokens = [], 0

        def finished(jobs_left: int) -> Iterator[tuple[T, list[Encoded]]]:
            while True:
                while waiting and waiting[0][1] <= len(done):
                    tag, count = waiting.popleft()
                    yield tag, [done.popleft() for _ in range(count)]
                if len(jobs) <= jobs_left:
                    return
                done.extend(jobs.popleft().result())

        try:
            for tag, windows in documents:
                waiting.append((tag, len(windows)))
                for window in windows:
                    gathered.append(window)
                    tokens += len(window)
                    if tokens >= self.job_tokens:
                        submit()
                if crowded := len(waiting) >= _MAX_WAITING_DOCUMENTS:
                    submit()
                yield from finished(0 if crowded else self.jobs_ahead)
            submit()
            yield from finished(0)
        except RuntimeError as error:  # what Python makes of a Ctrl-C that lands just as a wait begins
            if isinstance(error.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
        finally:
            pool.shutdown(cancel_futures=True)
