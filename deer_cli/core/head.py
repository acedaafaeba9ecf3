"""Equation 4: everything after the encoder.

Beyond the paper: the top-m weights may be rescaled to sum to 1. Unscaled, an undecided router shrinks the logit,
and one threshold would mean different things for different documents.
"""

import torch
from msgspec.structs import replace
from torch import Tensor, nn

from deer_cli.core.experts import MixtureOfExperts
from deer_cli.core.policy import Policy
from deer_cli.store.config import HeadConfig


class Head(nn.Module):
    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.config = config
        self.experts = MixtureOfExperts(config)
        self.policy = Policy(config.hidden, config.router_width, len(config.domains)) if config.router_width else None

    def reset_policy(self, width: int) -> Policy:
        """Put an untrained policy in place of any old one, and return it."""
        self.config = replace(self.config, router_width=width)
        device = self.experts.classifier.weight.device
        self.policy = Policy(self.config.hidden, width, len(self.config.domains)).to(device)
        return self.policy

    def forward(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Map `[B, H]` states to `[B]` fused logits and the `[B, D]` weights that fused them."""
        paths = self.experts(state)
        if self.policy is None:
            return paths.mean(-1), torch.ones_like(paths) / len(self.config.domains)
        top, chosen = self.policy(state).exp().topk(min(self.config.top_m, len(self.config.domains)))
        if self.config.renormalize:
            top = top / top.sum(-1, keepdim=True)
        weights = torch.zeros_like(paths).scatter(1, chosen, top)
        return (weights * paths).sum(-1), weights
