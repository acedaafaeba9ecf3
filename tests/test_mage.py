import csv
import hashlib
import io
import json
from collections import Counter
from statistics import fmean

import pytest

from deer_cli.errors import DeerError
from deer_cli.inputs import mage
from tests import toys
from tests.conftest import deer


def mage_file(start, humans=5, machines=9):
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(["text", "label", "src"])
    for at, domain in enumerate(mage.SOURCE_DOMAINS + mage.UNSEEN_DOMAINS):
        seeds = range(start + 100 * at, start + 100 * at + 99)
        writer.writerows([toys.text("human", seed=seed), 1, f"{domain}_human"] for seed in seeds[:humans])
        source = f"{domain}_machine_continuation_gpt-3.5-trubo"
        writer.writerows([toys.text("machine", seed=seed), 0, source] for seed in seeds[:machines])
    return out.getvalue().encode("utf-8-sig")


@pytest.fixture
def small_sizes(monkeypatch):
    monkeypatch.setattr(mage, "SIZES", {split: dict.fromkeys(sizes, 8) for split, sizes in mage.SIZES.items()})


@pytest.fixture
def hub(server, monkeypatch, small_sizes):
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    for split, start in (("train", 10_000), ("valid", 20_004), ("test", 20_000)):
        body = server.files[f"/datasets/yaful/MAGE/resolve/{mage.REVISION}/{split}.csv"] = mage_file(start)
        monkeypatch.setitem(mage.CHECKSUMS, split, hashlib.sha256(body).hexdigest())
    return server


def test_the_sizes_are_table_5():
    assert [sum(mage.SIZES[split].values()) for split in ("train", "valid")] == [10_000, 3737]
    assert list(mage.SIZES["test"].values()) == [1587, 1575, 1548, 1558, 1280, *[4800] * 5]


def test_the_protocol_downloads_once_and_samples_evenly(hub):
    rows = mage.load_mage("test")
    assert Counter((row.domain, row.machine) for row in rows) == {
        (domain, machine): 4 for domain in mage.SOURCE_DOMAINS + mage.UNSEEN_DOMAINS for machine in (False, True)
    }
    assert all(row.machine == ("delve" in row.text) for row in rows)  # label 1 is human
    assert mage.load_mage("test") == rows != mage.load_mage("test", seed=1)
    assert len(hub.requests) == 1


def test_training_sees_no_unseen_domain_and_validation_no_test_text(hub):
    assert {row.domain for row in mage.load_mage("train")} == set(mage.SOURCE_DOMAINS)
    tested = {row.text for row in mage._read(mage._locate("test", None))}
    valid = mage.load_mage("valid")
    assert valid
    assert not tested & {row.text for row in valid}


def test_a_wrong_download_is_not_cached(hub, monkeypatch, tmp_path):
    monkeypatch.setitem(mage.CHECKSUMS, "test", "0" * 64)
    with pytest.raises(DeerError, match="checksum"):
        mage.load_mage("test")
    assert not list(tmp_path.rglob("*test.csv")) + list(tmp_path.rglob("*.partial"))


def test_paraphrased_human_text_keeps_the_label_that_mage_gives_it(tmp_path):
    content = "text,label,src\na,1,cnn_human\nb,0,cnn_human_para\nc,0,pubmed_gpt4_para\n"
    (tmp_path / "test_ood_set_gpt_para.csv").write_text(content, "utf-8-sig")
    rows = mage.load_mage("test_ood_set_gpt_para", tmp_path)
    assert [(row.domain, row.machine) for row in rows] == [("cnn", False), ("cnn", True), ("pubmed", True)]


def test_eval_reports_the_ind_and_dg_averages(model, tmp_path, small_sizes):
    (tmp_path / "test.csv").write_bytes(mage_file(20_000))
    args = ["eval", "--dataset", "mage", "--data-dir", tmp_path, "--model", model]
    report = json.loads(deer(*args, "--format", "json").stdout)
    for name, domains in (("ind", mage.SOURCE_DOMAINS), ("dg", mage.UNSEEN_DOMAINS)):
        assert report["averages"][name]["recall"] == fmean(report["by_domain"][d]["recall"] for d in domains)
        assert report["averages"][name]["n"] == 40
    assert "DG average" in deer(*args).stdout


def test_the_paper_recipe_trains_and_routes_on_mage(hub, lab, tmp_path, essay):
    first, second = tmp_path / "first", tmp_path / "second"
    deer("train", "--dataset", "mage", "--recipe", "paper", "--encoder", lab / "encoder", "--max-steps", 2, "-o", first)
    deer("route-train", "--dataset", "mage", "--model", first, "--include-fitted", "--epochs", 2, "-o", second)
    result = json.loads(deer("detect", essay, "--model", second, "--format", "jsonl").stdout)
    assert len(result["routing"]) == 3
    assert set(result["routing"]) < set(mage.SOURCE_DOMAINS)
    assert sum(result["routing"].values()) < 1  # equation 4 does not rescale
