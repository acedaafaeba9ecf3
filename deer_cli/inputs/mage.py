"""MAGE (Li et al., 2024), and the paper's protocol on it (section 4.1, table 5)."""

import os
from collections import Counter
from functools import partial
from pathlib import Path

from deer_cli.errors import DeerError, UsageError
from deer_cli.inputs.rows import Row, balanced_sample
from deer_cli.inputs.tables import read_table
from deer_cli.progress import log
from deer_cli.store.files import cache_dir, cached

REVISION = "342663f0a2b775455c023f5d36a1341ff0ec5402"
CHECKSUMS = {
    "train": "07b95008964d6be412aa764aa1e515d652c345305cebc522a7612c6015ba373a",
    "valid": "005e200957a4da551c8ac37079f43811db9c32f5141e3bdabb1caa257588691f",
    "test": "dcb8a8a8de1459d382ac2da5e0f1c39452e8bc47d186d7393f3ed4308f762ac7",
    "test_ood_set_gpt": "b9fe1faaa45fbbad446f527da12d42e3e9e3bbd207f7ea054e81ec8e922016d2",
    "test_ood_set_gpt_para": "a587909d155447ea2768cbd8f695a7febb65cdd7414da5c3b5ff6d6397463725",
}

SOURCE_DOMAINS = ("xsum", "hswag", "squad", "yelp", "sci_gen")
UNSEEN_DOMAINS = ("cmv", "eli5", "wp", "tldr", "roct")

# Rows for each domain. Table 5 gives only totals for training (10,000) and validation (3,737); they are shared evenly.
SIZES = {
    "train": dict.fromkeys(SOURCE_DOMAINS, 2000),
    "valid": dict(zip(SOURCE_DOMAINS, (748, 748, 748, 747, 746), strict=True)),
    "test": dict(zip(SOURCE_DOMAINS, (1587, 1575, 1548, 1558, 1280), strict=True))
    | dict.fromkeys(UNSEEN_DOMAINS, 4800),
}


def load_mage(
    split: str, data_dir: Path | None = None, seed: int = 0, sizes: dict[str, int] | None = None
) -> list[Row]:
    """Return the protocol's balanced sample of a main split, or the whole of a GPT-4 split."""
    if split not in CHECKSUMS:
        raise UsageError(f"MAGE has no split {split!r}; use one of {', '.join(CHECKSUMS)}.")
    rows = _read(_locate(split, data_dir))
    if split == "valid":  # 52 of its texts are in test.csv too, and nothing may be tuned on a test text
        rows = _without_test_rows(rows, data_dir)
    return _balanced(rows, sizes or SIZES[split], seed) if split in SIZES else rows


def _locate(split: str, data_dir: Path | None) -> Path:
    name = f"{split}.csv"
    if data_dir:
        if not (data_dir / name).is_file():
            raise DeerError(f"{data_dir} has no {name}; put MAGE's file there, or drop --data-dir to download it.")
        return data_dir / name
    from deer_cli.store.download import download

    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    url = f"{hub}/datasets/yaful/MAGE/resolve/{REVISION}/{name}"
    return cached(cache_dir() / "mage" / REVISION / name, partial(download, url, checksum=CHECKSUMS[split]))


def _read(path: Path) -> list[Row]:
    rows = []
    for number, fields, problem in read_table(path, ["text", "label", "src"]):
        if problem or fields.get("label") not in ("0", "1") or not fields.get("src"):
            problem = problem or "lacks a src or a label of 0 or 1; use MAGE's own file"
            raise DeerError(f"Row {number} of {path} {problem}.")
        source = fields["src"]
        domain = "sci_gen" if source.startswith("sci_gen") else source.split("_")[0]
        if fields["text"].strip():
            rows.append(Row(fields["text"], machine=fields["label"] == "0", domain=domain, file=path.name))  # 1: human
    return rows


def _without_test_rows(rows: list[Row], data_dir: Path | None) -> list[Row]:
    if data_dir and not (data_dir / "test.csv").exists():
        log.warning("%s has no test.csv, so the texts that valid.csv shares with it stay in.", data_dir)
        return rows
    tested = {row.fingerprint for row in _read(_locate("test", data_dir))}
    return [row for row in rows if row.fingerprint not in tested]


def _balanced(rows: list[Row], sizes: dict[str, int], seed: int) -> list[Row]:
    sample = balanced_sample(rows, sizes, seed)
    drawn = Counter(row.domain for row in sample)
    if not sample:
        raise DeerError("The file holds none of the paper's domains with both labels; use MAGE's own file.")
    if short := [domain for domain, size in sizes.items() if drawn[domain] < size - size % 2]:
        log.warning(
            "Too few rows for table 5's sizes in %s; the sample there is smaller but balanced.", ", ".join(short)
        )
    return sample
