"""Where results go: standard output, or a file that appears only when it is complete."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from deer_cli.errors import UsageError
from deer_cli.store.files import atomic

_RESULTS = re.compile(
    rb'(?:\[\r?\n)?\{"id": .*, "verdict": "\w+", "score": .*"routing"|\xef\xbb\xbfid,verdict,score,words,'
    rb'|(?s:<!doctype html>.{,99}<meta name="generator" content="deer )|verdict +score +words +experts'
)


def partial_path(output: Path) -> Path:
    output = output.resolve()
    return output.with_name(f"{output.name}.partial")


def is_device(path: Path) -> bool:
    return path.parent in (Path("/dev"), Path("/dev/fd")) or (path.exists() and not path.is_file())


def is_earlier_output(file: Path, output: Path | None) -> bool:
    """Whether a file in an input folder is what an earlier run with this `-o` left there."""
    if output is None or not file.name.startswith(output.name):
        return False
    if file.resolve() != output.resolve():
        return file.resolve() == partial_path(output)
    with file.open("rb") as stream:
        return bool(_RESULTS.match(stream.read(1 << 16)))


def check_destination(path: Path, inputs: Iterable[Path], option: str = "-o") -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder; give {option} a file name.")
    written = [file for file in (path, partial_path(path)) if file.is_file()]
    if any(file.exists() and file.samefile(target) for file in inputs for target in written):
        raise UsageError(f"{path} is also an input, and would be overwritten; give {option} another file.")


@contextmanager
def open_output(path: Path | None, encoding: str = "utf-8") -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
    elif is_device(path):
        with path.open("a", encoding=encoding) as stream:
            yield stream
    else:
        with atomic(path) as scratch, scratch.open("w", encoding=encoding) as stream:
            yield stream
