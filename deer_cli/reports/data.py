"""Results for programs and spreadsheets, written as they arrive."""

import csv
import json
from collections.abc import Iterable
from typing import TextIO

from deer_cli.detection.result import Result
from deer_cli.text.printable import printable

_CSV_HEADER = ("id", "verdict", "score", "words", "machine_share", "spans", "routing", "model", "reason")


def write_jsonl(results: Iterable[Result], stream: TextIO) -> None:
    for result in results:
        stream.write(json.dumps(result, default=vars) + "\n")


def write_json(results: Iterable[Result], stream: TextIO) -> None:
    stream.write("[")
    for index, result in enumerate(results):
        stream.write(("," if index else "") + "\n" + json.dumps(result, default=vars))
    stream.write("\n]\n")


def write_csv(results: Iterable[Result], stream: TextIO, *, header: bool = True) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    if header:
        writer.writerow(_CSV_HEADER)
    for r in results:
        spans = ", ".join(f"{span.start} to {span.end}" for span in r.spans)
        routing = ", ".join(f"{domain} {weight:.3f}" for domain, weight in r.routing.items())
        model = f"{r.model.name} {r.model.hash}"
        cells = (r.id, r.verdict, r.score, r.words, r.machine_share, spans, routing, model, r.reason)
        writer.writerow(_inert(cell) if isinstance(cell, str) else cell for cell in cells)


def _inert(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    text = printable(text)
    return f"'{text}" if text != "-" and text.lstrip().startswith(("=", "+", "-", "@")) else text
