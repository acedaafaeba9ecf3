"""`deer train`: fit the encoder, experts, gates and classifier (section 3.1), then calibrate them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import msgspec
import numpy as np
import torch

from deer_cli.core.encoder import Encoder
from deer_cli.engines.modules import to_arrays
from deer_cli.engines.select import open_engine
from deer_cli.errors import UsageError
from deer_cli.evaluation.metrics import score_metrics
from deer_cli.inputs.rows import Row, require_both_classes, sample_rows, split_rows
from deer_cli.progress import bar, log
from deer_cli.store.config import EncoderConfig, ModelConfig
from deer_cli.store.folder import ADAPTERS, BASE, FITTED, HEAD, Draft, Model, check_output, draft
from deer_cli.store.hub import fetch_encoder
from deer_cli.training.calibration import finish
from deer_cli.training.checkpoint import Checkpoint, checkpoint_path
from deer_cli.training.recipe import Recipe
from deer_cli.training.reference import encode_rows
from deer_cli.training.teacher import Teacher
from deer_cli.training.trainer import Trainer

CHECKPOINT_SECONDS = 60.0
_VALID_SHARE = 0.1  # held out when no validation data is given
_CALIBRATION_ROWS = (20_000, 2_000)  # human rows set the thresholds; machine rows only scale the score


@dataclass(frozen=True)
class Run:
    """How one `train` command runs, as opposed to what it learns."""

    seed: int = 0
    device: str = "cpu"
    max_steps: int | None = None  # replaces the recipe's length
    max_minutes: float | None = None
    resume: bool = False
    overwrite: bool = False
    init: Model | None = None  # start from this model's weights
    teacher: Model | None = None  # imitate this model, not `init`


def train(rows: Sequence[Row], valid: Sequence[Row] | None, output: Path, recipe: Recipe, run: Run) -> Model:
    if run.teacher and not recipe.distillation:
        raise UsageError("--teacher needs a recipe that sets distillation.")
    if recipe.distillation and not run.init:
        raise UsageError("The recipe distils; name the model that the student starts from with --init.")
    resuming = _check_start(output, run)
    inherited = [row for model in (run.init, run.teacher) if model for row in model.arrays(FITTED)["experts"].tolist()]
    rows, valid = _hold_out(rows, valid, recipe, run.seed, inherited)
    checkpoint = Checkpoint(output, recipe, run.seed, rows, valid, run.init, run.teacher)
    state = checkpoint.load() if resuming else None

    base, config = _locate_encoder(recipe)
    trainer = Trainer(base, config, recipe, rows, run.seed, run.device)
    if run.init:
        _start_from(run.init, trainer)
        if recipe.distillation:
            trainer.teacher = Teacher(run.teacher or run.init, run.init, run.device)
    if state:
        trainer.restore(state)
    total = recipe.epochs * trainer.batches.steps_per_epoch
    total = run.max_steps or min(total, recipe.steps or total)
    log.info(
        "Training on %d rows in %d domains, from step %d to %d, on %s in %s.",
        *(len(rows), len(trainer.head.config.domains), trainer.step, total, run.device, trainer.half or "float32"),
    )
    half = -(-recipe.validation_rows // 2)
    _optimize(trainer, total, _sample_classes(valid, half, half), checkpoint, run.max_minutes)

    trainer.adopt(trainer.best)
    with draft(output) as folder:
        fitted = np.unique([*inherited, *(row.fingerprint for row in rows)])
        folder.put(FITTED, {"experts": fitted, "router": np.empty(0, np.int64)})
        model_config = _write_weights(folder, trainer, base, output.resolve().name, run.init)
        engine = open_engine(folder.seal(model_config), run.device)
        calibration = encode_rows(engine, _sample_classes(valid, *_CALIBRATION_ROWS), "calibration")
        model = finish(folder, model_config, calibration)
    if trainer.step >= total:
        checkpoint.delete()
    else:
        log.info("Stopped at step %d of %d. Repeat the command with --resume to go on.", trainer.step, total)
    return model


def _check_start(output: Path, run: Run) -> bool:
    """Refuse to lose a model or an unfinished run. Return whether there is a run to continue."""
    unfinished = checkpoint_path(output).exists()
    if unfinished and not (run.resume or run.overwrite):
        raise UsageError(f"{output} has an unfinished run; continue it with --resume, or start again with --overwrite.")
    if run.resume and not unfinished and not run.overwrite and output.is_dir() and any(output.iterdir()):
        raise UsageError(f"{output} has no unfinished run to resume; give -o a new folder, or pass --overwrite.")
    for source in (run.init, run.teacher):
        check_output(output, overwrite=run.overwrite or run.resume, source=source)
    return unfinished and run.resume


def _hold_out(
    rows: Sequence[Row], valid: Sequence[Row] | None, recipe: Recipe, seed: int, inherited: list[int]
) -> tuple[Sequence[Row], Sequence[Row]]:
    require_both_classes(rows, "the training data")
    if valid is None:
        rows, valid = split_rows(rows, _VALID_SHARE, seed)
    seen = {row.fingerprint for row in rows}.union(inherited)
    fresh = [row for row in valid if row.fingerprint not in seen]
    if len(fresh) < len(valid):
        log.warning("Left out %d validation rows that are in the training data too.", len(valid) - len(fresh))
    require_both_classes(fresh, "the validation rows that training does not read")
    return split_rows(rows, recipe.router_share, seed)[0], fresh


def _sample_classes(rows: Sequence[Row], humans: int, machines: int) -> list[Row]:
    human, machine = ([row for row in rows if row.machine == label] for label in (False, True))
    return sample_rows(human, humans) + sample_rows(machine, machines)


def _locate_encoder(recipe: Recipe) -> tuple[Path, EncoderConfig]:
    local = Path(recipe.encoder).is_dir()
    base = Path(recipe.encoder) if local else fetch_encoder(recipe.encoder)
    public = not local and recipe.lora_rank > 0  # otherwise the model folder must hold the encoder itself
    return base, EncoderConfig(
        source=recipe.encoder if public else None,
        revision=base.name if public else None,
        layers=recipe.layers or None,
        lora_rank=recipe.lora_rank,
        pooling=recipe.pooling,
        window=recipe.window,
        passages=bool(recipe.crop_lengths and recipe.splice),
    )


def _start_from(model: Model, trainer: Trainer) -> None:
    """Take the experts, and the kept layers' adapters. The router stays behind, since its states will change."""
    theirs = {f"encoder.{name}": array for name, array in model.arrays(ADAPTERS).items()}
    theirs |= {f"head.{name}": array for name, array in model.arrays(HEAD).items() if not name.startswith("policy.")}
    theirs = {name: array for name, array in theirs.items() if name in trainer.weights}
    shapes = {name: array.shape for name, array in theirs.items()}
    ours = (trainer.recipe.encoder, trainer.head.config.domains, {name: w.shape for name, w in trainer.weights.items()})
    encoder = model.config.encoder.source or trainer.recipe.encoder  # a local folder has no name to compare
    if (encoder, model.config.head.domains, shapes) != ours:
        raise UsageError(
            "--init needs a LoRA model with this run's encoder, sizes and domains; use its recipe and data."
        )
    trainer.adopt({name: torch.from_numpy(array) for name, array in theirs.items()})
    trainer.restart_average()


