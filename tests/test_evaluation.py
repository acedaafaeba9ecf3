"""`deer eval`'s breakdowns, perturbations and report."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deer_cli.evaluation.perturbations import Perturbation
from deer_cli.text.normalize import normalize
from tests import toys
from tests.browser import MARKUP, browse
from tests.conftest import deer, refusal

TEXT = toys.text("machine", words=1000)
MISLABELLED = f"{toys.text('machine', seed=9000)} {MARKUP}"


@pytest.fixture
def table(tmp_path):
    rows = [{**row, "generator": "toy"} for row in toys.rows(5, start=3000) + toys.rows(1, start=4000, words=20)]
    return toys.write_jsonl(tmp_path / "rows.jsonl", [*rows, {"text": MISLABELLED, "label": "human", "domain": MARKUP}])


def evaluate(*args):
    return json.loads(deer("eval", "--format", "json", *args).stdout)


def test_results_are_broken_down(model, table):
    report = evaluate("--model", model, "--data", table)
    assert [(band, metrics["n"]) for band, metrics in report["by_length"].items()] == [("0 to 49", 4), ("50 to 99", 21)]
    assert {name: metrics["n"] for name, metrics in report["by_generator"].items()} == {"toy": 12}
    assert list(report["routing"]["news"]) == ["news", "tales"]
    assert sum(report["routing"]["news"].values()) == pytest.approx(1)


@pytest.mark.parametrize(("kind", "words"), [("repeat", 1200), ("delete", 800), ("replace", 1000), ("typos", 1000)])
def test_a_perturbation_changes_its_share_of_words(kind, words):
    changed = Perturbation(kind).apply(TEXT, 0.2, seed=0)
    assert len(changed.split()) == pytest.approx(words, abs=40)
    assert changed == Perturbation(kind).apply(TEXT, 0.2, seed=0) != Perturbation(kind).apply(TEXT, 0.2, seed=1)
    assert Perturbation(kind).apply(TEXT, 0, seed=0) == TEXT


@given(st.sampled_from(["look-alikes", "zero-width", "reflow"]), st.floats(0.1, 1), st.integers(0, 99))
def test_a_disguise_never_reaches_the_model(kind, rate, seed):
    disguised = Perturbation(kind).apply(TEXT, rate, seed)
    assert disguised != TEXT
    assert normalize(disguised) == normalize(TEXT)


def test_eval_judges_the_perturbed_texts(model, table):
    report = evaluate("--model", model, "--data", table, "--perturb", "delete", "--perturb-rate", 0.7)
    assert report["perturbation"] == {"name": "delete", "rate": 0.7}
    assert report["overall"]["abstained"] == 1  # all are now too short


def test_the_report_shows_the_figures_and_the_mistakes(model, table, tmp_path):
    overall = evaluate("--model", model, "--data", table, "--fpr", 0.05, "--report", tmp_path / "r.html")["overall"]
    with browse(tmp_path / "r.html") as page:
        assert (page.title(), page.locator("script").count()) == ("Evaluation report", 0)
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
        assert page.locator("td").all_text_contents()[:3] == ["All", "25", f"{overall['auroc']:.4f}"]
        assert page.locator("#routing td:first-child").all_text_contents() == [MARKUP, "news", "tales"]
        assert MISLABELLED in page.locator(".text").all_text_contents()


@pytest.mark.parametrize(("text", "images"), [(toys.text("human"), 1), ("1 2 " * 50, 0)])
def test_the_report_leaves_out_charts_that_the_rows_cannot_give(model, tmp_path, text, images):
    table = toys.write_jsonl(tmp_path / "rows.jsonl", [{"text": text, "label": "human"}])
    evaluate("--model", model, "--data", table, "--report", tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text().count("<img") == images


def test_the_report_replaces_no_input(model, table, tmp_path):
    assert ".html" in refusal("eval", "--model", model, "--data", table, "--report", table, status=2)
    (tmp_path / "human").mkdir()
    (essay := tmp_path / "human/essay.html").write_text(f"<p>{TEXT}</p>")
    assert "also an input" in refusal("eval", "--model", model, "--data", tmp_path, "--report", essay, status=2)
