"""``nearkin evaluate``"""

from typing import Annotated

from nearkin.cli import options
from nearkin.cli.output.terminal import send_json, show


def evaluate(
    model: options.ModelPath,
    table: options.TablePath,
    target: Annotated[
        str | None,
        options.column(help="The column of true values. Default: as at fit."),
    ] = None,
    groups: Annotated[
        str | None,
        options.column(help="Count a group's rows as one piece of evidence."),
    ] = None,
    as_json: options.JsonReport = False,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
    header_row: options.HeaderRow = None,
    skip_row: options.SkipRows = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    missing: options.Missing = None,
) -> None:
    """Measure a saved model's error on a table whose true values are known.

    Example: nearkin evaluate penguins.nearkin next-season.csv
    """
    from nearkin.cli.output.progress import working
    from nearkin.io.parsing.convert import ParseOptions
    from nearkin.io.read import read_raw_table

    given = ParseOptions(decimal and decimal.value, date_order and date_order.value, missing or ())
    with working("Evaluating"):
        from nearkin.cli.output import evaluate_summary
        from nearkin.cli.workflows.load_model import predictor_in
        from nearkin.cli.workflows.prediction_columns import PredictOptions

        with predictor_in(model, PredictOptions(), scheduler, threads) as (predictor, notes):
            typed = read_raw_table(table, encoding, separator, header_row, skip_row or (), sheet)
            summary = evaluate_summary.summarize(predictor, notes, typed, target, groups, given)
    if as_json:
        send_json(summary)
    else:
        show(evaluate_summary.render(summary))
