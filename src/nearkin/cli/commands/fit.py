"""The command ``nearkin fit``."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from nearkin.cli import options
from nearkin.cli.options import flag
from nearkin.cli.output.terminal import print_summary

_KNN_PANEL = "These imply --model knn (repeat -k, --metric, --scaling to try several)"
_knn = partial(flag, rich_help_panel=_KNN_PANEL)
_model = partial(flag, rich_help_panel="Model")
_rows = partial(flag, rich_help_panel="Rows")
_column = partial(options.column, rich_help_panel="Rows")


@options.with_read_flags
def fit(
    context: typer.Context,  # its obj lists the warnings so far
    table: options.TablePath,
    target: Annotated[str, options.column("The column to predict.")],
    output: Annotated[
        Path | None,
        flag(
            "MODEL", "Save the model to this file.", "-o", "--output", callback=options.not_a_pipe
        ),
    ] = None,
    report: Annotated[
        Path | None, flag("FILE", "Write an HTML report on the model, with plots.")
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        flag("TASK", "classification or regression. Default: guessed from the target.", "--task"),
    ] = None,
    as_json: options.JsonReport = False,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    verbatim: options.Verbatim = None,
    id_column: Annotated[
        str | None,
        _column("Name rows by this column in explanations. It is not a feature.", "--id"),
    ] = None,
    groups: Annotated[
        str | None, _column("Hold out whole groups, such as all of a patient's rows.")
    ] = None,
    time: Annotated[
        str | None, _column("Hold out later rows, by this column of dates or numbers.")
    ] = None,
    validation: Annotated[
        Path | None, _rows("TABLE", "Measure the error on this table, not by cross-validation.")
    ] = None,
    model: Annotated[
        Literal["auto", "knn", "local", "rbf", "svm"] | None,
        _model("NAME", "auto (the default, a blend), knn, local, rbf, or svm (for classes only)."),
    ] = None,
    time_budget: Annotated[
        float | None, _model("SECONDS", "Try fewer models, to finish in about this time.")
    ] = None,
    seed: Annotated[int, _model("N", "The seed of every random choice.", min=0, max=2**32 - 1)] = 0,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
    neighbors: Annotated[
        list[int] | None,
        _knn("K", "The number of neighbours. Default: try 1 to 51.", "-k", "--neighbors", min=1),
    ] = None,
    metric: Annotated[
        list[str] | None,
        _knn("NAME", "The distance, such as gower. Default: try euclidean and manhattan."),
    ] = None,
    p: Annotated[float | None, _knn("P", options.P_HELP, "-p")] = None,
    metric_param: Annotated[list[str] | None, _knn("NAME=VALUE", options.METRIC_PARAM_HELP)] = None,
    scaling: Annotated[list[options.Scaling] | None, _knn("NAME", options.SCALING_HELP)] = None,
    *,
    reading: options.ReadFlags,
) -> None:
    """Tune a model on a table, and measure its error on held-out rows.

    TABLE may be a folder of Parquet files too large for memory; the model is then knn.

    Example: nearkin fit penguins.csv --target species -o penguins.nearkin
    """
    from nearkin.cli.cluster import connect, dispatch
    from nearkin.cli.inputs.column_roles import ColumnRoles
    from nearkin.cli.inputs.labeled_table import read_validation
    from nearkin.cli.inputs.metric_flags import MetricFlags
    from nearkin.cli.inputs.training_table import read_training
    from nearkin.cli.output.progress import noting_compiles, progress_bar
    from nearkin.cli.workflows.estimator_from_flags import ModelOptions
    from nearkin.io.read import TABLE_SUFFIXES

    if output:
        options.check_output(output, [table, validation or table], TABLE_SUFFIXES)
    options.check_one_pipe(table, validation)
    if report:
        options.check_report(report, output, [table, validation or table], TABLE_SUFFIXES)
    distances = MetricFlags.from_flags(metric or [], p, metric_param or [])
    scalings = [choice.value for choice in scaling or ()]
    settings = ModelOptions(model, neighbors or [], distances, scalings, time_budget, seed, threads)
    kinds = {"ignore": ignore, "categorical": categorical, "numeric": numeric, "verbatim": verbatim}
    roles = ColumnRoles(kinds, id_column, groups, time)
    if connect.is_folder(table, scheduler):
        dispatch.fit(context, table, output, roles, settings)
        return

    with progress_bar("Reading", may_compile=False):
        raw, parsing = reading.read(table), reading.parsing
        training = read_training(raw, target, task, roles, parsing, distances)
        validation_table = None
        if validation:
            raw = reading.read(validation, is_second=True)
            validation_table = read_validation(raw, training, parsing)

    with progress_bar("Fitting") as bar, noting_compiles():
        from nearkin.cli.inputs.model_metadata import model_notes
        from nearkin.cli.output import fit_summary
        from nearkin.cli.workflows.fit import fit_and_assess
        from nearkin.model_selection import progress
        from nearkin.storage import write_model

        with progress.callback(bar.show_share):
            fitted, assessment = fit_and_assess(training, settings, validation_table)
        columns = [training.target, *training.features]
        notes = model_notes(columns, training.values.options, training.roles.id, assessment.error)
        notes |= assessment.notes()
        if output:
            write_model(fitted, output, notes)

    facts = fit_summary.TableFacts.of(training)
    summary = fit_summary.summarize(facts, settings.name, fitted, notes, output)
    if report:
        with progress_bar("Drawing the report"):
            from nearkin.cli.output.html_report import write_report

            warnings = [str(warning.message) for warning in context.obj]
            write_report(report, fitted, training, validation_table, assessment, summary, warnings)
    print_summary(summary, fit_summary.render, as_json)
