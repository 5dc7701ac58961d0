"""Checks for distances that need particular columns: two coordinates, or a square matrix."""

import polars as pl

from nearkin._amounts import pluralize
from nearkin._exceptions import warn
from nearkin.io.messages import format_list, quote
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable, unnamed_columns


def latitude_first(table: RawTable, features: dict[int, ColumnSpec]) -> dict[int, ColumnSpec]:
    """Return the two coordinates, in the table's order unless their names say otherwise."""
    names = [column.name for column in features.values()]
    if len(names) != 2:
        raise ValueError(
            f"The haversine distance takes two columns, latitude and longitude, but {table.source} "
            f"has {format_list(names)} in use. Leave out any others with --ignore."
        )
    _check_numbers(features, "The haversine distance")
    # Imported here, so that other distances report a bad table before Numba loads.
    from nearkin.models.common.column_order import is_longitude_first

    return dict(reversed(features.items())) if is_longitude_first(names) else features


def drop_unlabeled(
    table: RawTable,
    features: dict[int, ColumnSpec],
    is_labeled: pl.Series,
    left_out: dict[str, str],
    is_weighted: bool = False,
) -> dict[int, ColumnSpec]:
    """Return the columns of a square table of distances whose rows have a target and a weight.

    The other columns are added to `left_out`, with the reason.
    """
    _check_numbers(features, "--metric precomputed")
    if len(features) != len(is_labeled):
        raise ValueError(
            f"--metric precomputed needs a column of distances for each row, but {table.source} "
            f"has {pluralize(len(is_labeled), 'row')} and {pluralize(len(features), 'column')} in "
            "use. Leave out any others with --ignore."
        )
    kept = {}
    for (position, column), has_target in zip(features.items(), is_labeled, strict=True):
        if has_target:
            kept[position] = column
        else:
            left_out[column.name] = "its row has no target" + " or no weight" * is_weighted
    return kept


def check_distances(table: RawTable, positions: list[int], X: pl.DataFrame) -> None:
    """Reject a missing distance, and warn if the diagonal does not look like one."""
    columns = unnamed_columns(X)
    for position, values in zip(positions, columns, strict=True):
        if values.has_nulls():
            raise ValueError(
                f"{table.locate(position, values.is_null().arg_true()[0])} has no value. "
                "--metric precomputed needs every distance, on both sides of the diagonal."
            )
    for row, (position, values) in enumerate(zip(positions, columns, strict=True)):
        if values[row] > 0 and values[row] > values.min():
            warn(
                f"{table.locate(position, row)} should be the distance from a row to itself, but "
                f"is {values[row]:g}. The columns must be distances, in the order of the rows."
            )
            return


def _check_numbers(features: dict[int, ColumnSpec], subject: str) -> None:
    for column in features.values():
        if column.kind != "number":
            name = quote(column.name)
            raise ValueError(
                f"{subject} takes numbers, but column {name} is read as a {column.kind}. Use "
                f"--ignore {name} or --numeric {name}."
            )
