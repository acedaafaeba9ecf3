"""Keep the English prose of a text. The model knows nothing else, so nothing else may be judged."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from deer_cli.text.normalize import Sentence, split_sentences

_BLOCK_WORDS = 100  # long enough for the shares below to be steady

# Common in any English. The second set is common in another language too: Polish has "to", Dutch "of", Danish "for".
_ENGLISH_ONLY = frozenset(
    """the and that with this it you are has not but they from or which were their would there what when who been she
    his him our your its than then them these those into about more some can could should because while where how if
    it's don't i'm out up one other such between through after""".split()  # noqa: SIM905
)
_FUNCTION_WORDS = _ENGLISH_ONLY | {"of", "to", "for", "have", "had", "by", "be", "at", "my", "we", "i", "is", "in", "a"}
_MIN_FUNCTION_SHARE = 0.12
_MIN_ENGLISH_ONLY_SHARE = 0.04
_MIN_DISTINCT_SHARE = 0.2
_MAX_NUMBER_SHARE = 0.3
_MAX_SYMBOLS_PER_WORD = 0.2
_MAX_CODE_PER_WORD = 0.05  # over a whole text: a source file's comments read as prose, block by block

_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)?")
_SYMBOL = re.compile(r"[={}<>|\\^_@#]|\w\(|\);|\w\.\w+\(|[a-z]\.[a-z]{3}")
_CODE = re.compile(r"[A-Za-z]_[A-Za-z]|[a-z]{2}\(|\);|[A-Za-z] = [A-Za-z(]|[{}]|\bself\.\w|#(?:include|define) | //? ")

FOREIGN = "The text does not read as English sentences, and English is all that the model knows."
NOT_PROSE = "The text is mostly code, a table or a list of numbers, and the model judges only prose."
REPETITIVE = "The text repeats a few words over and over, and the model judges only prose."


@dataclass(frozen=True)
class Prose:
    sentences: list[Sentence]
    words: int
    problem: str | None = None  # why the text cannot be judged at all


def extract_prose(text: str) -> Prose:
    """Drop the stretches that are not English prose, and give up on the text if they are most of it."""
    kept: list[Sentence] = []
    dropped = {FOREIGN: 0, NOT_PROSE: 0, REPETITIVE: 0}
    sentences = split_sentences(text)
    code = sum(len(_CODE.findall(sentence.text)) for sentence in sentences)
    if code > max(8, _MAX_CODE_PER_WORD * sum(sentence.words for sentence in sentences)):
        return Prose([], 0, NOT_PROSE)
    for block in _blocks(sentences):
        joined = " ".join(sentence.text for sentence in block)
        if problem := _problem(joined):
            dropped[problem] += len(joined)
        else:
            kept += block
    if sum(dropped.values()) > sum(len(sentence.text) for sentence in kept):
        return Prose([], 0, max(dropped, key=dropped.__getitem__))
    if not kept and "```" in text:
        return Prose([], 0, NOT_PROSE)
    return Prose(kept, sum(sentence.words for sentence in kept))


def _blocks(sentences: list[Sentence]) -> Iterator[list[Sentence]]:
    left = sum(sentence.words for sentence in sentences)
    start = words = 0
    for end, sentence in enumerate(sentences, 1):
        words += sentence.words
        left -= sentence.words
        if (words >= _BLOCK_WORDS and left >= _BLOCK_WORDS / 2) or end == len(sentences):
            yield sentences[start:end]
            start, words = end, 0


def _problem(block: str) -> str | None:
    words = _WORD.findall(block.lower())
    letters = "".join(words)
    if len(letters.encode("ascii", "ignore")) < 0.7 * len(letters):
        return FOREIGN
    if len(words) < 20:  # too few to tell, and too few to be accused
        return None
    numbers = sum(word[0].isdigit() for word in words)
    if numbers > _MAX_NUMBER_SHARE * len(words) or len(_SYMBOL.findall(block)) > _MAX_SYMBOLS_PER_WORD * len(words):
        return NOT_PROSE
    if len(set(words)) < _MIN_DISTINCT_SHARE * min(len(words), _BLOCK_WORDS):
        return REPETITIVE
    function_share = sum(word in _FUNCTION_WORDS for word in words) / len(words)
    english_share = sum(word in _ENGLISH_ONLY for word in words) / len(words)
    if function_share < _MIN_FUNCTION_SHARE or english_share < _MIN_ENGLISH_ONLY_SHARE:
        return FOREIGN
    return None
