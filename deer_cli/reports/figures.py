"""The paper's figures 2 and 3, drawn from an experiment's results."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from deer_cli.experiments.adaptation import METHODS
from deer_cli.experiments.heads import DOMAIN_EXPERTS, SHARED_EXPERTS, sweep_name
from deer_cli.experiments.lab import IN_DOMAIN, UNSEEN
from deer_cli.experiments.names import Experiment
from deer_cli.text.printable import printable

type Report = Mapping[str, Any]


def radar(report: Report) -> Figure:
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    domains = [*report["sources"], *report["unseen"]]
    notes = dict.fromkeys(report["unseen"], "\n(unseen)") | {report["focus"]: "\n(added)"}
    angles = np.linspace(0, 2 * np.pi, len(domains) + 1)
    scores = {
        method: [_f1(found, name) for name in [*domains, domains[0]]] for method, found in report["results"].items()
    }
    lowest = np.nanmin([100, *np.ravel(list(scores.values()))])
    for position, method in enumerate(METHODS, 1):
        axes = figure.add_subplot(1, 2, position, polar=True)
        axes.set_title(f"F1 %, {method}")  # polar axes drop a title that is given when they are made
        for when, style in (("before", "s--"), ("after", "o-")):
            axes.plot(angles, scores[f"{method}, {when}"], style, markersize=4, label=when)
        axes.set_xticks(angles[:-1], [printable(name) + notes.get(name, "") for name in domains], parse_math=False)
        axes.tick_params("x", pad=12)
        axes.set_ylim(max(0, lowest // 10 * 10 - 10), 100)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def top_m(report: Report) -> Figure:
    figure = Figure(figsize=(4.6, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel="Domains fused (m)", ylabel="F1 %, mean and deviation")
    results = list(report["results"].values())
    counts = range(1, len(results) + 1)
    for scope, style in ((IN_DOMAIN, "s--"), (UNSEEN, "o-")):
        means, deviations = ([_f1(found, scope, part) for found in results] for part in ("mean", "deviation"))
        axes.errorbar(counts, means, deviations, fmt=style, capsize=3, label=scope)
    axes.set_xticks(counts)
    axes.legend()
    return figure


def sweep(report: Report) -> Figure:
    figure = Figure(figsize=(4.6, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel="Shared experts (m2)", ylabel="Experts per domain (m1)", title=f"F1 %, {UNSEEN}")
    grid = np.array(
        [[_f1(report["results"][sweep_name(m1, m2)], UNSEEN) for m2 in SHARED_EXPERTS] for m1 in DOMAIN_EXPERTS]
    )
    axes.imshow(grid, cmap="Blues", alpha=0.6)
    axes.set_xticks(range(len(SHARED_EXPERTS)), map(str, SHARED_EXPERTS))
    axes.set_yticks(range(len(DOMAIN_EXPERTS)), map(str, DOMAIN_EXPERTS))
    for (row, column), value in np.ndenumerate(grid):
        axes.text(column, row, f"{value:.1f}", ha="center", va="center")
    return figure


FIGURES: dict[Experiment, Callable[[Report], Figure]] = {
    Experiment.add_domain: radar,
    Experiment.top_m: top_m,
    Experiment.sweep: sweep,
}


def _f1(scopes: Report, scope: str, part: str = "mean") -> float:
    spread = scopes[scope]["f1"]
    return 100 * float(spread[part] or 0) if spread else np.nan
