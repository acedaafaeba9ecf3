"""The file beside a model in training that lets `--resume` continue after a kill."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from deer_cli.errors import DeerError, UsageError, first_line
from deer_cli.inputs.rows import Row
from deer_cli.store.files import atomic, remove
from deer_cli.store.folder import Model
from deer_cli.training.recipe import Recipe

_ADJUSTABLE = ("steps", "epochs", "mining", "machine_mining")


def checkpoint_path(output: Path) -> Path:
    output = output.resolve()
    return output.with_name(f"{output.name}.checkpoint")


class Checkpoint:
    def __init__(
        self,
        output: Path,
        recipe: Recipe,
        seed: int,
        train: Sequence[Row],
        valid: Sequence[Row],
        init: Model | None,
        teacher: Model | None,
    ) -> None:
        self.path = checkpoint_path(output)
        data = [[(row.fingerprint, row.machine, row.domain) for row in rows] for rows in (train, valid)]
        # The run's length and the strength of mining may change between legs; nothing else may.
        settings = {name: value for name, value in msgspec.structs.asdict(recipe).items() if name not in _ADJUSTABLE}
        parts = {"recipe": settings, "seed": seed, "data": data, "--init model": init and init.hash}
        if teacher:
            parts["--teacher model"] = teacher.hash
        self.signature = {name: hashlib.sha256(msgspec.json.encode(part)).hexdigest() for name, part in parts.items()}

    def save(self, state: dict[str, Tensor]) -> None:
        with atomic(self.path) as scratch:
            save_file({name: tensor.contiguous() for name, tensor in state.items()}, scratch, self.signature)

    def load(self) -> dict[str, Tensor]:
        try:
            with safe_open(self.path, "pt") as file:
                stored = file.metadata() or {}
            state = load_file(self.path)
        except SafetensorError as error:
            raise DeerError(f"{self.path} is damaged ({first_line(error)}); start again with --overwrite.") from error
        for name in self.signature | stored:
            if stored.get(name) != self.signature.get(name):
                raise UsageError(
                    f"The {name} differs from that of the run in {self.path}; "
                    "repeat its command, or start again with --overwrite."
                )
        return state

    def delete(self) -> None:
        for path in (self.path, *self.path.parent.glob(f".{self.path.name}.*.partial")):
            remove(path)
