import csv
import dataclasses
import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from deer_cli import Detector, ModelInfo, Result, Verdict
from deer_cli.evaluation.metrics import all_metrics
from tests import toys
from tests.conftest import deer, detect, refusal, start


@pytest.fixture(autouse=True)
def toy_model(model, monkeypatch):
    monkeypatch.setenv("DEER_MODEL", str(model))


def test_a_result_has_the_documented_fields(essay, detector):
    (result,) = detect(essay)
    assert (result["id"], result["verdict"], result["words"], result["reason"]) == (str(essay), "machine", 70, None)
    assert result["score"] == detector.detect(essay.read_text()).score > 0.9
    assert [(span["start"], span["end"]) for span in result["spans"]] == [(0, len(essay.read_text()))]
    assert sum(result["routing"].values()) == pytest.approx(1)
    assert result["model"] == {"name": "routed", "hash": detector.model.hash}
    assert json.loads(deer("detect", essay, "--format", "json").stdout) == [result]
    assert detect(stdin=essay.read_text()) == detect("-", stdin=essay.read_text()) == [{**result, "id": "-"}]


def test_results_are_frozen(detector):
    with pytest.raises(dataclasses.FrozenInstanceError):
        detector.detect("hello").score = 0


def test_every_verdict_but_two_has_a_reason(detector):
    texts = [toys.text("human", seed=9000), toys.text("machine", words=49), "*** ---", "слово " * 80, None]
    results = list(detector.detect_many(texts))
    assert [r.verdict for r in results] == ["human", "too_short", "too_short", "unsupported_language", "error"]
    assert [bool(r.reason) for r in results] == [False, True, True, True, True]
    assert [r.score is None for r in results] == [False, False, True, True, True]
    assert not any(r.spans for r in results)


def test_a_long_text_is_read_to_its_end(model):
    human, machine = toys.text("human", words=3000), toys.text("machine", words=200)
    detector = Detector.load(model, fpr=0.05)
    result = detector.detect(f"{human}\n\n{machine}")
    assert (result.verdict, result.words) == ("mixed", 3200)
    (span,) = result.spans
    assert span.start == pytest.approx(len(human) + 2, abs=len(machine) / 4)
    assert span.end == len(human) + 2 + len(machine)
    assert detector.detect(human).verdict == "human"

    detector.thresholds = replace(detector.thresholds, peak_slope=100.0, typical_words=10.0)  # as for a far longer text
    result = detector.detect(f"{human}\n\n{machine}")
    assert (result.verdict, result.spans) == ("uncertain", ())
    assert "A passage" in result.reason


def test_the_terminal_shows_verdict_score_and_experts_without_colour_in_a_pipe(essay):
    shown = deer("detect", essay, "--explain").stdout
    assert all(
        part in shown for part in ("machine", "score", "news", "evidence, not proof", f"[[{essay.read_text()}]]")
    )
    assert "\x1b" not in shown
    assert "2 documents: 2 machine" in deer("detect", essay, essay).stdout


def test_a_model_without_a_router_names_the_command(stage1, essay):
    assert "deer route-train" in deer("detect", essay, "--model", stage1).stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), (b"", "is empty"), (b" \r\n", "is empty"), (b"\x89PNG\r\n\x1a\n" + bytes(64), "binary")],
)
def test_a_bad_file_is_one_line_and_the_rest_go_on(tmp_path, essay, content, message):
    bad = tmp_path / "bad.txt"
    if content is not None:
        bad.write_bytes(content)
    assert message in refusal("detect", bad)
    results = detect(bad, essay, status=1)
    assert [result["verdict"] for result in results] == ["error", "machine"]
    assert message in results[0]["reason"]


def test_folders_and_tables_keep_their_order(tmp_path, essay):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/z.md").write_text(toys.text("human", seed=9000))
    (tmp_path / ".hidden").write_text("x")
    table = tmp_path / "rows.jsonl"
    table.write_text('{"id": 0, "body": "one"}\nnot json\n{"body": "three"}\n')
    results = detect(tmp_path, "--text-column", "Body", status=1)
    assert [result["id"] for result in results] == [str(essay), "0", f"{table}:2", f"{table}:3", f"{tmp_path}/a/z.md"]
    assert results[2]["reason"].startswith("Row 2")


def test_fail_on(essay):
    deer("detect", essay, "--fail-on", "mixed", "--fail-on", "machine", status=3)
    deer("detect", essay, "--fail-on", "human", status=0)


def test_a_users_text_stays_text(tmp_path):
    rows = [{"id": name, "text": toys.text("machine") + " \x1b[2J [red]"} for name in ("=1+1", "\x1b]0;x\x07[bold]")]
    table = toys.write_jsonl(tmp_path / "rows.jsonl", rows)
    for flags in ([], ["--explain"]):
        shown = deer("detect", table, *flags).stdout
        assert "\x1b" not in shown
        assert "[bold]" in shown
    deer("detect", table, "-o", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert [row["id"] for row in csv.DictReader(file)] == ["'=1+1", "\\x1b]0;x\\x07[bold]"]


def test_the_output_cannot_replace_an_input(essay):
    before = essay.read_text()
    assert "also an input" in refusal("detect", essay.parent, "-o", essay, status=2)
    assert essay.read_text() == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_with_nothing_piped_gets_usage():
    keyboard, terminal = os.openpty()
    command = [sys.executable, "-m", "deer_cli", "detect"]
    run = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert run.returncode == 2
    assert "Usage" in run.stderr


def test_a_closed_pipe_ends_quietly(lab, detector):
    with start("detect", lab / "valid.jsonl", "--format", "jsonl") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == ""


def test_eval_takes_several_paths_and_one_class(lab, tmp_path):
    humans = toys.write_jsonl(tmp_path / "humans.jsonl", toys.rows(5, ["law"])[::2])
    report = json.loads(deer("eval", "--data", lab / "test.jsonl", humans, "--format", "json").stdout)
    assert report["overall"]["n"] == 85
    law = report["by_domain"]["law"]
    assert (law["n"], law["auroc"], law["f1"], law["recall"], law["accuracy"]) == (5, None, None, None, 1)
    assert "tales" in deer("eval", "--data", lab / "test.jsonl", "--limit", 30).stdout
    assert "flatters" in deer("eval", "--data", lab / "train.jsonl", "--limit", 30).stderr


def test_metrics_worked_out_by_hand():
    cases = [
        (False, "human", 0.1),
        (False, "mixed", 0.4),
        (False, "uncertain", 0.7),
        (False, "unsupported_language", None),
        (True, "machine", 0.9),
        (True, "too_short", 0.6),
    ]
    results = [Result(id="", verdict=Verdict(v), score=score, model=ModelInfo("", "")) for _, v, score in cases]
    metrics = all_metrics(np.array([machine for machine, _, _ in cases]), results)
    expected = {"n": 6, "accuracy": 4 / 5, "f1": 4 / 5, "auroc": 5 / 6, "avg_recall": 5 / 6, "tpr_at_1_fpr": 1 / 2}
    expected |= {"fpr": 1 / 4, "recall": 1 / 2, "abstained": 1 / 2, "n_unscored": 1}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
