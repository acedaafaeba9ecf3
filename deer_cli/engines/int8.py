"""Swap an encoder's linear layers for ONNX Runtime's int8 kernel, ready for export.

Transformer activations have a few huge channels and a few huge tokens, and one 8-bit scale for all of them drowns the
rest. So channels are centred and evened out first, and the weights absorb the difference (after SmoothQuant, Xiao et
al., 2023). The layer that leaves the feed-forward block, where the huge tokens are, gives each token its own scale.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from deer_cli.core.encoder import Encoder
from deer_cli.text.windows import Ids

_SMOOTHING = 0.7  # 0 leaves the channels' sizes in the activations, 1 moves them wholly into the weights


class Int8Linear(nn.Module):
    """Has meaning only in an exported graph: torch itself does not compute the kernel."""

    def __init__(self, linear: nn.Linear, inputs: Tensor, largest: int) -> None:
        """`inputs` is a `[N, in]` sample of what the layer receives."""
        super().__init__()
        self.per_token = linear.in_features > linear.out_features
        center = (inputs.amin(0) + inputs.amax(0)) / 2 * (not self.per_token)
        peaks = (inputs - center).abs().amax(0)
        spread = peaks.clamp(min=peaks.median().item() + 1e-6) ** _SMOOTHING
        weight = linear.weight * spread  # [out, in]
        scale = weight.abs().amax(1).clamp(min=1e-12) / largest
        rounded = (weight / scale[:, None]).round()
        self.center, self.shrink, self.scale = nn.Buffer(center), nn.Buffer(1 / spread), nn.Buffer(scale)
        self.weight = nn.Buffer(rounded.to(torch.int8).T.contiguous())
        # The bias makes the mean input give exactly its old output, which undoes both centring and rounding drift.
        mean = inputs.mean(0)
        self.bias = nn.Buffer(linear.forward(mean) - rounded @ ((mean - center) / spread) * scale)

    def forward(self, x: Tensor) -> Tensor:
        if not self.per_token:
            return self._product((x - self.center) * self.shrink, self.bias)
        x = x * self.shrink
        size = x.amax(-1, keepdim=True).clamp(min=0.1)
        return self._product(x * (1 / size), None) * size + self.bias

    def _product(self, x: Tensor, bias: Tensor | None) -> Tensor:
        inputs = [x, self.weight, self.scale] + ([] if bias is None else [None, bias])
        shape = (*x.shape[:-1], len(self.scale))
        return torch.onnx.ops.symbolic(
            "com.microsoft::DynamicQuantizeMatMul", inputs, dtype=x.dtype, shape=shape, version=1
        )


@torch.no_grad()
def quantize(encoder: Encoder, samples: Sequence[Ids], largest: int) -> None:
    """Replace the linear layers in place, with channel sizes measured on `samples` and weights up to `largest`."""
    layers = {name: module for name, module in encoder.backbone.named_modules() if isinstance(module, nn.Linear)}
    seen: dict[str, list[Tensor]] = defaultdict(list)

    def record(name: str, module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        seen[name].append(inputs[0].flatten(0, -2))

    for name, layer in layers.items():
        layer.register_forward_pre_hook(partial(record, name))
    for window in samples:
        encoder(torch.from_numpy(window)[None])
    for name, inputs in seen.items():
        encoder.backbone.set_submodule(name, Int8Linear(layers[name], torch.cat(inputs), largest))
