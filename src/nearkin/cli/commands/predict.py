"""The command ``nearkin predict``."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from nearkin.cli import options

if TYPE_CHECKING:
    from nearkin.io.raw_table import RawTable

_MAX_LISTED = 100  # training rows, for each query
_MAX_CARDS = 1000
_INTERVAL_HELP = "Add a prediction interval, or a set of classes, with this coverage, such as 0.9."
_COMPARABLES_HELP = "Add the N most similar training rows, with their targets adjusted to the row."
_REPORT_HELP = f"Write an HTML page with a card for each row, up to {_MAX_CARDS:,}."


@options.with_flag_groups
def predict(
    model: options.ModelPath,
    table: options.TablePath,
    output: options.OutputTable = None,
    comparables: Annotated[
        int | None, options.flag("N", _COMPARABLES_HELP, min=1, max=_MAX_LISTED)
    ] = None,
    same: Annotated[
        list[str] | None, options.column("Comparables must equal the row here. Repeatable.")
    ] = None,
    before: Annotated[
        str | None, options.column("Comparables must have an earlier date or lower number here.")
    ] = None,
    report: Annotated[Path | None, options.flag("FILE", _REPORT_HELP)] = None,
    explain: Annotated[
        int | None,
        options.flag("N", "Add the N training rows that contribute most.", min=1, max=_MAX_LISTED),
    ] = None,
    interval: Annotated[
        float | None, options.flag("LEVEL", _INTERVAL_HELP, callback=options.check_level)
    ] = None,
    per_class: Annotated[
        bool, options.switch("--per-class", "Make the sets of --interval cover each class.")
    ] = False,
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

    Example: nearkin predict houses.nearkin new-houses.csv --comparables 5 -o values.xlsx
    """
    from nearkin.cli.inputs.conditions import Conditions
    from nearkin.cli.output.progress import progress_bar
    from nearkin.io.read import TABLE_SUFFIXES
    from nearkin.io.write import encoder_for, output_format

    conditions = Conditions(same or (), before)
    if conditions.names and not (comparables or report):
        raise ValueError(
            f"With {conditions.flags}, add --comparables N or --report FILE. Conditions choose the "
            "comparables, and do not change the prediction."
        )
    if per_class and not interval:
        raise ValueError("--per-class needs --interval, such as --interval 0.9.")
    if output:
        options.check_output(output, [model, table], {".nearkin"})
    if report:
        options.check_report(report, model, [model, table], TABLE_SUFFIXES)
        if output and output.resolve() == report.resolve():
            raise ValueError(f"-o and --report both name {report}. Give each a file of its own.")
    encode = encoder_for(output, as_json)
    batches = list(_few_enough_for_cards(reading.stream(table))) if report else None

    with progress_bar("Predicting") as bar:
        from nearkin.cli.load_model import open_predictor
        from nearkin.cli.output.write_rows import write_rows
        from nearkin.cli.workflows.predict import Predictor
        from nearkin.cli.workflows.prediction_columns import PredictOptions

        request = PredictOptions(
            interval, probabilities, explain, per_class, comparables, bool(report), conditions
        )
        with open_predictor(model, request, scheduler, threads) as opened:
            predictor = Predictor(*opened, reading.parsing, request, output_format(output, as_json))
            predicted: Iterable[RawTable] = predictor.predict(
                bar.counting(batches or reading.stream(table))
            )
            if report and predictor.page:  # first, since a reader of stdout may stop early
                predicted = list(predicted)
                predictor.page.write(report)
            write_rows(encode(predicted), output, bar)


def _few_enough_for_cards(batches: Iterable["RawTable"]) -> Iterator["RawTable"]:
    n_rows = 0
    for batch in batches:
        if (n_rows := n_rows + len(batch.rows)) > _MAX_CARDS:
            raise ValueError(
                f"--report makes a card for each row, up to {_MAX_CARDS:,}, and {batch.source} has "
                "more. Give it fewer rows, or use --comparables 5 -o FILE.xlsx."
            )
        yield batch
