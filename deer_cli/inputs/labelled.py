"""Read labelled data: tables, folders of tables, and folders with `human/` and `machine/` documents."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from deer_cli.errors import DeerError
from deer_cli.inputs.documents import read_document, walk
from deer_cli.inputs.rows import Row
from deer_cli.inputs.tables import read_table, table_kind
from deer_cli.progress import log

_WORDS = {"human": False, "machine": True, "ai": True}
_ORIGIN = ("group", "source", "genre", "generator")  # optional columns


class _Labels:
    """Says whether a label means machine. It never guesses what a number means."""

    def __init__(self, machine_label: str | None) -> None:
        self.machine = None if machine_label is None else _canonical(machine_label)
        self.human: str | None = None

    def is_machine(self, value: object, where: str) -> bool:
        label = _canonical(value)
        if not label:
            raise DeerError(f"{where} has no label; label it human or machine.")
        if label == self.machine:
            return True
        if label in _WORDS:
            return _WORDS[label]
        if self.machine is None:
            kind = "numeric" if label.lstrip("-").isdigit() else "unknown"
            raise DeerError(
                f"{where} has the {kind} label {label[:40]!r}; use human and machine, "
                "or say which value means machine with --machine-label."
            )
        self.human = self.human or label
        if label != self.human:
            raise DeerError(
                f"{where} has the label {label[:40]!r} beside {self.human[:40]!r}, and only one value can mean human; "
                "check --machine-label and the data."
            )
        return False


def read_labelled(
    paths: Sequence[Path], machine_label: str | None = None, *, need_domain: bool = False, assume_human: bool = False
) -> list[Row]:
    """Read every row. Without a `domain` column, a row's domain is its file's or folder's name.

    With `assume_human`, documents and rows that carry no label count as human.
    """
    labels = _Labels(machine_label)
    required = ["text", *["label"] * (not assume_human), *["domain"] * need_domain]
    rows: list[Row] = []
    for path in paths:
        if not path.exists():
            raise DeerError(f"{path} does not exist; check the path.")
        before = len(rows)
        passed_over = []
        for file in walk(path) if path.is_dir() else [path]:
            home = _class_folder(file, path)
            if table_kind(file):
                rows += _table_rows(file, required, labels)
            elif home:
                domain = home.resolve().parent.name.lower()
                rows.append(Row(read_document(file), _WORDS[home.name.lower()], domain, file=str(home.parent)))
            elif assume_human:
                rows.append(Row(read_document(file), False, "own", file=str(path)))
            else:
                passed_over.append(file)
        if len(rows) == before:
            raise DeerError(
                f"{path} holds no labelled text; give JSONL, CSV or Parquet, or a folder with human/ and machine/."
            )
        if passed_over:
            log.warning("Left out %d files with no label, such as %s.", len(passed_over), passed_over[0])
    return rows


def labelled_documents(paths: Sequence[Path]) -> Iterator[Path]:
    """The files that a `human/` or `machine/` folder labels."""
    return (file for path in paths if path.is_dir() for file in walk(path) if _class_folder(file, path))


def _class_folder(file: Path, root: Path) -> Path | None:
    """The nearest folder named for a class between `file` and `root`."""
    return next((p for p in file.parents if p.is_relative_to(root) and p.name.lower() in _WORDS), None)


def _table_rows(path: Path, required: list[str], labels: _Labels) -> Iterator[Row]:
    empty = 0
    for number, fields, problem in read_table(path, required, ["label", "domain", *_ORIGIN]):
        where = f"Row {number} of {path}"
        if problem:
            raise DeerError(f"{where} {problem}.")
        text = fields.get("text") or ""
        if not isinstance(text, str):
            raise DeerError(f"{where} has a {type(text).__name__} as its text; make it a string.")
        if not text.strip():
            empty += 1
            continue
        machine = labels.is_machine(fields.get("label", None if "label" in required else "human"), where)
        domain = _canonical(fields.get("domain"))
        if not domain and "domain" in required:
            raise DeerError(f"{where} has no domain; training needs one on every row.")
        origin = {name: _canonical(fields.get(name)) for name in _ORIGIN}
        yield Row(text, machine, domain or path.name.split(".")[0].lower(), **origin, file=str(path))
    if empty:
        log.warning("Left out %d rows of %s that have no text.", empty, path)


def _canonical(value: object) -> str:
    """Make `Human `, `human`, and likewise `1`, `1.0` and `1,0`, compare equal."""
    text = "" if value is None else str(value).strip().lower()
    whole, _, fraction = text.replace(",", ".").partition(".")
    return whole if whole.lstrip("-").isdigit() and not fraction.strip("0") else text
