"""The steps of `predict`: read a table's rows a batch at a time, and add predictions."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from nearkin.cli.inputs.query_table import QueryReader
from nearkin.cli.output.messages import in_terms_of
from nearkin.cli.workflows.batches import map_batches
from nearkin.cli.workflows.prediction_columns import PredictOptions, new_columns
from nearkin.io.parsing.convert import ParseOptions, has_long_integers
from nearkin.io.raw_table import RawTable, unnamed_columns


def with_predictions(
    batches: Iterable[RawTable],
    parsing: ParseOptions,
    model: Any,
    notes: dict[str, Any],
    request: PredictOptions,
) -> Iterator[RawTable]:
    """Yield each batch of a table's rows, with the new columns."""
    reader = QueryReader(model, notes, parsing)

    def process(table: RawTable) -> Iterator[RawTable]:
        column_at, X = reader.read(table)
        with in_terms_of(table, list(column_at), is_fitting=False):
            added = new_columns(model, reader.queries(X), request, table)
        # A typed output format gets these columns as numbers, however the input wrote them.
        columns = zip(column_at.items(), unnamed_columns(X), strict=True)
        numbers = {
            position: values
            for (position, column), values in columns
            if column.kind == "number" and not column.unit and not has_long_integers(values)
        }
        yield replace(table, stored={**numbers, **table.stored}).with_columns(added)

    return map_batches(process, batches, reader.unseen.messages)
