"""Move the torch modules into and out of a model folder."""

from collections.abc import Mapping

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from deer_cli.core.encoder import Encoder
from deer_cli.core.head import Head
from deer_cli.core.lora import merge_adapters
from deer_cli.store.folder import ADAPTERS, HEAD, Arrays, Model, damaged


def load_encoder(model: Model, attention: str | None = None) -> Encoder:
    """Return the float32 encoder with its adapters merged."""
    encoder = Encoder(model.base_encoder(), model.config.encoder, attention=attention)
    _fill(encoder.own_parameters(), model, ADAPTERS)
    merge_adapters(encoder)
    return encoder.eval().requires_grad_(False)


def load_head(model: Model) -> Head:
    head = Head(model.config.head)
    _fill(head.state_dict(), model, HEAD)
    return head.eval().requires_grad_(False)


def to_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    """Parameters are stored as float16, which halves a model. Running statistics keep their precision."""
    return {
        name: (tensor.half() if isinstance(tensor, nn.Parameter) else tensor).detach().cpu().numpy()
        for name, tensor in tensors.items()
    }


@torch.no_grad()
def _fill(tensors: Mapping[str, Tensor], model: Model, file: str) -> None:
    try:
        arrays = model.arrays(file)
        if {name: array.shape for name, array in arrays.items()} != {name: t.shape for name, t in tensors.items()}:
            raise ValueError(f"{file} does not fit the configuration")
    except (SafetensorError, ValueError) as error:
        raise damaged(model.path, error) from error
    for name, tensor in tensors.items():
        tensor.copy_(torch.from_numpy(arrays[name]))
