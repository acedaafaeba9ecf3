"""Export the torch model to ONNX, and check on this machine that the result still gives its answers."""

import logging
import warnings
from collections.abc import Sequence
from copy import deepcopy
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
    _export(load_head(model), torch.zeros(2, model.config.head.hidden), folder / HEAD, free_axis=0)


def export_encoder(model: Model, folder: Path) -> None:
    """Write each graph that agrees with torch."""
    folder.mkdir()
    encoder = load_encoder(model, attention="eager")
    tokenizer = encoder.tokenizer.backend_tokenizer
    windower = Windower(tokenizer, encoder.config.window)
    tokenizer.save(str(folder / TOKENIZER), pretty=False)
    paragraphs = [normalize(text) for text in _PROBE.read_text("utf-8").split("\n\n")]
    # The check uses text that did not set the scales.
    samples, checks = (_windows(windower, paragraphs[start::2]) for start in (0, 1))
    expected = np.concatenate([encoder(torch.from_numpy(window)[None])[0] for window in checks])

    def attempt(graph: Path, largest_weight: int | None = None) -> str | None:
        """Write a graph, or say what was wrong with it."""
        try:
            module = encoder
            if largest_weight:  # the copy shares the float weights, and gets int8 layers of its own
                module = deepcopy(encoder, {id(weight): weight for weight in encoder.parameters()})
                quantize(module, samples, largest_weight)
            _export(module, torch.from_numpy(samples[0])[None], graph, free_axis=1)
            actual = np.stack([encoded.state for encoded in CompiledEngine(graph, encoder.config.window).run(checks)])
            if (error := _relative_error(actual, expected)) <= TOLERANCE[graph.name]:
                return None
            fault = f"its states are off by {error:.0%}"
        except OSError, MemoryError:  # no fault of the model's, so not worth remembering
            raise
        except Exception as failure:
            fault = first_line(failure)
        for file in folder.glob(f"{graph.name}*"):
            file.unlink()
        return f"The {graph.stem} engine fails its check here ({fault}), so a slower one is used."

    # Without VNNI, two products of bytes are summed in 16 bits and can saturate. With weights up to 64 they cannot.
    if fault := attempt(folder / FLOAT32) or (attempt(folder / INT8, 127) and attempt(folder / INT8, 64)):
        log.warning("%s", fault)


def _windows(windower: Windower, paragraphs: Sequence[str]) -> list[Ids]:
    """A window for each paragraph, and one of the greatest length."""
    texts = [[paragraph] for paragraph in paragraphs] + [list(paragraphs)]
    return [windower.frame(windower.tokenize(text)[0][: windower.capacity]) for text in texts]


def _relative_error(actual: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    return float(np.linalg.norm(actual - expected) / (np.linalg.norm(expected - expected.mean(0)) + 1e-9))


def _export(module: nn.Module, example: Tensor, graph: Path, *, free_axis: int) -> None:
    for name in ("torch.onnx", "torch.export", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            (example,),
            graph,
            input_names=["input"],
            dynamic_shapes=({free_axis: torch.export.Dim.DYNAMIC},),
            opset_version=20,
            external_data=True,  # mapped into memory, so only the embeddings that a text uses are ever read
            verbose=False,
        )
