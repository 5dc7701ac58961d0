"""``nearkin predict``"""

from itertools import chain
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
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Write a .csv, .tsv, .xlsx, .parquet or .jsonl file instead of CSV on stdout.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON Lines.")] = False,
    threads: options.Threads = None,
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

    Example: nearkin predict penguins.nearkin new-penguins.csv -o answers.csv
    """
    from nearkin.cli.predicting import load_predictor, with_predictions
    from nearkin.files.reading import STANDARD_STREAM, stream_table
    from nearkin.files.values import Spelling
    from nearkin.files.writing import encoder_for
    from nearkin.storage import atomic_write

    output = None if output == STANDARD_STREAM else output
    if output:
        options.check_output(output, [model, table], {".nearkin"})
    encode = encoder_for(output, as_json)
    given = Spelling(decimal and decimal.value, date_order and date_order.value, missing or ())

    with working("Predicting"):
        predictor, notes = load_predictor(model, threads)
        batches = stream_table(table, encoding, separator, header_row, skip_row or (), sheet)
        chunks = encode(with_predictions(batches, given, predictor, notes))
        if output:
            with atomic_write(output) as file:
                file.writelines(chunks)
            return
        first = next(chunks)  # the spinner ends here, or it would mix with the rows
    send(chain([first], chunks))
