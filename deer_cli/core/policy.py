"""Section 3.2 and appendix A.2: the routing policy and its REINFORCE loss."""

import torch
from torch import Tensor, nn


class Policy(nn.Module):
    """Equation 5, on states normalised by a running mean and variance."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, hidden: int, width: int, domains: int) -> None:
        super().__init__()
        self.w1 = nn.Linear(hidden, width, bias=False)
        self.w2 = nn.Linear(width, domains, bias=False)
        self.register_buffer("mean", torch.zeros(hidden))
        self.register_buffer("variance", torch.ones(hidden))
        self.register_buffer("count", torch.zeros(1))

    def forward(self, state: Tensor) -> Tensor:
        """Return log π(a | s): `[B, H]` to `[B, D]`."""
        state = (state - self.mean) / (self.variance + 1e-6).sqrt()
        return torch.log_softmax(self.w2(self.w1(state).tanh()), -1)

    def observe(self, states: Tensor) -> None:
        """Merge a batch into the running statistics."""
        self.count += len(states)
        share = len(states) / self.count
        shift = states.mean(0) - self.mean
        self.mean += share * shift
        self.variance += share * (states.var(0, correction=0) - self.variance + (1 - share) * shift**2)


def path_rewards(path_logits: Tensor, labels: Tensor) -> Tensor:
    """Equation 6 for every action: a path's negative loss, less the mean over all paths. `[B, D]`."""
    targets = labels[:, None].expand_as(path_logits)
    rewards = -nn.functional.binary_cross_entropy_with_logits(path_logits, targets, reduction="none")
    return rewards - rewards.mean(-1, keepdim=True)


def reinforce_loss(log_policy: Tensor, rewards: Tensor, entropy_bonus: float) -> Tensor:
    """Sample one action for each row, and return the policy-gradient loss."""
    actions = torch.multinomial(log_policy.detach().exp(), 1)  # [B, 1]
    reward = rewards.gather(1, actions)
    reward = (reward - reward.mean()) / (reward.std(correction=0) + 1e-8)
    entropy = -(log_policy.exp() * log_policy).sum(-1)
    return -(reward * log_policy.gather(1, actions)).mean() - entropy_bonus * entropy.mean()
