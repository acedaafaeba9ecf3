import io
import json
import os
import signal
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from hypothesis import settings
from typer.testing import CliRunner

from deer_cli import Detector
from deer_cli.cli.app import app
from deer_cli.store import download
from tests import toys

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the toy models are too small to gain from more


def deer(*args, stdin=None, status=0):
    """Run a command in this process."""
    result = CliRunner().invoke(app, [str(arg) for arg in args], input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def detect(*args, **options):
    return [json.loads(line) for line in deer("detect", "--format", "jsonl", *args, **options).stdout.splitlines()]


def evaluate(model, data):
    return json.loads(deer("eval", "--model", model, "--data", data, "--format", "json").stdout)["overall"]


def refusal(*args, status=1, stdin=None):
    """Run a command that must fail with one line, and return that line."""
    errors = [line for line in deer(*args, status=status, stdin=stdin).stderr.splitlines() if line.startswith("Error")]
    assert len(errors) == 1
    assert "DEER_TRACEBACK" not in errors[0]
    return errors[0]


def start(*args, env=None, python=()):
    """Start a command in a process of its own."""
    command = [sys.executable, *python, "-m", "deer_cli", *map(str, args)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen(command, env={**os.environ, **(env or {})}, text=True, **pipes)


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(str(name), content)
    return out.getvalue()


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job ignores Ctrl-C, and so would every process that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("DEER_DEVICE", "cpu")
        patch.setenv("OMP_NUM_THREADS", "1")
        for name in ("DEER_MODEL", "DEER_TRACEBACK", "FORCE_COLOR"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """A folder with a toy encoder, a recipe and data."""
    folder = tmp_path_factory.mktemp("lab")
    toys.save_encoder(folder / "encoder")
    (folder / "recipe.toml").write_text(toys.RECIPE)
    toys.write_jsonl(folder / "train.jsonl", toys.rows(100))
    long_humans = [row for row in toys.rows(150, start=5000, words=250) if row["label"] == "human"]
    toys.write_jsonl(folder / "valid.jsonl", toys.rows(130, start=1000) + long_humans)
    toys.write_jsonl(folder / "test.jsonl", toys.rows(20, start=2000))
    return folder


@pytest.fixture(scope="session")
def train_args(lab):
    data = ["--data", lab / "train.jsonl", "--valid", lab / "valid.jsonl"]
    return ["train", *data, "--encoder", lab / "encoder", "--recipe", lab / "recipe.toml"]


@pytest.fixture(scope="session")
def stage1(lab, train_args):
    deer(*train_args, "-o", lab / "stage1")
    return lab / "stage1"


@pytest.fixture(scope="session")
def model(lab, stage1):
    deer("route-train", "--model", stage1, "--data", lab / "train.jsonl", "-o", lab / "routed")
    return lab / "routed"


@pytest.fixture(scope="session")
def voting(lab, stage1):
    deer("route-train", "--model", stage1, "--data", lab / "train.jsonl", "--token-vote", "-o", lab / "voting")
    return lab / "voting"


@pytest.fixture(scope="session")
def detector(model):
    return Detector.load(model)


@pytest.fixture
def essay(tmp_path):
    path = tmp_path / "essay.txt"
    path.write_text(toys.text("machine", seed=9000))
    return path


class Server(ThreadingHTTPServer):
    """Serves `files` on loopback. `faults` says what goes wrong on the next requests."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.faults, self.requests = {}, [], []
        self.url = f"http://127.0.0.1:{self.server_port}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        fault = self.server.faults.pop(0) if self.server.faults else None
        body = self.server.files.get(self.path)
        if fault == "stall":
            threading.Event().wait(0.6)
        elif fault == "busy" or body is None:
            self.send_error(503 if fault else 404)
        else:
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("DEER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "RETRY_WAITS", (0, 0, 0))
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()
