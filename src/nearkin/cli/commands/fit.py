"""The command ``nearkin fit``."""

from typing import Annotated, Literal

import typer

from nearkin.cli import options
from nearkin.cli.commands.fit_flags import ClassFlags, ColumnFlags, FileFlags, ModelFlags
from nearkin.cli.output.terminal import print_summary

_TASK_HELP = "classification or regression. Default: guessed from the target."


@options.with_flag_groups
def fit(
    context: typer.Context,  # its obj lists the warnings so far
    table: options.TablePath,
    target: Annotated[str, options.column("The column to predict.")],
    task: Annotated[
        Literal["classification", "regression"] | None, options.flag("TASK", _TASK_HELP, "--task")
    ] = None,
    as_json: options.JsonReport = False,
    scheduler: options.Scheduler = None,
    *,
    files: FileFlags,
    columns: ColumnFlags,
    tuning: ModelFlags,
    classes: ClassFlags,
    reading: options.ReadFlags,
) -> None:
    """Tune a model on a table, and measure its error on held-out rows.

    TABLE may be a folder of Parquet files too large for memory; the model is then knn.

    Example: nearkin fit penguins.csv --target species -o penguins.nearkin
    """
    from nearkin.cli.cluster import connect, dispatch
    from nearkin.cli.inputs.labeled_table import read_validation
    from nearkin.cli.inputs.training_table import read_training
    from nearkin.cli.output.progress import noting_compiles, progress_bar

    files.check([table, columns.validation or table])
    options.check_one_pipe(table, columns.validation)
    settings, roles, class_options = tuning.settings, columns.roles, classes.parsed
    if connect.is_folder(table, scheduler):
        dispatch.fit(context, table, files.output, roles, settings)
        return

    if columns.text and settings.name == "knn":
        raise ValueError(
            "--text needs the automatic model, which learns what the words say about the target. "
            "Leave out --model knn and the flags that imply it: -k, --metric, -p and --scaling."
        )

    with progress_bar("Reading", may_compile=False, logs=True):
        raw, parsing = reading.read(table), reading.parsing
        training = read_training(
            raw, target, task, roles, parsing, settings.distances, finds_text=settings.name != "knn"
        )
        validation = None
        if columns.validation:
            raw = reading.read(columns.validation, is_second=True)
            validation = read_validation(raw, training, parsing)

    with progress_bar("Fitting", logs=True) as bar, noting_compiles():
        from nearkin.cli.output import fit_summary
        from nearkin.cli.output.held_out_table import write_held_out
        from nearkin.cli.workflows.fit import fit_and_assess
        from nearkin.model_selection import progress
        from nearkin.storage import write_model

        with progress.callback(bar.show_share):
            fitted, assessment, notes, folds = fit_and_assess(
                training, settings, class_options, validation
            )
        if files.output:
            write_model(fitted, files.output, notes)
        if files.held_out:
            write_held_out(files.held_out, fitted, training, validation, assessment, folds)

    facts = fit_summary.TableFacts.of(training)
    summary = fit_summary.summarize(facts, settings.name, fitted, notes, files.output)
    if files.report:
        with progress_bar("Drawing the report", logs=True):
            from nearkin.cli.output.html_report import write_report

            warnings = [str(warning.message) for warning in context.obj]
            write_report(
                files.report, fitted, training, validation, assessment, notes, summary, warnings
            )
    print_summary(summary, fit_summary.render, as_json)
