"""Tables of many rows: pipes, bad rows, and going on after a stop."""

import gzip
import io
import json
import signal
import subprocess
import sys
import time

import pyarrow as pa
import pytest
from filelock import FileLock
from pyarrow import csv, parquet

from deer_cli import Detector
from deer_cli.cli import journal
from deer_cli.inputs import limits
from tests import toys
from tests.conftest import deer, detect, refusal, start

ROWS = [{"id": f"r{number}", "text": row["text"]} for number, row in enumerate(toys.rows(10, start=9000))]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()


@pytest.fixture(autouse=True)
def toy_model(model, monkeypatch):
    monkeypatch.setenv("DEER_MODEL", str(model))


@pytest.fixture
def corpus(tmp_path):
    return toys.write_jsonl(tmp_path / "corpus.jsonl", ROWS)


def saved(write, **options):
    write(pa.Table.from_pylist(ROWS), out := io.BytesIO(), **options)
    return out.getvalue()


def cut_short(after, *args, **options):
    """Run a command whose disk fills up after so many results."""
    original, calls = Detector._judge, iter(range(after))

    def judge(*parts):
        if next(calls, None) is None:
            raise OSError(28, "No space left on device")
        return original(*parts)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(journal, "SAVE_SECONDS", 0)
        patch.setattr(Detector, "_judge", judge)
        assert "--resume" in refusal("detect", *args, **options)


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzipped"])
@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.decode().encode("utf-16"),
        b"Spring term\r\n\r\n" + saved(csv.write_csv),
        saved(csv.write_csv, write_options=csv.WriteOptions(delimiter="\t")),
        saved(parquet.write_table),
    ],
    ids=["jsonl", "utf-16", "csv", "tsv", "parquet"],
)
def test_a_piped_table_is_read_as_rows(corpus, content, pack):
    assert detect(stdin=pack(content)) == detect(corpus)


@pytest.mark.parametrize("opening", ["Text\n", "images, text, sound\n", "{A title}\n"])
def test_piped_prose_is_not_taken_for_a_table(opening):
    assert [result["id"] for result in detect(stdin=opening + toys.text("human"))] == ["-"]


def test_a_json_array_is_refused_and_the_format_can_be_named():
    assert "not JSON Lines" in refusal("detect", stdin=json.dumps(ROWS, indent=2))
    assert len(detect("--input-format", "document", stdin=LINES)) == 1
    assert len(detect("--input-format", "csv", stdin="ID, Text\n1, one\n2, two\n")) == 2


def test_bad_rows_stop_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 2000)
    good = '{"id": "café", "text": "hello"}\n'.encode()
    bad = [b'{"text": "\x81\x00"}', b'{"text": "' + b"long " * 999 + b'"}', b"{", b'{"text": null}']
    (tmp_path / "a.jsonl").write_bytes(b"".join(good + row + b"\n" for row in bad) + good)
    results = detect(tmp_path / "a.jsonl", status=1)
    assert [result["id"] for result in results[::2]] == ["café"] * 5
    for number, cause in {2: "binary", 4: "over the limit", 6: "not valid JSON", 8: "no text"}.items():
        assert results[number - 1]["reason"].startswith(f"Row {number} ")
        assert cause in results[number - 1]["reason"]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_a_full_disk_loses_and_repeats_no_row(corpus, tmp_path, name):
    whole, output = tmp_path / f"whole-{name}", tmp_path / name
    deer("detect", corpus, "-o", whole)
    cut_short(7, corpus, "-o", output)
    assert not output.exists()
    with (tmp_path / f"{name}.partial").open("a") as file:
        file.write("half a ro")
    cut_short(9, corpus, "-o", output, "--resume")
    assert "after 16 documents" in deer("detect", corpus, "-o", output, "--resume").stderr
    assert output.read_bytes() == whole.read_bytes()
    again = deer("detect", corpus, "-o", output, "--resume", "--fail-on", "machine", status=3)
    assert f"after {len(ROWS)} documents" in again.stderr
    assert output.read_bytes() == whole.read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {corpus.name, whole.name, name, f".{name}.resume"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_stopped_process_resumes(tmp_path, detector, stop):
    corpus, output = toys.write_jsonl(tmp_path / "corpus.jsonl", ROWS * 30), tmp_path / "out.jsonl"
    eager = "from deer_cli.cli import app, journal; journal.SAVE_SECONDS = 0; app.main()"
    command = [sys.executable, "-c", eager, "detect", corpus, "-o", output]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        partial = tmp_path / "out.jsonl.partial"
        while process.poll() is None and not (partial.exists() and partial.stat().st_size > 5000):
            time.sleep(0.002)
        process.send_signal(getattr(signal, stop))
        assert process.stderr.read().strip() == ""
    assert "Resuming" in deer("detect", corpus, "-o", output, "--resume").stderr
    assert output.read_text() == deer("detect", corpus, "--format", "jsonl").stdout


def test_resume_refuses_what_has_changed_and_loses_nothing(corpus, tmp_path, stage1, monkeypatch):
    args = ["detect", corpus, "-o", tmp_path / "out.jsonl", "--resume"]
    cut_short(7, *args[1:])
    assert "model has changed" in refusal(*args, "--model", stage1, status=2)
    assert "options has changed" in refusal(*args, "--fpr", 0.1, status=2)
    toys.write_jsonl(corpus, [*ROWS[:-1], {"text": "another"}])
    assert "input has changed" in refusal(*args, status=2)
    toys.write_jsonl(corpus, ROWS)
    monkeypatch.setattr(journal, "_WORTH_KEEPING", 5)
    assert "go on with --resume" in refusal(*args[:-1], status=2)
    with FileLock(tmp_path / ".out.jsonl.lock"):
        assert "Another deer" in refusal(*args, status=2)
    assert "after 7 documents" in deer(*args).stderr
    (tmp_path / "out.jsonl").write_text("edited")
    assert "edited since" in refusal(*args, status=2)
    assert "needs -o" in refusal("detect", corpus, "--resume", status=2)


def test_a_pipe_resumes_only_if_it_starts_the_same(tmp_path):
    args = ["-o", tmp_path / "out.jsonl", "--resume"]
    cut_short(7, *args, stdin=LINES)
    assert "input has changed" in refusal("detect", *args, stdin=LINES.replace(b"r3", b"x3"), status=2)
    deer("detect", *args, stdin=LINES)
    assert [json.loads(line)["id"] for line in args[1].read_text().splitlines()] == [row["id"] for row in ROWS]


@pytest.mark.parametrize("name", ["out.jsonl", "out.json", "out.csv", "out.html", "out.txt"])
def test_results_inside_the_input_folder_can_be_written_again(corpus, tmp_path, name):
    deer("detect", tmp_path, "-o", tmp_path / name)
    before = (tmp_path / name).read_bytes()
    deer("detect", tmp_path, "-o", tmp_path / name)
    assert (tmp_path / name).read_bytes() == before
    refusal("detect", tmp_path / "mistyped.jsonl", "-o", tmp_path / name)
    assert (tmp_path / name).read_bytes() == before


def test_the_shell_completes_commands():
    words = {"_DEER_COMPLETE": "complete_bash", "COMP_WORDS": "deer det", "COMP_CWORD": "1"}
    assert start(env=words).communicate()[0].split() == ["detect"]
