"""`deer eval --report`: one HTML file of charts, tables and the worst mistakes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from deer_cli.detection.result import Result, Verdict
from deer_cli.inputs.rows import Row
from deer_cli.reports import charts
from deer_cli.reports.html import write_page
from deer_cli.reports.metrics import cell

_MISTAKES = 10  # of each kind


def write_evaluation(report: Mapping[str, Any], rows: Sequence[Row], results: Sequence[Result], stream: TextIO) -> None:
    judged = list(zip(rows, results, strict=True))
    machine = np.array([row.machine for row, result in judged if result.score is not None], dtype=bool)
    scores = np.array([result.score for result in results if result.score is not None])
    figures = {"Scores of each class": charts.histogram} if len(scores) else {}
    if machine.any() and not machine.all():
        figures = {"ROC curve": charts.roc, **figures, "Calibration": charts.calibration}

    suspected = [
        (row, r) for row, r in judged if not row.machine and (r.verdict.accuses or r.verdict == Verdict.UNCERTAIN)
    ]
    missed = [(row, r) for row, r in judged if row.machine and r.verdict == Verdict.HUMAN]
    suspected.sort(key=lambda pair: (pair[1].verdict.accuses, pair[1].score), reverse=True)
    missed.sort(key=lambda pair: pair[1].score or 0)
    write_page(
        "evaluation.html",
        stream,
        report=report,
        cell=cell,
        figures={title: draw(machine, scores) for title, draw in figures.items()},
        mistakes={
            "Human texts that look most like a machine's": _named(suspected),
            "Machine texts that look most like a person's": _named(missed),
        },
    )


def _named(judged: list[tuple[Row, Result]]) -> list[tuple[str, Result]]:
    return [
        (row.text, replace(result, id=", ".join(filter(None, (row.domain, row.generator, Path(row.file).name)))))
        for row, result in judged[:_MISTAKES]
    ]
