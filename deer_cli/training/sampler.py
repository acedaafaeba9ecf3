"""Draw human and machine rows in matched pairs, so that authorship is the only thing left to learn.

Each pair starts from one row and takes its mate from the closest text of the other class: the same prompt, else the
same source and genre, else the same domain. Large sources and prompts are damped. Human rows that the model takes for
machine text are drawn more often, and so are their sources' unread rows: hard-negative mining, done as training runs.
Machine text is mined by source and generator, never by row: a single missed row is often a barely edited human text.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from random import Random

import numpy as np
from numpy.typing import NDArray

from deer_cli.inputs.rows import Row
from deer_cli.training.recipe import Recipe

_GROUP_DAMPING = 0.3  # a prompt with n rows weighs n ** (1 - this)
_TOKENS_PER_WORD = 1.15  # a low estimate, so that most chosen rows fill their crop
_MAX_REUSE = 3  # a source's scarcer class stands in for at most this many times its number


class PairSampler:
    def __init__(self, rows: Sequence[Row], recipe: Recipe) -> None:
        self.mining, self.machine_mining = recipe.mining, recipe.machine_mining
        self.machine = np.array([row.machine for row in rows])
        self.tokens = np.array([len(row.text.split()) for row in rows]) * _TOKENS_PER_WORD
        self.group = _codes(row.group or index for index, row in enumerate(rows))
        self.cell = _codes((row.domain, row.source, row.genre) for row in rows)
        self.domain = _codes(row.domain for row in rows)
        self.kind = _codes((row.domain, row.source, row.genre, row.generator, row.machine) for row in rows)
        self.prior = self._peers(self.cell) ** -recipe.damping * self._peers(self.group) ** -_GROUP_DAMPING
        edited = _overlaps(rows) > recipe.max_overlap
        if not edited[self.machine].all():
            self.prior[edited] = 0
        # The probability last given to each row's wrong class; negative until it has been read.
        self.hardness = np.full(len(rows), -1, dtype=np.float32)

    def fills(self, length: int) -> bool:
        """Whether enough of each class is as long as `length` tokens."""
        classes = ((self.machine == label) & (self.prior > 0) for label in (False, True))
        return all((self.tokens[members] >= length).mean() >= 0.1 for members in classes)

    def pairs(self, count: int, length: int, rng: Random) -> list[tuple[int, int]]:
        """Return `(human, machine)` row numbers."""
        weights = self._weights()
        if self.fills(length):
            weights *= self.tokens >= length
        by_class = [np.flatnonzero((self.machine == label) & (weights > 0)) for label in (False, True)]
        pairs = []
        for _ in range(count):
            label = rng.randrange(2)
            own, other = by_class[label], by_class[1 - label]
            first = _draw(own, weights, rng)
            mate = _draw(self._closest(first, own, other, rng), weights, rng)
            pairs.append((mate, first) if label else (first, mate))
        return pairs

    def _closest(self, row: int, own: NDArray[np.intp], other: NDArray[np.intp], rng: Random) -> NDArray[np.intp]:
        levels = (self.group, self.cell, self.domain)
        group, cell, domain = (other.compress(codes[other] == codes[row]) for codes in levels)
        if rng.random() < _MAX_REUSE * len(cell) / (self.cell[own] == self.cell[row]).sum():
            return group if len(group) and rng.random() < 0.5 else cell
        return domain if len(domain) else other

    def _weights(self) -> NDArray[np.float64]:
        read = self.hardness >= 0
        by_kind = (np.bincount(self.kind, self.hardness * read) + 0.5) / (np.bincount(self.kind, read) + 2)
        typical = by_kind[self.kind]
        human_boost = self.mining * np.where(read, self.hardness, typical)
        weights: NDArray[np.float64] = self.prior * (
            1 + np.where(self.machine, self.machine_mining * typical, human_boost)
        )
        return weights

    def _peers(self, codes: NDArray[np.intp]) -> NDArray[np.intp]:
        """For each row, how many rows share its code and label."""
        keys = 2 * codes + self.machine
        peers: NDArray[np.intp] = np.bincount(keys)[keys]
        return peers


def _overlaps(rows: Sequence[Row]) -> NDArray[np.float64]:
    """For each machine row, the share of its word pairs that its group's human row has too."""

    def word_pairs(text: str) -> set[tuple[str, str]]:
        return set(pairwise(re.findall(r"\w+", text.lower())))

    originals = {row.group: row.text for row in rows if row.group and not row.machine}
    shares = np.zeros(len(rows))
    for index, row in enumerate(rows):
        if row.machine and row.group in originals and (pairs := word_pairs(row.text)):
            shares[index] = len(pairs & word_pairs(originals[row.group])) / len(pairs)
    return shares


def _codes(keys: Iterable[Hashable]) -> NDArray[np.intp]:
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(key, len(seen)) for key in keys])


def _draw(rows: NDArray[np.intp], weights: NDArray[np.float64], rng: Random) -> int:
    cumulative = weights[rows].cumsum()
    return int(rows[cumulative.searchsorted(rng.random() * cumulative[-1])])
