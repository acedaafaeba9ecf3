"""The shipped models. Their base encoder is downloaded on the first run."""

import json
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from deer_cli import Detector
from deer_cli.store.folder import CALIBRATION, Model
from deer_cli.store.resolve import resolve_model
from tests.conftest import start
from tests.test_text import DISGUISES, PARAGRAPHS

ROOT = Path(__file__).parents[1]
ESSAY = ROOT / "examples/essay.txt"
# The United States Declaration of Independence, 1776.
DECLARATION = (
    "We hold these truths to be self-evident, that all men are created equal, that they are endowed by their "
    "Creator with certain unalienable Rights, that among these are Life, Liberty and the pursuit of Happiness. "
    "That to secure these rights, Governments are instituted among Men, deriving their just powers from the "
    "consent of the governed, That whenever any Form of Government becomes destructive of these ends, it is the "
    "Right of the People to alter or to abolish it, and to institute new Government."
)


@pytest.fixture(scope="module")
def shipped():
    """Once the encoder is downloaded, building and running the engine must open no connection."""
    resolve_model().base_encoder()
    attempts = []

    def refuse(*args):
        attempts.append(args)
        raise OSError("offline")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", refuse)
        patch.setattr(socket.socket, "connect", refuse)
        yield Detector.load()
    assert attempts == []


@pytest.mark.parametrize("name", ["default", "fast"])
def test_it_is_small_routed_and_calibrated(name):
    model = resolve_model(name)
    assert sum(path.stat().st_size for path in model.path.iterdir()) <= 25_000_000
    assert model.config.head.router_width
    assert (~model.arrays(CALIBRATION)["machine"]).sum() > 5000
    assert Model.open(model.path).hash in (model.path / "README.md").read_text("utf-8")


def test_the_example_is_caught_with_three_experts(shipped):
    result = shipped.detect(ESSAY.read_text())
    assert result.verdict == "machine"
    assert len(result.routing) == 3


def test_a_human_text_is_not_accused(shipped):
    assert shipped.detect(DECLARATION).verdict == "human"


def test_the_fast_model_is_half_as_deep_and_agrees_on_clear_cases():
    fast = Detector.load("fast")
    assert fast.model.config.encoder.layers == resolve_model().config.encoder.layers // 2
    assert [result.verdict for result in fast.detect_many([ESSAY.read_text(), DECLARATION])] == ["machine", "human"]


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_disguise_changes_no_score(shipped, disguise):
    assert shipped.detect(DISGUISES[disguise](PARAGRAPHS[1])).score == shipped.detect(PARAGRAPHS[1]).score


def test_a_typesetters_hyphens_are_undone_and_a_writers_are_kept(shipped):
    windower = shipped.engine.windower
    ids, _ = windower.tokenize(["A well-known exam-ple of state-of-the-art infor-mation, well-estab-lished."])
    assert windower.tokenizer.decode(ids.tolist()) == (
        " A well-known example of state-of-the-art information, well-established."
    )


def test_the_wheel_works_outside_the_checkout(shipped, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("deer_cli-*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert (tmp_path / "site/deer_cli/weights/default/config.json").exists()
    command = [sys.executable, "-m", "deer_cli", "detect", "--format", "jsonl"]
    run = subprocess.run(command, input=ESSAY.read_bytes(), cwd=tmp_path / "site", capture_output=True, check=True)
    assert json.loads(run.stdout)["score"] == shipped.detect(ESSAY.read_text()).score


def test_no_network_on_the_first_run_is_one_line(tmp_path):
    folders = {name: str(tmp_path / name) for name in ("HF_HOME", "HF_HUB_CACHE", "DEER_CACHE_DIR")}
    process = start("detect", ESSAY, env={**folders, "HF_HUB_OFFLINE": "1"})
    output, notes = process.communicate()
    assert (process.returncode, output, len(notes.splitlines())) == (1, "", 1)
    assert "connect to the internet" in notes
    assert not [path for path in tmp_path.glob("DEER_CACHE_DIR/engines/*") if path.suffix != ".lock"]
