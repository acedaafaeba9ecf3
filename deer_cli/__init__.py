"""Tell whether a text was written by a person or a language model, on your own machine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deer_cli.detection.detector import Detector
    from deer_cli.detection.result import ModelInfo, Result, Span, Verdict
    from deer_cli.errors import DeerError
    from deer_cli.inputs.documents import Document, read_document

__version__ = "0.1.0"
__all__ = ["DeerError", "Detector", "Document", "ModelInfo", "Result", "Span", "Verdict", "read_document"]

_HOMES = {
    "Detector": "detection.detector",
    "DeerError": "errors",
    "Document": "inputs.documents",
    "read_document": "inputs.documents",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `deer --help` loads no numerical library."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'detection.result')}"), name)
