"""Find a base encoder: a local folder, or a Hugging Face model that is downloaded once."""

from contextlib import suppress
from pathlib import Path

from deer_cli.errors import DeerError, first_line
from deer_cli.progress import log

# Weights come as safetensors only: the other formats are pickles.
_FILES = ["config.json", "model*.safetensors*", "*token*.json", "vocab.*", "merges.txt", "*.model"]


def cached_encoder(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=_FILES, local_files_only=True))
        if _is_whole(folder):
            return folder
    return None


def fetch_encoder(name: str, revision: str | None = None) -> Path:
    """Return the encoder's snapshot folder, which is named for its commit. A cached one costs no network call."""
    from huggingface_hub import errors, model_info, snapshot_download

    if folder := cached_encoder(name, revision):
        return folder
    try:
        # This fails at once when offline, where the download would keep retrying.
        commit = model_info(name, revision=revision, timeout=30).sha
        if not cached_encoder(name, commit):  # a model may have fetched it by its commit
            log.info("Downloading the encoder %s. This happens once.", name)
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=_FILES))
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError) as error:
        raise DeerError(f"{name} is neither a folder nor a model on Hugging Face; check the name.") from error
    except Exception as error:  # the hub lets its HTTP client's own exceptions through
        raise DeerError(
            f"Cannot download the encoder {name} ({first_line(error.__cause__ or error)}); "
            "connect to the internet for this first run, and later ones work offline."
        ) from error
    if not _is_whole(folder):
        raise DeerError(
            f"{name} lacks safetensors weights or a tokenizer, or came only in part; retry or pick another."
        )
    return folder


def _is_whole(folder: Path) -> bool:
    needed = (["config.json"], ["*.safetensors"], ["tokenizer.json", "vocab.*", "*.model"])
    return all(any(any(folder.glob(pattern)) for pattern in choices) for choices in needed)
