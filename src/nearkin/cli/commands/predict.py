"""``nearkin predict``"""

from typing import Annotated

import typer

from nearkin.cli import options

_MAX_CASES = 100


def _a_level(level: float | None) -> float | None:
    if level is not None and not 0 < level < 1:
        raise typer.BadParameter("give a level between 0 and 1, such as 0.9 for 90%.")
    return level


def predict(
    model: options.ModelPath,
    table: options.TablePath,
    output: options.OutputTable = None,
    explain: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=_MAX_CASES, help="Add the N training rows that count most."
        ),
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(
            metavar="LEVEL",
            help="Add a range, or a set of classes, that is right this often, such as 0.9.",
            callback=_a_level,
        ),
    ] = None,
    probabilities: Annotated[
        bool, options.switch("--probabilities", "Add each class's probability.")
    ] = False,
    as_json: options.JsonLines = False,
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
    """Write a table of any length with one more column, prediction.

    Example: nearkin predict penguins.nearkin new-penguins.csv --explain 3 -o answers.csv
    """
    from nearkin.cli.output.progress import working
    from nearkin.io.parsing.convert import ParseOptions
    from nearkin.io.read import STANDARD_STREAM, stream_raw_table
    from nearkin.io.write import encoder_for

    output = None if output == STANDARD_STREAM else output
    if output:
        options.check_output(output, [model, table], {".nearkin"})
    encode = encoder_for(output, as_json)
    given = ParseOptions(decimal and decimal.value, date_order and date_order.value, missing or ())

    with working("Predicting") as bar:
        from nearkin.cli.output.write_rows import deliver
        from nearkin.cli.workflows.load_model import predictor_in
        from nearkin.cli.workflows.predict import with_predictions
        from nearkin.cli.workflows.prediction_columns import PredictOptions

        wanted = PredictOptions(interval, probabilities, explain)
        with predictor_in(model, wanted, scheduler, threads) as (predictor, notes):
            batches = stream_raw_table(
                table, encoding, separator, header_row, skip_row or (), sheet
            )
            answered = with_predictions(bar.counting(batches), given, predictor, notes, wanted)
            deliver(encode(answered), output, bar)
