"""Turn a model's logits on known-human text into thresholds for a false-positive rate.

`docs/detecting.md` explains the method.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from deer_cli.errors import UsageError
from deer_cli.store.folder import Arrays

DEFAULT_RATE = 0.005
MAX_RATE = 0.2
MIN_WORDS = 50

_BAND_STARTS = (100, 200, 400)  # words
_CONFIDENCE = 0.8  # that the true rate over all texts is within its bound
_PASSAGE_SHARE = 0.2  # of the rate, for a text of typical length; the rest goes to whole documents
_LONG_PASSAGE_SHARE = 0.8  # a long text's mean is steady, and its chances to peak are many
_TAIL = 0.03  # share of the peaks from which their tail's slope is read

type Floats = NDArray[np.floating]


def lowest_rate(humans: int) -> float:
    """A new human text beats the highest of n others with probability 1 / (n + 1). Rounded up to two digits."""
    unit = 10 ** (math.floor(math.log10(1 / (humans + 1))) - 1)
    return float(f"{math.ceil(round(1 / (humans + 1) / unit, 6)) * unit:.2g}")


def human_rows(calibration: Arrays) -> NDArray[np.bool_]:
    usable: NDArray[np.bool_] = ~calibration["machine"] & (calibration["words"] >= MIN_WORDS)
    return usable


@dataclass(frozen=True)
class Thresholds:
    rate: float
    humans: int  # how many known-human texts they rest on
    shortest: int  # words; the calibration says nothing about shorter texts
    band_starts: tuple[int, ...]
    band_logits: tuple[float, ...]
    peak_logit: float  # for a document of up to `typical_words`
    peak_slope: float
    typical_words: float

    @property
    def supported(self) -> bool:
        return self.rate >= lowest_rate(self.humans)

    def document(self, words: int) -> float:
        """The logit above which a whole document is accused."""
        if not self.supported or words < self.shortest:
            return math.inf
        return self.band_logits[bisect_right(self.band_starts, words)]

    def passage(self, words: float) -> float:
        """The peak above which part of one is. It rises with length, since a book has more chances to peak."""
        chances = words / self.typical_words * _PASSAGE_SHARE / _LONG_PASSAGE_SHARE
        return self.peak_logit + self.peak_slope * math.log(max(1.0, chances))


def fit_thresholds(calibration: Arrays, rate: float | None = None) -> Thresholds:
    """A rate that the calibration cannot support is refused if asked for. As the default, it accuses nobody."""
    humans = human_rows(calibration)
    logits, words, domains, peaks = (calibration[name][humans] for name in ("logit", "words", "domain", "peak"))
    if rate is not None and not 0 < rate <= MAX_RATE:
        raise UsageError(f"The false-positive rate must be above 0 and at most {MAX_RATE}; write 1% as 0.01.")
    if rate is not None and rate < lowest_rate(len(logits)):
        raise UsageError(
            f"The model is calibrated on {len(logits)} human texts, which support no rate under "
            f"{lowest_rate(len(logits))}; ask for that or more, or run `deer calibrate` on more texts."
        )
    rate = rate or DEFAULT_RATE
    if not len(logits):
        return Thresholds(rate, 0, MIN_WORDS, (), (math.inf,), math.inf, 0.0, 1.0)

    shortest = max(MIN_WORDS, int(np.sort(words)[len(words) // 20]) // 2)
    passages = Thresholds(rate, len(logits), shortest, (), (), *_peak_bound(peaks, words, rate * _PASSAGE_SHARE))
    # A text that is accused of a passage uses up its band's and its domain's allowance like any other.
    logits = np.where(peaks > [passages.passage(count) for count in words.tolist()], logits.max(), logits)

    starts = _band_starts(words, enough=1 / rate)
    bands = np.searchsorted(starts, words, "right")
    by_band = np.array([_highest_allowed(logits[bands == band], rate) for band in range(len(starts) + 1)])
    by_band = by_band.clip(min=_upper_bound(logits, rate))  # one band's few texts may happen to lack hard ones
    # A text's domain is unknown when it is judged, so every band is raised until the worst domain holds too.
    margins = logits - by_band[bands]
    lift = max(0.0, *(_highest_allowed(margins[domains == domain], rate) for domain in set(domains.tolist())))
    return replace(passages, band_starts=starts, band_logits=tuple((by_band + lift).tolist()))


def _band_starts(words: NDArray[np.integer], enough: float) -> tuple[int, ...]:
    """Keep the cuts that leave enough texts on both sides."""
    starts = [0]
    for start in _BAND_STARTS:
        if min(((words >= starts[-1]) & (words < start)).sum(), (words >= start).sum()) >= enough:
            starts.append(start)
    return tuple(starts[1:])


def _highest_allowed(values: Floats, rate: float) -> float:
    """The lowest of `values` that new ones exceed at most at `rate` on average; else the highest."""
    return float(np.sort(values)[-max(1, int(rate * (len(values) + 1)))])


def _upper_bound(values: Floats, rate: float) -> float:
    """The lowest of `values` that new ones exceed at most at `rate`, with `_CONFIDENCE`; else the highest."""
    count = len(values)
    above = np.arange(int(rate * count) + 1)
    log_ratios = np.log((count - above[:-1]) / (above[:-1] + 1) * rate / (1 - rate))
    binomial = np.exp(count * math.log1p(-rate) + np.concatenate([[0], np.cumsum(log_ratios)]))
    allowed = max(0, int((binomial.cumsum() <= 1 - _CONFIDENCE).sum()) - 1)
    return float(np.sort(values)[-1 - allowed])


def _peak_bound(peaks: Floats, words: NDArray[np.integer], rate: float) -> tuple[float, float, float]:
    """If the peaks' tail falls as exp(-x / slope), k times the text raises their quantiles by slope * ln k."""
    known = ~np.isnan(peaks)
    peaks, words = peaks[known], words[known]
    if len(peaks) + 1 < 1 / rate:
        return math.inf, 0.0, 1.0
    tail = np.sort(peaks)[-max(2, int(_TAIL * len(peaks))) :]
    return max(0.0, _upper_bound(peaks, rate)), float((tail[1:] - tail[0]).mean()), float(words.mean())
