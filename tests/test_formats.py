"""One essay gives one text, whatever it is saved as."""

import gzip
import io
import textwrap

import docx
import pytest
from docx.oxml import parse_xml
from fpdf import FPDF
from PIL import Image

from deer_cli import DeerError, read_document
from deer_cli.inputs import limits
from deer_cli.text.normalize import normalize
from tests import toys
from tests.conftest import detect, zipped
from tests.test_text import PARAGRAPHS

ESSAY = [*PARAGRAPHS, "The café was shut, and nobody minded."]
WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def as_docx(paragraphs):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Running head"
    for text in paragraphs[:-1]:
        paragraph = document.add_paragraph(text[:3])  # runs break anywhere
        paragraph.add_run("hidden").font.hidden = True
        paragraph._p.append(parse_xml(f"<w:del {WORD}><w:r><w:delText>gone</w:delText></w:r></w:del>"))
        paragraph._p.append(inserted := parse_xml(f"<w:ins {WORD}/>"))
        inserted.append(paragraph.add_run(text[3:])._r)
        document.add_comment(paragraph.runs[0], "A teacher's remark")
    document.add_table(1, 1).cell(0, 0).text = paragraphs[-1]
    document.save(out := io.BytesIO())
    return out.getvalue()


def as_odt(paragraphs, manifest=""):
    extras = "<o:annotation><t:p>A remark</t:p></o:annotation><t:note><t:p>A footnote</t:p></t:note>"
    body = "".join(f"<t:p>{p[:3]}{extras}<t:span>{p[3:].replace(' ', '<t:s/>')}</t:span></t:p>" for p in paragraphs)
    content = f'<o:text xmlns:o="urn:o" xmlns:t="urn:t"><t:tracked-changes>gone</t:tracked-changes>{body}</o:text>'
    kind = "application/vnd.oasis.opendocument.text"
    return zipped({"mimetype": kind, "content.xml": content, "META-INF/manifest.xml": manifest})


def as_html(paragraphs):
    body = "".join(f"<p><b>{p[:3]}</b><!-- x --><span hidden>unseen</span>{p[3:]}" for p in paragraphs)
    page = f"<!DOCTYPE html><title>Site</title><header>Site</header><nav>Home</nav>{body}<script>go()</script>"
    return page.encode()


def as_rtf(paragraphs):
    def link(text):
        return r'{\field{\*\fldinst{HYPERLINK "#a"}}{\fldrslt{\ul ' + text + "}}}"

    escaped = ["".join(c if c.isascii() else rf"\u{ord(c)}?" for c in p) for p in paragraphs]
    body = "".join(rf"{link(p[:3])}{{\deleted gone}}{p[3:]}\par " for p in escaped)
    return rf"{{\rtf1\ansi{{\header Running head}}{{\pict {'ab' * 99}}}{body}}}".encode()


def as_pdf(paragraphs, lines_per_page=5, spacing=14, password=None):
    pdf = FPDF(unit="pt")
    pdf.core_fonts_encoding = "cp1252"
    if password:
        pdf.set_encryption(password, password)
    pdf.set_font("times", size=11)
    lines = [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, 70)]
    for start in range(0, len(lines), lines_per_page):
        pdf.add_page()
        pdf.text(400, 45, f"Running head {pdf.page}")
        pdf.text(300, 800, f"Page {pdf.page} of 9")
        for offset, line in enumerate(lines[start : start + lines_per_page]):
            pdf.text(72, 84 + spacing * offset, line)
    return bytes(pdf.output())


def scan():
    pdf = FPDF(unit="pt")
    pdf.add_page()
    pdf.image(Image.new("L", (8, 8)), 0, 0, 590, 840)
    pdf.set_font("times")
    pdf.text(300, 800, "Made with a scanner")
    return bytes(pdf.output())


WRITERS = {
    "essay.docx": as_docx,
    "essay.ODT": as_odt,
    "essay.html": as_html,
    "essay.rtf": as_rtf,
    "really-rtf.doc": as_rtf,
    "essay.pdf": as_pdf,
    "one-page.pdf": lambda paragraphs: as_pdf(paragraphs, 50),
    "double-spaced.pdf": lambda paragraphs: as_pdf(paragraphs, 25, 27),
    "essay.md": lambda paragraphs: "\n\n".join(f"**{p}**" for p in paragraphs).encode("utf-16"),
    "essay.txt.gz": lambda paragraphs: gzip.compress("\r\n".join(paragraphs).encode("cp1252")),
}


