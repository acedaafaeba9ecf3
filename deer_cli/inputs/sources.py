"""Turn `deer detect`'s paths into a stream of documents. One that cannot be read carries its problem instead."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from deer_cli.errors import DeerError
from deer_cli.inputs.documents import Document, document_format, read_text, walk
from deer_cli.inputs.streams import Input, open_input
from deer_cli.inputs.tables import column_key, guess_kind, read_rows, table_kind

STDIN = "-"
_PROSE_SUFFIXES = (".txt", ".md", ".markdown")


class Sources:
    def __init__(
        self,
        paths: Sequence[str],
        text_column: str = "text",
        id_column: str | None = None,
        kind: str | None = None,
        skip: Callable[[Path], bool] = lambda path: False,
    ) -> None:
        """`kind` is `document` or a kind of table, for all paths. `skip` is asked about each file found in a folder."""
        self.text_column, self.id_column = column_key(text_column), id_column and column_key(id_column)
        self.kind = kind
        self.entries = [entry for path in paths for entry in _expand(path, skip)]

    @property
    def files(self) -> list[Path]:
        return [Path(entry) for entry in self.entries if isinstance(entry, str) and entry != STDIN]

    @property
    def count(self) -> int | None:
        """How many documents there are, as far as names tell."""
        tables = self.kind not in (None, "document") or STDIN in self.entries or any(map(table_kind, self.files))
        return None if tables else len(self.entries)

    def __iter__(self) -> Iterator[Document]:
        for entry in self.entries:
            if isinstance(entry, Document):
                yield entry
                continue
            try:
                with open_input(None if entry == STDIN else Path(entry)) as source:
                    if (kind := self._kind(source)) == "document":
                        yield Document(entry, read_text(source))
                    else:
                        yield from self._rows(entry, source, kind)
            except DeerError as error:
                yield Document(entry, "", str(error))

    def _kind(self, source: Input) -> str:
        if kind := self.kind or table_kind(source.name):
            return kind
        if source.suffix in _PROSE_SUFFIXES or document_format(source):
            return "document"
        return guess_kind(source, self.text_column) or "document"

    def _rows(self, entry: str, source: Input, kind: str) -> Iterator[Document]:
        required = [self.text_column, *filter(None, [self.id_column])]
        for number, fields, problem in read_rows(source, kind, required, ["id"]):
            given, text = fields.get(self.id_column or "id"), fields.get(self.text_column)
            name = f"{entry}:{number}" if given in (None, "") else str(given)
            if problem or not isinstance(text, str) or not text.strip():
                problem = problem or "has no text; fill it in or drop it"
                yield Document(name, "", f"Row {number} of {'standard input' if entry == STDIN else entry} {problem}.")
            else:
                yield Document(name, text)


def _expand(path: str, skip: Callable[[Path], bool]) -> Sequence[str | Document]:
    if path == STDIN or not Path(path).is_dir():
        return [path]
    try:
        files = [str(file) for file in walk(Path(path)) if not skip(file)]
    except DeerError as error:
        return [Document(path, "", str(error))]
    return files or [Document(path, "", f"The folder {path} holds no files; check the path.")]
