"""The steps of `predict`: read a table's rows a batch at a time, and add predictions."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from nearkin._exceptions import warn
from nearkin.cli.inputs.query_table import QueryReader
from nearkin.cli.output.messages import in_terms_of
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

    def process(table: RawTable) -> RawTable:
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
        return replace(table, stored={**numbers, **table.stored}).with_columns(added)

    return map_batches(process, batches, reader)


def map_batches(
    process: Callable[[RawTable], RawTable], batches: Iterable[RawTable], reader: QueryReader
) -> Iterator[RawTable]:
    """Apply `process` to each batch, and give its warnings at the end, once each.

    Warnings that differ only in their numbers, such as that of a row, count as the same.
    """
    messages: dict[str, str] = {}
    for batch in batches:
        with warnings.catch_warnings(record=True) as caught:
            processed = process(batch)
        for message in (str(warning.message) for warning in caught):
            messages.setdefault(re.sub(r"\d[\d,]*", "", message), message)
        yield processed
    for message in [*reader.unseen.messages(), *messages.values()]:
        warn(message)
