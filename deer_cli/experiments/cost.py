"""Measure a job's time and memory, in a process that nothing else has used."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil
import torch
from loky import ProcessPoolExecutor

_SAMPLE_SECONDS = 0.02


def in_new_process[**P, T](job: Callable[P, T], *args: P.args, **options: P.kwargs) -> T:
    # Without the variable, a new Python would import modules from the current folder.
    pool = ProcessPoolExecutor(1, env={"PYTHONSAFEPATH": "1"})
    try:
        result: T = pool.submit(job, *args, **options).result()
        return result
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def metered(device: str) -> Iterator[dict[str, float]]:
    """Yield a dict that gets the block's `seconds` and peak `megabytes`: the card's on CUDA, else the process's."""
    cost: dict[str, float] = {}
    process, done = psutil.Process(), threading.Event()
    peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(_SAMPLE_SECONDS):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    try:
        yield cost
    finally:
        done.set()
    cost["seconds"] = time.perf_counter() - started
    cost["megabytes"] = (torch.cuda.max_memory_allocated(device) if device.startswith("cuda") else peak) / 1e6
