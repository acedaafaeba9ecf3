"""What the terminal and the HTML report both tell a reader."""

from collections import Counter
from collections.abc import Iterator

from deer_cli.detection.result import Result, Verdict
from deer_cli.text.printable import printable

# Only these show a score: without a verdict it would mislead.
JUDGED = (Verdict.HUMAN, Verdict.MACHINE, Verdict.MIXED, Verdict.UNCERTAIN)

_MEANINGS = {
    Verdict.HUMAN: "The text reads as written by a person.",
    Verdict.MACHINE: "The text reads as written by a language model.",
}


def sentence(result: Result) -> str:
    return result.reason or _MEANINGS[result.verdict]


def counts(tally: Counter[Verdict]) -> str:
    listed = ", ".join(f"{tally[verdict]:,} {verdict}" for verdict in Verdict if tally[verdict])
    return f"{tally.total():,} document{'s' * (tally.total() != 1)}: {listed}."


def cautions(tally: Counter[Verdict], rate: float) -> Iterator[str]:
    if any(verdict.accuses for verdict in tally):
        yield f"This is evidence, not proof: the threshold is set to accuse up to {rate * 100:g}% of human texts."
    if (judged := sum(tally[verdict] for verdict in JUDGED)) > 1:
        expected = judged * rate
        amount = f"{expected:,.0f}" if expected >= 10 else f"{expected:.2g}"
        yield f"If people wrote all {judged:,} that were judged, expect up to {amount} false accusations by chance."


def passages(source: str, result: Result) -> Iterator[tuple[str, bool]]:
    """Cut a text at its spans. Each part comes safe to show, with whether it is accused."""
    edges = [0, *(edge for span in result.spans for edge in (span.start, span.end)), len(source.rstrip())]
    for index in range(len(edges) - 1):
        part = source[edges[index] : edges[index + 1]].replace("\r\n", "\n").replace("\r", "\n").replace("\f", "\n")
        yield printable(part, keep="\n\t"), index % 2 == 1
