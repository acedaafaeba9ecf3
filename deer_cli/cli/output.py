"""Where results go: standard output, or a file that appears only when it is complete."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from deer_cli.errors import UsageError
from deer_cli.store.files import atomic


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder; give -o a file name.")
    if path.is_file() and any(file.exists() and file.samefile(path) for file in inputs):
        raise UsageError(f"{path} is also an input, and would be overwritten; give -o another file.")


@contextmanager
def open_output(path: Path | None, encoding: str = "utf-8") -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
    elif path.parent in (Path("/dev"), Path("/dev/fd")) or (path.exists() and not path.is_file()):  # a device or a pipe
        with path.open("a", encoding=encoding) as stream:
            yield stream
    else:
        with atomic(path) as scratch, scratch.open("w", encoding=encoding) as stream:
            yield stream
