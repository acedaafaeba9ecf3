"""Pick the engine for a device."""

from deer_cli.engines.base import Engine
from deer_cli.engines.compiled import open_compiled
from deer_cli.engines.devices import resolve_device
from deer_cli.store.folder import Model


def open_engine(model: Model, device: str | None = None, *, exact: bool = False) -> Engine:
    device = resolve_device(device)
    if device == "cpu" and (engine := open_compiled(model, exact=exact)):
        return engine
    import torch

    from deer_cli.engines.eager import TorchEngine

    return TorchEngine(model, device, torch.float32 if exact or device == "cpu" else torch.float16)
