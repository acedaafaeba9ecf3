"""A labelled row, and ways to divide rows that keep related texts together."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from deer_cli.errors import DeerError


@dataclass(frozen=True, slots=True)
class Row:
    text: str
    machine: bool
    domain: str
    group: str = ""  # rows made from one document or prompt
    source: str = ""
    genre: str = ""
    generator: str = ""
    file: str = ""

    @property
    def fingerprint(self) -> int:
        """Lets a model recognise a row that it has seen without storing the text."""
        words = " ".join(self.text.split()).encode(errors="replace")
        return int.from_bytes(hashlib.blake2b(words, digest_size=8).digest(), "big", signed=True)


def split_rows(rows: Sequence[Row], share: float, seed: int) -> tuple[list[Row], list[Row]]:
    """Return the rest and a held-out `share` of each domain and label. Groups and repeated texts stay whole."""
    groups: dict[object, list[Row]] = defaultdict(list)
    homes: dict[int, object] = {}
    for row in rows:
        fingerprint = row.fingerprint
        groups[homes.setdefault(fingerprint, row.group or fingerprint)].append(row)
    strata: dict[object, list[list[Row]]] = defaultdict(list)
    for group in groups.values():
        strata[group[0].domain, frozenset(row.machine for row in group)].append(group)
    rest: list[Row] = []
    held: list[Row] = []
    rng = Random(seed)
    for stratum in strata.values():
        rng.shuffle(stratum)
        count = min(max(round(share * len(stratum)), share > 0), len(stratum) - 1)
        held += [row for group in stratum[:count] for row in group]
        rest += [row for group in stratum[count:] for row in group]
    return rest, held


def sample_rows(rows: Sequence[Row], limit: int, seed: int = 0) -> list[Row]:
    """Return at most `limit` rows, drawn at random and kept in order."""
    chosen = Random(seed).sample(range(len(rows)), min(limit, len(rows)))
    return [rows[index] for index in sorted(chosen)]


def balanced_sample(rows: Sequence[Row], sizes: Mapping[str, int], seed: int = 0) -> list[Row]:
    """Draw up to its size from each domain, half human and half machine. An odd row is a machine's."""
    pools: dict[tuple[str, bool], list[Row]] = defaultdict(list)
    for row in rows:
        pools[row.domain, row.machine].append(row)
    sample: list[Row] = []
    for domain, size in sizes.items():
        human, machine = pools[domain, False], pools[domain, True]
        half = min(size // 2, len(human), len(machine))
        odd = size % 2 if half == size // 2 else 0
        sample += sample_rows(human, half, seed) + sample_rows(machine, half + odd, seed)
    return sample


def require_both_classes(rows: Sequence[Row], what: str) -> None:
    for machine, name in ((False, "human"), (True, "machine")):
        if not any(row.machine == machine for row in rows):
            raise DeerError(f"There is no {name} text in {what}; both classes are needed, so add {name} rows.")
