"""Stream the rows of JSONL, CSV, TSV and Parquet files, gzipped or not."""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from deer_cli.errors import DeerError, first_line
from deer_cli.inputs.documents import MAX_TEXT_BYTES, decode, unreadable

_KINDS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".tsv": "csv", ".parquet": "parquet"}
_SAMPLE_BYTES = 1 << 20  # decides the encoding
_TITLE_LINES = 30  # how far down a CSV header may sit


class Record(NamedTuple):
    number: int  # from 1, not counting the header or empty rows
    fields: dict[str, Any]  # under `column_key` names
    problem: str | None = None


def column_key(name: object) -> str:
    return str(name).strip().lower()


def table_kind(path: Path) -> str | None:
    return _KINDS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def read_table(path: Path, required: Sequence[str]) -> Iterator[Record]:
    """Yield each row. A bad row carries its `problem`; a file that cannot be read on raises `DeerError`."""
    required = [column_key(name) for name in required]
    number = 0
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            kind = table_kind(path)
            if kind == "parquet":
                rows = _parquet_rows(file, required, path)
            elif kind == "csv":
                rows = _csv_rows(_lines(file, path), required, path)
            else:
                rows = _jsonl_rows(_lines(file, path), required)
            for number, row in enumerate(rows, 1):
                yield Record(number, {}, row) if isinstance(row, str) else Record(number, row)
    except UnicodeError as error:
        raise DeerError(f"{path} changes encoding after row {number}; save it as UTF-8.") from error
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise unreadable(path, error) from error
    if not number:
        raise DeerError(f"{path} is empty; it needs rows with {', '.join(required)}.")


def _lines(file: Any, path: Path) -> Iterator[str]:
    sample = file.read(_SAMPLE_BYTES)
    file.seek(0)
    if len(sample) == _SAMPLE_BYTES:  # end between two characters in UTF-8, -16 and -32 alike
        sample = sample[: next((at for at in range(_SAMPLE_BYTES - 4, 0, -4) if sample[at] < 0x80), None)]
    text = io.TextIOWrapper(file, decode(sample, str(path))[1], newline="")
    while line := text.readline(MAX_TEXT_BYTES):
        if len(line) == MAX_TEXT_BYTES:
            raise DeerError(f"{path} has a row over the limit of {MAX_TEXT_BYTES // 10**6} MB; split that row.")
        yield line.removeprefix("\ufeff")


def _jsonl_rows(lines: Iterable[str], required: list[str]) -> Iterator[dict[str, Any] | str]:
    for line in filter(str.strip, lines):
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


def _csv_rows(lines: Iterator[str], required: list[str], path: Path) -> Iterator[dict[str, Any] | str]:
    csv.field_size_limit(MAX_TEXT_BYTES)
    top = list(islice(lines, _TITLE_LINES))
    if not any(map(str.strip, top)):
        return
    # The header is the first line that names the most required columns, under whichever separator makes it do so.
    at, separator, header = max(
        (
            (
                at,
                separator,
                [column_key(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))],
            )
            for at, line in enumerate(top)
            if line.strip()
            for separator in ("\t,;|" if ".tsv" in path.name.lower() else ",;\t|")
        ),
        key=lambda guess: len(set(required) & set(guess[2])),
    )
    if problem := _missing(required, header):
        raise DeerError(f"{path} {problem}.")
    if twice := [name for name in required if header.count(name) > 1]:
        raise DeerError(f"{path} has two {twice[0]!r} columns; rename one.")
    reader = csv.reader(chain(top[at + 1 :], lines), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            yield f"is not valid CSV ({first_line(error)}); check its quotation marks"
            continue
        if any(map(str.strip, cells[len(header) :])):
            yield f"has more cells than the header; put quotation marks around text that holds {separator!r}"
        elif any(map(str.strip, cells)) and [column_key(cell) for cell in cells] != header:
            yield dict(zip(header, cells, strict=False))


def _parquet_rows(file: IO[bytes] | gzip.GzipFile, required: list[str], path: Path) -> Iterator[dict[str, Any] | str]:
    from pyarrow import parquet

    table = parquet.ParquetFile(file, buffer_size=_SAMPLE_BYTES, pre_buffer=False)
    header = [column_key(name) for name in table.schema_arrow.names]
    if problem := _missing(required, header):
        raise DeerError(f"{path} {problem}.")
    for batch in table.iter_batches(batch_size=256):
        yield from batch.rename_columns(header).to_pylist()


def _missing(required: list[str], present: Iterable[str]) -> str | None:
    present = list(present)
    absent = [name for name in required if name not in present]
    found = ", ".join(name[:30] for name in present[:8]) or "none"
    return f"has no {absent[0]!r} column (found: {found}); add or rename one" if absent else None
