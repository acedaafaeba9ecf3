"""Tables of metrics for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from deer_cli.text.printable import printable

_HEADINGS = {
    "n": "n",
    "accuracy": "acc.",
    "f1": "F1",
    "auroc": "AUROC",
    "avg_recall": "avg.\nrecall",
    "tpr_at_1_fpr": "TPR at\n1% FPR",
    "fpr": "human\naccused",
    "recall": "machine\ncaught",
    "abstained": "no\nverdict",
}

type Section = Mapping[str, Mapping[str, Any]]  # row name -> metrics


def print_evaluation(report: Mapping[str, Any]) -> None:
    averages = {f"{name.upper()} average": metrics for name, metrics in report.get("averages", {}).items()}
    caption = (
        f"The last three columns come from the verdicts, at --fpr {report['target_fpr']}. "
        f"A document took {report['seconds_per_document'] * 1000:,.1f} ms."
    )
    _print("domain", [report["by_domain"], {**averages, "overall": report["overall"]}], caption)


def print_growth(name: str, held_out: Mapping[str, Section]) -> None:
    titles = {"new": name, "old": "old domains"}
    sections = [{f"{titles[key]}, {when}": metrics for when, metrics in pair.items()} for key, pair in held_out.items()]
    _print("held-out rows", sections)


def _print(heading: str, sections: Sequence[Section], caption: str | None = None) -> None:
    columns = [name for name in _HEADINGS if name in next(iter(sections[0].values()))]
    rows = [
        [(title, *(cell(name, found[name]) for name in columns)) for title, found in part.items()] for part in sections
    ]
    print_table([heading, *(_HEADINGS[name] for name in columns)], rows, caption)


def print_table(
    headings: Sequence[str], sections: Sequence[Sequence[Sequence[str]]], caption: str | None = None
) -> None:
    """Each row is a name, which may be a user's, and then figures."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True, padding=0)
    table.caption = caption and Text(printable(caption), "table.caption")
    table.add_column(Text(printable(headings[0])), overflow="fold")
    for heading in headings[1:]:
        table.add_column(heading, justify="right", no_wrap=True, min_width=6)
    for section in sections:
        for title, *figures in section:
            table.add_row(Text(printable(title)), *figures)
        table.add_section()
    Console().print(table)


def cell(name: str, value: float | None) -> str:
    return "-" if value is None else format(value, {"n": ",", "auroc": ".4f", "fpr": ".2%"}.get(name, ".1%"))
