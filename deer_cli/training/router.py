"""`deer route-train`: fit the routing policy by REINFORCE on the frozen model (section 3.2, appendix A.2)."""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import torch
from msgspec.structs import replace
from torch import Tensor

from deer_cli.core.head import Head
from deer_cli.core.policy import Policy, path_rewards, reinforce_loss
from deer_cli.engines.modules import load_head, to_arrays
from deer_cli.engines.select import open_engine
from deer_cli.errors import DeerError, UsageError
from deer_cli.inputs.rows import Row, require_both_classes, sample_rows, split_rows
from deer_cli.progress import log, track
from deer_cli.store.config import FORMAT_VERSION
from deer_cli.store.folder import ADAPTERS, CALIBRATION, FITTED, HEAD, Model, draft
from deer_cli.training.calibration import UNSCALED, Platt, derive_config, finish, stored_rows
from deer_cli.training.recipe import RouterRecipe
from deer_cli.training.reference import EncodedRows, encode_rows

_ENOUGH_HUMANS = 200  # with fewer to itself, the router takes a share of the calibration rows
_BORROWED_SHARE = 1 / 3


def route_train(
    model: Model,
    rows: Sequence[Row],
    output: Path,
    *,
    device: str,
    seed: int = 0,
    epochs: int | None = None,
    include_fitted: bool = False,
    vote: bool = False,
) -> Model:
    if vote and not (model.config.encoder.passages and model.config.encoder.pooling == "mean"):
        raise UsageError("--token-vote needs a model whose recipe has mean pooling and spliced crops.")
    recipe = router_recipe(model)
    recipe = replace(recipe, epochs=epochs or recipe.epochs)
    encoded = encode_rows(open_engine(model, device), _choose_rows(model, rows, seed, include_fitted), "the router")

    torch.manual_seed(seed)
    head = (_with_token_vote(model) if vote else load_head(model)).to(device)
    # `add-domain` widens the top m of a model that it gives a router.
    head.config = replace(head.config, top_m=model.config.recipe.get("top_m", head.config.top_m))
    give_router(head, encoded, recipe)

    with draft(output) as folder:
        folder.copy_from(model)
        folder.put(HEAD, to_arrays(head.state_dict(keep_vars=True)))
        folder.put(FITTED, {**model.arrays(FITTED), "router": encoded.fingerprint})
        config = derive_config(model, output, f"Router trained for {recipe.epochs} epochs on {len(encoded):,} rows.")
        config = replace(config, format_version=FORMAT_VERSION, head=head.config)
        return finish(folder, config, stored_rows(model).without(encoded.fingerprint))


def give_router(head: Head, rows: EncodedRows, recipe: RouterRecipe) -> None:
    fit_policy(head.reset_policy(recipe.width), *states_and_rewards(head, rows), recipe)


def router_recipe(model: Model) -> RouterRecipe:
    return msgspec.convert(model.config.recipe.get("router", {}), RouterRecipe)


@torch.no_grad()
def states_and_rewards(head: Head, rows: EncodedRows, platt: Platt = UNSCALED) -> tuple[Tensor, Tensor]:
    """The model is frozen, so each action's reward is computed once for all epochs."""
    device = head.experts.classifier.weight.device
    states, labels = torch.from_numpy(rows.state).to(device), torch.from_numpy(rows.machine).float().to(device)
    paths = torch.cat([head.experts(part) for part in states.split(512)])
    return states, path_rewards(platt.log_odds(paths), labels)


def fit_policy(
    policy: Policy, states: Tensor, rewards: Tensor, recipe: RouterRecipe, anchor: Callable[[], Tensor] | None = None
) -> None:
    """With an `anchor` loss the policy is being extended, and its state statistics stay as they are."""
    optimizer = torch.optim.AdamW(
        policy.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
    )
    for _ in track(range(recipe.epochs), "Training the router", recipe.epochs):
        for batch in torch.randperm(len(states)).split(recipe.batch_size):
            if anchor is None:
                policy.observe(states[batch])
            loss = reinforce_loss(policy(states[batch]), rewards[batch], recipe.entropy_bonus)
            optimizer.zero_grad()
            (loss + anchor() if anchor else loss).backward()
            optimizer.step()


def _with_token_vote(model: Model) -> Head:
    """The head keeps its own copy of the per-token head, so that it can score stored states without the encoder."""
    state, adapters = load_head(model).state_dict(), model.arrays(ADAPTERS)
    for key in ("weight", "bias"):
        state[f"experts.token_vote.{key}"] = torch.from_numpy(adapters[f"token_head.{key}"])
    head = Head(replace(model.config.head, token_vote=True))
    head.load_state_dict(state)
    return head


def _choose_rows(model: Model, rows: Sequence[Row], seed: int, include_fitted: bool) -> list[Row]:
    """On a row that stage 1 has fitted every expert is right, and a row that the router fits cannot calibrate it."""
    require_both_classes(rows, "the data")
    fitted = set() if include_fitted else set(model.arrays(FITTED)["experts"].tolist())
    calibrating = set(model.arrays(CALIBRATION)["fingerprint"].tolist())
    free: list[Row] = []
    shared: list[Row] = []
    for row in rows:
        if (fingerprint := row.fingerprint) not in fitted:
            (shared if fingerprint in calibrating else free).append(row)
    if left_out := len(rows) - len(free) - len(shared):
        log.info("Left out %d rows that the experts were trained on.", left_out)
    if sum(not row.machine for row in free) < _ENOUGH_HUMANS:
        free += split_rows(shared, _BORROWED_SHARE, seed)[1]
    humans, machines = ([row for row in free if row.machine == machine] for machine in (False, True))
    if not (humans and machines):
        raise DeerError("Too few of these rows are new to the model; give held-out rows, or pass --include-fitted.")
    # Lopsided classes would teach the router to favour whichever expert leans their way.
    limit = 2 * min(len(humans), len(machines))
    return sample_rows(humans, limit, seed) + sample_rows(machines, limit, seed)
