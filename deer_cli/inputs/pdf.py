"""The text of a PDF file, without its running heads and page numbers."""

import ctypes
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

import pypdfium2
from pypdfium2 import raw

from deer_cli.errors import DeerError
from deer_cli.inputs import limits

_PDFIUM = threading.Lock()  # it is not thread-safe
_LINE = re.compile("[^\r\n\ufffe]+\ufffe?")  # PDFium writes a hyphen at a line's end, and the break, as U+FFFE
_PAGE_NUMBER = re.compile(r"\W*(?:page )?(?:#|[ivx]+)(?: ?(?:of|/) ?#)?\W*")
_MARGIN = 0.15  # share of the page's height, at each end, where furniture may sit
# A short line within so many points of the edge is furniture if it is so many line spacings from the text.
_SET_APART = ((55, 1.15), (72, 1.7))
_FEW_WORDS = 15


class _Line(NamedTuple):
    text: str
    height: float  # of its baseline, in points
    inset: float  # from the nearer of the top and the bottom
    in_margin: bool

    @property
    def pattern(self) -> tuple[str, int]:
        """The same for a running head on every page."""
        return re.sub(r"\d+", "#", " ".join(self.text.lower().split())), round(self.height / 4)


def read_pdf(data: bytes, name: str) -> str:
    try:
        with _PDFIUM, pypdfium2.PdfDocument(data) as document:
            pages = _read_pages(document, name)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise DeerError(f"{name} is encrypted; save a copy without its password.") from error
        raise DeerError(f"{name} is damaged, or is not a PDF file; export it again.") from error
    repeats = Counter(pattern for lines in pages for pattern in {line.pattern for line in lines if line.in_margin})
    return "\n".join(line.text for lines in pages for line in lines if not _is_furniture(line, lines, repeats))


def _read_pages(document: Any, name: str) -> list[list[_Line]]:
    if len(document) > limits.MAX_PAGES:
        raise DeerError(f"{name} is over the limit of {limits.MAX_PAGES:,} pages; split it.")
    pages: list[list[_Line]] = []
    size = scanned = 0
    for index in range(len(document)):
        with closing(document[index]) as page:
            pages.append(lines := list(_lines(page)))
            scanned += sum(len(line.text.split()) for line in lines) < _FEW_WORDS and _is_picture(page)
        size += sum(len(line.text) for line in lines)
        limits.check_size(size, limits.MAX_TEXT_BYTES, name, " of text")
    if not size or scanned > len(pages) / 2:
        raise DeerError(f"{name} is scanned or blank, with no text to read; run text recognition (OCR) on it first.")
    return pages


def _lines(page: Any) -> Iterator[_Line]:
    _, bottom, _, top = page.get_bbox()
    upright = page.get_rotation() == 0
    x, y = ctypes.c_double(), ctypes.c_double()
    with closing(page.get_textpage()) as text:
        content = text.get_text_range()
        extra = 0  # PDFium counts in UTF-16 units
        for match in _LINE.finditer(content):
            raw.FPDFText_GetCharOrigin(text, raw.FPDFText_GetCharIndexFromTextIndex(text, match.start() + extra), x, y)
            extra += len(match[0].encode("utf-16-le")) // 2 - len(match[0])
            inset = min(y.value - bottom, top - y.value) if upright else top - bottom
            if line := re.sub("[\ufffe\xad]$", "-", match[0].strip()):
                yield _Line(line, y.value, inset, inset < _MARGIN * (top - bottom))


def _is_picture(page: Any) -> bool:
    width, height = page.get_size()
    boxes = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    return bool(sum((right - left) * (top - bottom) for left, bottom, right, top in boxes) > width * height / 2)


def _is_furniture(line: _Line, page: list[_Line], repeats: Counter[tuple[str, int]]) -> bool:
    if not line.in_margin:
        return False
    if repeats[line.pattern] > 1 or _PAGE_NUMBER.fullmatch(line.pattern[0]):
        return True
    # A one-page essay's header has nothing to repeat. A paragraph's last line may stand apart too, but ends a sentence.
    heights = sorted({round(other.height) for other in page})
    if len(heights) < 3 or len(line.text.split()) >= _FEW_WORDS or line.text[-1] in '.!?"”':
        return False
    gap = min(abs(height - round(line.height)) for height in heights if height != round(line.height))
    spacing = median(upper - lower for lower, upper in pairwise(heights))
    return any(line.inset < edge and gap > lines * spacing for edge, lines in _SET_APART)
