"""Slips of the pen, which training gives to both classes alike so that neither a typo nor clean prose is evidence."""

import string
from collections.abc import Callable, Sequence
from random import Random

type Slip = Callable[[str, Random], list[str]]


def typo(word: str, rng: Random) -> list[str]:
    """Swap, drop, double, replace or insert one letter."""
    if len(word) < 3:
        return [word]
    at = rng.randrange(len(word) - 1)
    a, b, letter = word[at], word[at + 1], rng.choice(string.ascii_lowercase)
    return [word[:at] + rng.choice([b + a, a, a + b + b, a + letter, a + letter + b]) + word[at + 2 :]]


def recase(word: str, rng: Random) -> list[str]:
    return [word[0].swapcase() + word[1:]]


def drop(word: str, rng: Random) -> list[str]:
    return []


def repeat(word: str, rng: Random) -> list[str]:
    return [word, word]


def perturb(words: Sequence[str], slips: Sequence[Slip], rate: float, rng: Random) -> list[str]:
    """Apply one of `slips` to a share `rate` of the words."""
    return [new for word in words for new in (rng.choice(slips)(word, rng) if rng.random() < rate else [word])]


def add_noise(words: Sequence[str], rng: Random) -> list[str]:
    """Apply one randomly chosen kind of noise, at a random strength."""
    rate, kind = rng.uniform(0.01, 0.1), rng.random()
    if kind < 0.5:
        return perturb(words, [typo], rate, rng)
    if kind < 0.6:
        return [word.lower() for word in words]
    noisy = perturb(words, [typo, recase, drop, repeat], rate, rng) or list(words)
    for at in range(len(noisy) - 1):
        if rng.random() < rate / 4:
            noisy[at], noisy[at + 1] = noisy[at + 1], noisy[at]
    return noisy
