"""``nearkin fit``"""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from nearkin.cli import options
from nearkin.cli.terminal import send, show, working


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


class Scaling(StrEnum):
    auto = "auto"
    standard = "standard"
    minmax = "minmax"
    robust = "robust"
    none = "none"


def _columns(help: str) -> Any:
    panel = "Columns (repeat a flag, or put commas between names)"
    return typer.Option(metavar="COL", help=help, rich_help_panel=panel)


def _model(*flags: str, metavar: str, help: str, **more: Any) -> Any:
    panel = "Model (repeat -k, --metric or --scaling to have the best chosen)"
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel=panel, **more)


def fit(
    table: options.TablePath,
    target: Annotated[str, typer.Option(metavar="COL", help="The column to predict.")],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="MODEL", help="Save the model to this file."),
    ] = None,
    task: Annotated[
        Task | None,
        typer.Option(
            "--task", metavar="TASK", help="classification or regression. Default: guessed."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    threads: options.Threads = None,
    ignore: Annotated[list[str] | None, _columns("Leave out, as for names and ids.")] = None,
    categorical: Annotated[list[str] | None, _columns("Read as categories.")] = None,
    numeric: Annotated[list[str] | None, _columns("Read as numbers, even 007.")] = None,
    verbatim: Annotated[
        list[str] | None, _columns("Read as categories in which case counts and NA is a value.")
    ] = None,
    neighbors: Annotated[
        list[int] | None,
        _model("-k", "--neighbors", metavar="K", help="Rows that vote. Default: 1 to 51.", min=1),
    ] = None,
    metric: Annotated[
        list[str] | None,
        _model(metavar="NAME", help="Distance, such as gower. Default: euclidean, manhattan."),
    ] = None,
    p: Annotated[
        float | None,
        _model("-p", metavar="P", help="The order of --metric lp or minkowski, which it implies."),
    ] = None,
    metric_param: Annotated[
        list[str] | None,
        _model(metavar="NAME=VALUE", help="Such as degrees=true or w=1,2,3. Repeatable."),
    ] = None,
    scaling: Annotated[
        list[Scaling] | None,
        _model(metavar="NAME", help="auto (default), standard, minmax, robust or none."),
    ] = None,
    seed: Annotated[int, _model(metavar="N", help="Picks the held-out rows.", min=0)] = 0,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
    header_row: options.HeaderRow = None,
    skip_row: options.SkipRows = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    missing: options.Missing = None,
) -> None:
    """Tune a model on a table, and measure its error on rows held out.

    Example: nearkin fit penguins.csv --target species -o penguins.nearkin
    """
    from nearkin.cli.distances import Distances
    from nearkin.cli.training import prepare
    from nearkin.files.reading import TABLE_SUFFIXES, read_table
    from nearkin.files.values import Spelling

    if output:
        options.check_output(output, [table], TABLE_SUFFIXES)
    distances = Distances.from_flags(metric or [], p, metric_param or [])
    typed = read_table(table, encoding, separator, header_row, skip_row or (), sheet)
    roles = {"ignore": ignore, "categorical": categorical, "numeric": numeric, "verbatim": verbatim}
    given = Spelling(decimal and decimal.value, date_order and date_order.value, missing or ())
    training = prepare(typed, target, task and task.value, roles, given, distances)

    with working("Fitting (the first run also compiles the search)"):
        from nearkin.cli import fit_report, learning, model_notes
        from nearkin.storage import write_model

        settings = {
            "n_neighbors": neighbors,
            **distances.arguments(),
            "scaling": [choice.value for choice in scaling] if scaling else None,
            "n_jobs": threads,
        }
        model, error = learning.learn(training, settings, seed)
        if output:
            write_model(model, output, model_notes.notes_for(training))

    summary = fit_report.summarise(training, model, error, output)
    if as_json:
        send([json.dumps(summary, indent=2).encode(), b"\n"])
    else:
        show(fit_report.render(summary))
