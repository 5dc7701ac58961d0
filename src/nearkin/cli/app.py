"""The Typer application. It turns the errors and warnings of a command into single lines."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import nearkin
from nearkin.cli.commands.compile import compile_kernels
from nearkin.cli.commands.evaluate import evaluate
from nearkin.cli.commands.fill import fill
from nearkin.cli.commands.fit import fit
from nearkin.cli.commands.info import info
from nearkin.cli.commands.neighbors import neighbors
from nearkin.cli.commands.outliers import outliers
from nearkin.cli.commands.predict import predict
from nearkin.cli.commands.smooth import smooth
from nearkin.cli.options import switch
from nearkin.cli.output.terminal import print_message

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
for command in (fit, predict, evaluate, neighbors, fill, outliers, smooth, info):
    app.command()(command)
app.command("compile")(compile_kernels)


def _show_version(is_given: bool) -> None:
    if is_given:
        typer.echo(f"nearkin {nearkin.__version__}")
        raise typer.Exit


@app.callback()
def _nearkin(
    version: Annotated[
        bool, switch("--version", "Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Predict a column of a table from the most similar rows."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    # Warnings are printed only on success, so that a failure is one line.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            status = typer.main.get_command(app).main(
                arguments, "nearkin", standalone_mode=False, obj=caught
            )
        except typer.TyperException as error:
            print_message("error", error.format_message())
            return error.exit_code
        except (ValueError, OSError, MemoryError, ImportError) as error:
            print_message("error", " ".join([*_causes(caught), _error_text(error)]))
            return 1
    if not status:
        for message in dict.fromkeys(str(warning.message) for warning in caught):
            print_message("warning", message)
    return status or 0


def _causes(caught: list[warnings.WarningMessage]) -> list[str]:
    """Return the warnings that may explain a failure, and so belong on its line."""
    from nearkin.io.messages import CauseWarning  # Polars is slow to import

    return [str(each.message) for each in caught if each.category is CauseWarning]


def _error_text(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory. Try fewer rows or columns."
    if isinstance(error, OSError) and error.strerror:
        prefix = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        return f"{prefix}{error.strerror}."
    return str(error)
