"""Compare the default engine's verdicts with float32's.

python benchmarks/agreement.py LABELLED_DATA

Float32 is slow, and a verdict rarely changes far from a threshold. So it judges every text that is near one or `mixed`,
and one in `--stride` of the rest, which stand for the others. `--stride 1` judges them all.
"""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import typer
from scipy.special import logit

from deer_cli import Detector, Result, Verdict
from deer_cli.inputs.labelled import read_labelled
from deer_cli.store.folder import CALIBRATION

MARGIN = 0.3  # in the score's log odds


def compare(detector: Detector, texts: list[str], results: list[Result], stride: int) -> dict[str, object]:
    slope, intercept = detector.model.arrays(CALIBRATION)["platt"]

    def is_near(result: Result) -> bool:
        cuts = (0, slope * detector.thresholds.document(result.words) + intercept)
        return result.verdict == Verdict.MIXED or any(abs(logit(result.score) - cut) < MARGIN for cut in cuts)

    # Length and language are settled before the engine runs, so those verdicts cannot change.
    judged = [i for i, r in enumerate(results) if r.score is not None and r.verdict != Verdict.TOO_SHORT]
    near, far = ([i for i in judged if is_near(results[i]) == wanted] for wanted in (True, False))
    exact = Detector(detector.model, exact=True)
    report: dict[str, object] = {"texts": len(texts)}
    changed = 0
    for name, chosen, weight in (("near", near, 1), ("far", far[::stride], stride)):
        pairs = list(zip((results[i] for i in chosen), exact.detect_many(texts[i] for i in chosen), strict=True))
        changes = Counter(f"{a.verdict} / {b.verdict}" for a, b in pairs if a.verdict != b.verdict)
        gaps = np.array([abs(logit(a.score) - logit(b.score)) for a, b in pairs] or [0])
        report[name] = {"compared": len(pairs), "changes": changes, "mean_gap": gaps.mean(), "max_gap": gaps.max()}
        changed += weight * changes.total()
    return {**report, "agreement": 1 - changed / len(texts)}


def main(data: list[Path], model: str = "default", stride: int = 10) -> None:
    texts, detector = [row.text for row in read_labelled(data)], Detector.load(model)
    print(json.dumps(compare(detector, texts, list(detector.detect_many(texts)), stride), indent=2))


if __name__ == "__main__":
    typer.run(main)
