"""The torch model as an engine: half precision on a GPU, and the float32 reference anywhere."""

import multiprocessing
from collections.abc import Sequence

import torch

from deer_cli.engines.base import Encoded, Engine
from deer_cli.engines.devices import cpu_cores
from deer_cli.engines.modules import load_encoder
from deer_cli.errors import DeerError
from deer_cli.store.folder import Model
from deer_cli.text.windows import Ids, Windower, pad

BATCH_TOKENS = 32_768
_MAX_HELPERS = 8  # more would wait on the main process


class TorchEngine(Engine):
    workers = 1
    job_tokens = 4 * BATCH_TOKENS  # several batches, so that sorting by length leaves little padding
    jobs_ahead = 1

    def __init__(self, model: Model, device: str, dtype: torch.dtype) -> None:
        self.model, self.device = model, device
        self.batch_tokens = BATCH_TOKENS
        if device != "cpu":
            self.head_batch = 64
            if not multiprocessing.current_process().daemon:  # a daemon may start no processes
                self.helpers = min(_MAX_HELPERS, cpu_cores() - 1)
        self._load(dtype)
        self.windower = Windower(self.encoder.tokenizer.backend_tokenizer, model.config.encoder.window)

    def run(self, windows: Sequence[Ids]) -> list[Encoded]:
        results: dict[int, Encoded] = {}
        order = sorted(range(len(windows)), key=lambda index: -len(windows[index]))
        while len(results) < len(order):
            longest = len(windows[order[len(results)]])
            batch = order[len(results) :][: max(1, self.batch_tokens // longest)]
            try:
                results.update(zip(batch, self._run_batch([windows[index] for index in batch]), strict=True))
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise DeerError(f"{self.device} has no memory for even one window; use --device cpu.") from None
                self.batch_tokens = len(batch) // 2 * longest
        return [results[index] for index in range(len(windows))]

    @torch.inference_mode()
    def _run_batch(self, windows: Sequence[Ids]) -> list[Encoded]:
        ids, mask = (torch.from_numpy(array).to(self.device) for array in pad(windows, self.encoder.pad_id))
        states, logits = (tensor.cpu() for tensor in self.encoder(ids, mask))
        if self.dtype != torch.float32 and not states.isfinite().all():  # some encoders overflow in half precision
            self._load(torch.float32)
            return self._run_batch(windows)
        return [
            Encoded(state, row[: len(window)])
            for state, row, window in zip(states.numpy(), logits.numpy(), windows, strict=True)
        ]

    def _load(self, dtype: torch.dtype) -> None:
        self.dtype, self.name = dtype, f"torch {self.device} {str(dtype).removeprefix('torch.')}"
        self.encoder = load_encoder(self.model)
        self.encoder.backbone.to(dtype)
        try:
            self.encoder.to(self.device)
        except torch.OutOfMemoryError:
            raise DeerError(f"{self.device} has no memory for the model; free some, or use --device cpu.") from None
