"""Table 4 and figure 2: learn one more domain by `add-domain`, or by fine-tuning a model with no experts."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from msgspec.structs import replace

from deer_cli.engines.eager import TorchEngine
from deer_cli.engines.modules import load_encoder, load_head
from deer_cli.errors import DeerError
from deer_cli.experiments.cost import in_new_process, metered
from deer_cli.experiments.lab import Lab, Scopes, Trial, Variant
from deer_cli.inputs.rows import split_rows
from deer_cli.progress import log
from deer_cli.store.folder import Model
from deer_cli.training.calibration import head_logits, stored_platt
from deer_cli.training.domain import HELD_OUT_SHARE, add_domain
from deer_cli.training.recipe import load_recipe
from deer_cli.training.reference import encode_rows
from deer_cli.training.trainer import Trainer

COST = "cost"
METHODS = {"full fine-tuning": Variant.base, "add-domain": Variant.full}
_EPOCHS = 3


def adaptation(lab: Lab, seed: int) -> Trial:
    if not lab.protocol.to_add:
        raise DeerError(f"The training data lacks human or machine text of {lab.protocol.focus}; change --focus.")
    trial: Trial = {}
    for method, variant in METHODS.items():
        model = lab.model(variant, seed)
        trial[f"{method}, before"] = before = lab.measure(model)
        log.info("Learning %s by %s, with seed %d.", lab.protocol.focus, method, seed)
        after = in_new_process(_grow if variant == Variant.full else _fine_tune, lab, model, seed)
        scores = [(before[name]["f1"], after[name]["f1"]) for name in lab.protocol.sources]
        after[COST]["worst_f1_lost"] = max((old - new for old, new in scores if old is not None), default=None)
        trial[f"{method}, after"] = after
    return trial


def _grow(lab: Lab, model: Model, seed: int) -> Scopes:
    with TemporaryDirectory(dir=lab.folder) as folder:
        with metered(lab.device) as cost:
            output = Path(folder) / "grown"
            growth = add_domain(model, lab.protocol.focus, lab.protocol.to_add, output, device=lab.device, seed=seed)
        return lab.measure(growth.model) | {COST: {"parameters": growth.trained_parameters, **cost}}


def _fine_tune(lab: Lab, model: Model, seed: int) -> Scopes:
    """Train every weight at the paper's rate, on the rows that `add-domain` trains on. Nothing is calibrated anew."""
    rows = split_rows(lab.protocol.to_add, HELD_OUT_SHARE, seed)[0]
    recipe = replace(Variant.base.adapt(lab.recipe), learning_rate=load_recipe("paper").learning_rate, averaging=0)
    with metered(lab.device) as cost:
        config = replace(model.config.encoder, lora_rank=0)
        trainer = Trainer(model.base_encoder(), config, recipe, rows, seed, lab.device)
        trainer.encoder.load_state_dict(load_encoder(model).state_dict())
        trainer.head.experts.classifier.load_state_dict(load_head(model).experts.classifier.state_dict())
        for _ in range(steps := _EPOCHS * trainer.batches.steps_per_epoch):
            trainer.train_step(steps)

    engine = TorchEngine(model, lab.device, torch.float32)
    engine.encoder = trainer.encoder.eval()
    test = encode_rows(engine, lab.protocol.test, "the experiment")
    scores = stored_platt(model).scores(head_logits(trainer.head, test))
    parameters = sum(weight.numel() for weight in trainer.weights.values())
    return lab.by_domain(test, scores) | {COST: {"parameters": parameters, **cost}}
