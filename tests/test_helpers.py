"""The helper processes and batched experts that a GPU gets, here on the CPU engine."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future

import pytest

from deer_cli import Detector, Document
from deer_cli.detection import scan
from deer_cli.text import helpers
from tests import toys

TEXTS = [toys.text(label, words=words) for label in toys.VOICES for words in (5, 55, 400)] + ["", "1 2 " * 50]
# It has no `__main__` guard, as many users' scripts have none.
SCRIPT = """
import itertools, json, sys
from deer_cli import Detector
from deer_cli.detection import scan
scan.HELPERS_AFTER_CHARS = 0
detector = Detector.load(sys.argv[1])
detector.engine.helpers = 1
try:
    for result in detector.detect_many(itertools.repeat(sys.argv[2])):
        if result.id == "0":
            print(json.dumps(result.score), flush=True)
except KeyboardInterrupt:
    pass
"""


@pytest.fixture
def helped(model, monkeypatch):
    monkeypatch.setattr(scan, "HELPERS_AFTER_CHARS", 500)
    monkeypatch.setattr(helpers, "_CHUNK_TEXTS", 3)
    detector = Detector.load(model)
    detector.engine.helpers = 2
    return detector


def test_helpers_change_no_result_and_no_order(helped, detector, monkeypatch):
    documents = [*TEXTS * 3, Document("bad", "", "It is damaged."), *TEXTS]
    expected, environment = list(detector.detect_many(documents)), dict(os.environ)
    here = []
    monkeypatch.setattr(scan, "prepare", lambda *args: here.append(args) or helpers.prepare(*args))
    assert list(helped.detect_many(documents)) == expected
    assert 0 < len(here) < len(TEXTS)
    assert os.environ == environment


def test_helpers_read_only_a_little_ahead(helped):
    read = itertools.count()
    results = helped.detect_many(TEXTS[1] for _ in read)
    assert len(list(itertools.islice(results, 20))) == 20
    assert next(read) < 100 + helped.engine.jobs_ahead


def test_batched_experts_give_each_text_its_own_score(model, detector):
    batched = Detector.load(model)
    batched.engine.head_batch = 5
    for result, expected in zip(batched.detect_many(TEXTS * 2), detector.detect_many(TEXTS * 2), strict=True):
        assert (result.id, result.verdict) == (expected.id, expected.verdict)
        assert result.score == pytest.approx(expected.score, abs=1e-4)


def test_ctrl_c_at_the_start_of_a_wait_stays_ctrl_c(detector, monkeypatch):
    """The moment is just after `Condition.wait` has let go of its lock, which `with` then fails to release."""

    def interrupted(future):
        with (lock := threading.RLock()):
            lock.release()
            raise KeyboardInterrupt

    monkeypatch.setattr(Future, "result", interrupted)
    with pytest.raises(KeyboardInterrupt):
        detector.detect(TEXTS[1])


@pytest.mark.parametrize("ending", ["interrupt", "kill"])
def test_helpers_end_with_their_parent_and_run_nothing_from_its_folder(model, detector, tmp_path, ending):
    (tmp_path / "script.py").write_text(SCRIPT)
    (folder := tmp_path / "essays").mkdir()
    for name in ("signal", "pickle", "loky", "multiprocessing"):
        (folder / f"{name}.py").write_text("open('ran', 'w')")
    command = [sys.executable, tmp_path / "script.py", model, TEXTS[1]]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, text=True, start_new_session=True, **pipes) as process:
        score = json.loads(process.stdout.readline())
        process.kill() if ending == "kill" else os.killpg(process.pid, signal.SIGINT)
        _, notes = process.communicate(timeout=60)  # the pipes stay open as long as any helper lives
    assert score == detector.detect(TEXTS[1]).score
    assert ending == "kill" or not notes
    assert not (folder / "ran").exists()
