"""`deer add-domain`: grow a model by one domain, from that domain's text alone (section 4.5).

Beyond the paper, so that the old domains are not forgotten: the router learns only its new action, the scale from logit
to score stays, and on the stored calibration states the shared experts are held to their old outputs and the new action
is discouraged. That uses no labels, and leaves those rows fit to calibrate on.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from deer_cli.core.experts import MixtureOfExperts
from deer_cli.core.head import Head
from deer_cli.core.policy import Policy
from deer_cli.engines.modules import load_head, to_arrays
from deer_cli.engines.select import open_engine
from deer_cli.errors import UsageError
from deer_cli.evaluation.metrics import Metrics, score_metrics
from deer_cli.inputs.rows import Row, require_both_classes, split_rows
from deer_cli.progress import track
from deer_cli.store.folder import FITTED, HEAD, Model, draft
from deer_cli.training.calibration import (
    Platt,
    derive_config,
    finish,
    fitted_fingerprints,
    model_scores,
    stored_platt,
    stored_rows,
)
from deer_cli.training.recipe import Recipe, RouterRecipe
from deer_cli.training.reference import EncodedRows, encode_rows
from deer_cli.training.router import fit_policy, router_recipe, states_and_rewards

HELD_OUT_SHARE = 0.25  # for the comparison and the thresholds
_ROUTER_SHARE = 0.25  # of the rest; they also pick the experts' best state
_STEPS, _BATCH, _CHECK_EVERY = 400, 64, 20
_LEARNING_RATE = 1e-3
_ANCHOR_WEIGHT, _HARM_WEIGHT = 1.0, 20.0
_VOTING_HARM_WEIGHT = 80.0  # with the token vote, the router is quicker to send old text to a look-alike new domain
_ENTROPY = 0.1  # these rows' domain is known, so the router may be sure of them
_PER_DOMAIN = ("experts.specific.", "experts.gates.", "policy.w2.")  # tensors with a block of rows for each domain


@dataclass(frozen=True)
class Growth:
    model: Model
    held_out: dict[str, dict[str, Metrics]]  # "new" and "old" domains -> "before" and "after"
    trained_parameters: int


def add_domain(model: Model, name: str, rows: Sequence[Row], output: Path, *, device: str, seed: int = 0) -> Growth:
    name = name.strip().lower()
    if not name or name in model.config.head.domains:
        raise UsageError(
            f"The model's domains are {', '.join(model.config.head.domains)}; give the new one a new name."
        )
    if not model.config.head.domain_experts + model.config.head.shared_experts:
        raise UsageError("The model has no experts, so a domain has none to add; train one whose recipe has some.")
    parts = _divide(model, [Row(row.text, row.machine, name, row.group) for row in rows], seed)
    engine = open_engine(model, device)
    train, routing, held_out = (encode_rows(engine, part, purpose) for purpose, part in parts.items())
    old_rows = stored_rows(model).without((train + routing + held_out).fingerprint)
    anchors = torch.from_numpy(stored_rows(model).state).to(device)

    torch.manual_seed(seed)
    old = load_head(model).to(device)
    platt = stored_platt(model)
    closest = int(states_and_rewards(old, train, platt)[1].mean(0).argmax())
    mixture = _fit_experts(old, closest, train, routing, anchors, platt)
    head = _grow(old, name, closest, mixture)
    _extend_router(head, old, routing, anchors, model)

    with draft(output) as folder:
        folder.copy_from(model)
        folder.put(HEAD, to_arrays(head.state_dict(keep_vars=True)))
        fitted = model.arrays(FITTED)
        added = {"experts": train.fingerprint, "router": routing.fingerprint}
        folder.put(FITTED, {key: np.union1d(fitted[key], added[key]) for key in added})
        config = derive_config(model, output, f"Added the domain {name} from {len(rows):,} rows.")
        grown = finish(folder, replace(config, head=head.config), old_rows + held_out, platt)
    sets = {"new": held_out, "old": old_rows}
    figures = {k: {"before": _measure(model, v), "after": _measure(grown, v)} for k, v in sets.items() if v}
    trained = sum(weight.numel() for weight in mixture.parameters() if weight.requires_grad)
    return Growth(grown, figures, trained + (head.config.router_width or 0))


def _divide(model: Model, rows: list[Row], seed: int) -> dict[str, list[Row]]:
    require_both_classes(rows, "the data")
    rest, held_out = split_rows(rows, HELD_OUT_SHARE, seed)
    train, routing = split_rows(rest, _ROUTER_SHARE, seed)
    seen = fitted_fingerprints(model)
    held_out = [row for row in held_out if row.fingerprint not in seen]
    parts = {"the new experts": train, "the router": routing, "checking and calibration": held_out}
    for purpose, part in parts.items():
        require_both_classes(part, f"the rows set aside for {purpose}, which must be new to the model")
    return parts


def _block(tensor: Tensor, domain: int, domains: int) -> Tensor:
    size = len(tensor) // domains
    return tensor[domain * size : (domain + 1) * size]


def _fit_experts(
    old: Head, closest: int, train: EncodedRows, check: EncodedRows, anchors: Tensor, platt: Platt
) -> MixtureOfExperts:
    """Train a one-domain mixture that starts as a copy of the `closest` domain's path."""
    mixture = MixtureOfExperts(replace(old.config, domains=("new",))).to(anchors.device)
    mixture.load_state_dict(
        {
            key: _block(tensor, closest, old.experts.domains) if f"experts.{key}".startswith(_PER_DOMAIN) else tensor
            for key, tensor in old.experts.state_dict().items()
        }
    )
    for fixed in filter(None, (mixture.classifier, mixture.token_vote)):  # every old path ends in these
        fixed.requires_grad_(False)
    direction = mixture.classifier.weight[0]
    old_votes = old.experts.shared(anchors, direction)
    (states, labels), (check_states, check_labels) = (
        (torch.from_numpy(rows.state).to(anchors), torch.from_numpy(rows.machine).to(anchors))
        for rows in (train, check)
    )
    balance = (1 - labels).sum().clamp(min=1) / labels.sum().clamp(min=1)

    def fit(states: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(platt.log_odds(mixture(states)[:, 0]), labels, pos_weight=balance)

    # Adam moves each weight by about the rate, so wider experts need a lower one.
    rate = _LEARNING_RATE * min(1.0, Recipe().expert_width / old.config.expert_width)
    optimizer = torch.optim.AdamW(
        [p for p in mixture.parameters() if p.requires_grad], rate, weight_decay=0, fused=True
    )
    best, best_loss = mixture, math.inf
    for step in track(range(1, _STEPS + 1), "Training the experts", _STEPS):
        batch, kept = torch.randint(len(states), (_BATCH,)), torch.randint(len(anchors), (_BATCH,))
        drift = (platt.slope * (mixture.shared(anchors[kept], direction) - old_votes[kept])).square().sum(-1).mean()
        optimizer.zero_grad()
        (fit(states[batch], labels[batch]) + _ANCHOR_WEIGHT * drift).backward()
        optimizer.step()
        if step % _CHECK_EVERY == 0:
            with torch.no_grad():
                check_loss = float(fit(check_states, check_labels))
            if check_loss < best_loss:
                best, best_loss = copy.deepcopy(mixture), check_loss
    return best


def _grow(old: Head, name: str, closest: int, mixture: MixtureOfExperts) -> Head:
    """Append the new experts and gate, and an action that starts as the closest domain's."""
    state = old.state_dict()
    new = {f"experts.{key}": tensor for key, tensor in mixture.state_dict().items()}
    if old.policy:
        new["policy.w2.weight"] = _block(state["policy.w2.weight"], closest, old.experts.domains)
    for key, tensor in new.items():
        state[key] = torch.cat([state[key], tensor]) if key.startswith(_PER_DOMAIN) else tensor
    head = Head(replace(old.config, domains=(*old.config.domains, name))).to(mixture.classifier.weight.device)
    head.load_state_dict(state)
    return head


def _extend_router(head: Head, old: Head, rows: EncodedRows, anchors: Tensor, model: Model) -> None:
    platt, recipe = stored_platt(model), router_recipe(model)
    states, rewards = states_and_rewards(head, rows, platt)
    policy = head.policy or _give_even_router(head, recipe.width, states, anchors)
    policy.w1.requires_grad_(False)
    policy.w2.weight.register_hook(lambda gradient: torch.cat([torch.zeros_like(gradient[:-1]), gradient[-1:]]))
    with torch.no_grad():  # how far the new experts would move each old text's score
        pairs = ((head.experts(part)[:, -1], old(part)[0]) for part in anchors.split(512))
        harm = torch.cat([(platt.log_odds(new).sigmoid() - platt.log_odds(was).sigmoid()).abs() for new, was in pairs])

    harm_weight = _VOTING_HARM_WEIGHT if head.config.token_vote else _HARM_WEIGHT

    def keep_old_routes() -> Tensor:
        kept = torch.randint(len(anchors), (4 * _BATCH,))
        choices = policy(anchors[kept])
        rerouted = -choices[:, :-1].logsumexp(-1)
        loss: Tensor = (_ANCHOR_WEIGHT * rerouted + harm_weight * choices[:, -1].exp() * harm[kept]).mean()
        return loss

    batch_size = max(recipe.batch_size, _BATCH)
    # However few the new rows, the router needs enough steps to stop sending old text to the new action.
    epochs = max(recipe.epochs, math.ceil(_STEPS / math.ceil(len(rows) / batch_size)))
    rate = recipe.learning_rate * max(1.0, RouterRecipe().width / recipe.width)  # fewer weights must each move further
    recipe = replace(
        recipe, batch_size=batch_size, epochs=epochs, learning_rate=rate, entropy_bonus=_ENTROPY, weight_decay=0
    )
    fit_policy(policy, states, rewards, recipe, keep_old_routes)


@torch.no_grad()
def _give_even_router(head: Head, width: int, states: Tensor, anchors: Tensor) -> Policy:
    """A model with no router weighs all its domains alike. This router does too, until its new action is trained."""
    head.config = replace(head.config, top_m=max(head.config.top_m, len(head.config.domains) - 1))
    policy = head.reset_policy(width)
    policy.w2.weight.zero_()
    # The policy has no bias, so its origin must lie between the new text and the old.
    policy.observe(torch.cat([states, anchors[torch.randint(len(anchors), (len(states),))]]))
    return policy


def _measure(model: Model, rows: EncodedRows) -> Metrics:
    return {"n": len(rows), **score_metrics(rows.machine, model_scores(model, rows))}
