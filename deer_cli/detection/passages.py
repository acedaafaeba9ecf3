"""Find machine-written passages from the token head's logits."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deer_cli.detection.scan import Scan
from deer_cli.detection.thresholds import Thresholds

STRETCH = 160  # tokens; the least evidence on which part of a document can be accused
_SWITCH_COST = 60.0  # in summed token logits: about one clear sentence


class Evidence(NamedTuple):
    excess: float  # past the threshold; parts of the text are accused if it is positive
    threshold: float  # what an accused part must exceed


def stretch_means(token_logits: NDArray[np.float32]) -> NDArray[np.float64]:
    """The mean logit of every run of `STRETCH` tokens."""
    sums = _running_sums(token_logits)
    return (sums[STRETCH:] - sums[:-STRETCH]) / STRETCH


def peak(token_logits: NDArray[np.float32]) -> float:
    """The most machine-like stretch's logit, or NaN for a text too short to have parts."""
    return float(stretch_means(token_logits).max()) if len(token_logits) >= 1.5 * STRETCH else np.nan


def weigh_parts(token_logits: NDArray[np.float32], words: int, thresholds: Thresholds) -> Evidence:
    """Cut the text into blocks of the calibration texts' length, and test their peaks together (Simes's test).

    If k blocks reach a level, it need only be past the threshold of a text k times shorter. So a book is not accused
    of one odd paragraph, and is accused of a chapter.
    """
    if math.isnan(peak(token_logits)):
        return Evidence(-math.inf, math.inf)
    means = stretch_means(token_logits)
    count = max(1, min(int(words / thresholds.typical_words), len(means) // STRETCH))
    peaks = np.sort([block.max() for block in np.array_split(means, count)])[::-1]
    limits = np.array([thresholds.passage(words / k) for k in range(1, count + 1)])
    return Evidence(float((peaks - limits).max()), float(limits[peaks > limits].min(initial=math.inf)))


def find_passages(scan: Scan, threshold: float | None = None) -> list[tuple[int, int, float]]:
    """Return the machine-like runs of sentences as `(first, past the last, mean logit)`.

    With a `threshold`, keep only the runs that hold the middle of a stretch above it.
    """
    edges = np.concatenate([[0], np.cumsum(scan.sentence_tokens)])
    sums = _running_sums(scan.token_logits)[edges]
    level = 0.0 if threshold is None else threshold / 2
    machine = _segment((np.diff(sums) - level * scan.sentence_tokens).tolist())
    runs = np.flatnonzero(np.diff(machine, prepend=0, append=0)).reshape(-1, 2)
    if threshold is not None:
        middles = np.flatnonzero(stretch_means(scan.token_logits) > threshold) + STRETCH // 2
        runs = runs[np.diff(middles.searchsorted(edges[runs]))[:, 0] > 0]
    return [(a, b, float((sums[b] - sums[a]) / max(1, edges[b] - edges[a]))) for a, b in runs.tolist()]


def _running_sums(values: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.concatenate([[0.0], values]).cumsum()


def _segment(evidence: list[float]) -> NDArray[np.int8]:
    """Label sentences 1 or 0 to maximise the evidence in the 1s, less a cost for each change (Viterbi)."""
    leads = []  # by how much the best labelling that ends in 1 beats the best that ends in 0
    lead = 0.0
    for value in evidence:
        lead = min(max(lead, -_SWITCH_COST), _SWITCH_COST) + value
        leads.append(lead)
    labels = np.zeros(len(leads), dtype=np.int8)
    label = lead > 0
    for index in reversed(range(len(leads))):
        if abs(leads[index]) > _SWITCH_COST:
            label = leads[index] > 0
        labels[index] = label
    return labels
