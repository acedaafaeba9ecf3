"""Repeat an experiment over seeds, and sum it up."""

from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import Any

import msgspec

from deer_cli.experiments import heads, models
from deer_cli.experiments.adaptation import adaptation
from deer_cli.experiments.lab import Lab, Trial
from deer_cli.experiments.names import Experiment

_TRIALS: dict[Experiment, Callable[[Lab, int], Trial]] = {
    Experiment.generalization: models.generalization,
    Experiment.experts: models.experts,
    Experiment.routing: heads.routing,
    Experiment.perturbations: models.perturbations,
    Experiment.length: models.length,
    Experiment.top_m: heads.top_m,
    Experiment.sweep: heads.sweep,
    Experiment.add_domain: adaptation,
}


def run_experiment(experiment: Experiment, lab: Lab, seeds: int) -> dict[str, Any]:
    trials, protocol = [_TRIALS[experiment](lab, seed) for seed in range(seeds)], lab.protocol
    return {
        "experiment": experiment,
        "seeds": seeds,
        "sources": protocol.sources,
        "unseen": protocol.unseen,
        "focus": protocol.focus,
        "rows": {"train": len(protocol.train), "valid": len(protocol.valid), "test": len(protocol.test)},
        "recipe": msgspec.to_builtins(lab.recipe),
        "results": summarize(trials),
    }


def summarize(values: Sequence[Any]) -> Any:
    """Merge nested dicts of one shape. Each number becomes its mean, its sample deviation and its values."""
    if isinstance(values[0], dict):
        return {key: summarize([value[key] for value in values]) for key in values[0]}
    if None in values:
        return None
    return {"mean": fmean(values), "deviation": stdev(values) if len(values) > 1 else None, "values": list(values)}
