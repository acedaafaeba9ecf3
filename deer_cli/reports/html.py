"""A report to hand on: one HTML file that asks the network for nothing."""

import hashlib
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from deer_cli import __version__
from deer_cli.detection.result import ModelInfo, Result, Verdict
from deer_cli.detection.thresholds import MIN_WORDS
from deer_cli.inputs.documents import Document
from deer_cli.reports import wording
from deer_cli.text.printable import printable

_PAGE = Path(__file__).with_name("page")
_TEMPLATES = Environment(loader=FileSystemLoader(_PAGE), autoescape=True, undefined=StrictUndefined, trim_blocks=True)
_TEMPLATES.filters["printable"] = printable
_TEMPLATES.globals["wording"] = wording


def write_html(judged: Iterable[tuple[Document, Result]], stream: TextIO, model: ModelInfo, rate: float) -> None:
    """The summary comes first in the page and last in the run, so the rest waits in unnamed files, not in memory."""
    parts: Any = _TEMPLATES.get_template("parts.html").module
    tally: Counter[Verdict] = Counter()
    with TemporaryFile("w+", encoding="utf-8") as rows, TemporaryFile("w+", encoding="utf-8") as sections:
        for number, (document, result) in enumerate(judged, 1):
            tally[result.verdict] += 1
            rows.write(parts.row(number, result))
            sections.write(parts.section(number, document.text, result))
        rows.seek(0)
        sections.seek(0)
        write_page(
            "report.html",
            stream,
            rows=rows,
            sections=sections,
            tally=tally,
            rate=rate,
            model=model,
            min_words=MIN_WORDS,
        )


def write_page(template: str, stream: TextIO, **content: object) -> None:
    script, style = ((_PAGE / name).read_text("utf-8") for name in ("sort.js", "report.css"))
    page = _TEMPLATES.get_template(template).generate(
        **content,
        version=__version__,
        today=date.today(),
        style=style,
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    # Pure ASCII reads the same whatever encoding a pipe has.
    stream.writelines(part.encode("ascii", "xmlcharrefreplace").decode() for part in page)
