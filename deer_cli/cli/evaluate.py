"""`deer eval`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from deer_cli.cli import options
from deer_cli.errors import DeerError, UsageError
from deer_cli.evaluation.perturbations import Perturbation
from deer_cli.progress import log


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
    page: Annotated[
        Path | None, Option("--report", metavar="FILE.html", help="Also write charts, tables and the worst mistakes.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Evaluate a random sample of this many rows.")] = None,
    min_words: Annotated[int, Option(min=0, help="Leave out texts with fewer words.")] = 0,
    perturb: Annotated[Perturbation | None, Option(help="Change every text in this way first.")] = None,
    perturb_rate: Annotated[float, Option(min=0, max=1, help="The share of words that --perturb changes.")] = 0.05,
    fpr: options.Rate = None,
    machine_label: options.MachineLabel = None,
    seed: options.Seed = 0,
    model: options.ModelOption = None,
    device: options.DeviceOption = "auto",
    exact: options.Exact = False,
) -> None:
    """Measure a model on labelled text, domain by domain."""
    from deer_cli.cli.output import check_destination, open_output
    from deer_cli.detection.detector import Detector
    from deer_cli.inputs.labelled import labelled_documents, read_labelled
    from deer_cli.inputs.mage import load_mage
    from deer_cli.inputs.rows import sample_rows

    options.check_source(dataset, data, split=split, data_dir=data_dir)
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"The report is a web page, so {page} cannot hold it; end --report in .html.")
    rows = read_labelled(data, machine_label) if data else load_mage(split or "test", data_dir, seed)
    rows = [row for row in rows if len(row.text.split(maxsplit=min_words)) >= min_words]
    if not rows:
        raise DeerError(f"No text has {min_words} words; lower --min-words.")
    if page:
        check_destination(page, labelled_documents(data or []), "--report")
    detector = Detector.load(model, device=device, fpr=fpr, exact=exact)

    from deer_cli.evaluation import evaluate as evaluation
    from deer_cli.reports.metrics import print_evaluation

    sample = sample_rows(rows, limit or len(rows), seed)
    paper_protocol = not data and split in (None, "test")
    report, judged, results = evaluation.evaluate(
        detector, sample, paper_protocol=paper_protocol, perturbation=perturb, rate=perturb_rate, seed=seed
    )
    if form == Format.json:
        print(json.dumps(report, indent=2))
    else:
        print_evaluation(report)
    if page:
        from deer_cli.reports.evaluation import write_evaluation

        with open_output(page) as stream:
            write_evaluation(report, judged, results, stream)
        log.info("Wrote %s.", page)
