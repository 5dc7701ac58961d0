"""``nearkin evaluate``"""

from typing import Annotated

from nearkin.cli import options
from nearkin.cli.terminal import send_json, show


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
    from nearkin.cli.progress_bars import working
    from nearkin.files.reading import read_table
    from nearkin.files.values import Spelling

    given = Spelling(decimal and decimal.value, date_order and date_order.value, missing or ())
    with working("Evaluating"):
        from nearkin.cli import evaluation
        from nearkin.cli.answers import Wanted
        from nearkin.cli.loading import predictor_in

        with predictor_in(model, Wanted(), scheduler, threads) as (predictor, notes):
            typed = read_table(table, encoding, separator, header_row, skip_row or (), sheet)
            summary = evaluation.summarise(predictor, notes, typed, target, groups, given)
    if as_json:
        send_json(summary)
    else:
        show(evaluation.render(summary))
