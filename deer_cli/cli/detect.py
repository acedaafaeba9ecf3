"""`deer detect`."""

import hashlib
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer
from typer import Argument, Option

from deer_cli.cli import options
from deer_cli.detection.result import Result, Verdict
from deer_cli.errors import DeerError, UsageError
from deer_cli.progress import log, track

if TYPE_CHECKING:
    from deer_cli.detection.detector import Detector
    from deer_cli.inputs.documents import Document

FAILED, MATCHED = 1, 3  # exit statuses
_ERRORS_SHOWN = 100  # each is in the results too

type Judged = Iterable[tuple[Document, Result]]


class Format(StrEnum):
    text = "text"
    json = "json"
    jsonl = "jsonl"
    csv = "csv"
    html = "html"


class InputFormat(StrEnum):
    document = "document"
    jsonl = "jsonl"
    csv = "csv"
    tsv = "tsv"
    parquet = "parquet"


def detect(
    ctx: typer.Context,
    paths: Annotated[
        list[str] | None,
        Argument(metavar="PATH|-", help="Documents, folders, or JSONL, CSV, TSV or Parquet; else standard input."),
    ] = None,
    form: Annotated[Format | None, Option("--format", help="text, unless -o ends in another format's name.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write the results here.")] = None,
    explain: Annotated[bool, Option("--explain", help="Show an accused text with its passages highlighted.")] = False,
    fpr: options.Rate = None,
    text_column: Annotated[str, Option(metavar="NAME", help="The column of a table that holds the text.")] = "text",
    id_column: Annotated[str | None, Option(metavar="NAME", help="The column that names a row; id by default.")] = None,
    input_format: Annotated[InputFormat | None, Option(help="Overrides what names and first bytes say.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with a JSONL or CSV file that was cut short.")] = False,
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
    from deer_cli.cli.output import check_destination, is_device, is_earlier_output, open_output
    from deer_cli.detection.detector import Detector
    from deer_cli.inputs.sources import STDIN, Sources

    form = _choose_format(form, output)
    resumable = form in (Format.jsonl, Format.csv) and output is not None and not is_device(output)
    if resume and not resumable:
        raise UsageError("--resume needs -o FILE, and --format jsonl or csv.")
    sources = Sources(paths or [STDIN], text_column, id_column, input_format, lambda f: is_earlier_output(f, output))
    if output:
        check_destination(output, sources.files)
    unread = iter(sources)
    first = list(islice(unread, 2))
    documents, count = chain(first, unread), 1 if len(first) == 1 else sources.count
    if count == 1 and first[0].problem and (output or form in (Format.text, Format.html)):
        raise DeerError(first[0].problem)  # before it replaces the results of a good run

    detector = Detector.load(model, device=device, fpr=fpr, exact=exact)
    encoding = "utf-8-sig" if form == Format.csv else "utf-8"  # Excel reads UTF-8 only after a byte-order mark
    tally: Counter[Verdict] = Counter()
    judged: Judged = _watch(detector.detect_documents(documents), tally)
    with ExitStack() as stack:
        if resumable and output:
            from deer_cli.cli.journal import Journal

            job = {
                "model": str(detector.info),
                "choice of options": f"{form} {detector.thresholds.rate} {exact}",
                "input": _fingerprint(sources.files),
            }
            journal = Journal(output, job, resume=resume)
            stream = stack.enter_context(journal.open(documents, encoding))
            tally.update(journal.tally)
            judged, header = journal.follow(judged), not journal.tally
        else:
            stream, header = stack.enter_context(open_output(output, encoding)), True
        # A bar cannot share a terminal with results. Files are few enough to wait for; a corpus shows its rows.
        shared = output is None and sys.stdout.isatty()
        if count != 1 and (count or not shared):
            judged = track(judged, "Detecting", count and count - tally.total())
        _write(list(judged) if shared and count else judged, stream, form, detector, explain=explain, header=header)
    if output:
        _summarize(tally, detector.thresholds.rate, output)
    if tally.keys() & set(fail_on or ()):
        raise typer.Exit(MATCHED)
    if Verdict.ERROR in tally:
        raise typer.Exit(FAILED)


def _choose_format(form: Format | None, output: Path | None) -> Format:
    extension = output.suffix[1:].lower() if output else ""
    named = Format.__members__.get({"htm": "html", "ndjson": "jsonl"}.get(extension, extension), Format.text)
    if named == Format.html and form not in (None, Format.html):  # a browser would run any markup in the texts
        raise UsageError(f"{output} would hold {form}, not HTML; give -o another ending.")
    if extension in ("gz", "parquet", "pdf", "docx", "xlsx"):
        raise UsageError(f"Results cannot be written as .{extension}; end -o in .txt, .csv, .json, .jsonl or .html.")
    return form or named


def _fingerprint(files: Iterable[Path]) -> str:
    """Hashing takes a tiny share of the time that judging does, and unlike a date it survives a copy."""
    from deer_cli.store.files import sha256

    digests = (sha256(file) if file.is_file() and os.access(file, os.R_OK) else "" for file in files)
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()


def _watch(judged: Judged, tally: Counter[Verdict]) -> Iterator[tuple[Document, Result]]:
    for document, result in judged:
        tally[result.verdict] += 1
        if result.verdict == Verdict.ERROR and tally[Verdict.ERROR] <= _ERRORS_SHOWN:
            log.error("Error: %s", result.reason)
        yield document, result
    if tally[Verdict.ERROR] > _ERRORS_SHOWN:
        log.error("%d inputs in all could not be read. The results name each.", tally[Verdict.ERROR])


def _write(judged: Judged, stream: TextIO, form: Format, detector: Detector, *, explain: bool, header: bool) -> None:
    from deer_cli.reports import data

    results = (result for _, result in judged)
    if form == Format.text:
        from deer_cli.reports.terminal import write_text

        write_text(judged, stream, detector.thresholds.rate, explain=explain)
    elif form == Format.html:
        from deer_cli.reports.html import write_html

        write_html(judged, stream, detector.info, detector.thresholds.rate)
    elif form == Format.csv:
        data.write_csv(results, stream, header=header)
    else:
        (data.write_json if form == Format.json else data.write_jsonl)(results, stream)


def _summarize(tally: Counter[Verdict], rate: float, output: Path) -> None:
    from deer_cli.reports import wording

    for line in (f"Wrote {output}. {wording.counts(tally)}", *wording.cautions(tally, rate)):
        log.info("%s", line)
