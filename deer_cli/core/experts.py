"""Section 3.1: the disentangled mixture of experts.

Two rearrangements leave the function unchanged. The two class logits become their difference, machine minus human.
And because the classifier is linear and gate weights sum to 1, it is applied to each expert before the mixing of
equation 3, which makes every domain's path nearly free to score.

Beyond the paper: each path may be averaged with the per-token head's vote. That head is linear, so its logit on the
mean state is the mean of its logits on the tokens.
"""

import torch
from torch import Tensor, nn

from deer_cli.store.config import HeadConfig


class Experts(nn.Module):
    """A bank of two-layer ReLU networks, computed together."""

    def __init__(self, count: int, hidden: int, width: int) -> None:
        super().__init__()
        self.w1 = _uniform(hidden, count, width, hidden)
        self.b1 = _uniform(hidden, count, width)
        self.w2 = _uniform(width, count, width, hidden)
        self.b2 = _uniform(width, count, hidden)

    def forward(self, state: Tensor, direction: Tensor) -> Tensor:
        """Project each expert's output on `direction`: `[B, H]` to `[B, E]`."""
        inner = nn.functional.linear(state, self.w1.flatten(0, 1), self.b1.flatten()).relu()
        inner = inner.view(state.shape[0], *self.b1.shape)  # [B, E, W]
        return (inner * (self.w2 @ direction)).sum(-1) + self.b2 @ direction


class MixtureOfExperts(nn.Module):
    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.domains = len(config.domains)
        m1, m2 = config.domain_experts, config.shared_experts
        self.m1 = m1
        self.specific = Experts(self.domains * m1, config.hidden, config.expert_width)
        self.shared = Experts(m2, config.hidden, config.expert_width)
        self.gates = nn.Linear(config.hidden, self.domains * (m1 + m2)) if m1 + m2 else None
        self.classifier = nn.Linear(config.hidden, 1)
        self.token_vote = nn.Linear(config.hidden, 1) if config.token_vote else None

    def forward(self, state: Tensor) -> Tensor:
        """Return the logit of every domain's path: `[B, H]` to `[B, D]`.

        Column k depends on no other domain's experts or gate, so a loss on it sends them no gradient.
        """
        paths = self.mix(state)
        return paths if self.token_vote is None else (paths + self.token_vote(state)) / 2

    def mix(self, state: Tensor) -> Tensor:
        """The experts' own logits, as stage 1 trains them."""
        if self.gates is None:  # the paper's baseline with no experts
            plain: Tensor = self.classifier(state)
            return plain.expand(-1, self.domains)
        direction = self.classifier.weight[0]
        specific = self.specific(state, direction).unflatten(1, (self.domains, self.m1))  # [B, D, m1]
        shared = self.shared(state, direction)[:, None].expand(-1, self.domains, -1)  # [B, D, m2]
        weights = self.gates(state).unflatten(1, (self.domains, -1)).softmax(-1)  # equation 2
        logits: Tensor = (weights * torch.cat([specific, shared], -1)).sum(-1) + self.classifier.bias  # equation 3
        return logits


def _uniform(fan_in: int, *shape: int) -> nn.Parameter:
    """Initialise as `nn.Linear` does."""
    return nn.Parameter(torch.empty(shape).uniform_(-(fan_in**-0.5), fan_in**-0.5))
