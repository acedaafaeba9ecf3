import numpy as np
import pytest

from deer_cli.store.folder import Model
from deer_cli.training.calibration import stored_rows
from tests import toys
from tests.conftest import deer, evaluate, refusal


@pytest.fixture
def distil(train_args, tmp_path):
    """The arguments that train a one-layer student into `tmp_path / name`."""

    def arguments(name, *models, steps=50, distillation=1):
        recipe = tmp_path / f"{name}.toml"
        recipe.write_text(f"layers = 1\ndistillation = {distillation}\n{toys.RECIPE}")
        return [*train_args, "--recipe", recipe, "--max-steps", steps, "-o", tmp_path / name, *models]

    return arguments


def state_gap(student, teacher):
    return np.square(stored_rows(Model.open(student)).state - stored_rows(Model.open(teacher)).state).mean()


def test_a_shallow_student_imitates_its_teacher(distil, model, lab, tmp_path):
    deer(*distil("student", "--init", model))
    deer(*distil("untaught", "--init", model, distillation=0))
    assert state_gap(tmp_path / "student", model) < state_gap(tmp_path / "untaught", model) / 2
    assert Model.open(tmp_path / "student").config.encoder.layers == 1
    assert evaluate(tmp_path / "student", lab / "test.jsonl")["auroc"] == 1


def test_a_named_teacher_replaces_the_starting_model(distil, model, tmp_path):
    deer(*distil("first", "--init", model, steps=2))
    deer(*distil("taught", "--init", tmp_path / "first", "--teacher", model))
    deer(*distil("self-taught", "--init", tmp_path / "first"))
    assert state_gap(tmp_path / "taught", model) < state_gap(tmp_path / "first", model) / 2
    assert state_gap(tmp_path / "taught", model) < state_gap(tmp_path / "self-taught", model) / 2


def test_distillation_refuses_the_wrong_models(distil, train_args, model, tmp_path):
    law, other = toys.write_jsonl(tmp_path / "law.jsonl", toys.rows(9, ["law"])), tmp_path / "other"
    deer(*train_args, "--data", law, "--max-steps", 1, "-o", other)
    assert "starts from with --init" in refusal(*distil("m"), status=2)
    assert "starts from with --init" in refusal(*distil("m", "--teacher", model), status=2)
    assert "sets distillation" in refusal(*distil("m", "--init", model, "--teacher", model, distillation=0), status=2)
    assert "same encoder and domains" in refusal(*distil("m", "--init", model, "--teacher", other), status=2)
