"""`deer eval`: run labelled rows through the same detector that users call."""

import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from deer_cli.detection.detector import Detector
from deer_cli.detection.result import Result
from deer_cli.evaluation.metrics import Metrics, all_metrics, average
from deer_cli.evaluation.perturbations import Perturbation
from deer_cli.inputs.mage import SOURCE_DOMAINS, UNSEEN_DOMAINS
from deer_cli.inputs.rows import Row
from deer_cli.progress import log, track
from deer_cli.store.folder import CALIBRATION, FITTED

_AVERAGED = ("accuracy", "f1", "auroc", "avg_recall", "tpr_at_1_fpr", "fpr", "recall", "abstained")
_LENGTHS = (50, 100, 200, 400, 1000)  # words; where each band after the first starts


class Evaluation(NamedTuple):
    report: dict[str, Any]
    rows: Sequence[Row]  # as judged
    results: list[Result]


def evaluate(
    detector: Detector,
    rows: Sequence[Row],
    *,
    paper_protocol: bool = False,
    perturbation: Perturbation | None = None,
    rate: float = 0.0,
    seed: int = 0,
) -> Evaluation:
    """With `paper_protocol`, add table 1's averages over MAGE's source (IND) and unseen (DG) domains."""
    seen = _count_seen(detector, rows)
    if seen:
        log.warning("The model was trained or calibrated on %d of these %d rows, which flatters it.", seen, len(rows))
    if perturbation:
        rows = [replace(row, text=perturbation.apply(row.text, rate, seed)) for row in rows]
    started = time.perf_counter()
    results = list(track(detector.detect_many(row.text for row in rows), "Evaluating", len(rows)))
    seconds = time.perf_counter() - started
    report = summarize(rows, results)
    if paper_protocol:
        groups = {"ind": SOURCE_DOMAINS, "dg": UNSEEN_DOMAINS}
        report["averages"] = {name: _average(report["by_domain"], domains) for name, domains in groups.items()}
    report |= {
        "routing": _mean_routing(rows, results, detector.model.config.head.domains),
        "model": asdict(detector.info),
        "engine": detector.engine.name,
        "seconds_per_document": seconds / len(rows),
        "target_fpr": detector.thresholds.rate,
        "perturbation": perturbation and {"name": perturbation, "rate": rate},
        "rows_seen_in_training": seen,
    }
    return Evaluation(report, rows, results)


def summarize(rows: Sequence[Row], results: Sequence[Result]) -> dict[str, Any]:
    machine = np.array([row.machine for row in rows])

    def by(keys: Iterable[str | None]) -> dict[str, Metrics]:
        members = defaultdict(list)
        for index, key in enumerate(keys):
            if key is not None:
                members[key].append(index)
        return {key: all_metrics(machine[at], [results[i] for i in at]) for key, at in sorted(members.items())}

    bands = [f"{low} to {high - 1}" for low, high in pairwise((0, *_LENGTHS))] + [f"{_LENGTHS[-1]} or more"]
    by_length = by(bands[bisect_right(_LENGTHS, len(row.text.split()))] for row in rows)
    return {
        "overall": all_metrics(machine, results),
        "by_domain": by(row.domain for row in rows),
        "by_file": by(row.file for row in rows),
        "by_generator": by(row.generator if row.machine and row.generator else None for row in rows),
        "by_length": {band: by_length[band] for band in bands if band in by_length},
    }


def _mean_routing(
    rows: Sequence[Row], results: Sequence[Result], experts: Sequence[str]
) -> dict[str, dict[str, float]]:
    routings = defaultdict(list)
    for row, result in zip(rows, results, strict=True):
        if result.routing:
            routings[row.domain].append(result.routing)
    return {
        domain: {name: fmean(routing.get(name, 0) for routing in routings[domain]) for name in experts}
        for domain in sorted(routings)
    }


def _average(by_domain: dict[str, Metrics], domains: Sequence[str]) -> Metrics:
    present = [by_domain[domain] for domain in domains if domain in by_domain]
    return {"n": sum(metrics["n"] for metrics in present), **average(present, _AVERAGED)}


def _count_seen(detector: Detector, rows: Sequence[Row]) -> int:
    model = detector.model
    known = np.concatenate([*model.arrays(FITTED).values(), model.arrays(CALIBRATION)["fingerprint"]])
    return int(np.isin([row.fingerprint for row in rows], known).sum())
