import json
import time
from collections import Counter
from random import Random

import numpy as np
import pytest
import torch

from deer_cli.engines.compiled import CompiledEngine
from deer_cli.inputs.labelled import read_labelled
from deer_cli.inputs.rows import Row
from deer_cli.store.folder import ADAPTERS, CALIBRATION, FITTED, HEAD, Model
from deer_cli.training import stage1 as stage1_module
from deer_cli.training.batches import Crops, opening
from deer_cli.training.recipe import Recipe, load_recipe
from deer_cli.training.sampler import PairSampler
from deer_cli.training.trainer import Trainer
from tests import toys
from tests.conftest import deer, detect, evaluate, refusal, snapshot, start


@pytest.fixture
def trainer(lab):
    recipe = load_recipe(str(lab / "recipe.toml"), str(lab / "encoder"))
    return Trainer(*stage1_module._locate_encoder(recipe), recipe, read_labelled([lab / "train.jsonl"]), 0, "cpu")


def test_the_chain_learns(model, lab):
    metrics = evaluate(model, lab / "test.jsonl")
    assert metrics["auroc"] == metrics["recall"] == 1
    assert metrics["fpr"] == 0


@pytest.mark.parametrize("own", [0, 1])
def test_a_domains_experts_get_gradient_only_from_its_rows(trainer, own):
    domain = trainer.head.config.domains[own]
    chosen = [index for index, row in enumerate(trainer.rows) if row.domain == domain][:8]
    trainer._loss([opening(trainer.windower, trainer.rows, index) for index in chosen]).backward()
    mixture = trainer.head.experts
    for parameter in [*mixture.specific.parameters(), *mixture.gates.parameters()]:
        blocks = parameter.grad.chunk(2)
        assert blocks[own].any()
        assert not blocks[1 - own].any()
    assert all(parameter.grad.any() for parameter in mixture.shared.parameters())


def test_validation_keeps_the_best_state(trainer, lab):
    valid = read_labelled([lab / "test.jsonl"])
    for _ in range(30):
        trainer.train_step(60)
    good, _ = trainer.validate(valid)
    best = {name: tensor.clone() for name, tensor in trainer.best.items()}
    trainer.average["head.experts.classifier.weight"] *= -1
    assert trainer.validate(valid)[0] > good
    assert all(torch.equal(trainer.best[name], tensor) for name, tensor in best.items())


def test_pairs_balance_each_source_and_mining_finds_the_hard_row():
    rows = [Row("w " * 99, n % 3 > 0, "d", source="lopsided") for n in range(300)]
    rows += [Row("w " * 99, n % 2 > 0, "d", source="small") for n in range(30)]
    sampler = PairSampler(rows, Recipe(mining=5, machine_mining=0))
    sampler.hardness[:] = 0
    sampler.hardness[0] = 1
    pairs = sampler.pairs(3000, 50, Random(0))
    assert all(not rows[h].machine and rows[m].machine and rows[h].source == rows[m].source for h, m in pairs)
    assert sum(rows[human].source == "small" for human, _ in pairs) / 3000 > 1.4 * 30 / 330
    draws = Counter(human for human, _ in pairs)
    assert draws[0] > 4 * np.mean([draws[index] for index in range(3, 300, 3)])


def test_mining_favours_the_generator_that_is_missed():
    rows = [Row("w " * 99, n % 3 > 0, "d", generator=("human", "easy", "hard")[n % 3]) for n in range(300)]
    sampler = PairSampler(rows, Recipe(mining=0, machine_mining=4))
    sampler.hardness[:150] = [row.generator == "hard" for row in rows[:150]]
    unread = Counter(rows[machine].generator for _, machine in sampler.pairs(2000, 50, Random(0)) if machine >= 150)
    assert unread["hard"] > 3 * unread["easy"]


def test_a_lightly_edited_human_text_is_not_taught_as_machine():
    original = toys.text("human")
    texts = [original, f"Truly, {original}", toys.text("machine")]
    sampler = PairSampler([Row(text, text != original, "d", "g") for text in texts], Recipe())
    assert set(sampler.pairs(50, 30, Random(0))) == {(0, 2)}


