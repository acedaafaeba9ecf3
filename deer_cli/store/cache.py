"""List and clear what deer keeps in its cache folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from deer_cli.store.files import cache_dir

# DEER_CACHE_DIR may name a folder that holds other things, so only deer's own names count.
_ENTRIES = {
    "engines": r"(?:encoder|head)-[0-9a-f]{16}-[0-9a-f]{8}",
    "models": r"[0-9a-f]{24}",
    "mage": r"[0-9a-f]{8,40}",
}


def cache_entries() -> Iterator[tuple[str, Path]]:
    """Yield each entry with its kind."""
    for kind, pattern in _ENTRIES.items():
        yield from ((kind, path) for path in sorted((cache_dir() / kind).glob("*")) if re.fullmatch(pattern, path.name))


def folder_size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
