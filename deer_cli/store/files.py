"""The cache's location, checksums, and writes that either finish or leave nothing behind."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path


def cache_dir() -> Path:
    return Path(os.environ.get("DEER_CACHE_DIR") or user_cache_path("deer")).expanduser()


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a scratch path. The file or folder made there takes `target`'s place when the block succeeds."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        yield scratch
        for file in scratch.rglob("*") if scratch.is_dir() else [scratch]:
            if file.is_file():
                with file.open("rb+") as handle:
                    os.fsync(handle.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        if scratch.is_dir() and target.is_dir():
            _swap(scratch, target)
        else:
            scratch.replace(target)
    finally:
        remove(scratch)


def _swap(new: Path, target: Path) -> None:
    """A folder cannot be renamed over another, so the old one steps aside until the new one is in place."""
    old = target.rename(new.with_suffix(".old"))
    try:
        new.rename(target)
    except BaseException:
        old.rename(target)
        raise
    remove(old)


def cached(entry: Path, build: Callable[[Path], None]) -> Path:
    """Return the cache entry, built first if it is absent. Of several processes one builds and the others wait."""
    if not entry.exists():
        from filelock import FileLock

        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_name(f".{entry.name}.lock")):
            if not entry.exists():
                for leftover in entry.parent.glob(f".{entry.name}.*.partial"):  # from a killed build
                    remove(leftover)
                with atomic(entry) as scratch:
                    build(scratch)
    return entry


def discard(entry: Path) -> None:
    """Remove a cache entry in one step, so that a kill cannot leave half of it in place."""
    with suppress(FileNotFoundError):
        remove(entry.rename(entry.with_name(f".{entry.name}.{secrets.token_hex(4)}.partial")))