def test_speech_crops_hold_only_what_is_quoted(trainer):
    rows = [
        Row(f"{toys.text(label, 'news', seed=n)} “{toys.text(label, 'tales', seed=n)}”", label == "machine", "d")
        for label in toys.VOICES
        for n in range(50)
    ]
    crops = Crops(rows, trainer.windower, Recipe(speech=1, noise=0, crop_lengths=(40,)), 0).batch(0)
    texts = [trainer.windower.tokenizer.decode(example.window.tolist()) for example in crops]
    assert all("tales" in text and "news" not in text for text in texts)


def test_init_carries_on_from_a_model(train_args, model, tmp_path):
    deer(*train_args, "--init", model, "--max-steps", 1, "--seed", 1, "-o", tmp_path / "m")
    for file in (ADAPTERS, HEAD):
        before, after = (Model.open(path).arrays(file) for path in (model, tmp_path / "m"))
        for name, array in after.items():  # Adam's first step moves a weight by the learning rate
            np.testing.assert_allclose(array, before[name], atol=0.011)
    old, new = (set(Model.open(path).arrays(FITTED)["experts"]) for path in (model, tmp_path / "m"))
    assert old < new
    assert "--init needs" in refusal(
        *train_args, "--recipe", "default", "--init", model, "-o", tmp_path / "n", status=2
    )


def test_a_killed_run_resumes_to_the_same_model(train_args, stage1, tmp_path):
    output, checkpoint = tmp_path / "m", tmp_path / "m.checkpoint"
    eager = "from deer_cli.training import stage1; stage1.CHECKPOINT_SECONDS = 0\n"
    run = "import sys; from deer_cli.cli.app import app; app(sys.argv[3:])"
    with start(*train_args, "-o", output, python=["-c", eager + run]) as process:
        while not checkpoint.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert not output.exists()
    assert "--resume" in refusal(*train_args, "-o", output, status=2)
    assert "seed differs" in refusal(*train_args, "-o", output, "--resume", "--seed", 1, status=2)
    assert "--init model differs" in refusal(*train_args, "-o", output, "--resume", "--init", stage1, status=2)
    assert "from step 0 " not in deer(*train_args, "-o", output, "--resume").stderr
    assert Model.open(output).hash == Model.open(stage1).hash
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_max_minutes_leaves_a_model_that_can_be_trained_on(train_args, tmp_path):
    notes = deer(*train_args, "-o", tmp_path / "m", "--max-steps", 10**6, "--max-minutes", 0.005).stderr
    assert "--resume to go on" in notes
    assert Model.open(tmp_path / "m").config.head.domains == ("news", "tales")
    assert (tmp_path / "m.checkpoint").exists()


@pytest.mark.parametrize("model_type", ["bert", "modernbert"])
def test_other_encoders_train_and_compile(lab, tmp_path, model_type):
    encoder = toys.save_encoder(tmp_path / "encoder", model_type)
    args = ["--data", lab / "train.jsonl", "--recipe", lab / "recipe.toml", "--max-steps", 40]
    deer("train", *args, "--encoder", encoder, "-o", tmp_path / "m")
    encoder.rename(tmp_path / "moved")  # the model must not depend on it
    report = json.loads(
        deer("eval", "--model", tmp_path / "m", "--data", lab / "test.jsonl", "--format", "json").stdout
    )
    assert report["engine"] in ("cpu int8", "cpu float32")
    assert report["overall"]["auroc"] > 0.95
    assert report["overall"]["recall"] == 0  # calibrated on too few texts to accuse anyone


def test_the_router_trains_on_rows_that_nothing_else_used(model):
    found = Model.open(model)
    fitted, calibration = found.arrays(FITTED), found.arrays(CALIBRATION)["fingerprint"]
    assert len(fitted["router"]) == 80
    assert not set(fitted["router"]) & (set(fitted["experts"]) | set(calibration))


