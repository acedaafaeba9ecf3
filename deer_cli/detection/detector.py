"""The detector that the command line, `deer eval` and Python callers all use."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import batched
from typing import NamedTuple

from deer_cli.detection.passages import find_passages, peak, weigh_parts
from deer_cli.detection.result import ModelInfo, Result, Span, Verdict
from deer_cli.detection.scan import Scan, scan
from deer_cli.detection.thresholds import MAX_RATE, MIN_WORDS, fit_thresholds, lowest_rate
from deer_cli.engines.base import Engine
from deer_cli.engines.compiled import CompiledHead, Routed
from deer_cli.engines.select import open_engine
from deer_cli.inputs.documents import Document
from deer_cli.inputs.limits import MAX_TEXT_BYTES
from deer_cli.progress import log
from deer_cli.store.folder import CALIBRATION, Model
from deer_cli.store.resolve import resolve_model

_MOSTLY_MACHINE = 0.6  # share of the words from which an accused document is `machine`, not `mixed`
_CLOSE_CALL = 0.04  # distance from a threshold, in standard deviations of the calibration logits
_CLOSE_CALL_WORDS = 5000  # a longer text would take too long to read again


class _Passage(NamedTuple):
    span: Span
    words: int


class Detector:
    """Judges texts with one model at one false-positive rate. Threads may share it."""

    def __init__(
        self, model: Model, *, device: str | None = None, fpr: float | None = None, exact: bool = False
    ) -> None:
        calibration = model.arrays(CALIBRATION)
        self.model = model
        self.info = ModelInfo(model.config.name, model.hash)
        self.thresholds = fit_thresholds(calibration, fpr)
        self._slope, self._intercept = calibration["platt"].tolist()
        self._margin = _CLOSE_CALL * float(calibration["logit"].std())
        self.engine = open_engine(model, device, exact=exact)
        self._head = CompiledHead(model)
        if model.config.head.router_width is None:
            log.warning(
                "%s has no router yet, so all domains are weighed alike. `deer route-train --model %s` gives it one.",
                *(self.info.name, model.path),
            )
        if not self.thresholds.supported:
            log.warning("No text will be accused: %s", self._why_unsupported())

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] | None = None,
        *,
        device: str | None = None,
        fpr: float | None = None,
        exact: bool = False,
    ) -> Detector:
        """Open a model by name, folder or URL; by default `DEER_MODEL`, else the shipped one.

        `fpr` is the share of human documents that may be accused, 0.005 by default. `exact` computes in float32,
        which is several times slower. A model, device or rate that cannot be used raises `DeerError`.
        """
        return cls(resolve_model(model), device=device, fpr=fpr, exact=exact)

    def detect(self, text: str, id: str = "-") -> Result:
        return next(self.detect_many([Document(id, text)]))

    def detect_many(self, texts: Iterable[str | Document]) -> Iterator[Result]:
        """Yield one result for each text, lazily and in order. A bare text's id is its position, from 0."""
        if isinstance(texts, str):
            raise TypeError("detect_many takes several texts; pass one text to detect.")
        documents = (item if isinstance(item, Document) else Document(str(at), item) for at, item in enumerate(texts))
        return (result for _, result in self.detect_documents(documents))

    def detect_documents(self, documents: Iterable[Document]) -> Iterator[tuple[Document, Result]]:
        """As `detect_many`, with each document beside its result."""
        for document, found, routed in self._read(self.engine, map(_checked, documents)):
            if self.engine.coarse and routed and self._is_close_call(found, routed.logit):
                ((_, found, routed),) = self._read(self._exact_engine, [document])
            yield document, self._judge(document, found, routed)

    def _read(self, engine: Engine, documents: Iterable[Document]) -> Iterator[tuple[Document, Scan, Routed | None]]:
        scans = scan(engine, ((document, "" if document.problem else document.text) for document in documents))
        for batch in batched(scans, engine.head_batch, strict=False):
            routed = iter(self._head([found.state for _, found in batch if found.state is not None]))
            for document, found in batch:
                yield document, found, None if found.state is None else next(routed)

    @cached_property
    def _exact_engine(self) -> Engine:
        return open_engine(self.model, "cpu", exact=True)

    def _is_close_call(self, found: Scan, logit: float) -> bool:
        """Whether int8 rounding could decide an accusation. Such a text is read again in float32."""
        words = found.prose.words
        if not MIN_WORDS <= words <= _CLOSE_CALL_WORDS:
            return False
        whole = logit - self.thresholds.document(words)
        part = weigh_parts(found.token_logits, words, self.thresholds).excess
        return abs(whole) < self._margin or (whole < 0 and abs(part) < self._margin)

    def _judge(self, document: Document, found: Scan, routed: Routed | None) -> Result:
        words = found.prose.words
        result = Result(id=document.id, verdict=Verdict.HUMAN, words=words, model=self.info)
        if document.problem:
            return replace(result, verdict=Verdict.ERROR, reason=document.problem)
        if found.prose.problem:
            return replace(result, verdict=Verdict.UNSUPPORTED_LANGUAGE, reason=found.prose.problem)
        logit = score = 0.0
        if routed:
            logit = routed.logit
            score = _sigmoid(self._slope * logit + self._intercept)
            ranked = sorted(zip(self.model.config.head.domains, routed.weights, strict=True), key=lambda pair: -pair[1])
            result = replace(result, score=score, routing={domain: weight for domain, weight in ranked if weight > 0})
        if not routed or words < MIN_WORDS:
            reason = f"A verdict needs at least {MIN_WORDS} words of prose, and this text has {words}."
            return replace(result, verdict=Verdict.TOO_SHORT, reason=reason)
        if passages := self._accused_passages(found, logit, score):
            return _accuse(result, passages, logit > self.thresholds.document(words))
        if score > 0.5:
            return replace(result, verdict=Verdict.UNCERTAIN, reason=self._why_uncertain(words))
        if self.model.config.encoder.passages and peak(found.token_logits) > self.thresholds.peak_logit:
            reason = "A passage leans machine, but a human text of this length can hold one by chance."
            return replace(result, verdict=Verdict.UNCERTAIN, reason=reason)
        return result

    def _accused_passages(self, found: Scan, logit: float, score: float) -> list[_Passage]:
        words, sentences = found.prose.words, found.prose.sentences
        located = self.model.config.encoder.passages
        if logit > self.thresholds.document(words) and score > 0.5:
            runs = find_passages(found) if located else []
            if not runs:
                return [_Passage(Span(sentences[0].start, sentences[-1].end, score), words)]
        elif located and (evidence := weigh_parts(found.token_logits, words, self.thresholds)).excess > 0:
            runs = find_passages(found, evidence.threshold)
        else:
            return []
        return [
            _Passage(
                Span(sentences[a].start, sentences[b - 1].end, _sigmoid(mean)), sum(s.words for s in sentences[a:b])
            )
            for a, b, mean in runs
        ]

    def _why_uncertain(self, words: int) -> str:
        if not self.thresholds.supported:
            return f"The text leans machine, but {self._why_unsupported()}"
        if words < self.thresholds.shortest:
            return "The text leans machine, but it is much shorter than those that the model was calibrated on."
        return "The text leans machine, but some human writing scores as high."

    def _why_unsupported(self) -> str:
        humans = self.thresholds.humans
        remedy = f"pass --fpr {lowest_rate(humans)} or " if lowest_rate(humans) <= MAX_RATE else ""
        return (
            f"the model's {humans} human calibration texts cannot support a false-positive rate of "
            f"{self.thresholds.rate}; {remedy}run `deer calibrate` on more."
        )


def _accuse(result: Result, passages: list[_Passage], as_a_whole: bool) -> Result:
    share = sum(passage.words for passage in passages) / result.words
    result = replace(result, spans=tuple(passage.span for passage in passages), machine_share=share)
    if share >= (_MOSTLY_MACHINE if as_a_whole else 0.9):
        return replace(result, verdict=Verdict.MACHINE)
    reason = f"Passages that make up {max(share, 0.01):.0%} of the text read as machine-written."
    return replace(result, verdict=Verdict.MIXED, reason=reason)


def _checked(document: Document) -> Document:
    if not isinstance(document.text, str):
        return Document(document.id, "", f"Expected text, not {type(document.text).__name__}; pass a string.")
    if len(document.text) > MAX_TEXT_BYTES:
        return Document(document.id, "", f"The text is over the limit of {MAX_TEXT_BYTES:,} characters; split it.")
    return document


def _sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(min(-logit, 700)))