def _optimize(
    trainer: Trainer, total: int, valid: Sequence[Row], checkpoint: Checkpoint, max_minutes: float | None
) -> None:
    started = time.monotonic()
    next_save = started + CHECKPOINT_SECONDS
    deadline = started + max_minutes * 60 if max_minutes else float("inf")
    first_step, tokens, training_seconds = trainer.step, 0, 0.0
    stop = trainer.step >= total and bool(trainer.best)
    with bar("Training", total) as update:
        while not stop:
            before = time.monotonic()
            tokens += trainer.train_step(total)
            now = time.monotonic()
            training_seconds += now - before
            update(trainer.step)
            stop = trainer.step >= total or now >= deadline
            if stop or trainer.step % trainer.recipe.validate_every == 0:
                loss, logits = trainer.validate(valid)
                auroc = score_metrics(np.array([row.machine for row in valid]), logits.sigmoid().numpy())["auroc"]
                best = " (best)" if loss == trainer.best_loss else ""
                log.info("Step %d: validation loss %.4f%s, AUROC %.4f.", trainer.step, loss, best, auroc)
            if stop or now >= next_save:
                now = time.monotonic()
                checkpoint.save(trainer.state())
                next_save = now + max(
                    CHECKPOINT_SECONDS, 30 * (time.monotonic() - now)
                )  # a large state saves less often
                left = min((now - started) / (trainer.step - first_step) * (total - trainer.step), deadline - now)
                log.info(
                    "Step %d of %d: %d tokens a second, %s left.",
                    *(trainer.step, total, tokens / training_seconds, timedelta(seconds=max(0, round(left)))),
                )


def _write_weights(folder: Draft, trainer: Trainer, base: Path, name: str, init: Model | None) -> ModelConfig:
    encoder, recipe = trainer.encoder, trainer.recipe
    folder.put(ADAPTERS, to_arrays(encoder.own_parameters()))
    folder.put(HEAD, to_arrays(trainer.head.state_dict(keep_vars=True)))
    if encoder.config.source is None:
        # Under adapters the frozen weights may have been rounded for speed, so the originals are saved.
        whole = Encoder(base, msgspec.structs.replace(encoder.config, lora_rank=0)) if recipe.lora_rank else encoder
        whole.backbone.save_pretrained(folder.path / BASE)
        whole.tokenizer.save_pretrained(folder.path / BASE)
    if Path(recipe.encoder).is_dir():  # a model that is handed on should not name its maker's folders
        recipe = msgspec.structs.replace(recipe, encoder=base.resolve().name)
    verb = "Distilled" if recipe.distillation else "Trained"
    return ModelConfig(
        name=name,
        encoder=msgspec.structs.replace(encoder.config, window=trainer.window),
        head=trainer.head.config,
        recipe=msgspec.to_builtins(recipe),
        history=(
            *(init.config.history if init else ()),
            f"{verb} for {trainer.step:,} steps on {len(trainer.rows):,} rows, with seed {trainer.seed}.",
        ),
    )
