"""`deer eval`: run labelled rows through the same detector that users call."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np

from deer_cli.detection.detector import Detector
from deer_cli.detection.result import Result
from deer_cli.evaluation.metrics import Metrics, all_metrics
from deer_cli.inputs.mage import SOURCE_DOMAINS, UNSEEN_DOMAINS
from deer_cli.inputs.rows import Row
from deer_cli.progress import log, track
from deer_cli.store.folder import CALIBRATION, FITTED

_AVERAGED = ("accuracy", "f1", "auroc", "avg_recall", "tpr_at_1_fpr", "fpr", "recall", "abstained")


def evaluate(detector: Detector, rows: Sequence[Row], *, paper_protocol: bool = False) -> dict[str, Any]:
    """With `paper_protocol`, add table 1's averages over MAGE's source (IND) and unseen (DG) domains."""
    seen = _count_seen(detector, rows)
    if seen:
        log.warning("The model was trained or calibrated on %d of these %d rows, which flatters it.", seen, len(rows))
    results = list(track(detector.detect_many(row.text for row in rows), "Evaluating", len(rows)))
    report = summarize(rows, results)
    if paper_protocol:
        groups = {"ind": SOURCE_DOMAINS, "dg": UNSEEN_DOMAINS}
        report["averages"] = {name: _average(report["by_domain"], domains) for name, domains in groups.items()}
    context = {"model": asdict(detector.info), "engine": detector.engine.name, "target_fpr": detector.thresholds.rate}
    return {**report, **context, "rows_seen_in_training": seen}


def summarize(rows: Sequence[Row], results: Sequence[Result]) -> dict[str, Any]:
    machine = np.array([row.machine for row in rows])

    def by(keys: list[str]) -> dict[str, Metrics]:
        members = defaultdict(list)
        for index, key in enumerate(keys):
            members[key].append(index)
        return {key: all_metrics(machine[at], [results[i] for i in at]) for key, at in sorted(members.items())}

    return {
        "overall": all_metrics(machine, results),
        "by_domain": by([row.domain for row in rows]),
        "by_file": by([row.file for row in rows]),
    }


def _average(by_domain: dict[str, Metrics], domains: Sequence[str]) -> Metrics:
    present = [by_domain[domain] for domain in domains if domain in by_domain]
    columns = {name: [metrics[name] for metrics in present] for name in _AVERAGED}
    means = {name: fmean(values) if values and None not in values else None for name, values in columns.items()}
    return {"n": sum(metrics["n"] for metrics in present), **means}


def _count_seen(detector: Detector, rows: Sequence[Row]) -> int:
    model = detector.model
    known = np.concatenate([*model.arrays(FITTED).values(), model.arrays(CALIBRATION)["fingerprint"]])
    return int(np.isin([row.fingerprint for row in rows], known).sum())
