"""How near the CPU engine comes to the processor's int8 limit. Prints JSON for `speed.py`."""

import json
import time
from pathlib import Path

import onnx
import torch
import typer
from peer import read

from deer_cli import Detector
from deer_cli.engines import runtime
from deer_cli.engines.modules import load_encoder
from deer_cli.text.normalize import normalize

_PRODUCT = """
<ir_version: 10, opset_import: ["": 20]>
product (uint8[2048, 3072] a) => (int32[2048, 768] c) { c = MatMulInteger(a, b) }
"""


def peak_operations() -> float:
    """The best rate of large int8 matrix products that do nothing else, on all cores.

    torch's kernel is the faster one on some processors, and ONNX Runtime's on others.
    """
    a, b = (torch.randint(-127, 127, shape, dtype=torch.int8) for shape in ((2048, 3072), (3072, 768)))
    graph = onnx.parser.parse_model(_PRODUCT)
    graph.graph.initializer.append(onnx.numpy_helper.from_array(b.numpy(), "b"))
    session = runtime.onnxruntime.InferenceSession(graph.SerializeToString())
    seconds = []
    for product in (lambda: torch._int_mm(a, b), lambda: session.run(None, {"a": a.numpy().view("uint8")})):
        deadline = time.perf_counter() + 2
        while (started := time.perf_counter()) < deadline:
            product()
            seconds.append(time.perf_counter() - started)
    return 2 * 2048 * 3072 * 768 / min(seconds)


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
