import hashlib
import io
import json
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from deer_cli.errors import DeerError
from deer_cli.store import download, remote
from deer_cli.store.files import atomic, cached
from deer_cli.store.folder import Model
from deer_cli.store.resolve import resolve_model
from tests.conftest import deer, detect, refusal, snapshot, zipped


@pytest.fixture
def published(server, model):
    server.files["/m.zip"] = zipped(snapshot(model))
    return f"{server.url}/m.zip"


def cache_entries(tmp_path):
    return [path for path in (tmp_path / "cache/models").iterdir() if path.suffix != ".lock"]


def test_a_url_is_downloaded_once(server, published, model):
    pinned = f"{published}#sha256={hashlib.sha256(server.files['/m.zip']).hexdigest()}"
    assert resolve_model(pinned).hash == resolve_model(pinned).hash == Model.open(model).hash
    assert len(server.requests) == 1


def test_fetch_list_and_clear(server, published, essay, tmp_path):
    deer("models", "fetch", published)
    listed = deer("models", "list").stdout.splitlines()
    assert [line.split()[0] for line in listed if str(tmp_path) in line] == ["engine", "engine", "fetched"]
    assert "Compiling" not in deer("detect", essay, "--model", published).stderr
    assert len(server.requests) == 1
    (tmp_path / "cache/models/mine").mkdir()
    deer("models", "clear")
    assert str(tmp_path) not in deer("models", "list").stdout
    assert [path.name for path in cache_entries(tmp_path)] == ["mine"]


def test_a_tar_with_an_enclosing_folder(server, model, tmp_path):
    with tarfile.open(tmp_path / "m.tgz", "w:gz") as tar:
        tar.add(model, "my-model")
    server.files["/m.tgz"] = (tmp_path / "m.tgz").read_bytes()
    assert resolve_model(f"{server.url}/m.tgz").hash == Model.open(model).hash


def test_passing_faults_are_retried(server, published, monkeypatch, model):
    monkeypatch.setattr(download, "TIMEOUTS", (2, 0.3))
    server.faults = ["busy", "cut", "stall"]
    assert resolve_model(published).hash == Model.open(model).hash


def test_a_lasting_fault_leaves_no_entry(server, published, tmp_path):
    server.faults = ["cut"] * 4
    with pytest.raises(DeerError, match="broke off"):
        resolve_model(published)
    with pytest.raises(DeerError, match="checksum"):
        resolve_model(f"{published}#sha256={'0' * 64}")
    assert cache_entries(tmp_path) == []


def test_a_missing_file_is_not_retried_and_no_secret_is_shown(server):
    with pytest.raises(DeerError, match="HTTP 404") as caught:
        resolve_model(server.url.replace("//", "//me:secret@") + "/gone.zip?token=secret")
    assert "secret" not in str(caught.value)
    assert len(server.requests) == 1


def test_concurrent_downloads_share_one_entry(server, published, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert len({found.hash for found in pool.map(resolve_model, [published] * 4)}) == 1
    assert len(server.requests) == len(cache_entries(tmp_path)) == 1


def test_a_damaged_entry_is_fetched_again(published):
    first = resolve_model(published)
    (first.path / "head.safetensors").write_bytes(b"")
    assert resolve_model(published).hash == first.hash


@pytest.mark.parametrize("name", ["../../../../escaped", "..\\..\\escaped", "{tmp}/escaped", "C:/escaped"])
def test_an_archive_cannot_write_outside_its_folder(server, model, tmp_path, name):
    server.files["/m.zip"] = zipped({**snapshot(model), name.format(tmp=tmp_path): b"x"})
    with pytest.raises(DeerError, match="points outside"):
        resolve_model(f"{server.url}/m.zip")
    assert not list(tmp_path.rglob("escaped")) + cache_entries(tmp_path)


def test_links_web_pages_and_oversized_archives_are_refused(server, published, tmp_path, monkeypatch):
    out, link = io.BytesIO(), tarfile.TarInfo("base")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(fileobj=out, mode="w") as tar:
        tar.addfile(link)
    server.files |= {"/link.tar": out.getvalue(), "/page": b"<html>Sign in</html>"}
    monkeypatch.setattr(remote, "MAX_BYTES", 1000)
    for name, message in (("link.tar", "is a link"), ("page", "neither zip nor tar"), ("m.zip", "unpacks to over")):
        with pytest.raises(DeerError, match=message):
            resolve_model(f"{server.url}/{name}")


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: (m / "config.json").unlink(), "not a model folder"),
        (lambda m: (m / "config.json").write_text("{"), "damaged"),
        (lambda m: (m / "head.safetensors").write_bytes(b"junk"), "head.safetensors does not match"),
        (lambda m: (m / "calibration.safetensors").unlink(), "calibration.safetensors is missing"),
        (lambda m: (m / "base/model.safetensors").write_bytes(b""), "does not match"),
        (lambda m: edit_config(m, lambda c: c.update(format_version=99)), "upgrade deer"),
        (lambda m: edit_config(m, lambda c: c["head"].update(hidden="wide")), "damaged"),
        (lambda m: edit_config(m, lambda c: c["head"].update(expert_width=9)), "does not fit"),
    ],
)
def test_a_damaged_model_is_named(model, tmp_path, essay, damage, message):
    damage(shutil.copytree(model, tmp_path / "m"))
    assert message in refusal("detect", essay, "--model", tmp_path / "m")


def test_format_1_opens_with_the_same_hash_and_score(model, tmp_path, essay):
    """Format 2 adds only `token_vote`, so this is a folder as format 1 wrote it."""
    edit_config(shutil.copytree(model, tmp_path / "m"), lambda config: config.update(format_version=1))
    stored, opened = json.loads((tmp_path / "m/config.json").read_text()), Model.open(tmp_path / "m")
    assert "token_vote" not in stored["head"]
    parts = json.dumps([stored[key] for key in ("encoder", "head", "files")], sort_keys=True, separators=(",", ":"))
    assert opened.hash == hashlib.sha256(parts.encode()).hexdigest()[:16]
    assert detect(essay, "--model", tmp_path / "m") == detect(essay, "--model", model)


def test_a_model_holds_only_data_and_names_no_folder_of_its_maker(model, lab):
    files = snapshot(model)
    assert {path.suffix for path in files} == {".json", ".safetensors", ".md"}
    assert not [path for path, content in files.items() if str(lab).encode() in content]


def test_a_failed_write_keeps_what_was_there(tmp_path):
    (tmp_path / "m").mkdir()
    (tmp_path / "m/old").write_text("old")
    before = snapshot(tmp_path)
    with pytest.raises(OSError, match="full"), atomic(tmp_path / "m") as scratch:
        scratch.mkdir()
        (scratch / "new").write_text("new")
        raise OSError("disk full")
    assert snapshot(tmp_path) == before


def test_a_killed_builds_leftovers_are_cleared(tmp_path):
    (tmp_path / ".entry.abcd.partial").mkdir()
    assert cached(tmp_path / "entry", lambda path: path.write_text("whole")).read_text() == "whole"
    assert not list(tmp_path.glob("*.partial"))
