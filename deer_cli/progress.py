"""Notes and progress bars. Both go to standard error; bars only when it is a terminal."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

log = logging.getLogger("deer")


@contextmanager
def bar(description: str, total: float | None, *, show: bool = True) -> Iterator[Callable[[float], None]]:
    """Show a bar with the time left, and yield a function that sets how much is done."""
    if not (show and sys.stderr.isatty()):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(description, total=total)
        yield lambda done: progress.update(task, completed=done)


def track[T](items: Iterable[T], description: str, total: int | None, *, show: bool = True) -> Iterator[T]:
    with bar(description, total, show=show) as update:
        for done, item in enumerate(items, 1):
            update(done)
            yield item
