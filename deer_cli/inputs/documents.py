"""Read documents: one file, one text. A format's library is imported when such a file is met."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from deer_cli.errors import DeerError
from deer_cli.inputs import limits
from deer_cli.inputs.streams import Input, decode, open_input, unreadable

# Content decides the format, since a pipe has no name and many a .doc is really RTF.
_SIGNATURES = {
    "pdf": re.compile(rb"\s*%PDF-"),
    "zip": re.compile(rb"PK\x03\x04"),
    "ole": re.compile(rb"\xd0\xcf\x11\xe0"),
    "rtf": re.compile(rb"\s*\{\\rtf"),
    "html": re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:<\?xml[^>]*>\s*+)?<(?:!doctype\s+html|html)\b", re.IGNORECASE),
}
_BY_SUFFIX = {".pdf": "pdf", ".docx": "zip", ".odt": "zip", ".html": "html", ".htm": "html", ".xhtml": "html"}
_SYSTEM_FILES = ("thumbs.db", "desktop.ini")  # hidden on Windows


class Document(NamedTuple):
    id: str
    text: str
    problem: str | None = None  # why it could not be read


def read_document(path: str | os.PathLike[str]) -> str:
    """Return the text of a plain, Markdown, Word, OpenDocument, PDF, RTF or HTML file, or raise `DeerError`."""
    with open_input(Path(path)) as source:
        return read_text(source)


def document_format(source: Input) -> str | None:
    """None for plain text."""
    matches = (name for name, signature in _SIGNATURES.items() if signature.match(source.head))
    return next(matches, _BY_SUFFIX.get(source.suffix) if source.head else None)


def read_text(source: Input) -> str:
    form = document_format(source)
    limit = {None: limits.MAX_TEXT_BYTES, "html": limits.MAX_MARKUP_BYTES}.get(form, limits.MAX_FILE_BYTES)
    if source.path:
        limits.check_size(source.path.stat().st_size, limit, source.name)
    data = source.stream.read(limit + 1)
    limits.check_size(len(data), limit, source.name)
    text = _extract(form, data, source.name)
    limits.check_size(len(text), limits.MAX_TEXT_BYTES, source.name, " of text")
    if not text.strip():
        raise DeerError(f"{source.name} is empty; give it some text.")
    return text


def walk(folder: Path) -> Iterator[Path]:
    """Yield the files under `folder` in a stable order, without hidden files or Word's lock files."""

    def fail(error: OSError) -> None:
        raise unreadable(error.filename, error)

    for parent, folders, files in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            path = Path(parent, name)
            if not (name.startswith((".", "~$")) or name.lower() in _SYSTEM_FILES or path.is_fifo()):
                yield path


def _extract(form: str | None, data: bytes, name: str) -> str:
    if form == "pdf":
        from deer_cli.inputs.pdf import read_pdf

        return read_pdf(data, name)
    if form == "rtf":
        from deer_cli.inputs.rtf import read_rtf

        return read_rtf(data, name)
    if form == "zip":
        from deer_cli.inputs.markup import read_office

        return read_office(data, name)
    if form == "ole":
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise DeerError(f"{name} is encrypted; save a copy without its password.")
        raise DeerError(f"{name} is in an old Office format; save it as .docx.")
    if (text := decode(data)) is None:
        raise DeerError(f"{name} is binary or in an unknown encoding; save it as UTF-8 text.")
    if form == "html":
        from deer_cli.inputs.markup import read_html

        return read_html(text)
    return text
