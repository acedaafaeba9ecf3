import csv
import gzip
import io
import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from deer_cli.errors import DeerError
from deer_cli.inputs.documents import read_text
from deer_cli.inputs.labelled import read_labelled
from deer_cli.inputs.rows import Row, split_rows
from deer_cli.inputs.streams import Input
from deer_cli.inputs.tables import read_table
from tests.toys import write_jsonl

RECORDS = [
    {"text": 'She said, "café’s closed";\nwe left — and that was that.', "label": "human", "domain": "news"},
    {"text": "Moreover, it is naïve to delve into the matter.", "label": "machine", "domain": "tales"},
]
EXPECTED = [(record["text"], record["label"] == "machine", record["domain"]) for record in RECORDS]


def read(path, *args, **options):
    return [(row.text, row.machine, row.domain) for row in read_labelled([path], *args, **options)]


def read_bytes(data):
    return read_text(Input("file", ".txt", data, io.BytesIO(data), None))


def as_csv(separator=",", header=("text", "label", "domain"), above="", below=""):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows([header, *(record.values() for record in RECORDS)])
    return above + out.getvalue() + below


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "content",
    [
        as_csv(),
        as_csv(";", above="sep=;\r\n"),
        as_csv("\t"),
        as_csv(header=("Text", " LABEL ", "Domain")),
        as_csv(above="Essays, spring term,\r\n\r\n", below=",,\r\n\r\n"),
        as_csv().replace("human", " Human").replace("machine", "AI").replace("news", "News"),
    ],
    ids=["plain", "semicolons", "tabs", "header case", "title and empty rows", "value case"],
)
def test_a_csv_as_people_save_it(tmp_path, content, encoding):
    (tmp_path / "data.CSV").write_bytes(content.encode(encoding))
    assert read(tmp_path / "data.CSV") == EXPECTED


def test_every_table_format_and_a_folder_of_them(tmp_path):
    lines = write_jsonl(tmp_path / "a.jsonl", RECORDS).read_bytes()
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(lines))
    (tmp_path / "c.csv.gz").write_bytes(gzip.compress(as_csv().encode()))
    parquet.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "d.parquet")
    (tmp_path / "e.parquet.gz").write_bytes(gzip.compress((tmp_path / "d.parquet").read_bytes()))
    assert read(tmp_path) == EXPECTED * 5


def test_a_folder_of_documents(tmp_path):
    for name in ("law/Human/a.txt", "law/machine/deep/b.md", "law/machine/.DS_Store", "law/machine/~$b.docx"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    assert read(tmp_path / "law") == [("law/Human/a.txt", False, "law"), ("law/machine/deep/b.md", True, "law")]


def test_numeric_labels_are_never_guessed(tmp_path):
    path = write_jsonl(tmp_path / "d.jsonl", [{"text": "a", "label": 0}, {"text": "b", "label": 1.0}])
    with pytest.raises(DeerError, match=r"numeric label '0'.*--machine-label"):
        read(path)
    assert [machine for _, machine, _ in read(path, "0")] == [True, False]
    assert [machine for _, machine, _ in read(path, "1")] == [False, True]
    with pytest.raises(DeerError, match="only one value can mean human"):
        read(path, "2")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.csv", b"", "is empty"),
        ("d.csv", b"text,label\n", "is empty"),
        ("d.csv", b"body,label\nhi,human\n", "no 'text' column .found: body, label"),
        ("d.csv", b"text,label,Text\na,human,b\n", "two 'text' columns"),
        ("d.csv", b"text,label\nhi,robot\n", "Row 1 .* unknown label 'robot'"),
        ("d.csv", b"text,label\nhi,\n", "has no label"),
        ("d.csv", b"label,text\nhuman,one, two\n", "more cells than the header"),
        ("d.csv", b'label,text\nhuman,"open\nhuman,next\n', "not valid CSV"),
        ("d.csv", bytes(range(256)) * 4, "binary"),
        ("d.jsonl", b'{"text": "a", "label": "human"}\n{"text": \n', "Row 2 .* not valid JSON"),
        ("d.jsonl", b'{"text": ["a"], "label": "human"}', "list as its text"),
        ("d.jsonl.gz", gzip.compress(b'{"text": "a"}\n' * 99)[:-9], "Cannot read"),
        ("d.parquet", b"nothing of the kind", "Cannot read"),
        ("d.txt", b"hello", "no labelled text"),
    ],
)
def test_bad_data_names_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DeerError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_table_longer_than_its_first_bytes(tmp_path, encoding):
    line = json.dumps({"text": "the café’s naïve owner — " * 40}, ensure_ascii=False) + "\n"
    (tmp_path / "big.jsonl").write_bytes((line * 1500).encode(encoding))
    assert [record.fields for record in read_table(tmp_path / "big.jsonl", ["text"])] == [json.loads(line)] * 1500


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="\ufeff")).filter(str.strip))
def test_valid_utf8_is_read_as_utf8(text):
    assert read_bytes(text.encode()) == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_document_in_any_ordinary_encoding(encoding):
    assert read_bytes(RECORDS[0]["text"].encode(encoding)) == RECORDS[0]["text"]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9)), max_size=60), st.floats(0, 0.5), st.integers(0, 9))
def test_a_split_loses_nothing_and_divides_no_group(specs, share, seed):
    rows = [Row(f"text {index}", machine, "d", f"g{group}") for index, (machine, group) in enumerate(specs)]
    rest, held = split_rows(rows, share, seed)
    assert sorted(row.text for row in rest + held) == sorted(row.text for row in rows)
    assert not {row.group for row in rest} & {row.group for row in held}
