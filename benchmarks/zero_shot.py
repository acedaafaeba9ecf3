"""Fast-DetectGPT (Bao et al., 2024) and Binoculars (Hans et al., 2024), from their formulas.

Both compare a text's log probability under one model with what a sister model's own samples would get, so the same two
forward passes serve both. Higher means machine.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

SAMPLER, SCORER = "HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct"


class Scores(NamedTuple):
    fast_detectgpt: float
    binoculars: float


def compare(tokens: Tensor, sampler_logits: Tensor, scorer_logits: Tensor) -> Scores:
    """Row t of each `[T, V]` matrix predicts `tokens[t]`."""
    log_p, q = scorer_logits.log_softmax(-1), sampler_logits.softmax(-1)
    observed = log_p.gather(1, tokens[:, None]).sum()
    means = (q * log_p).sum(-1)
    variance = ((q * log_p.square()).sum(-1) - means.square()).sum()
    return Scores(float((observed - means.sum()) / variance.sqrt()), -float(observed / means.sum()))


@torch.inference_mode()
def score(texts: Iterable[str]) -> Iterator[Scores]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(SAMPLER)
    models = [AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32) for name in (SAMPLER, SCORER)]
    for text in texts:
        ids = tokenizer(text, truncation=True, max_length=512, return_tensors="pt").input_ids
        yield compare(ids[0, 1:], *(model(ids[:, :-1], use_cache=False).logits[0] for model in models))
