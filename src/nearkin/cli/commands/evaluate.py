"""The command ``nearkin evaluate``."""

from typing import Annotated

from nearkin.cli import options
from nearkin.cli.output.terminal import print_summary

_INTERVAL_HELP = "Check the coverage of intervals or sets at this level. Default: 0.9."


@options.with_flag_groups
def evaluate(
    model: options.ModelPath,
    table: options.TablePath,
    target: Annotated[
        str | None, options.column("The column of true values. Default: the one given to fit.")
    ] = None,
    groups: Annotated[
        str | None,
        options.column("Groups of related rows, such as patients. Widens the confidence interval."),
    ] = None,
    interval: Annotated[
        float | None, options.flag("LEVEL", _INTERVAL_HELP, callback=options.check_level)
    ] = None,
    per_class: Annotated[
        bool, options.switch("--per-class", "Check the sets that cover each class at that level.")
    ] = False,
    as_json: options.JsonReport = False,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
    *,
    reading: options.ReadFlags,
) -> None:
    """Measure a saved model's error on a table whose true values are known.

    Example: nearkin evaluate penguins.nearkin next-season.csv
    """
    from nearkin.cli.output.progress import progress_bar

    with progress_bar("Evaluating"):
        from nearkin.cli.load_model import open_predictor
        from nearkin.cli.output import evaluate_summary
        from nearkin.cli.workflows.evaluate import evaluate_model
        from nearkin.cli.workflows.prediction_columns import PredictOptions

        request = PredictOptions(interval=interval, per_class=per_class)
        with open_predictor(model, request, scheduler, threads) as (predictor, notes, *_):
            raw = reading.read(table)
            summary = evaluate_model(
                predictor, notes, raw, target, groups, reading.parsing, interval, per_class
            )
    print_summary(summary, evaluate_summary.render, as_json)
