"""What a detector says about one document."""

from dataclasses import dataclass, field
from enum import StrEnum


class Verdict(StrEnum):
    HUMAN = "human"
    MACHINE = "machine"
    MIXED = "mixed"
    UNCERTAIN = "uncertain"
    TOO_SHORT = "too_short"
    UNSUPPORTED_LANGUAGE = "unsupported_language"
    ERROR = "error"

    @property
    def accuses(self) -> bool:
        return self in (Verdict.MACHINE, Verdict.MIXED)


@dataclass(frozen=True)
class Span:
    """A passage judged machine-written: `text[start:end]` of the text as it was read."""

    start: int
    end: int
    score: float


@dataclass(frozen=True)
class ModelInfo:
    name: str
    hash: str


@dataclass(frozen=True, kw_only=True)
class Result:
    id: str
    verdict: Verdict
    score: float | None = None  # the probability of machine authorship, were both classes equally common
    words: int = 0
    spans: tuple[Span, ...] = ()
    routing: dict[str, float] = field(default_factory=dict)  # domain -> weight, heaviest first
    model: ModelInfo
    reason: str | None = None
    machine_share: float | None = None  # of the judged words, for an accusing verdict
