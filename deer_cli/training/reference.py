"""Encoded rows: what the stages after the first train on, and what a model keeps of its calibration rows.

A model stores those rows' states, not their text. So after its experts or router change it can score them again and
refresh its thresholds without the corpus.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deer_cli.detection.passages import peak
from deer_cli.detection.scan import scan
from deer_cli.engines.base import Engine
from deer_cli.errors import DeerError
from deer_cli.inputs.rows import Row
from deer_cli.progress import log, track
from deer_cli.store.folder import Arrays


@dataclass(frozen=True)
class EncodedRows:
    fingerprint: NDArray[np.int64]
    machine: NDArray[np.bool_]
    domain: NDArray[np.int64]  # a hash of the name: rows only need grouping by it
    words: NDArray[np.int64]
    peak: NDArray[np.float64]
    state: NDArray[np.float32]  # [N, H]

    def __len__(self) -> int:
        return len(self.machine)

    def __add__(self, other: EncodedRows) -> EncodedRows:
        return EncodedRows(*(np.concatenate([a, b]) for a, b in zip(self._columns(), other._columns(), strict=True)))

    def where(self, chosen: NDArray[Any]) -> EncodedRows:
        return EncodedRows(*(column[chosen] for column in self._columns()))

    def without(self, fingerprints: NDArray[np.int64]) -> EncodedRows:
        return self.where(~np.isin(self.fingerprint, fingerprints))

    def distinct(self) -> EncodedRows:
        """A repeated text is no further evidence."""
        return self.where(np.sort(np.unique(self.fingerprint, return_index=True)[1]))

    def to_arrays(self) -> Arrays:
        """States are stored as one byte per channel, spread over that channel's range."""
        low = self.state.min(0)
        step = np.maximum(self.state.max(0) - low, 1e-12) / 255
        state = ((self.state - low) / step).round().astype(np.uint8)
        return {**vars(self), "state": state, "state_low": low, "state_step": step}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> EncodedRows:
        arrays = {**arrays, "state": arrays["state"] * arrays["state_step"] + arrays["state_low"]}
        return cls(*(arrays[field.name] for field in fields(cls)))

    def _columns(self) -> list[NDArray[Any]]:
        return list(vars(self).values())


def domain_code(name: str) -> int:
    return zlib.crc32(name.encode())


def encode_rows(engine: Engine, rows: Sequence[Row], purpose: str) -> EncodedRows:
    """Encode each row once, exactly as detection would."""
    log.info("Encoding %d rows for %s.", len(rows), purpose)
    scans = track(scan(engine, ((row, row.text) for row in rows)), "Encoding", len(rows))
    records = [
        (r.fingerprint, r.machine, domain_code(r.domain), s.prose.words, peak(s.token_logits), s.state)
        for r, s in scans
        if s.state is not None
    ]
    if not records:
        raise DeerError(f"None of the {len(rows)} rows for {purpose} is English prose; deer can judge nothing else.")
    if len(records) < len(rows):
        log.info("Left out %d of them that are not English prose.", len(rows) - len(records))
    return EncodedRows(*map(np.array, zip(*records, strict=True)))
