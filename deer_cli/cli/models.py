"""`deer models`: what is on this machine, and getting it ready to work offline."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from deer_cli.cli import options
from deer_cli.errors import DeerError
from deer_cli.progress import log
from deer_cli.text.printable import printable

models = typer.Typer(name="models", help="List, fetch ahead or clear cached models.", no_args_is_help=True)


@models.command("list")
def list_models() -> None:
    """Show the shipped models and the cache. This makes no network call."""
    from deer_cli.store.cache import cache_entries, folder_size
    from deer_cli.store.folder import Model
    from deer_cli.store.hub import cached_encoder
    from deer_cli.store.resolve import shipped_models

    def show(kind: str, note: str, path: Path) -> None:
        typer.echo(printable(f"{kind:<9}{folder_size(path) / 1e6:>6,.0f} MB  {path}  {note}".rstrip()))

    encoders = {}
    for kind, path in [*(("shipped", path) for path in shipped_models().values()), *cache_entries()]:
        if kind not in ("shipped", "models"):
            show(kind.removesuffix("s"), "", path)
            continue
        try:
            model = Model.open(path)
        except DeerError:
            show("damaged", "", path)
            continue
        source, revision = model.config.encoder.source, model.config.encoder.revision
        if source and (folder := cached_encoder(source, revision)):
            encoders[folder] = source
        state = "ready offline" if not source or folder else "its encoder is not fetched yet"
        show("shipped" if kind == "shipped" else "fetched", f"{model.config.name} ({model.hash}): {state}", path)
    for folder, source in encoders.items():
        show("encoder", source, folder)


@models.command()
def fetch(
    names: Annotated[list[str] | None, Argument(metavar="NAME|DIR|URL", help="The default model if none.")] = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Download and compile all that a model needs to work offline."""
    from deer_cli.detection.detector import Detector

    for name in names or [""]:
        detector = Detector.load(name, device=device)
        detector.model.base_encoder()  # a compiled engine runs without it, but another processor would need it
        log.info("%s is ready to work offline.", detector.info.name)


@models.command()
def clear() -> None:
    """Delete compiled engines, and downloaded models and data. They come back when needed."""
    from deer_cli.store.cache import cache_entries, folder_size
    from deer_cli.store.files import discard

    freed = 0
    for _, path in list(cache_entries()):
        freed += folder_size(path)
        discard(path)
    log.info("Freed %.0f MB. Base encoders stay in Hugging Face's cache, which other programs share.", freed / 1e6)
