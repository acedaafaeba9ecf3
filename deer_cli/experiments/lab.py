"""The models and encoder states that experiments share. Each is made once, and named for all that went into it."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import msgspec
import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from deer_cli.engines.select import open_engine
from deer_cli.evaluation.metrics import FROM_SCORES, Metrics, average, score_metrics
from deer_cli.experiments.protocol import Protocol
from deer_cli.inputs.rows import Row
from deer_cli.progress import log
from deer_cli.store.files import cached, remove
from deer_cli.store.folder import Model
from deer_cli.training import stage1
from deer_cli.training.calibration import fit_platt, model_scores, stored_rows
from deer_cli.training.recipe import Recipe
from deer_cli.training.reference import EncodedRows, domain_code, encode_rows
from deer_cli.training.router import route_train

IN_DOMAIN, UNSEEN = "in-domain average", "unseen average"

type Scopes = dict[str, Metrics]  # a domain, or another part of the rows -> its metrics
type Trial = dict[str, Scopes]  # method -> what one seed measured


class Variant(StrEnum):
    base = "no experts"
    shared = "no domain experts"
    specific = "no shared experts"
    full = "DEER"

    def adapt(self, recipe: Recipe) -> Recipe:
        return replace(
            recipe,
            domain_experts=recipe.domain_experts * (self in (Variant.specific, Variant.full)),
            shared_experts=recipe.shared_experts * (self in (Variant.shared, Variant.full)),
        )


@dataclass(frozen=True)
class Lab:
    folder: Path
    protocol: Protocol
    recipe: Recipe
    device: str

    def model(self, variant: Variant, seed: int) -> Model:
        """Train as `deer train` and `deer route-train` do, or go on with a run that was stopped."""
        recipe, rows, valid = variant.adapt(self.recipe), self.protocol.train, self.protocol.valid
        path = self.folder / "models" / f"{variant.name}-{seed}-{_digest(recipe, rows, valid)}"
        if path.exists():
            return Model.open(path)
        log.info("Training the model with seed %d: %s.", seed, variant)
        first = path.with_name(f"{path.name}-stage1")
        if not first.exists():
            stage1.train(rows, valid, first, recipe, stage1.Run(seed, self.device, resume=True))
        if variant == Variant.base:  # it has nothing to route between
            return Model.open(first.rename(path))
        fitted_only = not recipe.router_share
        model = route_train(Model.open(first), rows, path, device=self.device, seed=seed, include_fitted=fitted_only)
        remove(first)
        return model

    def encoded(self, model: Model, rows: Sequence[Row]) -> EncodedRows:
        def encode(path: Path) -> None:
            save_file(vars(encode_rows(open_engine(model, self.device), rows, "the experiment")), path)

        name = f"{model.encoder_hash}-{_digest(rows)}.safetensors"
        return EncodedRows(**load_file(cached(self.folder / "states" / name, encode)))

    def measure(self, model: Model) -> Scopes:
        """The test metrics of the scores that `deer detect` would give."""
        rows = self.encoded(model, self.protocol.test)
        return self.by_domain(rows, model_scores(model, rows))

    def measure_rule(self, model: Model, rule: Callable[[EncodedRows], torch.Tensor]) -> Scopes:
        """The same for another way from the model's states to logits, scaled on the same validation rows."""
        valid, rows = stored_rows(model), self.encoded(model, self.protocol.test)
        with torch.no_grad():
            platt = fit_platt(rule(valid).numpy(), valid.machine)
            return self.by_domain(rows, platt.scores(rule(rows).numpy()))

    def by_domain(self, rows: EncodedRows, scores: NDArray[np.float64]) -> Scopes:
        found: Scopes = {}
        for title, domains in ((IN_DOMAIN, self.protocol.sources), (UNSEEN, self.protocol.unseen)):
            members = {name: rows.domain == domain_code(name) for name in domains}
            found |= {name: score_metrics(rows.machine[at], scores[at]) for name, at in members.items()}
            found[title] = average([found[name] for name in domains], FROM_SCORES)
        return found


def _digest(*parts: Recipe | Sequence[Row]) -> str:
    """A row's file is left out, so that moving the data costs no training."""
    contents = [
        part
        if isinstance(part, Recipe)
        else [(ascii(r.text), r.machine, r.domain, r.group, r.source, r.genre, r.generator) for r in part]
        for part in parts
    ]
    return hashlib.sha256(msgspec.json.encode(contents)).hexdigest()[:12]
