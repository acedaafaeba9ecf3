"""How near the CPU engine comes to the processor's int8 limit. Prints JSON for `speed.py`."""

import json
import time
from pathlib import Path

import torch
import typer
from peer import read

from deer_cli import Detector
from deer_cli.engines.modules import load_encoder
from deer_cli.text.normalize import normalize


def peak_operations() -> float:
    """The best rate of large int8 matrix products on all cores, which does nothing else."""
    a, b = (torch.randint(-127, 127, shape, dtype=torch.int8) for shape in ((2048, 3072), (3072, 768)))
    best = float("inf")
    for _ in range(100):
        started = time.perf_counter()
        torch._int_mm(a, b)
        best = min(best, time.perf_counter() - started)
    return 2 * 2048 * 3072 * 768 / best


def main(path: Path, model: str) -> None:
    detector = Detector.load(model, device="cpu")
    windower = detector.engine.windower
    windows = [w for text in read(path)[:150] for w in windower.windows(windower.tokenize([normalize(text)])[0])]
    started = time.perf_counter()
    list(detector.engine.encode([(None, windows)]))
    tokens = sum(map(len, windows)) / (time.perf_counter() - started)
    layers = [m for m in load_encoder(detector.model).backbone.modules() if isinstance(m, torch.nn.Linear)]
    limit = peak_operations() / (2 * sum(layer.weight.numel() for layer in layers))
    print(json.dumps({"engine": detector.engine.name, "tokens": tokens, "limit": limit}))


if __name__ == "__main__":
    typer.run(main)
