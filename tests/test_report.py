"""The HTML report, in a real browser."""

import pytest

from tests import toys
from tests.browser import MARKUP, browse
from tests.conftest import deer, refusal

HUMAN, MACHINE = toys.text("human", words=900), toys.text("machine", words=200)


@pytest.fixture(scope="module")
def report(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = [
        {"id": "essay 10", "text": toys.text("human", seed=9000)},
        {"id": MARKUP, "text": f"{MARKUP} é \x1b"},
        {"id": "essay 9", "text": f"{HUMAN}\n\n{MACHINE}"},
        {"id": "essay 11", "text": toys.text("machine", seed=9000)},
        {"id": "essay 12", "text": ""},
    ]
    table = toys.write_jsonl(folder / "rows.jsonl", rows)
    deer("detect", table, "--model", model, "--fpr", 0.05, "-o", folder / "report.html", status=1)
    return folder / "report.html"


@pytest.fixture(scope="module")
def page(report):
    with browse(report) as page:
        yield page


def column(page, number):
    return page.locator(f"tbody td:nth-child({number})").all_text_contents()


def test_the_overview_sorts(page):
    page.get_by_role("button", name="Verdict").click()
    assert column(page, 3) == ["machine", "mixed", "human", "too short", "error"]
    page.get_by_role("button", name="Document").click()
    assert column(page, 2)[1:] == ["essay 9", "essay 10", "essay 11", "essay 12"]
    page.get_by_role("button", name="Document").click()
    assert column(page, 2)[0] == "essay 12"


def test_passages_are_marked_in_print_without_colour(page):
    page.emulate_media(media="print")
    mark = page.locator("#d3 mark")
    assert mark.text_content().endswith(MACHINE[-800:])
    assert mark.evaluate("mark => getComputedStyle(mark).textDecorationLine") == "underline"
    assert page.locator("#d3 .text").text_content() == f"{HUMAN}\n\n{MACHINE}"
    assert page.locator("#d1 mark").count() == 0
    assert "up to 0.15 false accusations" in page.locator(".summary").text_content()


def test_a_users_markup_stays_text(page):
    assert page.title() == "Authorship report"
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    assert page.locator("#d2 .text").text_content() == f"{MARKUP} é \\x1b"
    assert MARKUP in page.locator("#d2 h3").text_content()


def test_no_other_format_is_saved_as_a_page(essay, tmp_path):
    assert "not HTML" in refusal("detect", essay, "--format", "text", "-o", tmp_path / "a.html", status=2)
