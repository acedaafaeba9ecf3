import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deer_cli.detection.passages import find_passages, peak, weigh_parts
from deer_cli.detection.scan import Scan
from deer_cli.detection.thresholds import fit_thresholds, lowest_rate
from deer_cli.errors import UsageError
from deer_cli.text.prose import Prose


def humans(count, seed=0):
    """Short texts score more widely, and one rare domain scores higher."""
    rng = np.random.default_rng(seed)
    words = rng.choice([60, 150, 300, 600], count)
    domain = rng.choice(3, count, p=[0.45, 0.45, 0.1])
    logit = rng.normal(-3, np.where(words < 100, 2, 1)) + 2 * (domain == 2)
    peaks = rng.gumbel(np.log(words / 150))
    return {"machine": np.zeros(count, bool), "words": words, "domain": domain, "logit": logit, "peak": peaks}


def test_the_rate_holds_on_new_text_in_every_band_and_domain():
    new = humans(40_000, seed=99)
    rates = []
    for seed in range(40):
        thresholds = fit_thresholds(humans(6000, seed))
        limits = {words: thresholds.document(words) for words in (60, 150, 300, 600)}
        accused = new["logit"] > [limits[words] for words in new["words"]]
        peak_limits = {words: thresholds.passage(words) for words in limits}
        accused |= new["peak"] > [peak_limits[words] for words in new["words"]]
        rates.append([accused[new[by] == value].mean() for by in ("words", "domain") for value in np.unique(new[by])])
    assert 0.002 < np.mean(rates, 0).max() <= 0.005


def test_a_book_is_no_likelier_to_be_accused_of_a_passage():
    books = np.random.default_rng(1).gumbel(np.log(100_000 / 150), size=20_000)
    rates = [(books > fit_thresholds(humans(6000, seed)).passage(100_000)).mean() for seed in range(10)]
    assert np.mean(rates) < 0.004


@pytest.mark.parametrize("alike", [0, 0.5, 1])
def test_the_rate_holds_for_books_whose_pages_are_alike(alike):
    """A share `alike` of the pages peak together, as one writer's do."""
    rng, words, accused = np.random.default_rng(2), 20_000, []
    for seed in range(10):
        thresholds = fit_thresholds(humans(6000, seed), 0.05)
        pages = int(words / thresholds.typical_words)
        for _ in range(200):
            peaks = rng.gumbel(np.log(thresholds.typical_words / 150), size=pages)
            peaks[rng.random(pages) < alike] = peaks[0]
            logits = np.full((pages, 1000), -9, np.float32)
            logits[:, 420:580] = peaks[:, None]
            accused.append(weigh_parts(logits.ravel(), words, thresholds).excess > 0)
    assert 0 < np.mean(accused) <= 0.05


def test_a_chapter_of_a_book_is_accused_where_one_paragraph_is_not():
    thresholds, words = fit_thresholds(humans(6000)), 100_000

    def weigh(machine_words):
        logits = np.full(words, -5, np.float32)
        logits[5000 : 5000 + machine_words] = thresholds.passage(words / 10)
        return weigh_parts(logits, words, thresholds)

    assert weigh(200).excess < 0 < weigh(10_000).excess
    assert thresholds.peak_logit < weigh(10_000).threshold < thresholds.passage(words / 10)


@given(st.integers(200, 3000), st.integers(0, 99), st.floats(0.005, 0.1))
def test_calibration_texts_are_accused_at_most_at_the_rate(count, seed, rate):
    data = humans(count, seed)
    thresholds = fit_thresholds(data, rate)
    accused = [
        logit > thresholds.document(words) or top > thresholds.passage(words)
        for logit, words, top in zip(data["logit"], data["words"], data["peak"], strict=True)
    ]
    assert np.mean(accused) <= rate


@given(st.integers(4, 100_000))
def test_the_lowest_rate_is_rounded_up(count):
    assert 1 / (count + 1) <= lowest_rate(count) * (1 + 1e-6) < 1.11 / (count + 1)


def test_too_few_texts_refuse_a_rate_and_by_default_accuse_nobody():
    with pytest.raises(UsageError, match=r"no rate under 0\.02"):
        fit_thresholds(humans(50), 0.005)
    assert fit_thresholds(humans(198)).document(300) == math.inf
    assert fit_thresholds(humans(199)).document(300) < math.inf
    assert fit_thresholds(humans(50), 0.02).document(300) < math.inf


def test_essays_say_nothing_about_a_short_note():
    thresholds = fit_thresholds({**humans(400), "words": np.full(400, 800)})
    assert thresholds.document(60) == math.inf
    assert thresholds.document(700) < math.inf


@pytest.mark.parametrize("rate", [0, -0.1, 1, 5, math.nan])
def test_a_senseless_rate_is_refused(rate):
    with pytest.raises(UsageError):
        fit_thresholds(humans(1000), rate)


def test_a_passage_is_found_whole_and_a_stray_sentence_is_not():
    sentences = np.array([-4.0] * 10 + [5, 5, 5, 5, 5, -1, 5, 5, 5, 5, 5] + [-4] * 10 + [6, 6, 6] + [-4] * 10)
    logits = np.repeat(sentences, 25).astype(np.float32)
    found = Scan(Prose([], 0), None, logits, np.full(len(sentences), 25))
    assert peak(logits) > 3
    assert [(first, last) for first, last, _ in find_passages(found, 3.0)] == [(10, 21)]
