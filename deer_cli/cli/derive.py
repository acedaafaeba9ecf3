"""The commands that make a new model from an existing one: `route-train`, `add-domain` and `calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from deer_cli.cli import options
from deer_cli.progress import log

if TYPE_CHECKING:
    from deer_cli.store.folder import Model


def route_train(
    output: options.OutputFolder,
    model: options.ModelOption = None,
    data: options.Data = None,
    dataset: options.DatasetOption = None,
    data_dir: options.DataDir = None,
    epochs: Annotated[int | None, Option(min=1, help="Replaces the recipe's 100.")] = None,
    include_fitted: Annotated[
        bool, Option("--include-fitted", help="Also use rows that the experts were trained on, as the paper does.")
    ] = False,
    token_vote: Annotated[
        bool, Option("--token-vote", help="Average the experts with the per-token head. It helps long-trained models.")
    ] = False,
    overwrite: options.Overwrite = False,
    machine_label: options.MachineLabel = None,
    seed: options.Seed = 0,
    device: options.DeviceOption = "auto",
) -> None:
    """Train the router that picks each text's experts (stage 2)."""
    from deer_cli.inputs.labelled import read_labelled
    from deer_cli.inputs.mage import load_mage

    options.check_source(dataset, data, data_dir=data_dir)
    source, device = _prepare(model, device, output, overwrite)
    split = "train" if include_fitted else "valid"
    rows = read_labelled(data, machine_label) if data else load_mage(split, data_dir, seed)

    from deer_cli.training import router

    router.route_train(
        source, rows, output, device=device, seed=seed, epochs=epochs, include_fitted=include_fitted, vote=token_vote
    )
    log.info("Wrote %s.", output)


def add_domain(
    name: Annotated[str, Argument(metavar="NAME", help="The new domain's name.")],
    output: options.OutputFolder,
    data: Annotated[list[Path], Option(metavar="PATH...", help="Labelled human and machine text of the new domain.")],
    model: options.ModelOption = None,
    overwrite: options.Overwrite = False,
    machine_label: options.MachineLabel = None,
    seed: options.Seed = 0,
    device: options.DeviceOption = "auto",
) -> None:
    """Add experts for a new kind of text, without the old training data."""
    from deer_cli.inputs.labelled import read_labelled

    source, device = _prepare(model, device, output, overwrite)
    rows = read_labelled(data, machine_label)

    from deer_cli.reports.metrics import print_growth
    from deer_cli.training import domain

    print_growth(name, domain.add_domain(source, name, rows, output, device=device, seed=seed).held_out)
    log.info("Wrote %s.", output)


def calibrate(
    output: options.OutputFolder,
    data: Annotated[list[Path], Option(metavar="PATH...", help="Files, folders or tables of known-human text.")],
    model: options.ModelOption = None,
    overwrite: options.Overwrite = False,
    machine_label: options.MachineLabel = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Refit the thresholds on your own known-human texts."""
    from deer_cli.inputs.labelled import read_labelled

    source, device = _prepare(model, device, output, overwrite)
    rows = read_labelled(data, machine_label, assume_human=True)

    from deer_cli.training import calibration

    calibration.calibrate(source, rows, output, device)
    log.info("Wrote %s.", output)


def _prepare(model: str | None, device: str, output: Path, overwrite: bool) -> tuple[Model, str]:
    from deer_cli.engines.devices import resolve_device
    from deer_cli.store.folder import check_output
    from deer_cli.store.resolve import resolve_model

    device = resolve_device(device)
    source = resolve_model(model)
    check_output(output, overwrite=overwrite, source=source)
    return source, device
