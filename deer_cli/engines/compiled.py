"""The CPU engine: graphs exported from the torch model on first use, then run without torch."""

import hashlib
import platform
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from deer_cli.engines import runtime
from deer_cli.engines.base import Encoded, Engine
from deer_cli.engines.devices import cpu_cores
from deer_cli.progress import log
from deer_cli.store.files import cache_dir, cached, discard
from deer_cli.store.folder import Model
from deer_cli.text.windows import Ids, Windower

BUILD_VERSION = 3  # raise it when the exported graphs change
TOKENIZER = "tokenizer.json"
# An engine's folder holds each graph that passed its check.
INT8, FLOAT32, HEAD = "int8.onnx", "float32.onnx", "head.onnx"


class CompiledEngine(Engine):
    """Every window runs alone and unpadded, so no other text can touch its int8 scales or its score."""

    job_tokens = 1

    def __init__(self, graph: Path, window: int) -> None:
        self.name = f"cpu {graph.stem}"
        self.coarse = graph.name == INT8
        self.workers = cpu_cores()
        self.jobs_ahead = 8 * self.workers
        with ThreadPoolExecutor(1) as pool:  # the two take about as long, and the session does not hold the GIL
            session = pool.submit(runtime.open_session, graph)
            self.windower = _load_windower(graph.with_name(TOKENIZER), window)
        self.session = session.result()

    def run(self, windows: Sequence[Ids]) -> list[Encoded]:
        outputs = (self.session.run(None, {"input": window[None]}) for window in windows)
        return [Encoded(state[0], token_logits[0]) for state, token_logits in outputs]


class Routed(NamedTuple):
    logit: float
    weights: list[float]  # of each domain


class CompiledHead:
    """The experts and the router. They are cheap, so they run on the CPU whatever runs the encoder."""

    def __init__(self, model: Model) -> None:
        def build(folder: Path) -> None:
            from deer_cli.engines.export import export_head

            export_head(model, folder)

        self.session = _open(f"head-{model.head_hash}", build, lambda folder: runtime.open_session(folder / HEAD))

    def __call__(self, states: Sequence[NDArray[np.float32]]) -> list[Routed]:
        if not states:
            return []
        logits, weights = self.session.run(None, {"input": np.stack(states)})
        return list(map(Routed, logits.tolist(), weights.tolist(), strict=True))


def open_compiled(model: Model, *, exact: bool) -> CompiledEngine | None:
    """Return the model's engine, or None for an encoder that ONNX cannot express."""

    def build(folder: Path) -> None:
        model.base_encoder()  # any download, and any failure of it, comes before the slow imports
        log.info("Compiling the model for this machine. This happens once and takes about a minute.")
        from deer_cli.engines.export import export_encoder

        export_encoder(model, folder)

    def load(folder: Path) -> CompiledEngine | None:
        graphs = [folder / name for name in ((FLOAT32,) if exact else (INT8, FLOAT32)) if (folder / name).exists()]
        return CompiledEngine(graphs[0], model.config.encoder.window) if graphs else None

    return _open(f"encoder-{model.encoder_hash}", build, load)


@lru_cache(maxsize=1)  # a model's two engines share it
def _load_windower(tokenizer: Path, window: int) -> Windower:
    return Windower(Tokenizer.from_file(str(tokenizer)), window)


def _open[T](name: str, build: Callable[[Path], None], load: Callable[[Path], T]) -> T:
    entry = cache_dir() / "engines" / f"{name}-{_platform_key()}"
    cached(entry, build)
    try:
        return load(entry)
    except Exception:  # ONNX Runtime and tokenizers share no narrower base class
        log.warning("The compiled model in %s is damaged, and will be rebuilt.", entry)
        discard(entry)
        return load(cached(entry, build))


def _platform_key() -> str:
    """A graph is checked on one processor and runtime, and a home folder may be shared by several."""
    try:
        with Path("/proc/cpuinfo").open() as lines:
            features = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    except OSError:
        features = platform.processor()
    return hashlib.sha256(f"{BUILD_VERSION} {runtime.VERSION} {platform.machine()} {features}".encode()).hexdigest()[:8]
