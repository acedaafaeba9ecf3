"""The figures that `deer eval` reports. Machine is the positive class; what cannot be computed is None."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest
from sklearn import metrics

from deer_cli.detection.result import Result, Verdict

type Metrics = dict[str, Any]

FROM_SCORES = ("accuracy", "f1", "auroc", "avg_recall", "tpr_at_1_fpr")


def score_metrics(machine: NDArray[np.bool_], scores: NDArray[np.floating]) -> Metrics:
    """Accuracy, F1 and average recall split the scores at 0.5, as the paper does."""
    found: Metrics = dict.fromkeys(FROM_SCORES)
    predicted = scores > 0.5
    if len(machine):
        found["accuracy"] = float(metrics.accuracy_score(machine, predicted))
    if machine.any() and not machine.all():
        false_rate, true_rate, _ = metrics.roc_curve(machine, scores, drop_intermediate=False)
        found["f1"] = float(metrics.f1_score(machine, predicted))
        found["auroc"] = float(metrics.auc(false_rate, true_rate))
        found["avg_recall"] = float(metrics.balanced_accuracy_score(machine, predicted))
        found["tpr_at_1_fpr"] = float(true_rate[false_rate <= 0.01].max())
    return found


def all_metrics(machine: NDArray[np.bool_], results: Sequence[Result]) -> Metrics:
    """Add what the verdicts show. A text with no score counts in those figures, but not in the scores'."""
    scores = np.array([result.score for result in results], dtype=float)
    scored = ~np.isnan(scores)
    accused = np.array([result.verdict.accuses for result in results], dtype=bool)
    cleared = np.array([result.verdict == Verdict.HUMAN for result in results], dtype=bool)
    uncertain = np.array([result.verdict == Verdict.UNCERTAIN for result in results], dtype=bool)
    return {
        "n": len(results),
        **score_metrics(machine[scored], scores[scored]),
        "fpr": _share(accused[~machine]),
        "recall": _share(accused[machine]),
        "abstained": _share(~accused & ~cleared),
        "human_uncertain": _share(uncertain[~machine]),
        "fpr_interval": _interval(accused[~machine]),
        "recall_interval": _interval(accused[machine]),
        "n_human": int((~machine).sum()),
        "n_machine": int(machine.sum()),
        "n_unscored": int((~scored).sum()),
    }


def average(parts: Sequence[Metrics], names: Sequence[str]) -> Metrics:
    """Weigh the parts alike, as the paper's table 1 weighs its domains."""
    columns = {name: [metrics[name] for metrics in parts] for name in names}
    return {name: fmean(values) if values and None not in values else None for name, values in columns.items()}


def _share(flags: NDArray[np.bool_]) -> float | None:
    return float(flags.mean()) if len(flags) else None


def _interval(flags: NDArray[np.bool_]) -> list[float] | None:
    """The exact (Clopper-Pearson) 95% interval."""
    return [float(end) for end in binomtest(int(flags.sum()), len(flags)).proportion_ci()] if len(flags) else None
