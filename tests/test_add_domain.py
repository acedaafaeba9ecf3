import numpy as np
import pytest

from deer_cli.inputs.rows import Row
from deer_cli.store.folder import CALIBRATION, HEAD, Model
from deer_cli.store.resolve import resolve_model
from deer_cli.training import domain
from deer_cli.training.calibration import model_scores, stored_platt, stored_rows
from tests import toys
from tests.conftest import deer, evaluate, refusal, snapshot


@pytest.fixture
def data(tmp_path):
    return toys.write_jsonl(tmp_path / "law.jsonl", toys.rows(200, ["law"]))


@pytest.fixture
def held_out(tmp_path):
    return toys.write_jsonl(tmp_path / "test.jsonl", toys.rows(40, ["law"], start=900))


@pytest.mark.parametrize("fixture", ["model", "voting"])
def test_add_domain_learns_the_new_and_keeps_the_old(fixture, request, lab, data, held_out, tmp_path):
    model = request.getfixturevalue(fixture)
    before = snapshot(model)
    table = deer("add-domain", "law", "--model", model, "--data", data, "-o", tmp_path / "m").stdout
    assert all(title in table for title in ("law, before", "law, after", "old domains, after"))
    assert snapshot(model) == before

    old, new = Model.open(model), Model.open(tmp_path / "m")
    assert new.config.head.domains == ("news", "tales", "law")
    assert new.encoder_hash == old.encoder_hash
    old_head, new_head = old.arrays(HEAD), new.arrays(HEAD)
    for name, array in old_head.items():
        if name.startswith(("experts.specific", "experts.gates", "experts.classifier", "experts.token_vote", "policy")):
            assert new_head[name][: len(array)].tobytes() == array.tobytes()
    assert not np.array_equal(new_head["experts.shared.w1"], old_head["experts.shared.w1"])
    assert len(new_head["policy.w2.weight"]) == 3
    assert len(new.arrays(CALIBRATION)["logit"]) == len(old.arrays(CALIBRATION)["logit"]) + 100

    assert evaluate(new.path, held_out)["accuracy"] > evaluate(model, held_out)["accuracy"] + 0.2
    assert evaluate(new.path, lab / "test.jsonl")["accuracy"] == 1
    assert "new name" in refusal(
        "add-domain", "LAW", "--model", new.path, "--data", data, "-o", tmp_path / "n", status=2
    )


def test_add_domain_keeps_the_old_scores_of_a_barely_trained_model(train_args, lab, data, tmp_path):
    """Its logits lie close together, so any change of their scale would move every score."""
    deer(*train_args, "--max-steps", 4, "-o", tmp_path / "a")
    deer("route-train", "--model", tmp_path / "a", "--data", lab / "train.jsonl", "-o", tmp_path / "b")
    deer("add-domain", "law", "--model", tmp_path / "b", "--data", data, "-o", tmp_path / "c")
    old, new = Model.open(tmp_path / "b"), Model.open(tmp_path / "c")
    assert stored_platt(new) == stored_platt(old)
    before, after = (model_scores(each, stored_rows(old)) for each in (old, new))
    machine = stored_rows(old).machine
    assert np.mean((after > 0.5) == machine) >= np.mean((before > 0.5) == machine) - 0.01


def test_a_domain_that_looks_like_the_old_ones_leaves_the_shipped_scores_alone(monkeypatch, tmp_path):
    """Its rows are stored states: human texts, and machine texts that the model finds hard."""
    shipped = resolve_model()
    stored = stored_rows(shipped)
    before = model_scores(shipped, stored)
    chosen = [*np.flatnonzero(stored.machine & (before < 0.9))[::2], *np.flatnonzero(~stored.machine)[::40]]
    rows = [Row(str(at), bool(stored.machine[at]), "") for at in chosen]
    monkeypatch.setattr(domain, "open_engine", lambda *_: None)
    monkeypatch.setattr(domain, "encode_rows", lambda _, part, __: stored.where([int(row.text) for row in part]))
    grown = domain.add_domain(shipped, "hard", rows, tmp_path / "m", device="cpu").model
    assert np.delete(np.abs(model_scores(grown, stored) - before), chosen).max() < 0.25


def test_a_model_with_no_experts_detects_but_cannot_grow(train_args, lab, tmp_path):
    (tmp_path / "plain.toml").write_text(toys.RECIPE.replace("_experts = 2", "_experts = 0"))
    deer(*train_args, "--recipe", tmp_path / "plain.toml", "--max-steps", 60, "-o", tmp_path / "a")
    assert evaluate(tmp_path / "a", lab / "test.jsonl")["accuracy"] == 1
    grow = ["add-domain", "law", "--model", tmp_path / "a", "--data", lab / "test.jsonl", "-o", tmp_path / "b"]
    assert "no experts" in refusal(*grow, status=2)


def test_a_model_with_no_router_grows_without_moving_its_old_scores(train_args, lab, data, held_out, tmp_path):
    (tmp_path / "one.toml").write_text(f"top_m = 1\n{toys.RECIPE}")
    deer(*train_args, "--recipe", tmp_path / "one.toml", "--max-steps", 60, "-o", tmp_path / "a")
    deer("add-domain", "law", "--model", tmp_path / "a", "--data", data, "-o", tmp_path / "b")
    old, new = Model.open(tmp_path / "a"), Model.open(tmp_path / "b")
    before, after = (model_scores(each, stored_rows(old)) for each in (old, new))
    assert np.abs(after - before).mean() < 0.01
    assert evaluate(new.path, held_out)["accuracy"] > evaluate(old.path, held_out)["accuracy"] + 0.2

    deer("route-train", "--model", new.path, "--data", lab / "train.jsonl", "-o", tmp_path / "c")
    assert (new.config.head.top_m, Model.open(tmp_path / "c").config.head.top_m) == (2, 1)
