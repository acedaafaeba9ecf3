"""Turn `--model NAME|DIR|URL` into a model."""

import os
from pathlib import Path

from deer_cli.errors import DeerError
from deer_cli.store.folder import CONFIG, Model

_PACKAGE = Path(__file__).parents[1]


def shipped_models() -> dict[str, Path]:
    """A wheel carries `weights/` inside the package, and a checkout beside it."""
    weights = _PACKAGE / "weights" if (_PACKAGE / "weights").is_dir() else _PACKAGE.parent / "weights"
    return {config.parent.name: config.parent for config in sorted(weights.glob(f"*/{CONFIG}"))}


def resolve_model(spec: str | os.PathLike[str] | None = None) -> Model:
    """A shipped model's name wins over a folder of that name, which `./name` or a `Path` still reaches."""
    spec = spec or os.environ.get("DEER_MODEL") or "default"
    shipped = shipped_models()
    if isinstance(spec, str) and spec in shipped:
        return Model.open(shipped[spec])
    if isinstance(spec, str) and spec.lower().startswith(("http://", "https://")):
        from deer_cli.store.remote import fetch_model

        return fetch_model(spec)
    path = Path(spec).expanduser()
    if not path.exists():
        raise DeerError(f"There is no model {path}; give a folder, a URL or a shipped name ({', '.join(shipped)}).")
    return Model.open(path)
