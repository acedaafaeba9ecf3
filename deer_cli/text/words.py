"""Shorten a text without changing the part that stays."""

import re
from itertools import islice


def first_words(text: str, count: int) -> str:
    ends = [word.end() for word in islice(re.finditer(r"\S+", text), count)]
    return text[: ends[-1]] if ends else ""
