"""Keeps fill values out of the models that learn their own distance, and warns of them."""

import numpy as np

from nearkin._typing import Array, Floats
from nearkin.preprocessing import Table
from nearkin.preprocessing.extremes import (
    find_extremes,
    report_extremes,
    warn_of_far_queries,
    weighted_rows,
)
from nearkin.preprocessing.value_ranges import Ranges, fit_ranges, unmeasured_columns, with_missing


def clean_table(table: Table, weights: Floats) -> tuple[Table, Ranges]:
    """The training table with its fill values missing, and the ranges that tell them."""
    (values, rows), skip = weighted_rows(table.values, weights), unmeasured_columns(table)
    found = find_extremes(values, skip)
    ranges = fit_ranges(values, found, skip)
    if found:
        is_fill = ranges.mark_fill_values(table.values)
        report_extremes(found, values, rows, table.names, is_fill[rows])
        table = with_missing(table, is_fill)
    return table, ranges


def mark_filled_targets(y: Floats, weights: Floats) -> Array:
    """Which targets are fill values."""
    values, rows = weighted_rows(y[:, None], weights)
    found = find_extremes(values)
    is_fill = fit_ranges(values, found, []).mark_fill_values(y[:, None])
    report_extremes(found, values, rows, None, is_fill[rows], is_target=True)
    return is_fill[:, 0]


def mark_filled_queries(table: Table, ranges: Ranges | None) -> Array:
    """Which cells are fill values. The model of an older file has no ranges, and knows of none."""
    if ranges is None:
        return np.zeros(table.shape, bool)
    is_fill = ranges.mark_fill_values(table.values)
    is_fill[:, unmeasured_columns(table)] = False
    return is_fill


def clean_queries(table: Table, ranges: Ranges | None) -> Table:
    is_fill = mark_filled_queries(table, ranges)
    warn_of_far_queries(table, is_fill, "so it is read as missing")
    return with_missing(table, is_fill)