def test_routing_on_the_validation_rows_takes_them_out_of_calibration(stage1, lab, tmp_path, monkeypatch):
    windows = []
    run = CompiledEngine.run
    monkeypatch.setattr(CompiledEngine, "run", lambda self, batch: windows.extend(batch) or run(self, batch))
    before = snapshot(stage1)
    deer("route-train", "--model", stage1, "--data", lab / "valid.jsonl", "-o", tmp_path / "m")
    found = Model.open(tmp_path / "m")
    router, calibration = found.arrays(FITTED)["router"], found.arrays(CALIBRATION)["fingerprint"]
    assert not set(router) & set(calibration)
    assert len(router) + len(calibration) == 820
    assert len(windows) == len({window.tobytes() for window in windows})  # each row is encoded once
    assert snapshot(stage1) == before


def test_fitted_rows_alone_cannot_train_the_router(stage1, lab, tmp_path):
    fitted = set(Model.open(stage1).arrays(FITTED)["experts"].tolist())
    rows = [row for row in toys.rows(100) if Row(row["text"], False, "").fingerprint in fitted]
    data = toys.write_jsonl(tmp_path / "d.jsonl", rows)
    assert "--include-fitted" in refusal("route-train", "--model", stage1, "--data", data, "-o", tmp_path / "m")


def test_calibrate_says_what_rate_a_folder_of_essays_supports(model, tmp_path, essay):
    (tmp_path / "past").mkdir()
    for seed in range(49):
        (tmp_path / f"past/{seed}.txt").write_text(toys.text("human", seed=7000 + seed))
    notes = deer("calibrate", "--model", model, "--data", tmp_path / "past", "-o", tmp_path / "m").stderr
    assert "49 human texts, which support a false-positive rate of 0.02" in notes
    (cautious,), (allowed,) = (detect(essay, "--model", tmp_path / "m", *rate) for rate in ([], ["--fpr", 0.02]))
    assert (cautious["verdict"], allowed["verdict"]) == ("uncertain", "machine")
    assert "--fpr 0.02" in cautious["reason"]
    assert allowed["score"] == detect(essay, "--model", model)[0]["score"]
    assert "no rate under 0.02" in refusal("detect", essay, "--model", tmp_path / "m", "--fpr", 0.01, status=2)


def test_no_output_folder_is_replaced_by_accident(train_args, stage1, model, lab, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    route = ["route-train", "--model", stage1, "--data", lab / "train.jsonl", "-o"]
    assert "--overwrite" in refusal(*train_args, "-o", model, status=2)
    assert "no unfinished run" in refusal(*train_args, "-o", model, "--resume", status=2)
    assert "not a model folder" in refusal(*train_args, "-o", tmp_path, "--overwrite", status=2)
    assert "model being read" in refusal(*route, stage1, "--overwrite", status=2)
    deer(*route, tmp_path / "m")
    deer(*route, tmp_path / "m", "--overwrite")
    (tmp_path / "m/notes.txt").write_text("mine")
    assert "notes.txt" in refusal(*route, tmp_path / "m", "--overwrite", status=2)


def test_bad_training_input(lab, tmp_path):
    humans = toys.write_jsonl(tmp_path / "h.jsonl", toys.rows(9)[::2])
    no_domain = toys.write_jsonl(tmp_path / "n.jsonl", [{"text": "a", "label": "human"}])
    (tmp_path / "r.toml").write_text("lora_rnk = 4")
    train = ["train", "-o", tmp_path / "m", "--data"]
    assert "no machine text" in refusal(*train, humans)
    assert "no 'domain' column" in refusal(*train, no_domain)
    assert "does not exist" in refusal(*train, humans, tmp_path / "absent.csv")
    assert "lora_rnk" in refusal(*train, humans, "--recipe", tmp_path / "r.toml", status=2)
    assert "either" in refusal(*train, humans, "--dataset", "mage", status=2)
    assert "Cannot load the encoder" in refusal(*train, lab / "train.jsonl", "--encoder", tmp_path)
    assert not (tmp_path / "m").exists()
