"""The model card that every trained model starts with."""

from deer_cli.detection.thresholds import MIN_WORDS, Thresholds, lowest_rate
from deer_cli.store.folder import Model


def model_card(model: Model, thresholds: Thresholds) -> str:
    encoder, head = model.config.encoder, model.config.head
    history = "\n".join(f"1. {event}" for event in model.config.history)
    return f"""# {model.config.name}

A DEER model that tells English prose by people from prose by
language models. Use it with `deer detect --model FOLDER`.

| | |
| --- | --- |
| Content hash | `{model.hash}` |
| Encoder | {model.config.recipe.get("encoder")}, {encoder.layers or "all"} layers |
| Tuning | {f"LoRA, rank {encoder.lora_rank}" if encoder.lora_rank else "full"} |
| Domains | {", ".join(head.domains)} |
| Experts | {head.domain_experts} per domain and {head.shared_experts} shared, {head.expert_width} wide |
| Token vote | {"yes" if head.token_vote else "no"} |
| Router | {f"top {head.top_m}" if head.router_width else "none yet: run `deer route-train`"} |
| Calibration | {thresholds.humans:,} human texts, for false-positive rates from {lowest_rate(thresholds.humans)} |

## How it was made

{history}

## Limits

- No accuracy is claimed here. Measure it with `deer eval` on text like yours that the model has not seen.
- The false-positive rate holds for text like the calibration texts, and can be higher on other kinds.
- Texts under {MIN_WORDS} words, other languages and code get no verdict.
- A verdict is evidence, not proof.
- The folder holds no text, but it holds a hash of each training text and an encoder state of each calibration text.
  These can confirm that a known text was used and can hint at its content, so share the model as you would the data.
"""
