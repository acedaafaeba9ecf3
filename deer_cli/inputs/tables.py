"""Stream the rows of JSONL, CSV, TSV and Parquet, gzipped or not, from files or pipes."""

import codecs
import csv
import io
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from deer_cli.errors import DeerError, first_line
from deer_cli.inputs import limits
from deer_cli.inputs.streams import Input, decode, open_input, suffix

_KINDS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".tsv": "tsv", ".parquet": "parquet"}
_TITLE_LINES = 30  # how far down a CSV header may sit
# Stand-ins for lines that cannot be read. No text holds a NUL.
_NOT_TEXT, _TOO_LONG = "\0", "\0\0long\0\0"

_Rows = Iterator[dict[str, Any] | str]  # each row's fields, or its problem


class Record(NamedTuple):
    number: int  # from 1, not counting the header or empty rows
    fields: dict[str, Any]  # under `column_key` names
    problem: str | None = None


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def column_key(name: object) -> str:
    return str(name).strip().lower()


def table_kind(path: str | Path) -> str | None:
    return _KINDS.get(suffix(path))


def guess_kind(source: Input, text_column: str) -> str | None:
    """Tell a table from a document by its first bytes, where no name says which it is."""
    if source.head.startswith(b"PAR1"):
        return "parquet"
    top = list(islice(filter(str.strip, _lines(io.BytesIO(source.head), source.head)), _TITLE_LINES))
    if re.match(r'\s*(?:\[\s*\{\s*|\{\s*\n\s*)"', "".join(top[:3])):
        raise DeerError(f"{source.name} is JSON, but not JSON Lines; write one object on each line.")
    objects = [bool(re.match(r'\s*\{\s*"', line)) for line in top]
    if objects and (objects[0] or sum(objects) >= len(objects) / 2):
        return "jsonl"
    if not top or text_column not in (header := _find_header(top, [text_column], ",;\t|")).names:
        return None
    # Prose can hold the word between commas too, but not in a line of short names with no space after them.
    named = all(len(name.split()) <= 3 for name in header.names)
    packed = len(header.names) > 1 and f"{header.separator} " not in top[header.line]
    alone = top[0].strip('"\r\n') == text_column
    return "csv" if named and (packed or alone) else None


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Record]:
    with open_input(path) as source:
        yield from read_rows(source, _KINDS[source.suffix], required, optional)


def read_rows(source: Input, kind: str, required: Sequence[str], optional: Sequence[str]) -> Iterator[Record]:
    """Yield each row. A bad row carries its `problem`; a file that cannot be read on raises an error."""
    required = [column_key(name) for name in required]
    if kind == "parquet":
        rows = _parquet_rows(source, required, optional)
    elif kind == "jsonl":
        rows = _jsonl_rows(_lines(source.stream, source.head), required)
    else:
        separators = "\t,;|" if kind == "tsv" else ",;\t|"
        rows = _csv_rows(_lines(source.stream, source.head), required, separators, source.name)
    number = 0
    for number, row in enumerate(rows, 1):
        yield Record(number, {}, row) if isinstance(row, str) else Record(number, row)
    if not number:
        raise DeerError(f"{source.name} is empty; it needs rows with {', '.join(required)}.")


def _lines(stream: Any, head: bytes) -> Iterator[str]:
    """Each line is decoded alone, so that one bad row can neither stop the others nor change their encoding."""
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    text = io.TextIOWrapper(stream, json.detect_encoding(head) if wide else "latin-1", "replace", newline="")
    while line := text.readline(limits.MAX_TEXT_BYTES):
        if len(line) == limits.MAX_TEXT_BYTES:
            while line and not line.endswith(("\n", "\r")):
                line = text.readline(1 << 20)
            yield f"{_TOO_LONG}\n"
        elif wide or line.isascii():
            yield line.removeprefix("\ufeff")
        elif (decoded := decode(line.encode("latin-1"))) is not None:
            yield decoded
        else:
            yield re.sub(r"[^\x01-\x7f]+", _NOT_TEXT, line)  # its quotation marks still delimit the row


def _unreadable(row: str) -> str | None:
    if _TOO_LONG in row or len(row) > limits.MAX_TEXT_BYTES:
        return f"is over the limit of {limits.MAX_TEXT_BYTES // 10**6} MB; split that row"
    return "is binary or in an unknown encoding; save it as UTF-8" if _NOT_TEXT in row else None


def _jsonl_rows(lines: Iterable[str], required: list[str]) -> _Rows:
    for line in filter(str.strip, lines):
        if problem := _unreadable(line):
            yield problem
            continue
        try:
            row = json.loads(line, strict=False)
        except (ValueError, RecursionError) as error:
            yield f"is not valid JSON ({first_line(error)}); write one object on each line"
            continue
        if not isinstance(row, dict):
            yield "is not a JSON object; write one object on each line"
            continue
        fields = {column_key(name): value for name, value in row.items()}
        yield _missing(required, fields) or fields


def _find_header(top: list[str], required: list[str], separators: str) -> _Header:
    """The first line that names the most required columns, under whichever separator makes it do so."""
    csv.field_size_limit(limits.MAX_TEXT_BYTES)
    guesses = (
        _Header(at, by, [column_key(cell) for cell in next(csv.reader([line], delimiter=by, skipinitialspace=True))])
        for at, line in enumerate(top)
        if line.strip()
        for by in separators
    )
    return max(guesses, key=lambda guess: len(set(required) & set(guess.names)))


def _csv_rows(lines: Iterator[str], required: list[str], separators: str, name: str) -> _Rows:
    top = list(islice(lines, _TITLE_LINES))
    if not any(map(str.strip, top)):
        return
    at, separator, header = _find_header(top, required, separators)
    if problem := _unreadable(top[at]) or _missing(required, header):
        raise DeerError(f"{name} {problem}.")
    if twice := [column for column in required if header.count(column) > 1]:
        raise DeerError(f"{name} has two {twice[0]!r} columns; rename one.")
    reader = csv.reader(chain(top[at + 1 :], lines), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            yield f"is not valid CSV ({first_line(error)}); check its quotation marks"
            continue
        if problem := _unreadable("".join(cells)):
            yield problem
        elif any(map(str.strip, cells[len(header) :])):
            yield f"has more cells than the header; put quotation marks around text that holds {separator!r}"
        elif any(map(str.strip, cells)) and [column_key(cell) for cell in cells] != header:
            yield dict(zip(header, cells, strict=False))


def _parquet_rows(source: Input, required: list[str], optional: Sequence[str]) -> _Rows:
    from pyarrow import parquet

    with source.path.open("rb") if source.path else TemporaryFile() as file:
        if not source.path:  # Parquet keeps its index at the end
            shutil.copyfileobj(source.stream, file)
        table = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        columns = {column_key(name): name for name in table.schema_arrow.names}
        if problem := _missing(required, columns):
            raise DeerError(f"{source.name} {problem}.")
        wanted = {name: column for name, column in columns.items() if name in required or name in optional}
        for batch in table.iter_batches(batch_size=256, columns=list(wanted.values()), use_threads=False):
            yield from batch.rename_columns(list(wanted)).to_pylist()


def _missing(required: list[str], present: Iterable[str]) -> str | None:
    present = list(present)
    absent = [name for name in required if name not in present]
    found = ", ".join(name[:30] for name in present[:8]) or "none"
    return f"has no {absent[0]!r} column (found: {found}); add or rename one" if absent else None
