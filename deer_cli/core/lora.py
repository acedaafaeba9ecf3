"""Low-rank adapters (Hu et al., 2021) on every linear layer of a frozen encoder."""

import torch
from torch import Tensor, nn


class LoraLinear(nn.Module):
    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Parameter(torch.randn(rank, base.in_features) * base.in_features**-0.5)
        self.up = nn.Parameter(torch.zeros(base.out_features, rank))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.base(x)
        # addmm adds the update inside the product, which saves a pass over the widest activations.
        return torch.addmm(y.flatten(0, -2), x.flatten(0, -2) @ self.down.T, self.up.T).view(y.shape)


def add_adapters(model: nn.Module, rank: int) -> None:
    model.requires_grad_(False)
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.Linear):
            model.set_submodule(name, LoraLinear(module, rank))


@torch.no_grad()
def merge_adapters(model: nn.Module) -> None:
    """Fold each adapter into its layer, so that inference pays nothing for it."""
    for name, module in list(model.named_modules()):
        if isinstance(module, LoraLinear):
            module.base.weight += module.up @ module.down
            model.set_submodule(name, module.base)
