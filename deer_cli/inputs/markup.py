"""The writer's own words in Word, OpenDocument and HTML files.

Page furniture, notes, comments, tracked deletions and hidden text are left out, so that a teacher's remark or a site's
menu is never judged as the writer's.
"""

import io
import re
import zipfile
import zlib
from typing import Any, NamedTuple

from lxml import etree

from deer_cli.errors import DeerError, first_line
from deer_cli.inputs import limits


class _Dialect(NamedTuple):
    skipped: set[str]  # elements left out with all that they hold
    breaks: dict[str, str]  # element -> what it stands for, or is set off by
    text_only_in: str | None = None


_WORD = _Dialect(
    {"del", "moveFrom", "Fallback", "pPr"},  # Fallback repeats a text box for old readers
    {"p": "\n", "br": "\n", "cr": "\n", "tab": " ", "ptab": " ", "noBreakHyphen": "-"},
    text_only_in="t",
)
_OPEN_DOCUMENT = _Dialect(
    {"annotation", "note", "tracked-changes", "automatic-styles", "scripts", "desc", "title", "binary-data"},
    {"p": "\n", "h": "\n", "line-break": "\n", "tab": " ", "s": " "},
)
_HTML_BLOCKS = "p div br hr li dt dd td th h1 h2 h3 h4 h5 h6 pre blockquote section article header figcaption caption"
_HTML = _Dialect(
    {"head", "script", "style", "noscript", "template", "svg", "nav", "aside", "footer", "button", "select", "del"},
    dict.fromkeys(_HTML_BLOCKS.split(), "\n"),
)
_HTML_FURNITURE = (
    "//body/header | //body//*[@hidden or contains(translate(@style, ' ', ''), 'display:none')"
    " or @role='navigation' or @role='banner' or @role='contentinfo'"
    " or self::div[@title='header' or @title='footer']]"  # how LibreOffice exports a page's
)


def read_office(data: bytes, name: str) -> str:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            body, dialect = _find_body(archive, name)
            limits.check_size(body.file_size, limits.MAX_MARKUP_BYTES, name, " unpacked")  # no more is ever unpacked
            with archive.open(body) as file:
                root = etree.parse(file, etree.XMLParser(resolve_entities=False, remove_comments=True)).getroot()
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, etree.XMLSyntaxError) as error:
        raise DeerError(f"{name} is damaged ({first_line(error)}); open it and save it again.") from error
    for mark in list(root.iter("{*}vanish")):  # in a run's properties, in the run
        if not {"0", "false", "off"} & set(mark.attrib.values()):
            mark.getparent().getparent().clear()
    if text := _flatten(root, dialect):
        return text
    raise DeerError(f"{name} holds no text; if it is a scan, run text recognition on it first.")


def read_html(text: str) -> str:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    root = etree.fromstring(text.encode() or b" ", parser)
    if root is None:
        return ""
    for element in root.xpath(_HTML_FURNITURE):
        element.clear(keep_tail=True)
    return _flatten(next(root.iter("main"), root), _HTML)


def _find_body(archive: zipfile.ZipFile, name: str) -> tuple[zipfile.ZipInfo, _Dialect]:
    def begins(member: str) -> bytes:
        if member not in archive.namelist():
            return b""
        with archive.open(member) as file:
            return file.read(1 << 16)

    for member in archive.infolist():
        if re.fullmatch(r"word/document\d*\.xml", member.filename):
            return member, _WORD
    if b"encryption-data" in begins("META-INF/manifest.xml"):
        raise DeerError(f"{name} is encrypted; save a copy without its password.")
    if b"opendocument.text" in begins("mimetype") and "content.xml" in archive.namelist():
        return archive.getinfo("content.xml"), _OPEN_DOCUMENT
    raise DeerError(f"{name} is not a Word or OpenDocument text; save a document as .docx, or a sheet as .csv.")


def _flatten(root: Any, dialect: _Dialect) -> str:
    """Paragraphs come out a blank line apart. Within one, the file's own line breaks are only layout."""
    parts = []
    walker = etree.iterwalk(root, events=("start", "end"))
    for event, element in walker:
        tag = str(element.tag).rpartition("}")[2]
        if event == "start" and tag in dialect.skipped:
            walker.skip_subtree()
            continue
        mark = dialect.breaks.get(tag, "")
        if event == "start":
            text = element.text if dialect.text_only_in in (None, tag) else None
        else:
            text = element.tail if dialect.text_only_in is None and element is not root else None
        if event == "start" or mark == "\n":
            parts.append(mark)
        if text:
            parts.append(text.replace("\n", " "))
    return "\n\n".join(filter(None, (" ".join(line.split()) for line in "".join(parts).split("\n"))))
