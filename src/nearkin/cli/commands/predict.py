"""The command ``nearkin predict``."""

from typing import Annotated

import typer

from nearkin.cli import options

_MAX_EXPLAINED = 100
_INTERVAL_HELP = "Add a prediction interval, or a set of classes, with this coverage, such as 0.9."


def _check_level(level: float | None) -> float | None:
    if level is not None and not 0 < level < 1:
        raise typer.BadParameter("give a level between 0 and 1, such as 0.9 for 90%.")
    return level


@options.with_read_flags
def predict(
    model: options.ModelPath,
    table: options.TablePath,
    output: options.OutputTable = None,
    explain: Annotated[
        int | None,
        options.flag(
            "N", "Add the N training rows that contribute most.", min=1, max=_MAX_EXPLAINED
        ),
    ] = None,
    interval: Annotated[
        float | None, options.flag("LEVEL", _INTERVAL_HELP, callback=_check_level)
    ] = None,
    probabilities: Annotated[
        bool, options.switch("--probabilities", "Add each class's probability.")
    ] = False,
    as_json: options.JsonLines = False,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
    *,
    reading: options.ReadFlags,
) -> None:
    """Add a column of predictions to a table of any length.

    Example: nearkin predict penguins.nearkin new-penguins.csv --explain 3 -o answers.csv
    """
    from nearkin.cli.output.progress import progress_bar
    from nearkin.io.write import encoder_for

    if output:
        options.check_output(output, [model, table], {".nearkin"})
    encode = encoder_for(output, as_json)

    with progress_bar("Predicting") as bar:
        from nearkin.cli.load_model import open_predictor
        from nearkin.cli.output.write_rows import write_rows
        from nearkin.cli.workflows.predict import with_predictions
        from nearkin.cli.workflows.prediction_columns import PredictOptions

        request = PredictOptions(interval, probabilities, explain)
        with open_predictor(model, request, scheduler, threads) as (predictor, notes):
            batches = bar.counting(reading.stream(table))
            predicted = with_predictions(batches, reading.parsing, predictor, notes, request)
            write_rows(encode(predicted), output, bar)
