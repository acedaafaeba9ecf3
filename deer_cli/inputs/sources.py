"""Turn `deer detect`'s paths into a stream of documents. One that cannot be read carries its problem instead."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from deer_cli.errors import DeerError
from deer_cli.inputs.documents import Document, read_document, read_text, walk
from deer_cli.inputs.tables import column_key, read_table, table_kind

STDIN = "-"


class Sources:
    def __init__(self, paths: Sequence[str], text_column: str = "text", id_column: str | None = None) -> None:
        self.text_column, self.id_column = column_key(text_column), id_column and column_key(id_column)
        self.entries = [entry for path in paths for entry in _expand(path)]

    @property
    def files(self) -> list[Path]:
        return [Path(entry) for entry in self.entries if isinstance(entry, str) and entry != STDIN]

    @property
    def count(self) -> int | None:
        """How many documents there are, if that is known without reading."""
        return None if any(map(table_kind, self.files)) else len(self.entries)

    def __iter__(self) -> Iterator[Document]:
        for entry in self.entries:
            if isinstance(entry, Document):
                yield entry
                continue
            try:
                if entry == STDIN:
                    yield Document(entry, read_text(sys.stdin.buffer, "Standard input"))
                elif table_kind(Path(entry)):
                    yield from self._rows(entry)
                else:
                    yield Document(entry, read_document(Path(entry)))
            except DeerError as error:
                yield Document(entry, "", str(error))

    def _rows(self, path: str) -> Iterator[Document]:
        required = [self.text_column, *filter(None, [self.id_column])]
        for number, fields, problem in read_table(Path(path), required):
            given, text = fields.get(self.id_column or "id"), fields.get(self.text_column)
            name = f"{path}:{number}" if given in (None, "") else str(given)
            if problem or not isinstance(text, str) or not text.strip():
                yield Document(name, "", f"Row {number} of {path} {problem or 'has no text; fill it in or drop it'}.")
            else:
                yield Document(name, text)


def _expand(path: str) -> Sequence[str | Document]:
    if path == STDIN or not Path(path).is_dir():
        return [path]
    try:
        files = [str(file) for file in walk(Path(path))]
    except DeerError as error:
        return [Document(path, "", str(error))]
    return files or [Document(path, "", f"The folder {path} holds no files; check the path.")]
