"""`deer train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from deer_cli.cli import options
from deer_cli.progress import log


def train(
    output: options.OutputFolder,
    data: options.Data = None,
    dataset: options.DatasetOption = None,
    data_dir: options.DataDir = None,
    valid: Annotated[
        list[Path] | None,
        Option(metavar="PATH...", help="Rows to validate and calibrate on; a tenth of the data by default."),
    ] = None,
    encoder: Annotated[
        str | None, Option(metavar="NAME|DIR", help="Any Hugging Face encoder; RoBERTa-base by default.")
    ] = None,
    recipe: Annotated[str, Option(metavar="NAME|FILE", help="default, paper, small, or a TOML file.")] = "default",
    init: Annotated[
        str | None, Option(metavar="NAME|DIR|URL", help="Start from this model's adapters and experts.")
    ] = None,
    teacher: Annotated[
        str | None, Option(metavar="NAME|DIR|URL", help="The model to distil; the --init model by default.")
    ] = None,
    max_steps: Annotated[int | None, Option(min=1, help="Train for this many steps instead of the recipe's.")] = None,
    max_minutes: Annotated[
        float | None, Option(min=0.001, help="Stop after this long and write the best model so far.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue a run that was stopped or killed.")] = False,
    overwrite: options.Overwrite = False,
    machine_label: options.MachineLabel = None,
    seed: options.Seed = 0,
    device: options.DeviceOption = "auto",
) -> None:
    """Train the encoder and the experts on labelled text (stage 1)."""
    from deer_cli.engines.devices import resolve_device
    from deer_cli.inputs.labelled import read_labelled
    from deer_cli.inputs.mage import load_mage
    from deer_cli.store.resolve import resolve_model
    from deer_cli.training.recipe import load_recipe

    options.check_source(dataset, data, data_dir=data_dir)
    device = resolve_device(device)
    settings = load_recipe(recipe, encoder)
    rows = read_labelled(data, machine_label, need_domain=True) if data else load_mage("train", data_dir, seed)
    held_out = read_labelled(valid, machine_label) if valid else None if data else load_mage("valid", data_dir, seed)

    from deer_cli.training import stage1

    models = (resolve_model(name) if name else None for name in (init, teacher))
    run = stage1.Run(seed, device, max_steps, max_minutes, resume, overwrite, *models)
    stage1.train(rows, held_out, output, settings, run)
    log.info("Wrote %s. Give it a router next, with `deer route-train --model %s`.", output, output)
