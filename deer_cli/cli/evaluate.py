"""`deer eval`."""

import json
from enum import StrEnum
from typing import Annotated

from typer import Option

from deer_cli.cli import options
from deer_cli.errors import DeerError


class Format(StrEnum):
    text = "text"
    json = "json"


def evaluate(
    data: options.Data = None,
    dataset: options.DatasetOption = None,
    split: Annotated[
        str | None,
        Option(metavar="NAME", help="test (the paper's protocol) by default; test_ood_set_gpt; test_ood_set_gpt_para."),
    ] = None,
    data_dir: options.DataDir = None,
    form: Annotated[Format, Option("--format")] = Format.text,
    limit: Annotated[int | None, Option(min=1, help="Evaluate a random sample of this many rows.")] = None,
    min_words: Annotated[int, Option(min=0, help="Leave out texts with fewer words.")] = 0,
    fpr: options.Rate = None,
    machine_label: options.MachineLabel = None,
    seed: options.Seed = 0,
    model: options.ModelOption = None,
    device: options.DeviceOption = "auto",
    exact: options.Exact = False,
) -> None:
    """Measure a model on labelled text, domain by domain."""
    from deer_cli.detection.detector import Detector
    from deer_cli.inputs.labelled import read_labelled
    from deer_cli.inputs.mage import load_mage
    from deer_cli.inputs.rows import sample_rows

    options.check_source(dataset, data, split=split, data_dir=data_dir)
    rows = read_labelled(data, machine_label) if data else load_mage(split or "test", data_dir, seed)
    rows = [row for row in rows if len(row.text.split(maxsplit=min_words)) >= min_words]
    if not rows:
        raise DeerError(f"No text has {min_words} words; lower --min-words.")
    detector = Detector.load(model, device=device, fpr=fpr, exact=exact)

    from deer_cli.evaluation import evaluate as evaluation
    from deer_cli.reports.metrics import print_evaluation

    sample = sample_rows(rows, limit or len(rows), seed)
    report = evaluation.evaluate(detector, sample, paper_protocol=not data and split in (None, "test"))
    if form == Format.json:
        print(json.dumps(report, indent=2))
    else:
        print_evaluation(report)
