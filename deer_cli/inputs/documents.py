"""Read documents: one file, one text."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from bs4.dammit import UnicodeDammit

from deer_cli.errors import DeerError, first_line

MAX_TEXT_BYTES = 32_000_000  # about ten copies of War and Peace
_NOT_PLAIN_TEXT = (".doc", ".docx", ".htm", ".html", ".odt", ".pdf", ".rtf", ".xlsx")

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns of what `decode` reports itself


class Document(NamedTuple):
    id: str
    text: str
    problem: str | None = None  # why it could not be read


def decode(data: bytes, name: str) -> tuple[str, str]:
    """Return the text and its encoding: that of a byte-order mark, else UTF-8, else Windows' Western one."""
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup
    if text is None or "\0" in text or (text and decoded.contains_replacement_characters):
        raise DeerError(f"{name} is binary or in an unknown encoding; save it as UTF-8 text.")
    return text, decoded.original_encoding or "utf-8"


def read_text(stream: IO[bytes], name: str) -> str:
    data = stream.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        raise DeerError(f"{name} is over the limit of {MAX_TEXT_BYTES // 10**6} MB of text; split it.")
    text, _ = decode(data, name)
    if not text.strip():
        raise DeerError(f"{name} is empty; give it some text.")
    return text


def read_document(path: Path) -> str:
    if path.suffix.lower() in _NOT_PLAIN_TEXT and path.exists():
        raise DeerError(f"{path} is not a plain text file; save it as .txt or .md.")
    try:
        with path.open("rb") as file:
            return read_text(file, str(path))
    except OSError as error:
        raise unreadable(path, error) from error


def unreadable(path: Path, error: Exception) -> DeerError:
    return DeerError(f"Cannot read {path} ({first_line(error)}); check the path and the file.")


def walk(folder: Path) -> Iterator[Path]:
    """Yield the files under `folder` in a stable order, without hidden files or Word's lock files."""

    def fail(error: OSError) -> None:
        raise unreadable(Path(error.filename), error)

    for parent, folders, files in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith((".", "~$")))
