"""``nearkin fit``"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from nearkin.cli import options
from nearkin.cli.terminal import send_json, show, working


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


class Model(StrEnum):
    auto = "auto"
    knn = "knn"
    local = "local"
    rbf = "rbf"
    svm = "svm"


class Scaling(StrEnum):
    auto = "auto"
    standard = "standard"
    minmax = "minmax"
    robust = "robust"
    none = "none"


def _columns(help: str) -> Any:
    panel = "Columns (repeat a flag, or put commas between names)"
    return typer.Option(metavar="COL", help=help, rich_help_panel=panel)


def _column(flag: str, help: str) -> Any:
    return typer.Option(flag, metavar="COL", help=help, rich_help_panel="Rows")


def _model(*flags: str, metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel="Model", **more)


def _knn(*flags: str, metavar: str, help: str, **more: Any) -> Any:
    panel = "Settings that imply --model knn (repeat -k, --metric or --scaling to try several)"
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
    ignore: Annotated[list[str] | None, _columns("Leave out.")] = None,
    categorical: Annotated[list[str] | None, _columns("Read as categories.")] = None,
    numeric: Annotated[list[str] | None, _columns("Read as numbers, even 007.")] = None,
    verbatim: Annotated[
        list[str] | None, _columns("Read as categories in which case counts and NA is a value.")
    ] = None,
    id_column: Annotated[
        str | None, _column("--id", "Names the rows in explanations, and is left out.")
    ] = None,
    groups: Annotated[
        str | None, _column("--groups", "Hold out whole groups, such as a patient's rows.")
    ] = None,
    time: Annotated[
        str | None, _column("--time", "Hold out later rows, by this column of dates or numbers.")
    ] = None,
    validation: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Measure the error on this table instead.", rich_help_panel="Rows"
        ),
    ] = None,
    model: Annotated[
        Model | None,
        _model(
            "--model",
            metavar="NAME",
            help="auto (the default, a blend), knn, local, rbf, or svm (for classes only).",
        ),
    ] = None,
    time_budget: Annotated[
        float | None, _model(metavar="SECONDS", help="Try less, to end near this time.")
    ] = None,
    seed: Annotated[
        int, _model(metavar="N", help="Fixes every random choice.", min=0, max=2**32 - 1)
    ] = 0,
    threads: options.Threads = None,
    neighbors: Annotated[
        list[int] | None,
        _knn("-k", "--neighbors", metavar="K", help="Rows that vote. Default: 1 to 51.", min=1),
    ] = None,
    metric: Annotated[
        list[str] | None,
        _knn(metavar="NAME", help="Distance, such as gower. Default: euclidean, manhattan."),
    ] = None,
    p: Annotated[
        float | None,
        _knn("-p", metavar="P", help="The order of --metric lp or minkowski, which it implies."),
    ] = None,
    metric_param: Annotated[
        list[str] | None,
        _knn(metavar="NAME=VALUE", help="Such as degrees=true or w=1,2,3. Repeatable."),
    ] = None,
    scaling: Annotated[
        list[Scaling] | None,
        _knn(metavar="NAME", help="auto (default), standard, minmax, robust or none."),
    ] = None,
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
    from nearkin.cli.labelled import read_validation
    from nearkin.cli.recipe import Recipe
    from nearkin.cli.roles import Roles
    from nearkin.cli.training import prepare
    from nearkin.files.reading import TABLE_SUFFIXES, read_table
    from nearkin.files.values import Spelling

    if output:
        options.check_output(output, [table, validation or table], TABLE_SUFFIXES)
    distances = Distances.from_flags(metric or [], p, metric_param or [])
    scalings = [choice.value for choice in scaling or ()]
    name = model and model.value
    recipe = Recipe(name, neighbors or [], distances, scalings, time_budget, seed, threads)
    kinds = {"ignore": ignore, "categorical": categorical, "numeric": numeric, "verbatim": verbatim}
    roles = Roles(kinds, id_column, groups, time)
    given = Spelling(decimal and decimal.value, date_order and date_order.value, missing or ())

    typed = read_table(table, encoding, separator, header_row, skip_row or (), sheet)
    training = prepare(typed, target, task and task.value, roles, given, distances)
    judges = None
    if validation:
        judges = read_validation(read_table(validation, encoding, separator), training, given)

    with working("Fitting"):
        from nearkin.cli import fit_report, learning, model_notes
        from nearkin.storage import write_model

        learned = learning.learn(training, recipe, judges)
        if output:
            write_model(learned.model, output, model_notes.notes_for(training))

    summary = fit_report.summarise(training, recipe.name, learned, output)
    if as_json:
        send_json(summary)
    else:
        show(fit_report.render(summary))
