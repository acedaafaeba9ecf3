"""Read and write a model folder. `docs/models.md` describes the format."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from deer_cli.errors import DeerError, UsageError, first_line
from deer_cli.store.config import FORMAT_VERSION, ModelConfig
from deer_cli.store.files import atomic, sha256
from deer_cli.store.hub import fetch_encoder

CONFIG = "config.json"
CARD = "README.md"
BASE = "base"
ADAPTERS = "adapters.safetensors"
HEAD = "head.safetensors"
CALIBRATION = "calibration.safetensors"
FITTED = "fitted.safetensors"

type Arrays = dict[str, NDArray[Any]]


class _Version(msgspec.Struct):
    format_version: int


@dataclass(frozen=True)
class Model:
    """A model folder whose files match their checksums."""

    path: Path
    config: ModelConfig

    @classmethod
    def open(cls, path: Path) -> Model:
        if not (path / CONFIG).is_file():
            raise DeerError(f"{path} is not a model folder: it has no {CONFIG}. Pass a folder that deer wrote.")
        try:
            config = _read_config(path)
            for name in {ADAPTERS, HEAD, CALIBRATION, FITTED, *config.files}:
                if Path(name).anchor or ".." in Path(name).parts or not (path / name).is_file():
                    raise ValueError(f"{name} is missing")
                if sha256(path / name) != config.files.get(name):
                    raise ValueError(f"{name} does not match its checksum")
        except (ValueError, msgspec.DecodeError) as error:
            raise damaged(path, error) from error
        return cls(path, config)

    @property
    def hash(self) -> str:
        return _digest(self.config.encoder, self.config.head, self.config.files)

    @property
    def encoder_hash(self) -> str:
        """Shared by every model that `route-train`, `add-domain` and `calibrate` derive from this one."""
        files = {name: digest for name, digest in self.config.files.items() if name.startswith((ADAPTERS, BASE))}
        return _digest(self.config.encoder, files)

    @property
    def head_hash(self) -> str:
        return _digest(self.config.head, self.config.files[HEAD])

    def arrays(self, name: str) -> Arrays:
        return load_file(self.path / name)

    def base_encoder(self) -> Path:
        encoder = self.config.encoder
        return fetch_encoder(encoder.source, encoder.revision) if encoder.source else self.path / BASE


class Draft:
    """A model folder being written."""

    def __init__(self, path: Path, destination: Path) -> None:
        self.path, self.destination = path, destination

    def put(self, name: str, arrays: Arrays) -> None:
        (self.path / name).write_bytes(save({key: array.copy(order="C") for key, array in arrays.items()}))

    def copy_from(self, model: Model) -> None:
        for name in model.config.files:
            (self.path / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(model.path / name, self.path / name)

    def seal(self, config: ModelConfig) -> Model:
        """Record the checksums of the files written so far, and return the draft as a readable model."""
        paths = sorted(path for path in self.path.rglob("*") if path.is_file())
        names = [path.relative_to(self.path).as_posix() for path in paths]
        files = {name: sha256(self.path / name) for name in names if name not in (CONFIG, CARD)}
        config = msgspec.structs.replace(config, files=files)
        (self.path / CONFIG).write_bytes(msgspec.json.format(msgspec.json.encode(config)) + b"\n")
        return Model(self.path, config)


@contextmanager
def draft(output: Path) -> Iterator[Draft]:
    """Yield an empty draft, which becomes the folder `output` only if the block succeeds."""
    with atomic(output) as scratch:
        scratch.mkdir()
        yield Draft(scratch, output)


def check_output(output: Path, *, overwrite: bool, source: Model | None = None) -> None:
    """Refuse, before any work is done, an output folder whose replacement would lose something."""
    if source and output.resolve().is_relative_to(source.path.resolve()):
        raise UsageError(f"{output} is the model being read, or inside it; give -o a new folder.")
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        output.resolve().parent.mkdir(parents=True, exist_ok=True)
        if not os.access(output.resolve().parent, os.W_OK):
            raise UsageError(f"Cannot write to {output.parent}; give -o another place.")
        return
    try:
        msgspec.json.decode((output / CONFIG).read_bytes(), type=_Version)
    except OSError, msgspec.DecodeError:
        raise UsageError(f"{output} exists and is not a model folder; give -o a new folder.") from None
    if not overwrite:
        raise UsageError(f"{output} already holds a model; give -o a new folder, or pass --overwrite.")
    ours = {CONFIG, CARD, BASE, ADAPTERS, HEAD, CALIBRATION, FITTED}
    if others := sorted(path.name for path in output.iterdir() if path.name not in ours):
        raise UsageError(f"Replacing {output} would delete {others[0]}, which is no part of the model; move it first.")


def damaged(path: Path, error: Exception) -> DeerError:
    return DeerError(f"The model in {path} is damaged ({first_line(error)}); copy, install or train it again.")


def _read_config(path: Path) -> ModelConfig:
    data = (path / CONFIG).read_bytes()
    version = msgspec.json.decode(data, type=_Version).format_version
    if version > FORMAT_VERSION:
        raise DeerError(f"The model in {path} has format version {version}, newer than this deer reads; upgrade deer.")
    return msgspec.json.decode(data, type=ModelConfig)


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:16]
