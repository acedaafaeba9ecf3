"""Results for a person at a terminal. A user's text reaches rich only as `Text`, never as markup."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice
from typing import TextIO

from rich.console import Console
from rich.text import Text

from deer_cli.detection.result import Result, Verdict
from deer_cli.inputs.documents import Document
from deer_cli.reports import wording
from deer_cli.text.printable import printable

_STYLES = {
    Verdict.HUMAN: "bold green",
    Verdict.MACHINE: "bold red",
    Verdict.MIXED: "bold magenta",
    Verdict.UNCERTAIN: "bold yellow",
}
_BAR = 20


def write_text(judged: Iterable[tuple[Document, Result]], stream: TextIO, rate: float, *, explain: bool) -> None:
    """One document gets a few lines, and each of several gets one, unless it is to be explained."""
    console = Console(file=stream, soft_wrap=True, highlight=False)
    judged = iter(judged)
    first = list(islice(judged, 2))
    in_rows = len(first) > 1 and not explain
    if in_rows:
        console.print(Text(_columns("verdict", "score", "words", "experts") + "document", "dim"))
    tally: Counter[Verdict] = Counter()
    for document, result in chain(first, judged):
        if tally and not in_rows:
            console.print()
        console.print(_row(result) if in_rows else _details(result))
        if explain and result.spans:
            console.print("\n", _highlighted(document.text, result), sep="")
        tally[result.verdict] += 1
    if tally.total() > 1:
        console.print(Text(f"\n{wording.counts(tally)}"))
    for line in wording.cautions(tally, rate):
        console.print(Text(line))


def _details(result: Result) -> Text:
    text = Text.assemble((printable(result.id), "bold"), "\n  verdict  ", (result.verdict, _style(result)))
    if result.verdict in wording.JUDGED and result.score is not None:
        filled = round(result.score * _BAR)
        experts = ", ".join(f"{printable(domain)} {weight:.0%}" for domain, weight in result.routing.items())
        text.append(f"\n  score    {result.score:.3f}  human [{'#' * filled:.<{_BAR}}] machine")
        text.append(f"\n  words    {result.words:,}\n  experts  {experts}")
    return text.append(f"\n{printable(wording.sentence(result))}")


def _row(result: Result) -> Text:
    judged = result.verdict in wording.JUDGED
    score, experts = (f"{result.score:.3f}", ", ".join(islice(result.routing, 3))) if judged else ("-", "-")
    text = Text(_columns(result.verdict, score, f"{result.words:,}", printable(experts)) + printable(result.id))
    text.stylize(_style(result), 0, len(result.verdict))
    return text


def _columns(verdict: str, score: str, words: str, experts: str) -> str:
    return f"{verdict:<20} {score:>5} {words:>7}  {experts:<28}  "


def _style(result: Result) -> str:
    return _STYLES.get(result.verdict, "bold")


def _highlighted(source: str, result: Result) -> Text:
    """Brackets mark the passages too, for a pipe or a reader who cannot see the colour."""
    parts = wording.passages(source, result)
    return Text.assemble(*((f"[[{part}]]", "black on yellow") if accused else part for part, accused in parts))
