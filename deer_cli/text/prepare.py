"""Everything that happens to a text before the encoder."""

from typing import NamedTuple

from deer_cli.text.prose import Prose, extract_prose
from deer_cli.text.windows import Ids, Windower


class Prepared(NamedTuple):
    prose: Prose
    sentence_tokens: Ids
    windows: list[Ids]


def prepare(windower: Windower, text: str) -> Prepared:
    prose = extract_prose(text)
    ids, counts = windower.tokenize([sentence.text for sentence in prose.sentences])
    return Prepared(prose, counts, windower.windows(ids) if prose.words else [])
