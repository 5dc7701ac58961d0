"""``nearkin predict``"""

from pathlib import Path
from typing import Annotated

import typer

from nearkin.cli import options
from nearkin.cli.terminal import send, working


def predict(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A file written by nearkin fit or nearkin.save.")
    ],
    table: options.TablePath,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Write here instead of to stdout."),
    ] = None,
    threads: options.Threads = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    header_row: options.HeaderRow = None,
    skip_row: options.SkipRows = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    missing: options.Missing = None,
) -> None:
    """Write a table as CSV with one more column, prediction.

    Example: nearkin predict penguins.nearkin new-penguins.csv -o answers.csv
    """
    from nearkin.cli.predicting import load_predictor, with_predictions
    from nearkin.files.reading import read_table
    from nearkin.files.values import Spelling
    from nearkin.files.writing import encode_table, separator_for
    from nearkin.storage import atomic_write

    if output:
        options.check_output(output, [model, table], {".nearkin"})
    output_separator = separator_for(output)
    given = Spelling(decimal and decimal.value, date_order and date_order.value, missing or ())

    with working("Predicting"):
        predictor, notes = load_predictor(model, threads)
        typed = read_table(table, encoding, separator, header_row, skip_row or ())
        answered = with_predictions(typed, given, predictor, notes)

    chunks = encode_table(answered.headings, answered.cells, output_separator)
    if output:
        with atomic_write(output) as file:
            file.writelines(chunks)
    else:
        send(chunks)
