"""Evaluate a model on labelled data with the default engine and in float32, and compare their verdicts.

python benchmarks/agreement.py LABELLED_DATA

Prints `deer eval`'s JSON report for the default engine, then the comparison.
"""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import typer

from deer_cli import Detector
from deer_cli.evaluation.evaluate import summarize
from deer_cli.inputs.labelled import read_labelled


def main(data: list[Path], model: str = "default") -> None:
    rows = read_labelled(data)
    fast = list(Detector.load(model).detect_many(row.text for row in rows))
    print(json.dumps(summarize(rows, fast)), flush=True)
    exact = list(Detector.load(model, exact=True).detect_many(row.text for row in rows))
    pairs = list(zip(fast, exact, strict=True))
    changes = Counter(f"{a.verdict} / {b.verdict}" for a, b in pairs if a.verdict != b.verdict)
    gaps = np.array([abs(a.score - b.score) for a, b in pairs if a.score is not None])
    comparison = {
        "agreement": 1 - changes.total() / len(rows),
        "changes": changes,
        "score_gap": {"mean": gaps.mean(), "max": gaps.max()},
        "float32": summarize(rows, exact)["overall"],
    }
    print(json.dumps(comparison))


if __name__ == "__main__":
    typer.run(main)
