"""`deer detect`."""

import sys
from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from deer_cli.cli import options
from deer_cli.detection.result import Result, Verdict
from deer_cli.errors import DeerError, UsageError
from deer_cli.progress import log, track

if TYPE_CHECKING:
    from deer_cli.inputs.documents import Document

FAILED, MATCHED = 1, 3  # exit statuses


class Format(StrEnum):
    text = "text"
    json = "json"
    jsonl = "jsonl"
    csv = "csv"


def detect(
    ctx: typer.Context,
    paths: Annotated[
        list[str] | None,
        Argument(metavar="[PATH|-]...", help="Text files, folders, or JSONL, CSV or Parquet; else standard input."),
    ] = None,
    form: Annotated[Format | None, Option("--format", help="text, unless -o ends in another format's name.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write the results here.")] = None,
    explain: Annotated[bool, Option("--explain", help="Show an accused text with its passages highlighted.")] = False,
    fpr: options.Rate = None,
    text_column: Annotated[str, Option(metavar="NAME", help="The column of a table that holds the text.")] = "text",
    id_column: Annotated[str | None, Option(metavar="NAME", help="The column that names a row; id by default.")] = None,
    fail_on: Annotated[
        list[Verdict] | None, Option(metavar="VERDICT", help="Exit with 3 if any text gets this verdict. Repeatable.")
    ] = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = "auto",
    exact: options.Exact = False,
) -> None:
    """Tell whether each text was written by a person or a language model."""
    if not paths and (sys.stdin is None or sys.stdin.isatty()):
        ctx.fail("Give a file to check, or pipe text in.")
    from deer_cli.cli.output import check_destination, open_output
    from deer_cli.detection.detector import Detector
    from deer_cli.inputs.sources import STDIN, Sources
    from deer_cli.reports import data

    if output and output.suffix.lower() in (".html", ".htm"):  # a browser would run any markup in the texts
        raise UsageError("There is no HTML output; end -o in .txt, .csv, .json or .jsonl.")
    form = form or Format.__members__.get(output.suffix[1:].lower() if output else "", Format.text)
    sources = Sources(paths or [STDIN], text_column, id_column)
    if output:
        check_destination(output, sources.files)
    documents = iter(sources)
    first = next(documents)
    if first.problem and sources.count == 1 and form == Format.text:
        raise DeerError(first.problem)

    detector = Detector.load(model, device=device, fpr=fpr, exact=exact)
    verdicts: set[Verdict] = set()
    judged = _watch(detector.detect_documents(chain([first], documents)), verdicts)
    # At a terminal the results are their own sign of progress.
    judged = track(
        judged, "Detecting", sources.count, show=sources.count != 1 and bool(output or not sys.stdout.isatty())
    )
    # Excel reads a CSV file as UTF-8 only after a byte-order mark.
    with open_output(output, "utf-8-sig" if form == Format.csv else "utf-8") as stream:
        if form == Format.text:
            from deer_cli.reports.terminal import write_text

            write_text(judged, stream, detector.thresholds.rate, explain=explain)
        else:
            write = {Format.json: data.write_json, Format.jsonl: data.write_jsonl, Format.csv: data.write_csv}[form]
            write((result for _, result in judged), stream)
    if verdicts & set(fail_on or ()):
        raise typer.Exit(MATCHED)
    if Verdict.ERROR in verdicts:
        raise typer.Exit(FAILED)


def _watch(judged: Iterable[tuple["Document", Result]], verdicts: set[Verdict]) -> Iterator[tuple["Document", Result]]:
    for document, result in judged:
        verdicts.add(result.verdict)
        if result.verdict == Verdict.ERROR:
            log.error("Error: %s", result.reason)
        yield document, result
