import numpy as np
import pytest
import torch
from scipy.special import logit

from deer_cli import Detector
from deer_cli.engines.modules import load_encoder, load_head
from deer_cli.store.folder import CALIBRATION, Model
from deer_cli.text.prepare import prepare
from deer_cli.training.calibration import head_logits, stored_platt, stored_rows
from deer_cli.training.teacher import Teacher
from tests import toys
from tests.conftest import deer, evaluate, refusal


@pytest.mark.parametrize("label", ["human", "machine"])
def test_a_score_is_half_the_experts_and_half_the_mean_token_logit(voting, stage1, label):
    detector, text = Detector.load(voting, exact=True), toys.text(label, seed=9000, words=50)
    (window,) = prepare(detector.engine.windower, text).windows
    state, token_logits = load_encoder(Model.open(stage1))(torch.from_numpy(window)[None])
    paths = dict(zip(detector.model.config.head.domains, load_head(Model.open(stage1)).experts(state)[0], strict=True))
    result = detector.detect(text)
    experts = sum(weight * paths[domain] for domain, weight in result.routing.items())
    expected = stored_platt(detector.model).log_odds((experts + token_logits.mean()) / 2)
    assert logit(result.score) == pytest.approx(float(expected), abs=1e-3)


def test_the_thresholds_rest_on_the_voted_logits(voting, lab):
    found = Model.open(voting)
    logits = head_logits(load_head(found), stored_rows(found))
    np.testing.assert_allclose(found.arrays(CALIBRATION)["logit"], logits, atol=0.05)
    assert evaluate(voting, lab / "test.jsonl")["accuracy"] == 1


@pytest.mark.parametrize("again", [[], ["--token-vote"]])
def test_a_new_router_keeps_the_vote_and_counts_it_once(voting, lab, tmp_path, again):
    deer("route-train", "--model", voting, "--data", lab / "train.jsonl", *again, "-o", tmp_path / "m")
    state = torch.from_numpy(stored_rows(Model.open(voting)).state)
    before, after = (load_head(Model.open(path)).experts(state) for path in (voting, tmp_path / "m"))
    assert torch.equal(before, after)


def test_a_teachers_vote_is_not_taught_to_the_students_experts(voting, model):
    windows = [np.arange(5, 20), np.arange(20, 35)]
    student = (torch.zeros(2, 32), torch.zeros(2, 2), torch.zeros(2, 15))  # states, paths and token logits
    losses = [Teacher(Model.open(path), Model.open(model), "cpu").loss(windows, *student) for path in (voting, model)]
    assert losses[0] == losses[1]


@pytest.mark.parametrize("setting", ['pooling = "first"\nsplice = 0.3', "splice = 0"])
def test_a_model_whose_token_head_cannot_vote_is_refused(train_args, lab, tmp_path, setting):
    (tmp_path / "recipe.toml").write_text(toys.RECIPE.replace("splice = 0.3", setting))
    deer(*train_args, "--recipe", tmp_path / "recipe.toml", "--max-steps", 1, "-o", tmp_path / "a")
    route = ["route-train", "--model", tmp_path / "a", "--data", lab / "train.jsonl", "-o", tmp_path / "b"]
    assert "mean pooling and spliced crops" in refusal(*route, "--token-vote", status=2)
