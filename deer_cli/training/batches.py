"""Training batches. Each depends on the seed and the step, so a resumed run continues exactly."""

import re
from collections.abc import Sequence
from itertools import accumulate
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deer_cli.inputs.rows import Row
from deer_cli.text.noise import add_noise
from deer_cli.text.normalize import split_sentences
from deer_cli.text.windows import Ids, Windower
from deer_cli.training.recipe import Recipe
from deer_cli.training.sampler import PairSampler

_QUOTED_SPEECH = re.compile(r'["“](\w[^"“”]*[.,?!])["”]')
_MIN_SPEAKERS = 50  # rows of each class; fewer would be learnt by heart


class Example(NamedTuple):
    row: int
    window: Ids
    labels: Ids  # one for each token of the window: 1 machine, 0 human, -1 special


def make_example(windower: Windower, row: int, ids: Ids, labels: Ids) -> Example:
    margins = (len(windower.prefix), len(windower.suffix))
    return Example(row, windower.frame(ids), np.pad(labels, margins, constant_values=-1))


def opening(windower: Windower, rows: Sequence[Row], index: int) -> Example:
    """The row's first window."""
    ids = windower.tokenize([sentence.text for sentence in split_sentences(rows[index].text)])[0][: windower.capacity]
    return make_example(windower, index, ids, np.full_like(ids, rows[index].machine))


class Epochs:
    """The paper's batches: every row once an epoch, in shuffled order."""

    def __init__(self, rows: Sequence[Row], windower: Windower, recipe: Recipe, seed: int) -> None:
        self.rows, self.windower, self.size, self.seed = rows, windower, recipe.batch_size, seed
        self.steps_per_epoch = -(-len(rows) // self.size)
        self.hardness: NDArray[np.float32] = np.zeros(len(rows), dtype=np.float32)

    def batch(self, step: int) -> list[Example]:
        epoch, position = divmod(step, self.steps_per_epoch)
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.rows))
        chosen = order[position * self.size :][: self.size].tolist()
        return [opening(self.windower, self.rows, index) for index in chosen]


class Crops:
    """Matched pairs, cropped to one length so that length and a text's ending say nothing about its class."""

    def __init__(self, rows: Sequence[Row], windower: Windower, recipe: Recipe, seed: int) -> None:
        self.rows, self.windower, self.recipe, self.seed = rows, windower, recipe, seed
        self.sampler = PairSampler(rows, recipe)
        self.hardness = self.sampler.hardness
        lengths = [min(length, windower.capacity) for length in recipe.crop_lengths]
        self.lengths = [length for length in lengths if self.sampler.fills(length)] or [min(lengths)]
        self.speech = [_speech(row.text) if recipe.speech else "" for row in rows]
        self.speech_words = np.array([len(text.split()) for text in self.speech])
        self.steps_per_epoch = int(self.sampler.tokens.sum() // recipe.batch_tokens) + 1

    def batch(self, step: int) -> list[Example]:
        rng = Random(f"{self.seed}:{step}")
        length = rng.choice(self.lengths)
        examples = []
        for pair in self.sampler.pairs(max(1, round(self.recipe.batch_tokens / length / 2)), length, rng):
            texts = [self.rows[row].text for row in pair]
            if rng.random() < self.recipe.speech and (speakers := self._speakers(length, rng)):
                pair, texts = speakers, [self.speech[row] for row in speakers]
            noisy = rng.random() < self.recipe.noise
            crops = [self._crop(text, length, noisy, rng) for text in texts]
            labels = [np.full_like(crop, machine) for machine, crop in enumerate(crops)]
            if rng.random() < self.recipe.splice and length >= np.median(self.lengths):
                cut = int(min(map(len, crops)) * rng.uniform(0.25, 0.75))
                crops, labels = _swap_endings(crops, cut), _swap_endings(labels, cut)
            examples += [make_example(self.windower, *parts) for parts in zip(pair, crops, labels, strict=True)]
        return examples

    def _speakers(self, length: int, rng: Random) -> tuple[int, int] | None:
        """Draw a human and a machine row that each quote enough speech to fill a crop."""
        enough = (self.speech_words >= 0.8 * length) & (self.sampler.prior > 0)
        human, machine = (np.flatnonzero(enough & (self.sampler.machine == label)).tolist() for label in (False, True))
        return (rng.choice(human), rng.choice(machine)) if min(len(human), len(machine)) >= _MIN_SPEAKERS else None

    def _crop(self, text: str, length: int, noisy: bool, rng: Random) -> Ids:
        sentences = [sentence.text.split() for sentence in split_sentences(text)]
        words = [word for sentence in sentences for word in sentence]
        latest = max(0, len(words) - int(length * 0.85))
        # Detection's first window starts at a sentence and its later ones anywhere.
        starts = [start for start in accumulate(map(len, sentences), initial=0) if start <= latest]
        start = rng.choice(starts) if rng.random() < 0.5 else rng.randint(0, latest)
        words = words[start : start + length]
        if noisy:
            words = add_noise(words, rng)
        return self.windower.tokenize([" ".join(words)])[0][:length]


def _speech(text: str) -> str:
    """What a text's characters say, as a transcript."""
    return " ".join(re.sub(r",$", ".", line[0].upper() + line[1:]) for line in _QUOTED_SPEECH.findall(text))


def _swap_endings(pair: list[Ids], cut: int) -> list[Ids]:
    first, second = pair
    return [np.concatenate([first[:cut], second[cut:]]), np.concatenate([second[:cut], first[cut:]])]
