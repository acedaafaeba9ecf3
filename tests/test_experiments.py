import json
from collections import Counter
from statistics import fmean, stdev

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from deer_cli.engines import select
from deer_cli.engines.modules import load_head
from deer_cli.experiments import heads
from deer_cli.experiments.cost import metered
from deer_cli.experiments.lab import IN_DOMAIN, UNSEEN
from deer_cli.experiments.protocol import corpus_protocol, mage_protocol
from deer_cli.experiments.run import summarize
from deer_cli.inputs import mage
from deer_cli.inputs.rows import Row
from deer_cli.store.folder import Model
from deer_cli.text.words import first_words
from deer_cli.training.calibration import stored_rows
from deer_cli.training.reference import domain_code
from tests import toys
from tests.conftest import deer, refusal, snapshot
from tests.test_mage import mage_file


@pytest.fixture(scope="module", autouse=True)
def uncompiled():
    """Compiling each of these many models would take longer than training it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(select, "open_compiled", lambda model, exact: None)
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("experiments")


@pytest.fixture(scope="module")
def args(lab, folder):
    data = toys.write_jsonl(lab / "three.jsonl", toys.rows(120, toys.TOPICS))
    model = ["--encoder", lab / "encoder", "--recipe", lab / "recipe.toml", "--max-steps", 60]
    return ["--data", data, "--unseen", "law", *model, "-o", folder]


def results(name, args, seeds=1):
    (report,) = json.loads(deer("experiment", name, *args, "--seeds", seeds, "--format", "json").stdout)
    return report["results"]


def test_generalization_tells_source_domains_from_an_unseen_one(args, folder):
    found = results("generalization", args, seeds=2)
    assert list(found) == ["no experts", "DEER"]
    for scopes in found.values():
        assert list(scopes) == ["news", "tales", IN_DOMAIN, "law", UNSEEN]
        assert scopes[IN_DOMAIN]["accuracy"]["mean"] > 0.95
        assert scopes[UNSEEN]["accuracy"]["mean"] < 0.8  # law has a tell of its own
    assert len(set(found["DEER"]["law"]["auroc"]["values"])) == 2
    assert json.loads((folder / "generalization.json").read_text())["results"] == found

    before = snapshot(folder)
    again = deer("experiment", "generalization", *args, "--seeds", 2)
    assert "Training" not in again.stderr
    assert snapshot(folder) == before
    assert all(text in again.stdout for text in ("law: DEER", "±", "over 2 seeds"))


def test_each_ablation_lacks_what_it_names(args, folder):
    assert list(results("experts", args)) == ["no experts", "no domain experts", "no shared experts", "DEER"]
    models = {path.name.split("-")[0]: Model.open(path).config.head for path in (folder / "models").glob("*-0-*")}
    sizes = {name: (head.domain_experts, head.shared_experts) for name, head in models.items()}
    assert sizes == {"base": (0, 0), "shared": (0, 2), "specific": (2, 0), "full": (2, 2)}
    assert {head.domains for head in models.values()} == {("news", "tales")}


def test_the_learned_policy_and_the_widest_top_m_are_the_model_itself(args, folder):
    own = results("generalization", args)["DEER"]
    routing, top = results("routing", args), results("top-m", args)
    assert (len(routing), list(top)) == (5, ["top 1", "top 2"])
    assert routing["learned policy"] == top["top 2"] == own
    assert routing["oracle label"]["law"] != own["law"]
    assert "<svg" in (folder / "top-m.svg").read_text()


def test_the_oracle_takes_a_known_domains_path_and_else_the_shared_experts(model):
    head, rows = load_head(Model.open(model)), stored_rows(Model.open(model)).where(np.arange(2))
    rows.domain[:] = domain_code("tales"), domain_code("law")
    state, shared = torch.from_numpy(rows.state), head.experts.shared
    outputs = [(shared.w1[i] @ state[1] + shared.b1[i]).relu() @ shared.w2[i] + shared.b2[i] for i in range(2)]
    expected = [head.experts(state)[0, 1], head.experts.classifier(torch.stack(outputs).mean(0))[0]]
    np.testing.assert_allclose(heads.oracle(head, rows), expected, atol=1e-4)


def test_the_sweep_trains_a_head_of_each_size(args, folder):
    found = results("sweep", args)
    assert len(found) == 9
    assert all(scopes[IN_DOMAIN]["accuracy"]["mean"] > 0.95 for scopes in found.values())
    assert "<svg" in (folder / "sweep.svg").read_text()


def test_disguises_change_nothing_and_noise_does(args):
    found = results("perturbations", args)["DEER"]
    assert found["zero-width"] == found["reflow"] == found["unchanged"] != found["replace"]


def test_length_stops_where_the_texts_do(args):
    assert list(results("length", args)["DEER"]) == ["25 words", "50 words"]


def test_add_domain_is_set_beside_full_fine_tuning(args, folder):
    table = deer("experiment", "add-domain", *args, "--seeds", 1).stdout
    assert all(text in table for text in ("law: add-domain, after", "learning law", "peak MB"))
    found = json.loads((folder / "add-domain.json").read_text())["results"]
    before, after, full = found["add-domain, before"], found["add-domain, after"], found["full fine-tuning, after"]
    assert after["law"]["accuracy"]["mean"] > before["law"]["accuracy"]["mean"] + 0.1
    lost = max(before[domain]["f1"]["mean"] - after[domain]["f1"]["mean"] for domain in ("news", "tales"))
    assert after["cost"]["worst_f1_lost"]["mean"] == lost < 0.03  # one row of 48 is 0.02
    # Two experts of its own and two shared, a gate over the four, and one action of the router.
    assert after["cost"]["parameters"]["mean"] == 4 * (2 * 32 * 8 + 8 + 32) + 33 * 4 + 16
    assert full["cost"]["parameters"]["mean"] > 20_000
    assert full["law"] != found["full fine-tuning, before"]["law"]
    figure = (folder / "add-domain.svg").read_text()
    assert "<svg" in figure
    assert all(f"F1 %, {method}" in figure for method in ("add-domain", "full fine-tuning"))


def test_a_passing_peak_of_memory_is_measured():
    with metered("cpu") as idle:
        pass
    with metered("cpu") as busy:
        for _ in range(5):
            np.sort(np.ones(20_000_000))
    assert busy["megabytes"] > idle["megabytes"] + 100


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (["--unseen", "poems"], "no domain 'poems'"),
        (["--unseen", "news", "tales"], "No domain is left"),
        (["--focus", "news"], "must be an unseen domain"),
    ],
)
def test_a_wrong_division_is_named(args, extra, cause):
    assert cause in refusal("experiment", "experts", *args, *extra, status=2)


def test_a_folder_of_other_things_is_left_alone(args, tmp_path):
    (tmp_path / "experts.json").write_text("mine")
    assert "new folder" in refusal("experiment", "experts", *args, "-o", tmp_path, status=2)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@given(st.lists(st.integers(10, 40), min_size=6, max_size=6), st.none() | st.integers(1, 9))
def test_a_protocol_is_balanced_and_leaks_nothing(counts, half):
    kinds = [(domain, machine) for domain in "abc" for machine in (False, True)]
    rows = [Row(f"{kind} {i}", kind[1], kind[0]) for kind, n in zip(kinds, counts, strict=True) for i in range(n)]
    protocol = corpus_protocol(rows + rows[::3], None, None, [], None, half and 4 * half)
    assert (protocol.sources, protocol.unseen, protocol.focus) == (("a", "b"), ("c",), "c")
    assert {row.domain for row in protocol.train + protocol.valid} == {"a", "b"}
    parts = [protocol.train, protocol.valid, protocol.test, protocol.to_add]
    assert sum(len(set(part)) for part in parts) == len(set().union(*parts))
    for part in parts:
        sizes = Counter((row.domain, row.machine) for row in part)
        assert all(count == sizes[domain, not machine] for (domain, machine), count in sizes.items())


def test_mage_is_divided_as_in_the_paper(tmp_path):
    for split, start in (("train", 10_000), ("valid", 20_000), ("test", 30_000)):
        (tmp_path / f"{split}.csv").write_bytes(mage_file(start))
    protocol = mage_protocol(tmp_path, "roct", None)
    assert (set(protocol.sources), protocol.unseen) == (set(mage.SOURCE_DOMAINS), mage.UNSEEN_DOMAINS)
    assert set(protocol.train) == set(mage.load_mage("train", tmp_path))
    assert set(protocol.test) == set(mage.load_mage("test", tmp_path))
    assert {row.domain for row in protocol.to_add} == {"roct"}


def test_seeds_are_summed_up_leaf_by_leaf():
    values = [0.5, 0.7, 0.6]
    summary = summarize([{"a": {"f1": value, "auroc": None}} for value in values])
    assert summary == {
        "a": {"f1": {"mean": fmean(values), "deviation": stdev(values), "values": values}, "auroc": None}
    }


@given(st.text("ab \n"), st.integers(0, 9))
def test_shortening_keeps_a_texts_own_opening(text, count):
    assert text.startswith(short := first_words(text, count))
    assert short.split() == text.split()[:count]
