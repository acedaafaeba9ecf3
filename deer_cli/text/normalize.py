"""Reduce a text to its wording, so that presentation cannot decide a verdict.

All white space counts alike, which makes the result independent of wrapping. Quotation marks, Markdown marks, list
markers, links and invisible characters are dropped, and look-alike letters become Latin. Every sentence keeps its
offsets in the original text.

Stored models were trained and calibrated on this output: changing it needs a new model format version.
"""

import html
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

MAX_SENTENCE_PIECES = 60  # text without full stops is still cut into units that fit a window
MAX_WORD_CHARS = 60  # longer runs are hashes, base64 and the like
_MAX_CHUNK_CHARS = 2000

_CYRILLIC = str.maketrans("аеорсухіјѕԁһԛԝӏАВЕКМНОРСТУХІЈЅԚԜҮӀ", "aeopcyxijsdhqwlABEKMHOPCTYXIJSQWYI")
_GREEK_AND_OTHER = str.maketrans("ΑΒΕΖΗΙΚΜΝΟΡΤΥΧοϲϳϹօոսհɑɡı", "ABEZHIKMNOPTYXocjConuhagi")
_GREEK_INSIDE_WORDS = str.maketrans("αειρυνκχτ", "aeipuvkxt")  # alone, these are a scientist's symbols
_PUNCTUATION = {
    **dict.fromkeys(map(ord, "‘’‚‛′´`ʼ\x91\x92"), "'"),
    **dict.fromkeys(map(ord, "“”„‟″«»‹›\x93\x94"), '"'),
    **dict.fromkeys(map(ord, "‐‑‒–−\x96"), "-"),
    **dict.fromkeys(map(ord, "—―•◦▪▫‣●○■·\uf0b7\x95\x97"), " - "),
}
_UNPRINTED = ("Cc", "Cf", "Cs", "Co")  # Unicode categories: control, format, surrogate, private
_INVISIBLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180d\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)

_CHUNK = re.compile(r"\S+(?:(?<=\w-)\s+\S+)*")  # a line may have been wrapped after a hyphen
_FENCE = re.compile(r"```+\w*(.*?)```+", re.DOTALL)
_CODE_SIGN = re.compile(r"[=(){}<>_/$|]")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_BREAK = re.compile(r"\\[nrt]|</?(?:br|p|b|i|u|em|strong|li|ul|ol|h[1-6])/?>|<br$|^/>")
_LINK = re.compile(r"\]\([^)]*\)?|<?(?:https?://|www\.)\S*[^\s.,;:!?)]")
_MARKS = re.compile(r'[*"\[\]]|~~|^#+$|^>+$|^\+$|={3,}|\\(?=\W)|(?<![^\W_])_+|_+(?![^\W_])')
_DASH = re.compile(r"-{2,}|(?<=[a-zA-Z])–(?=[a-zA-Z])")
_CLITIC = re.compile(r"(?:n't|'(?:s|re|ve|ll|d|m|t))\W*", re.IGNORECASE)
_QUOTE = re.compile(r"(?<![\w)])'+|'+(?!\w)")
_MISSING_SPACE = re.compile(r"(?<=[a-z]{2}[.!?])(?=[A-Z][a-z])|(?<=[a-z][,;])(?=[A-Za-z])|(?<=\.\.\.)(?=\w)")
_CLOSING = re.compile(r"[.,;:!?)%]+")
_LIST_MARKER = re.compile(r"-|\d{1,2}[.)]")
_ABBREVIATION = re.compile(r"\(?(?:(?:[A-Za-z]\.)+|(?:Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|vs|al|Fig|No|Inc|cf)\.)")


class Sentence(NamedTuple):
    text: str
    start: int
    end: int
    words: int


class _Piece(NamedTuple):
    text: str
    is_word: bool
    joins_previous: bool
    joins_next: bool
    ends_sentence: bool
    is_list_marker: bool


def split_sentences(text: str) -> list[Sentence]:
    """Return the normalised sentences of `text`, each with its character offsets into `text`."""
    sentences: list[Sentence] = []
    parts: list[str] = []
    start = end = words = 0
    last: _Piece | None = None
    for match in _chunks(text):
        for piece in _pieces(match.group()[:_MAX_CHUNK_CHARS]):
            if last and (piece.joins_previous or (last.joins_next and piece.is_word)):
                parts[-1] += piece.text
                words += piece.is_word and not last.is_word
            elif piece.is_list_marker and (not last or last.ends_sentence or last.text.endswith((":", "-"))):
                continue
            else:
                if last and (last.ends_sentence or len(parts) >= MAX_SENTENCE_PIECES):
                    sentences.append(Sentence(" ".join(parts), start, end, words))
                    parts, words = [], 0
                if not parts:
                    start = match.start()
                parts.append(piece.text)
                words += piece.is_word
            last, end = piece, match.end()
    if parts:
        sentences.append(Sentence(" ".join(parts), start, end, words))
    return sentences


def normalize(text: str) -> str:
    return " ".join(sentence.text for sentence in split_sentences(text))


def _chunks(text: str) -> Iterator[re.Match[str]]:
    """Yield the runs of non-space characters outside fenced code."""
    position = 0
    for fence in _FENCE.finditer(text):
        yield from _CHUNK.finditer(text, position, fence.start())
        words = len(fence[1].split())
        if words >= 30 and len(_CODE_SIGN.findall(fence[1])) < words / 10:  # chat models fence their prose too
            yield from _CHUNK.finditer(text, *fence.span(1))
        position = fence.end()
    yield from _CHUNK.finditer(text, position)


@lru_cache(maxsize=1 << 16)
def _pieces(chunk: str) -> tuple[_Piece, ...]:
    if not (chunk.isascii() and chunk.isalnum()):
        chunk = _clean(chunk)
    return tuple(
        _Piece(
            text=text,
            is_word=any(map(str.isalnum, text)),
            joins_previous=bool(_CLOSING.fullmatch(text) or _CLITIC.fullmatch(text)),
            joins_next=text in ("(", "$") or (text[-1] == "-" and len(text) > 1),
            ends_sentence=text.rstrip(")").endswith((".", "!", "?")) and not _ABBREVIATION.fullmatch(text),
            is_list_marker=bool(_LIST_MARKER.fullmatch(text)),
        )
        for text in (word[:MAX_WORD_CHARS] for word in chunk.split())
    )


def _clean(chunk: str) -> str:
    chunk = _latinize(html.unescape(_COLOUR_CODE.sub("", "".join(chunk.split()))))
    chunk = _MARKS.sub("", _LINK.sub("", _BREAK.sub(" ", chunk)))
    if not _CLITIC.fullmatch(chunk):
        chunk = _QUOTE.sub("", chunk)
    return _MISSING_SPACE.sub(" ", chunk)


def _latinize(chunk: str) -> str:
    """Drop what is invisible, then fold typographic and look-alike characters."""
    visible = (
        c for c in _INVISIBLE.sub("", chunk) if ord(c) in _PUNCTUATION or unicodedata.category(c) not in _UNPRINTED
    )
    chunk = "".join(c for c in visible if not "\u2500" <= c <= "\u259f")  # box drawing
    chunk = chunk.translate(_CYRILLIC).translate(_GREEK_AND_OTHER)
    chunk = unicodedata.normalize("NFKC", _DASH.sub(" - ", chunk).translate(_PUNCTUATION))
    if sum(c.isascii() and c.isalpha() for c in chunk) >= 2 and "-" not in chunk:
        chunk = chunk.translate(_GREEK_INSIDE_WORDS)
    return chunk
