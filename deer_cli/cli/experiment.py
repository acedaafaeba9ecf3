"""`deer experiment`."""

import json
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Option

from deer_cli.cli import options
from deer_cli.cli.evaluate import Format
from deer_cli.errors import UsageError
from deer_cli.experiments.names import Experiment
from deer_cli.progress import log

_MARKER = ".deer-experiments"


def experiment(
    names: Annotated[list[Experiment], Argument(metavar="NAME", help="The experiments to run.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="Holds the results, and the models that experiments share.")
    ],
    data: options.Data = None,
    dataset: options.DatasetOption = None,
    data_dir: options.DataDir = None,
    valid: Annotated[
        list[Path] | None, Option(metavar="PATH...", help="Validation rows; a share of the data by default.")
    ] = None,
    test: Annotated[
        list[Path] | None, Option(metavar="PATH...", help="Test rows; a fifth of the data by default.")
    ] = None,
    unseen: Annotated[
        list[str] | None, Option(metavar="DOMAIN...", help="Domains to leave out of training; a third by default.")
    ] = None,
    focus: Annotated[
        str | None, Option(metavar="DOMAIN", help="The unseen domain to perturb, shorten or add; the first by default.")
    ] = None,
    recipe: Annotated[str, Option(metavar="NAME|FILE", help="small, paper, default, or a TOML file.")] = "small",
    encoder: Annotated[str | None, Option(metavar="NAME|DIR", help="Replaces the recipe's encoder.")] = None,
    max_steps: Annotated[int | None, Option(min=1, help="Replaces the recipe's steps.")] = None,
    seeds: Annotated[int, Option(min=1, help="How many times to repeat it.")] = 3,
    limit: Annotated[int | None, Option(min=2, help="Test on at most this many rows of each domain.")] = None,
    form: Annotated[Format, Option("--format")] = Format.text,
    machine_label: options.MachineLabel = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Run the DEER paper's experiments. Repeat the command to go on after a stop."""
    from deer_cli.engines.devices import resolve_device
    from deer_cli.experiments.protocol import corpus_protocol, mage_protocol
    from deer_cli.inputs.labelled import read_labelled
    from deer_cli.store.files import atomic
    from deer_cli.training.recipe import load_recipe

    options.check_source(dataset, data, data_dir=data_dir)
    if dataset and (valid or test or unseen):
        raise UsageError("--valid, --test and --unseen go with --data; MAGE is divided as in the paper.")
    if output.exists() and not (output / _MARKER).exists() and (output.is_file() or any(output.iterdir())):
        raise UsageError(f"{output} holds other things than experiments; give -o a new folder.")
    device, settings = resolve_device(device), load_recipe(recipe, encoder)
    if not settings.domain_experts + settings.shared_experts:
        raise UsageError("The recipe has no experts, so there is nothing to compare; give it some.")
    if data:
        rows = read_labelled(data, machine_label, need_domain=True)
        held = [read_labelled(paths, machine_label, need_domain=True) if paths else None for paths in (valid, test)]
        protocol = corpus_protocol(rows, held[0], held[1], unseen or [], focus, limit)
    else:
        protocol = mage_protocol(data_dir, focus, limit)
    output.mkdir(parents=True, exist_ok=True)
    (output / _MARKER).touch()

    from deer_cli.experiments.lab import Lab
    from deer_cli.experiments.run import run_experiment
    from deer_cli.reports.experiments import print_experiment
    from deer_cli.reports.figures import FIGURES

    lab, reports = Lab(output, protocol, replace(settings, steps=max_steps or settings.steps), device), []
    for name in dict.fromkeys(names):
        reports.append(report := run_experiment(name, lab, seeds))
        with atomic(output / f"{name}.json") as scratch:
            scratch.write_text(json.dumps(report, indent=2), "utf-8")
        if name in FIGURES:
            with atomic(output / f"{name}.svg") as scratch:
                FIGURES[name](report).savefig(scratch, format="svg")
        if form == Format.text:
            print_experiment(report)
    if form == Format.json:
        print(json.dumps(reports, indent=2))
    log.info("Wrote the results to %s.", output)
