"""Open a file or a pipe, unzipped, with its first bytes to look at."""

import gzip
import io
import logging
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from deer_cli.errors import DeerError, first_line

_HEAD_BYTES = 1 << 16

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns of what `decode` reports itself


class Input(NamedTuple):
    name: str
    suffix: str  # in lower case, without any .gz
    head: bytes
    stream: io.BufferedReader  # from the start
    path: Path | None  # set if the same bytes can be read there in any order


class _Replay(io.RawIOBase):
    """Gives back bytes that were taken from a pipe, then the rest of it."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self.head, self.rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self.head.readinto(buffer) or self.rest.readinto1(buffer)


@contextmanager
def open_input(path: Path | None) -> Iterator[Input]:
    """None is standard input. A failure to read, here or inside the block, becomes a `DeerError`."""
    name = str(path or "Standard input")
    try:
        with path.open("rb") if path else nullcontext(sys.stdin.buffer) as file:
            head, stream = _look_ahead(file)
            if zipped := head.startswith(b"\x1f\x8b"):
                head, stream = _look_ahead(gzip.open(stream))  # noqa: SIM115  (it holds nothing but `file`)
            yield Input(name, suffix(name), head, stream, path if path and path.is_file() and not zipped else None)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise unreadable(name, error) from error


def suffix(path: str | Path) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def decode(data: bytes) -> str | None:
    """By a byte-order mark, else as UTF-8, else as Windows' Western encoding. None if the bytes are not text."""
    try:
        text: str | None = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        from bs4.dammit import UnicodeDammit  # importing it would add a sixth to a run on one file

        decoded = UnicodeDammit(data, user_encodings=["windows-1252"])
        text = None if decoded.contains_replacement_characters else decoded.unicode_markup
    return None if text is None or "\0" in text else text


def unreadable(path: str | Path, error: Exception) -> DeerError:
    return DeerError(f"Cannot read {path} ({first_line(error)}); check the path and the file.")


def _look_ahead(file: Any) -> tuple[bytes, io.BufferedReader]:
    head = file.read(_HEAD_BYTES)
    return head, io.BufferedReader(_Replay(head, file), _HEAD_BYTES)
