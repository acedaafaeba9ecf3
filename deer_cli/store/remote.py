"""Fetch a model that is published as a zip or tar archive."""

import hashlib
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import IO
from urllib.parse import urldefrag

from deer_cli.errors import DeerError, UsageError, first_line
from deer_cli.progress import log
from deer_cli.store.download import MAX_BYTES, download, shown
from deer_cli.store.files import cache_dir, cached, discard
from deer_cli.store.folder import CONFIG, Model

MAX_MEMBERS = 1000


def fetch_model(url: str) -> Model:
    """Return the cached model, after downloading it if need be. `URL#sha256=HEX` pins the whole archive."""
    entry = cache_dir() / "models" / hashlib.sha256(url.encode()).hexdigest()[:24]
    if entry.exists():
        try:
            return Model.open(entry)
        except DeerError:
            log.warning("The cached copy of %s is damaged, and will be downloaded again.", shown(url))
            discard(entry)
    return Model.open(cached(entry, partial(_install, url)))


def _install(url: str, target: Path) -> None:
    address, fragment = urldefrag(url)
    if fragment and not re.fullmatch(r"sha256=[0-9a-fA-F]{64}", fragment):
        raise UsageError("A model URL may end only in #sha256= and 64 hexadecimal digits.")
    # Named like the target, so that the next download clears it away after a kill.
    with TemporaryDirectory(".partial", f"{target.stem}.", target.parent) as name:
        archive, unpacked = Path(name, "archive"), Path(name, "model")
        download(address, archive, fragment.removeprefix("sha256=") or None)
        try:
            _unpack(archive, unpacked)
            configs = sorted(unpacked.rglob(CONFIG), key=lambda path: len(path.parts))
            if not configs:
                raise ValueError(f"it has no {CONFIG}")
            Model.open(configs[0].parent)  # checks every file against the model's own checksums
        except (ValueError, EOFError, RuntimeError, zlib.error, tarfile.TarError, zipfile.BadZipFile) as error:
            raise DeerError(f"{shown(url)} is not a model archive ({first_line(error)}); check the address.") from error
        except DeerError as error:
            raise DeerError(str(error).replace(str(configs[0].parent), shown(url))) from error
        configs[0].parent.rename(target)


def _unpack(archive: Path, folder: Path) -> None:
    """Write plain files only, and only inside `folder`."""
    total = 0
    for count, (name, size, source) in enumerate(_members(archive), 1):
        path = PureWindowsPath(name)  # reads both kinds of slash, and drives
        if path.anchor or ".." in path.parts or ":" in name:
            raise ValueError(f"{name!r} points outside its folder")
        total += size
        if total > MAX_BYTES or count > MAX_MEMBERS:
            raise ValueError(f"it unpacks to over {MAX_BYTES:,} bytes or {MAX_MEMBERS} files")
        target = folder.joinpath(*path.parts)
        target.parent.mkdir(parents=True, exist_ok=True)
        with source, target.open("wb") as file:
            shutil.copyfileobj(source, file)


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as bundle:
            yield from ((i.filename, i.file_size, bundle.open(i)) for i in bundle.infolist() if not i.is_dir())
        return
    if not tarfile.is_tarfile(archive):
        raise ValueError("it is neither zip nor tar")
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile() and (source := tar.extractfile(member)):
                yield member.name, member.size, source
            elif not member.isdir():
                raise ValueError(f"{member.name!r} is a link or a device")
