"""The command ``nearkin compile``."""

from enum import StrEnum
from typing import Annotated

import typer

from nearkin.cli import options
from nearkin.cli.output.terminal import facts, show

_METRICS = ["cosine", "inner_product", "euclidean", "hamming_bits"]


class ValueType(StrEnum):
    """The values of --type."""

    float32 = "float32"
    float64 = "float64"
    float16 = "float16"
    int8 = "int8"
    uint8 = "uint8"


def compile_kernels(
    context: typer.Context,
    metrics: Annotated[
        list[str] | None,
        typer.Option(
            "--metric",
            metavar="NAME",
            help=f"A metric of the index. Repeatable. Default: {', '.join(_METRICS)}.",
        ),
    ] = None,
    types: Annotated[
        list[ValueType] | None,
        typer.Option(
            "--type",
            metavar="TYPE",
            help="Of the vectors: float32 (default), float64, float16, int8 or uint8. Repeatable.",
        ),
    ] = None,
    width: Annotated[
        int,
        typer.Option(metavar="N", help="The vectors' width. It matters only below 64.", min=1),
    ] = 384,
    models: Annotated[
        bool, options.switch("--models", "Also compile the models of fit, predict and evaluate.")
    ] = False,
) -> None:
    """Fill the compile cache for serving an Index, as when building a container.

    Example: nearkin compile --metric cosine
    """
    from nearkin.cli.output.progress import progress_bar
    from nearkin.cli.workflows import compile as workflow

    def run_command(arguments: list[str]) -> None:
        context.find_root().command.main(arguments, "nearkin", standalone_mode=False, obj=[])

    with workflow.counting_compiles() as summary, progress_bar("Running small searches"):
        workflow.serve_indexes(metrics or _METRICS, types or [ValueType.float32], width)
        if models:
            workflow.run_models(run_command)
    show([facts(summary)])
