"""Time a class's essays and a corpus, at their usual size and at ten times that. Run it on an idle Linux machine.

python benchmarks/jobs.py LABELLED_DATA

It needs LibreOffice, which saves the essays in each format.
"""

import gzip
import json
import shutil
import subprocess
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import TextIO

import typer
from speed import deer, report

from deer_cli import Detector
from deer_cli.inputs.labelled import read_labelled
from deer_cli.inputs.sources import Sources
from deer_cli.reports.data import write_jsonl
from deer_cli.reports.html import write_html

FORMATS = ("docx", "pdf", "odt", "rtf", "html", "txt")


def measure(work: str, path: Path, output: Path, write: Callable[[Sources, TextIO], None]) -> None:
    """Time the command, and then its reading and reporting with the model left out."""
    whole = deer("detect", path, "-o", output)
    with TemporaryFile("w") as stream:
        started = time.perf_counter()
        write(Sources([str(path)]), stream)
        share = (time.perf_counter() - started) / whole.seconds
    report(work, "deer detect", whole, f"reading and reporting {share:.1%}")


def save_essays(texts: list[str], folder: Path) -> None:
    folder.mkdir()
    for number, text in enumerate(texts):
        (folder / f"{number}.txt").write_text(text, "utf-8-sig")
    for offset, extension in enumerate(FORMATS[:-1]):
        files = [folder / f"{number}.txt" for number in range(offset, len(texts), len(FORMATS))]
        subprocess.run(
            ["soffice", "--convert-to", extension, "--outdir", folder, *files], check=True, capture_output=True
        )
        for file in files:
            file.unlink()


def main(data: list[Path], row_words: int = 10) -> None:
    """Rows are cut to `row_words`: the shorter they are, the larger the share of reading."""
    texts = [row.text for row in read_labelled(data)]
    essays = [text for text in texts if 400 <= len(text.split()) <= 1000][:30]
    detector = Detector.load()
    result = detector.detect(essays[0])

    def page(sources: Sources, stream: TextIO) -> None:
        write_html(((document, result) for document in sources), stream, detector.info, detector.thresholds.rate)

    def lines(sources: Sources, stream: TextIO) -> None:
        write_jsonl((result for _ in sources), stream)

    with TemporaryDirectory() as name:
        folder = Path(name)
        save_essays(essays, folder / "30")
        for copy in range(10):
            shutil.copytree(folder / "30", folder / "300" / str(copy))
        for count in ("30", "300"):
            measure(f"{count} essays in six formats, to HTML", folder / count, folder / "report.html", page)
        for count in (10_000, 100_000):
            rows = ({"text": " ".join(text.split()[:row_words])} for text in islice(cycle(texts), count))
            with gzip.open(folder / "corpus.jsonl.gz", "wt") as file:
                file.writelines(json.dumps(row) + "\n" for row in rows)
            measure(f"{count:,} rows of {row_words} words", folder / "corpus.jsonl.gz", folder / "scores.jsonl", lines)


if __name__ == "__main__":
    typer.run(main)
