"""Replaces fill values, such as 1e20 or -999, with missing values, and warns of them."""

import numpy as np

from nearkin._typing import Array, Floats
from nearkin.preprocessing import Table, extreme_warnings
from nearkin.preprocessing.extreme_detection import find_extremes
from nearkin.preprocessing.places import find_places
from nearkin.preprocessing.value_ranges import (
    RangesWithLongitudes,
    ValueRanges,
    fit_ranges,
    meridians_of,
    with_unwrapped,
)

_MIN_VALID_DEGREES = 0.5  # as a share of a place's cells, of which the rest may be fill values


def clean_training_table(
    table: Table, weights: Floats, has_places: bool
) -> tuple[Table, ValueRanges]:
    """Return the table with its fill values missing, and the ranges that identify them.

    With `has_places`, a longitude across the date line is not far from the others.
    """
    values, rows = extreme_warnings.rows_with_weight(table.values, weights)
    places = find_places(table, _MIN_VALID_DEGREES) if has_places else []
    if longitudes := [place.longitude for place in places]:
        meridians = meridians_of(table.values, longitudes)
        values = with_unwrapped(values, longitudes, meridians)
    found = find_extremes(values, table.non_numeric_columns)
    ranges = RangesWithLongitudes.of(
        fit_ranges(values, found, table.non_numeric_columns), longitudes
    )
    if found:
        is_fill = ranges.is_fill_value(table.values)
        extreme_warnings.report_extremes(
            found, values, rows, table.names, is_fill[rows], kinds=table.kinds
        )
        table = table.with_missing(is_fill)
    return table, ranges


def find_fill_targets(y: Floats, weights: Floats) -> Array:
    """Return a mask of the targets that are fill values."""
    values, rows = extreme_warnings.rows_with_weight(y[:, None], weights)
    found = find_extremes(values)
    is_fill = fit_ranges(values, found, []).is_fill_value(y[:, None])
    extreme_warnings.report_extremes(found, values, rows, None, is_fill[rows], is_target=True)
    return is_fill[:, 0]


def find_fill_cells(queries: Table, ranges: ValueRanges | None) -> Array:
    """Return a mask of the cells that are fill values, with no warning. No ranges mean none."""
    if ranges is None:
        return np.zeros(queries.shape, bool)
    is_fill = ranges.is_fill_value(queries.values)
    is_fill[:, queries.non_numeric_columns] = False
    return is_fill


def clean_queries(queries: Table, ranges: ValueRanges | None) -> Table:
    """Return the queries with their fill values missing; the same object if there are none."""
    is_fill = find_fill_cells(queries, ranges)
    extreme_warnings.warn_of_far_queries(queries, is_fill, "so it is read as missing")
    return queries.with_missing(is_fill)
