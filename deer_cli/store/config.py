"""The schema of a model's `config.json`."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

FORMAT_VERSION = 2

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]


class EncoderConfig(Struct, frozen=True, kw_only=True):
    source: str | None  # a Hugging Face name; None when the model folder holds the encoder in base/
    revision: str | None
    layers: Positive | None  # keep only the lowest layers
    lora_rank: Count  # 0: no adapters
    pooling: Literal["mean", "first"]
    window: Annotated[int, Meta(ge=8)]  # tokens, special ones included
    passages: bool  # whether the per-token head was trained


class HeadConfig(Struct, frozen=True, kw_only=True, omit_defaults=True):  # so a new field changes no stored hash
    domains: Annotated[tuple[str, ...], Meta(min_length=1)]
    hidden: Positive
    domain_experts: Count  # m1
    shared_experts: Count  # m2
    expert_width: Positive
    router_width: Positive | None  # None until `deer route-train`
    top_m: Positive
    renormalize: bool  # make the top-m weights sum to 1
    token_vote: bool = False  # average each path with the per-token head's mean logit


class ModelConfig(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    name: str
    encoder: EncoderConfig
    head: HeadConfig
    recipe: dict[str, Any]  # as trained; later stages read their settings here
    history: tuple[str, ...]  # one sentence for each command that shaped the model
    files: dict[str, str] = {}  # relative path -> SHA-256
