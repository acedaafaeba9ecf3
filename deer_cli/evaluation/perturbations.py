"""Changes that a detector should see through: the paper's table 3, slips of the pen, and disguises."""

from enum import StrEnum
from random import Random

from deer_cli.text import noise

_LOOK_ALIKES = str.maketrans("aceopxyABCEHKMOPTX", "асеорхуАВСЕНКМОРТХ")


class Perturbation(StrEnum):
    repeat = "repeat"
    delete = "delete"
    substitute = "replace"
    typos = "typos"
    case = "case"
    look_alikes = "look-alikes"
    zero_width = "zero-width"
    reflow = "reflow"

    def apply(self, text: str, rate: float, seed: int) -> str:
        """Change a share `rate` of the words. The result depends on the text and the seed alone."""
        words = text.split()
        slips: dict[Perturbation, noise.Slip] = {
            Perturbation.repeat: noise.repeat,
            Perturbation.delete: noise.drop,
            Perturbation.substitute: lambda word, rng: [rng.choice(words)],
            Perturbation.typos: noise.typo,
            Perturbation.case: noise.recase,
            Perturbation.look_alikes: lambda word, rng: [word.translate(_LOOK_ALIKES)],
            Perturbation.zero_width: lambda word, rng: ["\u200b".join(word)],
            Perturbation.reflow: lambda word, rng: [f"{word}\n"],
        }
        return " ".join(noise.perturb(words, [slips[self]], rate, Random(f"{seed} {text!a}")))
