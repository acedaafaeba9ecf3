"""Export the torch model to ONNX, and check on this machine that the result still gives its answers."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from deer_cli.engines.compiled import FLOAT32, HEAD, INT8, TOKENIZER, CompiledEngine
from deer_cli.engines.int8 import quantize
from deer_cli.engines.modules import load_encoder, load_head
from deer_cli.errors import first_line
from deer_cli.progress import log
from deer_cli.store.folder import Model
from deer_cli.text.normalize import normalize
from deer_cli.text.windows import Ids, Windower

# How far the graph's states may lie from torch's, as a share of how far different texts lie from each other.
TOLERANCE = {FLOAT32: 0.005, INT8: 0.1}

_PROBE = Path(__file__).with_name("probe.txt")  # model-written paragraphs in many styles


def export_head(model: Model, folder: Path) -> None:
    folder.mkdir()
    _export(load_head(model), torch.zeros(1, model.config.head.hidden), folder / HEAD)


def export_encoder(model: Model, folder: Path) -> None:
    """Write each graph that agrees with torch. int8 sums saturate on processors without VNNI."""
    folder.mkdir()
    encoder = load_encoder(model, attention="eager")
    tokenizer = encoder.tokenizer.backend_tokenizer
    windower = Windower(tokenizer, encoder.config.window)
    tokenizer.save(str(folder / TOKENIZER), pretty=False)
    paragraphs = [normalize(text) for text in _PROBE.read_text("utf-8").split("\n\n")]
    # The check uses text that did not set the scales.
    samples, checks = (_windows(windower, paragraphs[start::2]) for start in (0, 1))
    expected = np.concatenate([encoder(torch.from_numpy(window)[None])[0] for window in checks])

    for graph in (folder / FLOAT32, folder / INT8):
        try:
            if graph.name == INT8:
                quantize(encoder, samples)
            _export(encoder, torch.from_numpy(samples[0])[None], graph, any_length=True)
            actual = np.stack([encoded.state for encoded in CompiledEngine(graph, encoder.config.window).run(checks)])
            if (error := _relative_error(actual, expected)) <= TOLERANCE[graph.name]:
                continue
            fault = f"its states are off by {error:.0%}"
        except (OSError, MemoryError):  # no fault of the model's, so not worth remembering
            raise
        except Exception as failure:
            fault = first_line(failure)
        log.warning("The %s engine fails its check here (%s), so a slower one is used.", graph.stem, fault)
        for file in folder.glob(f"{graph.name}*"):
            file.unlink()
        break


def _windows(windower: Windower, paragraphs: Sequence[str]) -> list[Ids]:
    """A window for each paragraph, and one of the greatest length."""
    texts = [[paragraph] for paragraph in paragraphs] + [list(paragraphs)]
    return [windower.frame(windower.tokenize(text)[0][: windower.capacity]) for text in texts]


def _relative_error(actual: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    return float(np.linalg.norm(actual - expected) / (np.linalg.norm(expected - expected.mean(0)) + 1e-9))


def _export(module: nn.Module, example: Tensor, graph: Path, *, any_length: bool = False) -> None:
    for name in ("torch.onnx", "torch.export", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            (example,),
            graph,
            input_names=["input"],
            dynamic_shapes=({1: torch.export.Dim.DYNAMIC},) if any_length else None,
            opset_version=20,
            external_data=True,  # mapped into memory, so only the embeddings that a text uses are ever read
            verbose=False,
        )
