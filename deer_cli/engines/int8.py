"""Swap an encoder's linear layers for ONNX Runtime's int8 kernel, ready for export.

Transformer activations have a few huge channels and a few huge tokens, and one 8-bit scale for all of them drowns the
rest. So channels are evened out first and the weights absorb the difference (after SmoothQuant, Xiao et al., 2023),
and the layer that leaves the feed-forward block, where the huge tokens are, gives each token its own scale.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from deer_cli.core.encoder import Encoder
from deer_cli.text.windows import Ids


class Int8Linear(nn.Module):
    """Has meaning only in an exported graph: torch itself does not compute the kernel."""

    def __init__(self, linear: nn.Linear, channel_peaks: Tensor) -> None:
        super().__init__()
        spread = channel_peaks.clamp(min=channel_peaks.median().item() / 2 + 1e-6).sqrt()
        weight = linear.weight * spread  # [out, in]
        scale = weight.abs().amax(1).clamp(min=1e-12) / 127
        self.shrink = nn.Buffer(1 / spread)
        self.weight = nn.Buffer((weight / scale[:, None]).round().to(torch.int8).T.contiguous())
        self.scale = nn.Buffer(scale)
        self.bias = nn.Buffer(torch.zeros_like(scale) if linear.bias is None else linear.bias.detach())
        self.per_token = linear.in_features > linear.out_features

    def forward(self, x: Tensor) -> Tensor:
        x = x * self.shrink
        if not self.per_token:
            return self._product(x, self.bias)
        size = x.amax(-1, keepdim=True).clamp(min=0.1)
        return self._product(x * (1 / size), None) * size + self.bias

    def _product(self, x: Tensor, bias: Tensor | None) -> Tensor:
        inputs = [x, self.weight, self.scale] + ([] if bias is None else [None, bias])
        shape = (*x.shape[:-1], len(self.scale))
        return torch.onnx.ops.symbolic(
            "com.microsoft::DynamicQuantizeMatMul", inputs, dtype=x.dtype, shape=shape, version=1
        )


@torch.no_grad()
def quantize(encoder: Encoder, samples: Sequence[Ids]) -> None:
    """Replace the linear layers in place, with channel sizes measured on `samples`."""
    layers = {name: module for name, module in encoder.backbone.named_modules() if isinstance(module, nn.Linear)}
    peaks: dict[str, Tensor] = {}

    def record(name: str, module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        peak = inputs[0].abs().flatten(0, -2).amax(0)
        peaks[name] = torch.maximum(peak, peaks.get(name, peak))

    for name, layer in layers.items():
        layer.register_forward_pre_hook(partial(record, name))
    for window in samples:
        encoder(torch.from_numpy(window)[None])
    for name, peak in peaks.items():
        encoder.backbone.set_submodule(name, Int8Linear(layers[name], peak))
