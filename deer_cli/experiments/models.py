"""Experiments that compare separately trained models: tables 1, 3 and 6, and the top of table 2."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from deer_cli.errors import DeerError
from deer_cli.evaluation.metrics import score_metrics
from deer_cli.evaluation.perturbations import Perturbation
from deer_cli.experiments.lab import Lab, Trial, Variant
from deer_cli.inputs.rows import Row, balanced_sample
from deer_cli.text.words import first_words
from deer_cli.training.calibration import model_scores

_RIVALS = (Variant.base, Variant.full)
_PERTURBED_SHARE = 0.1  # of the words
_LENGTHS = (25, 50, 100, 200, 300)  # words
_ENOUGH_LONG = 0.25  # share of the rows that must reach the greatest length


def generalization(lab: Lab, seed: int) -> Trial:
    return {variant: lab.measure(lab.model(variant, seed)) for variant in _RIVALS}


def experts(lab: Lab, seed: int) -> Trial:
    return {variant: lab.measure(lab.model(variant, seed)) for variant in Variant}


def perturbations(lab: Lab, seed: int) -> Trial:
    rows = lab.protocol.focus_test
    changed = {
        kind: [replace(row, text=kind.apply(row.text, _PERTURBED_SHARE, seed)) for row in rows] for kind in Perturbation
    }
    return _compare(lab, seed, {"unchanged": rows} | changed)


def length(lab: Lab, seed: int) -> Trial:
    """The same texts are cut to each length, so that nothing else differs."""
    rows = lab.protocol.focus_test
    for longest in reversed(_LENGTHS):
        long = [row for row in rows if len(row.text.split()) >= longest]
        long = balanced_sample(long, {lab.protocol.focus: len(rows)})
        if len(long) >= _ENOUGH_LONG * len(rows):
            cuts = {size: [replace(r, text=first_words(r.text, size)) for r in long] for size in _LENGTHS}
            return _compare(lab, seed, {f"{size} words": cut for size, cut in cuts.items() if size <= longest})
    raise DeerError(f"Too few texts of {lab.protocol.focus} have {_LENGTHS[0]} words; give --focus another domain.")


def _compare(lab: Lab, seed: int, sets: Mapping[str, Sequence[Row]]) -> Trial:
    trial: Trial = {variant: {} for variant in _RIVALS}
    for variant in _RIVALS:
        model = lab.model(variant, seed)
        for name, rows in sets.items():
            encoded = lab.encoded(model, rows)
            trial[variant][name] = score_metrics(encoded.machine, model_scores(model, encoded))
    return trial
