"""The command ``nearkin smooth``."""

import math
from pathlib import Path
from typing import Annotated

import typer

from nearkin.cli import options

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_ALONG_HELP = "One or two columns of numbers or dates. Default: the only ones beside the target."
_SPAN_HELP = "The share of the rows in each fit, such as 0.3, or auto to cross-validate it."
_DEGREE_HELP = "The local model: 0 is a mean, 1 a line and 2 a quadratic."
_SCALING_HELP = "How to scale two columns: auto (standard), standard, minmax, robust or none."
_PLOT_HELP = "Draw the curve, or a contour map, in a .png, .svg or .pdf file."


def _span(text: str) -> float | None:
    """Return the share that --span gives, or None for auto."""
    if text == "auto":
        return None
    try:
        span = float(text)
    except ValueError:
        span = math.nan
    if not 0 < span < math.inf:
        advice = "give a share of the rows above 0, such as 0.3, or auto."
        raise typer.BadParameter(advice, param_hint="'--span'")
    return span


@options.with_flag_groups
def smooth(
    table: options.TablePath,
    target: Annotated[str, options.column("The column of numbers to smooth.")],
    along: Annotated[list[str] | None, options.columns(_ALONG_HELP)] = None,
    output: options.OutputTable = None,
    plot: Annotated[Path | None, options.flag("FILE", _PLOT_HELP)] = None,
    span: Annotated[str, options.flag("SHARE", _SPAN_HELP)] = "auto",
    degree: Annotated[int, options.flag("N", _DEGREE_HELP, min=0, max=2)] = 2,
    robust: Annotated[bool, options.switch("--robust", "Give outliers less weight.")] = False,
    scaling: Annotated[options.Scaling | None, options.flag("NAME", _SCALING_HELP)] = None,
    as_json: options.JsonLines = False,
    threads: options.Threads = None,
    ignore: options.Ignore = None,
    numeric: options.Numeric = None,
    *,
    reading: options.ReadFlags,
) -> None:
    """Smooth a column along one or two others, by local regression, with standard errors.

    Example: nearkin smooth sales.csv --target units --along day -o trend.csv --plot trend.png
    """
    from nearkin.cli.inputs.column_roles import ColumnRoles
    from nearkin.cli.output.progress import progress_bar
    from nearkin.io.write import encoder_for

    share = _span(span)
    if output:
        options.check_output(output, [table], {".nearkin", *_PLOT_SUFFIXES})
    if plot:
        if plot.suffix.lower() not in _PLOT_SUFFIXES:
            raise ValueError(f"--plot {plot}: name a .png, .svg or .pdf file.")
        options.check_output(plot, [table], set(), "--plot")
    encode = encoder_for(output, as_json)
    with progress_bar("Reading", may_compile=False):
        raw = reading.read(table, keeps_types=True)

    with progress_bar("Smoothing") as bar:
        from nearkin.cli.output.terminal import show
        from nearkin.cli.output.write_rows import write_rows
        from nearkin.cli.workflows.smooth import SmoothOptions, smooth_table
        from nearkin.cli.workflows.smooth_summary import render_smoothing
        from nearkin.cli.workflows.smoothing_table import read_smoothing_table

        roles = ColumnRoles({"ignore": ignore, "numeric": numeric})
        data = read_smoothing_table(raw, target, along or (), roles, reading.parsing)
        request = SmoothOptions(share, degree, robust, scaling and scaling.value, threads)
        smoothing = smooth_table(data, request)
        if plot:  # first, since a reader of stdout may stop early
            smoothing.write_plot(plot)
        write_rows(encode([smoothing.table()]), output, bar)
    show(render_smoothing(smoothing), on_stderr=not output)
