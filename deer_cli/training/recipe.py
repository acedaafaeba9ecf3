"""A recipe holds every setting of training. The defaults here are the `default` recipe."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from deer_cli.errors import UsageError, first_line
from deer_cli.store.config import Count, Positive

Share = Annotated[float, Meta(ge=0, le=1)]
Rate = Annotated[float, Meta(gt=0)]
Weight = Annotated[float, Meta(ge=0)]

_DEFAULT_ENCODER = "FacebookAI/roberta-base"
_BUILT_IN = Path(__file__).with_name("recipes")


class RouterRecipe(Struct, frozen=True, forbid_unknown_fields=True):
    width: Positive = 512
    epochs: Positive = 100
    batch_size: Positive = 256
    learning_rate: Rate = 1e-3
    weight_decay: Weight = 1e-5
    entropy_bonus: Weight = 1.0  # a more decided router does worse on unseen domains


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    # The model.
    encoder: str = _DEFAULT_ENCODER
    layers: Count = 8  # keep only the encoder's lowest layers; 0 keeps all
    lora_rank: Count = 32  # 0 fine-tunes the whole encoder
    pooling: Literal["mean", "first"] = "mean"
    window: Annotated[int, Meta(ge=8)] = 192
    domain_experts: Count = 5
    shared_experts: Count = 6  # with no experts of either kind, the classifier reads the state
    expert_width: Positive = 32
    top_m: Positive = 3
    renormalize: bool = True

    # The batches. With no crop lengths, training reads whole rows in shuffled epochs and the rest is unused.
    crop_lengths: tuple[Positive, ...] = (34, 42, 56, 64, 80, 96, 128, 160, 190)
    batch_tokens: Positive = 2048
    batch_size: Positive = 16  # rows, when reading whole rows
    noise: Share = 0.25  # share of crops that get typos and other slips
    splice: Share = 0.12  # share of pairs that swap a passage, to train the token head
    speech: Share = 0.1  # share of pairs cut down to their quoted speech, because human dialogue is scarce
    damping: Share = 0.5  # a source with n rows weighs n ** (1 - this)
    max_overlap: Share = 0.4  # a machine row that keeps more of a human row's word pairs is an edit, and is not drawn
    mining: Weight = 5.0  # a human row that looks wholly machine-written is drawn 1 + this times as often
    machine_mining: Weight = 1.0  # likewise a generator whose text looks wholly human

    # The optimiser. Training ends at `steps` or after `epochs`, whichever is first.
    steps: Count = 5700  # 0: no limit
    epochs: Positive = 10
    learning_rate: Rate = 8e-4
    schedule: Literal["linear", "constant"] = "linear"
    weight_decay: Weight = 0.01
    clip_norm: Weight = 1.0  # 0: no clipping
    dropout: bool = False
    human_weight: Rate = 1.5  # the cost of a false accusation, in misses
    distillation: Weight = 0.0  # weight of imitating a teacher, beside the labels
    averaging: Annotated[float, Meta(ge=0, lt=1)] = 0.995  # decay of the weight average; 0: none

    # Held-out rows.
    router_share: Annotated[float, Meta(ge=0, le=0.5)] = 0.04  # of the training data, kept for `route-train`
    validate_every: Positive = 750
    validation_rows: Positive = 800

    router: RouterRecipe = RouterRecipe()


def load_recipe(name: str, encoder: str | None = None) -> Recipe:
    """Read a built-in recipe, or a TOML file of the settings that differ from the default."""
    built_in = {path.stem: path for path in _BUILT_IN.glob("*.toml")}
    try:
        settings = {} if name == "default" else tomllib.loads(built_in.get(name, Path(name)).read_text("utf-8-sig"))
        if encoder:
            settings["encoder"] = encoder
        if settings.get("encoder", _DEFAULT_ENCODER) != _DEFAULT_ENCODER:
            settings.setdefault("layers", 0)  # the default depth was chosen for the default encoder alone
        return msgspec.convert(settings, Recipe)
    except FileNotFoundError:
        names = ", ".join(["default", *sorted(built_in)])
        raise UsageError(f"There is no recipe {name!r}; use {names} or a TOML file.") from None
    except (msgspec.ValidationError, ValueError) as error:
        raise UsageError(f"The recipe {name} is not valid ({first_line(error)}); see docs/training.md.") from error
