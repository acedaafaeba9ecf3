"""The Typer application, and what all commands share: messages, errors and exit statuses."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from deer_cli import __version__
from deer_cli.cli.derive import add_domain, calibrate, route_train
from deer_cli.cli.detect import detect
from deer_cli.cli.evaluate import evaluate
from deer_cli.cli.experiment import experiment
from deer_cli.cli.models import models
from deer_cli.cli.train import train
from deer_cli.errors import DeerError, first_line
from deer_cli.progress import log
from deer_cli.text.printable import printable

_LISTS = ("--data", "--valid", "--test", "--unseen")
_BROKEN_PIPE = 141  # what a shell reports for any filter cut short by `| head`


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looks up the stream each time, because a progress bar swaps it to print above itself.
        print(printable(record.getMessage()), file=sys.stderr)


class _Group(TyperGroup):
    """Turns a failure into one line and an exit status. `DEER_TRACEBACK=1` shows the traceback instead."""

    def invoke(self, ctx: Any) -> Any:
        log.handlers, log.propagate = [_Messages()], False
        log.setLevel(logging.INFO)
        if isinstance(sys.stdout, io.TextIOWrapper):  # any locale can print any name, and results arrive as they come
            sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
        try:
            return super().invoke(ctx)
        except typer.Exit, typer.Abort, typer.TyperException:
            raise
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again at exit
            raise typer.Exit(_BROKEN_PIPE) from None
        except Exception as error:
            if os.environ.get("DEER_TRACEBACK"):
                raise
            log.error("Error: %s", _describe(error))
            raise typer.Exit(error.exit_status if isinstance(error, DeerError) else 1) from None


def _describe(error: Exception) -> str:
    if isinstance(error, DeerError):
        return str(error)
    if isinstance(error, OSError):
        return f"{first_line(error)}{f': {error.filename}' if error.filename else ''}; check the path and the disk."
    return f"{type(error).__name__}: {first_line(error)}; set DEER_TRACEBACK=1 to see where."


class _Command(TyperCommand):
    """Lets `--data a b c` stand for `--data a --data b --data c`, so that shell patterns work."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, list(_repeat_options(args)))


def _repeat_options(args: list[str]) -> Iterator[str]:
    option = previous = ""
    for arg in args:
        if arg.startswith("-"):
            option = arg.partition("=")[0]
        elif option in _LISTS and previous != option:
            yield option
        yield (previous := arg)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"deer {__version__}")
        raise typer.Exit


app = typer.Typer(name="deer", cls=_Group, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _deer(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Tell whether a text was written by a person or a language model. Your text never leaves this machine."""


_COMMANDS: dict[str, Callable[..., None]] = {
    "detect": detect,
    "eval": evaluate,
    "train": train,
    "route-train": route_train,
    "add-domain": add_domain,
    "calibrate": calibrate,
    "experiment": experiment,
}
for _name, _command in _COMMANDS.items():
    app.command(_name, cls=_Command)(_command)
app.add_typer(models)


def _skip_last_collection() -> None:
    """It is slow, and frees nothing that exiting does not. But without it torch's extensions report leaks."""
    if "torch" not in sys.modules:
        gc.freeze()


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    atexit.register(_skip_last_collection)
    app(prog_name="deer")