@pytest.mark.parametrize("name", WRITERS)
def test_only_the_writers_words_are_read(tmp_path, name):
    (tmp_path / name).write_bytes(WRITERS[name](ESSAY))
    assert normalize(read_document(tmp_path / name)) == normalize(" ".join(ESSAY))


def test_every_format_gets_the_same_score_from_a_folder_or_a_pipe(tmp_path, model):
    paragraphs = [toys.text("machine", seed=seed) for seed in (9000, 9001)]
    for name, write in WRITERS.items():
        (tmp_path / name).write_bytes(write(paragraphs))
    for name in ("~$essay.docx", "Thumbs.db"):
        (tmp_path / name).write_bytes(bytes(9))
    results = detect(tmp_path, "--model", model) + detect("--model", model, stdin=as_pdf(paragraphs))
    assert len(results) == len(WRITERS) + 1
    assert len({(result["verdict"], result["score"]) for result in results}) == 1


def test_a_hyphen_at_a_pdf_lines_end_leaves_one_word(tmp_path):
    (tmp_path / "a.pdf").write_bytes(as_pdf(["This is an exam-", "ple of a word that is bro-", "ken."], 2))
    assert normalize(read_document(tmp_path / "a.pdf")) == "This is an exam-ple of a word that is bro-ken."


BAD_FILES = {
    "scanned.pdf": (scan, "is scanned"),
    "locked.pdf": (lambda: as_pdf(ESSAY, password="secret"), "is encrypted"),
    "cut.pdf": (lambda: as_pdf(ESSAY)[:300], "is damaged"),
    "renamed.pdf": (lambda: b"hello", "is damaged"),
    "locked.docx": (lambda: b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "is encrypted"),
    "old.doc": (lambda: b"\xd0\xcf\x11\xe0" + bytes(99), "old Office format"),
    "cut.docx": (lambda: as_docx(ESSAY)[:-500], "is damaged"),
    "garbled.docx": (lambda: zipped({"word/document.xml": "<a><b></a>"}), "is damaged"),
    "blank.docx": (lambda: as_docx([""]), "holds no text"),
    "empty.docx": (lambda: b"", "is empty"),
    "locked.odt": (lambda: as_odt(ESSAY, "<encryption-data/>"), "is encrypted"),
    "sheet.xlsx": (lambda: zipped({"xl/workbook.xml": "<a/>"}), "not a Word or OpenDocument text"),
    "cut.rtf": (lambda: as_rtf(ESSAY)[:-9], "is damaged"),
    "blank.html": (lambda: b"<!-- nothing -->", "is empty"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_names_its_cause(tmp_path, name):
    write, message = BAD_FILES[name]
    (tmp_path / name).write_bytes(write())
    with pytest.raises(DeerError, match=f"{name}.*{message}"):
        read_document(tmp_path / name)


@pytest.mark.parametrize(
    ("limit", "name"),
    [
        ("MAX_TEXT_BYTES", "essay.txt.gz"),
        ("MAX_TEXT_BYTES", "essay.pdf"),
        ("MAX_FILE_BYTES", "essay.rtf"),
        ("MAX_MARKUP_BYTES", "essay.docx"),
        ("MAX_MARKUP_BYTES", "essay.html"),
        ("MAX_PAGES", "essay.pdf"),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, limit, name):
    (tmp_path / name).write_bytes(WRITERS[name](ESSAY))
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(DeerError, match="over the limit"):
        read_document(tmp_path / name)


def test_a_document_cannot_pull_in_another_file(tmp_path):
    (tmp_path / "other").write_text("secret")
    body = f'<!DOCTYPE p [<!ENTITY x SYSTEM "{(tmp_path / "other").as_uri()}">]><p><t>Own words &x;</t></p>'
    (tmp_path / "a.docx").write_bytes(zipped({"word/document.xml": body}))
    assert read_document(tmp_path / "a.docx") == "Own words"
