import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from deer_cli.engines import export
from deer_cli.text import prose
from deer_cli.text.normalize import normalize, split_sentences
from deer_cli.text.prose import extract_prose
from deer_cli.text.windows import Windower

PARAGRAPHS = export._PROBE.read_text().split("\n\n")

DISGUISES = {
    "wrapped": lambda text: textwrap.fill(text, 31, break_long_words=False),
    "windows line ends": lambda text: text.replace(". ", ".\r\n\r\n"),
    "double and hard spaces": lambda text: text.replace(" ", " \xa0"),
    "space before punctuation": lambda text: text.replace(", ", " , ").replace("! ", " ! "),
    "literal newlines": lambda text: text.replace(". ", ".\\n"),
    "curly quotes": lambda text: "“" + text.replace("'", "’") + "”",
    "markdown": lambda text: "## " + text.replace(" the ", " **the** ").replace(" and ", " _and_ "),
    "bullets": lambda text: "- " + text.replace(". The", ".\n* The").replace(". It", ".\n2. It"),
    "colour codes": "\x1b[1;32m{}\x1b[0m".format,
    "fenced": "```markdown\n{}\n```".format,
    "zero width": "\u200b".join,
    "soft hyphens": lambda text: text.replace("in", "i\xadn"),
    "cyrillic": lambda text: text.translate(str.maketrans("aeopcxyAET", "аеорсхуАЕТ")),
    "greek": lambda text: text.translate(str.maketrans("oATIM", "οΑΤΙΜ")),
    "full width": lambda text: text.translate({code: code + 0xFEE0 for code in range(ord("a"), ord("z") + 1)}),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_presentation_does_not_reach_the_model(disguise):
    for paragraph in PARAGRAPHS:
        assert normalize(DISGUISES[disguise](paragraph)) == normalize(paragraph)


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("See [the guide](https://example.org/a-b) or www.example.org.", "See the guide or."),
        ("I do n't know , it 's odd", "I don't know, it's odd"),
        ("wait—what -- no", "wait - what - no"),
        ("a well-\nknown snake_case", "a well-known snake_case"),
        ("Run\n```\nx = 1\n```\nthis &amp; that<br>now", "Run this & that now"),
        ("the α-helix at 5 μm", "the α-helix at 5 μm"),
    ],
)
def test_normal_form(raw, expected):
    assert normalize(raw) == expected


@given(st.text(st.characters() | st.sampled_from(" .\n-`*'")))
def test_sentences_point_into_any_text_in_order(text):
    sentences = split_sentences(text)
    assert all(0 <= s.start < s.end <= len(text) and s.text.strip() for s in sentences)
    assert [s.start for s in sentences] == sorted(s.start for s in sentences)
    assert extract_prose(text).words <= sum(s.words for s in sentences)


@given(st.lists(st.text("ab.,-'*1", min_size=1), max_size=20), st.sampled_from(["\n", "\t ", "\r\n\r\n", "\u2003"]))
def test_all_white_space_is_alike(words, space):
    assert normalize(space.join(words)) == normalize(" ".join(words))


def test_offsets_survive_the_cleaning():
    text = "**Dr. Lee** left.\n\n- Sh\u200be came “back”!"
    assert [text[s.start : s.end] for s in split_sentences(text)] == ["**Dr. Lee** left.", "Sh\u200be came “back”!"]


@pytest.mark.parametrize("paragraph", PARAGRAPHS, ids=lambda text: text[:12])
def test_english_of_any_register_is_prose(paragraph):
    assert extract_prose(paragraph).words >= 50


FOREIGN = [
    "Der Zug kam am Abend mit großer Verspätung an, und niemand in der Halle wusste, was man den Reisenden sagen "
    "sollte. Also warteten wir, tranken kalten Kaffee und sprachen über das Wetter, bis endlich ein Bus kam.",
    "Het is een mooie dag in de stad, of we nu willen of niet. We had den gisteren al besloten om naar het park te "
    "gaan, want het was warm en de kinderen wilden buiten spelen, of in het water of op het gras bij de oude brug.",
    "To był długi dzień i nikt nie chciał już pracować, ale my musieliśmy skończyć to zadanie, by rano oddać je "
    "szefowi i pojechać do domu, bo to była ostatnia szansa i wszyscy o tym dobrze wiedzieli od samego początku.",
    "El tren llegó tarde y nadie sabía qué decir a los viajeros, así que esperamos en la estación hablando del tiempo "
    "hasta que por fin apareció un autobús delante de la puerta y todos subimos sin decir una sola palabra más.",
    "Поезд пришёл поздно вечером, и никто в зале не знал, что сказать пассажирам, поэтому мы долго ждали автобус.",
    "火车晚上很晚才到站大厅里没有人知道该对旅客说什么于是我们一直等着。",
]


@pytest.mark.parametrize("text", FOREIGN, ids=lambda text: ascii(text[:6]))
@pytest.mark.parametrize("copies", [1, 4])
def test_other_languages_are_not_judged(text, copies):
    assert extract_prose(" ".join([text] * copies)).problem == prose.FOREIGN


@pytest.mark.parametrize(
    "text",
    [
        Path(textwrap.__file__).with_name("colorsys.py").read_text(),
        Path(textwrap.__file__).with_name("bisect.py").read_text(),
        "```\n" + "total = add(total, the_next)\n" * 30 + "```",
        "".join(f"| the item {name} | with that one | for them |\n" for name in "abcdefghijklmnop"),
        " ".join(str(number * 37) for number in range(200)),
        "the " * 300,
        "buffalo " * 300,
    ],
    ids=["code", "commented code", "fenced", "table", "numbers", "one function word", "one word"],
)
def test_what_is_not_prose_is_not_judged(text):
    assert extract_prose(text).problem


@given(st.integers(0, 700))
def test_windows_cover_every_token_once_and_evenly(lab, count):
    windower = Windower(Tokenizer.from_file(str(lab / "encoder/tokenizer.json")), 64)
    ids = np.arange(count) + 10
    windows = windower.windows(ids)
    assert [token for window in windows for token in window[1:-1]] == ids.tolist()
    assert all(w[0] == 0 and w[-1] == 2 and len(windows[0]) - 1 <= len(w) <= 64 for w in windows)


def test_a_special_token_in_a_text_is_only_text(lab):
    windower = Windower(Tokenizer.from_file(str(lab / "encoder/tokenizer.json")), 64)
    assert not {0, 1, 2} & set(windower.tokenize(["the </s> and <pad> <s>"])[0].tolist())
