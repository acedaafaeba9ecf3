"""Experiments that change only what follows the encoder: the bottom of table 2, and figure 3."""

from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from deer_cli.core.head import Head
from deer_cli.engines.modules import load_head
from deer_cli.errors import UsageError
from deer_cli.experiments.lab import Lab, Trial, Variant
from deer_cli.training.calibration import head_logits
from deer_cli.training.reference import EncodedRows, domain_code
from deer_cli.training.router import give_router

type Rule = Callable[[EncodedRows], Tensor]  # rows -> logits

DOMAIN_EXPERTS, SHARED_EXPERTS = (1, 5, 9), (2, 6, 10)
_STEPS, _BATCH, _LEARNING_RATE = 300, 64, 1e-3
_ROUTER_SHARE = 0.25


def routing(lab: Lab, seed: int) -> Trial:
    if len(lab.protocol.sources) < 2:
        raise UsageError("Routing needs two source domains to choose between; leave fewer domains unseen.")
    model = lab.model(Variant.full, seed)
    head, rng = load_head(model), np.random.default_rng(seed)
    train = lab.encoded(model, lab.protocol.to_encode)
    classifier = make_pipeline(StandardScaler(), LogisticRegression(alpha=20, max_iter=1000))
    classifier.fit(train.state, domain_indices(head, train))

    def paths(rows: EncodedRows) -> Tensor:
        logits: Tensor = head.experts(torch.from_numpy(rows.state))
        return logits

    def chosen(rows: EncodedRows, domains: NDArray[np.int64]) -> Tensor:
        return paths(rows)[range(len(rows)), domains.tolist()]

    rules: dict[str, Rule] = {
        "oracle label": lambda rows: oracle(head, rows),
        "random label": lambda rows: chosen(rows, rng.integers(head.experts.domains, size=len(rows))),
        "domain classifier": lambda rows: chosen(rows, classifier.predict(rows.state)),
        "all domains alike": lambda rows: paths(rows).mean(1),
        "learned policy": _fused(head),
    }
    return {name: lab.measure_rule(model, rule) for name, rule in rules.items()}


def top_m(lab: Lab, seed: int) -> Trial:
    model = lab.model(Variant.full, seed)
    head, trial = load_head(model), {}
    for count in range(1, head.experts.domains + 1):
        head.config = replace(head.config, top_m=count)
        trial[f"top {count}"] = lab.measure_rule(model, _fused(head))
    return trial


def sweep(lab: Lab, seed: int) -> Trial:
    """Train new experts and a new router of each size, on the states of one trained encoder."""
    model = lab.model(Variant.full, seed)
    rows, trial = lab.encoded(model, lab.protocol.to_encode), {}
    for_router = np.random.default_rng(seed).permutation(len(rows)) < _ROUTER_SHARE * len(rows)
    for m1, m2 in product(DOMAIN_EXPERTS, SHARED_EXPERTS):
        torch.manual_seed(seed)
        head = Head(replace(model.config.head, domain_experts=m1, shared_experts=m2, router_width=None))
        _fit_experts(head, rows.where(~for_router))
        give_router(head, rows.where(for_router), lab.recipe.router)
        trial[sweep_name(m1, m2)] = lab.measure_rule(model, _fused(head))
    return trial


def sweep_name(m1: int, m2: int) -> str:
    return f"{m1} domain, {m2} shared"


def domain_indices(head: Head, rows: EncodedRows) -> Tensor:
    """Each row's own path, or -1 in a domain that the model lacks."""
    known = {domain_code(name): index for index, name in enumerate(head.config.domains)}
    return torch.tensor([known.get(code, -1) for code in rows.domain.tolist()])


def oracle(head: Head, rows: EncodedRows) -> Tensor:
    """A known domain takes its own path. An unknown one takes the shared experts' mean, or all paths' if none."""
    mixture, state, own = head.experts, torch.from_numpy(rows.state), domain_indices(head, rows)
    paths = mixture(state)
    votes = mixture.shared(state, mixture.classifier.weight[0]) + mixture.classifier.bias
    return torch.where(own >= 0, paths[range(len(rows)), own], (votes if votes.numel() else paths).mean(1))


def _fused(head: Head) -> Rule:
    return lambda rows: torch.from_numpy(head_logits(head, rows))


def _fit_experts(head: Head, rows: EncodedRows) -> None:
    states, labels, own = (
        torch.from_numpy(rows.state),
        torch.from_numpy(rows.machine).float(),
        domain_indices(head, rows),
    )
    optimizer = torch.optim.AdamW(head.parameters(), _LEARNING_RATE, fused=True)
    for batch in torch.randint(len(rows), (_STEPS, _BATCH)):
        optimizer.zero_grad()
        cross_entropy(head.experts(states[batch])[range(_BATCH), own[batch]], labels[batch]).backward()
        optimizer.step()
