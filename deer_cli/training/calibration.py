"""Calibrate a model. Every command that writes one ends here."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from deer_cli.core.head import Head
from deer_cli.detection.thresholds import DEFAULT_RATE, MIN_WORDS, fit_thresholds, lowest_rate
from deer_cli.engines.modules import load_head
from deer_cli.engines.select import open_engine
from deer_cli.errors import DeerError
from deer_cli.inputs.rows import Row
from deer_cli.progress import log
from deer_cli.store.config import ModelConfig
from deer_cli.store.folder import CALIBRATION, CARD, FITTED, Draft, Model, draft
from deer_cli.training.card import model_card
from deer_cli.training.reference import EncodedRows, encode_rows


class Platt(NamedTuple):
    """The line from a logit to the log odds of machine."""

    slope: float
    intercept: float

    def log_odds(self, logits: Tensor) -> Tensor:
        return self.slope * logits + self.intercept

    def scores(self, logits: NDArray[np.float32]) -> NDArray[np.float64]:
        return self.log_odds(torch.from_numpy(logits).double()).sigmoid().numpy()


UNSCALED = Platt(1.0, 0.0)


def calibrate(model: Model, rows: Sequence[Row], output: Path, device: str) -> Model:
    """`deer calibrate`: replace the model's known-human texts with a user's own. Scores stay as they are."""
    trained_on = fitted_fingerprints(model)
    humans = [row for row in rows if not row.machine and row.fingerprint not in trained_on]
    if not humans:
        raise DeerError("The data has no human text that is new to the model; calibration needs known-human texts.")
    if len(humans) < len(rows):
        log.info("Left out %d rows that are machine-written or that the model trained on.", len(rows) - len(humans))
    own = encode_rows(open_engine(model, device), humans, "calibration").distinct()
    usable = int((own.words >= MIN_WORDS).sum())
    if lowest_rate(usable) > 0.2:
        raise DeerError(f"Only {usable} distinct texts have {MIN_WORDS} words or more; calibration needs many more.")
    stored = stored_rows(model)
    with draft(output) as folder:
        folder.copy_from(model)
        config = derive_config(model, output, f"Calibrated on {usable:,} known-human texts.")
        return finish(folder, config, own + stored.where(stored.machine), stored_platt(model))


def finish(folder: Draft, config: ModelConfig, rows: EncodedRows, platt: Platt | None = None) -> Model:
    """Score the calibration rows with the weights as stored, and complete the folder."""
    rows = rows.distinct()
    logits = head_logits(load_head(folder.seal(config)), rows)
    arrays = {**rows.to_arrays(), "logit": logits, "platt": np.array(platt or fit_platt(logits, rows.machine))}
    folder.put(CALIBRATION, arrays)
    model = folder.seal(config)
    thresholds = fit_thresholds(arrays)
    (folder.path / CARD).write_text(model_card(model, thresholds), "utf-8")
    log.info(
        "Calibrated on %d human texts, which support a false-positive rate of %s or more.",
        *(thresholds.humans, lowest_rate(thresholds.humans)),
    )
    if not thresholds.supported:
        log.warning(
            "The default rate of %s needs %d, so this model accuses no text unless --fpr allows more.",
            *(DEFAULT_RATE, round(1 / DEFAULT_RATE) - 1),
        )
    return Model(folder.destination, model.config)


@torch.no_grad()
def head_logits(head: Head, rows: EncodedRows) -> NDArray[np.float32]:
    device = head.experts.classifier.weight.device
    return torch.cat([head(part.to(device))[0] for part in torch.from_numpy(rows.state).split(512)]).cpu().numpy()


def fit_platt(logits: NDArray[np.float32], machine: NDArray[np.bool_]) -> Platt:
    """Fit the probability for an even prior. A model no better than chance keeps its raw logit."""
    if machine.any() and not machine.all():
        fit = LogisticRegression(class_weight="balanced").fit(logits[:, None].astype(np.float64), machine)
        if fit.coef_[0, 0] > 0:
            return Platt(float(fit.coef_[0, 0]), float(fit.intercept_[0]))
    return UNSCALED


def model_scores(model: Model, rows: EncodedRows) -> NDArray[np.float64]:
    return stored_platt(model).scores(head_logits(load_head(model), rows))


def stored_platt(model: Model) -> Platt:
    return Platt(*model.arrays(CALIBRATION)["platt"].tolist())


def stored_rows(model: Model) -> EncodedRows:
    return EncodedRows.from_arrays(model.arrays(CALIBRATION))


def fitted_fingerprints(model: Model) -> set[int]:
    """The rows that the experts or the router trained on, which would flatter any calibration."""
    return {fingerprint for array in model.arrays(FITTED).values() for fingerprint in array.tolist()}


def derive_config(model: Model, output: Path, event: str) -> ModelConfig:
    return replace(model.config, name=output.resolve().name, history=(*model.config.history, event))
