"""An experiment's results as tables for the terminal."""

from collections.abc import Mapping
from typing import Any

from deer_cli.experiments.adaptation import COST
from deer_cli.experiments.lab import IN_DOMAIN, UNSEEN
from deer_cli.experiments.names import Experiment
from deer_cli.reports.metrics import print_table

_BY_DOMAIN = (Experiment.generalization, Experiment.add_domain)
# Metric -> its heading, its multiplier and its format.
_ACCURACY = {
    "accuracy": ("acc. %", 100, ".1f"),
    "f1": ("F1 %", 100, ".1f"),
    "auroc": ("AUROC %", 100, ".1f"),
    "tpr_at_1_fpr": ("TPR % at\n1% FPR", 100, ".1f"),
}
_COSTS = {
    "parameters": ("trained\nparameters", 1, ",.0f"),
    "megabytes": ("peak MB", 1, ",.0f"),
    "seconds": ("seconds", 1, ".1f"),
    "worst_f1_lost": ("most F1 lost on\nan old domain", 100, ".1f"),
}


def print_experiment(report: Mapping[str, Any]) -> None:
    results = report["results"]
    scopes = list(next(iter(results.values())))
    if IN_DOMAIN in scopes and report["experiment"] not in _BY_DOMAIN:
        scopes = [IN_DOMAIN, UNSEEN]
    sections = [
        [(f"{scope}: {method}", *_cells(found[scope], _ACCURACY)) for method, found in results.items()]
        for scope in scopes
    ]
    caption = f"Mean and deviation over {report['seeds']} seeds." if report["seeds"] > 1 else "One seed."
    if IN_DOMAIN not in scopes:
        caption += f" The rows are of {report['focus']}."
    print_table([report["experiment"], *(heading for heading, _, _ in _ACCURACY.values())], sections, caption)
    if costs := [
        (method.partition(",")[0], *_cells(found[COST], _COSTS)) for method, found in results.items() if COST in found
    ]:
        print_table([f"learning {report['focus']}", *(heading for heading, _, _ in _COSTS.values())], [costs])


def _cells(metrics: Mapping[str, Any], columns: Mapping[str, tuple[str, int, str]]) -> list[str]:
    def cell(spread: Mapping[str, float] | None, scale: int, spec: str) -> str:
        if spread is None:
            return "-"
        deviation = f" ±{spread['deviation'] * scale:{spec}}" if spread["deviation"] else ""
        return f"{spread['mean'] * scale:{spec}}{deviation}"

    return [cell(metrics[name], scale, spec) for name, (_, scale, spec) in columns.items()]
