"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from deer_cli.errors import UsageError


class Dataset(StrEnum):
    mage = "mage"


ModelOption = Annotated[
    str | None,
    Option(
        "--model", envvar="DEER_MODEL", metavar="NAME|DIR|URL", help="The model to read; the shipped one by default."
    ),
]
DeviceOption = Annotated[
    str,
    Option("--device", envvar="DEER_DEVICE", metavar="auto|cpu|cuda[:N]|mps", help="auto takes CUDA if there is one."),
]
OutputFolder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The model folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a model that is already in the output folder.")]
Data = Annotated[
    list[Path] | None,
    Option("--data", metavar="PATH...", help="Labelled JSONL, CSV or Parquet, or folders with human/ and machine/."),
]
DatasetOption = Annotated[Dataset | None, Option("--dataset", help="A public data set, downloaded on first use.")]
DataDir = Annotated[
    Path | None, Option("--data-dir", metavar="DIR", help="A folder that already holds the data set's files.")
]
MachineLabel = Annotated[
    str | None, Option("--machine-label", metavar="VALUE", help="The label that means machine, if labels are numbers.")
]
Seed = Annotated[int, Option("--seed", min=0, max=2**32 - 1, help="Seeds every random choice.")]
Exact = Annotated[bool, Option("--exact", help="Compute in float32: several times slower, and rarely different.")]
Rate = Annotated[
    float | None,
    Option("--fpr", metavar="RATE", help="The share of human documents that may be accused; 0.005 by default."),
]


def check_source(dataset: Dataset | None, data: list[Path] | None, **dataset_only: object) -> None:
    if bool(dataset) == bool(data):
        raise UsageError("Give either --data PATH or --dataset mage.")
    for name, value in dataset_only.items():
        if data and value is not None:
            raise UsageError(f"--{name.replace('_', '-')} goes with --dataset, not with --data.")
