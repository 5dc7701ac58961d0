"""Warnings for training values that look like placeholders, such as -999 or 1e20."""

from typing import Any

import numpy as np

from nearkin._typing import Floats, Positions
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.points import Points, SparseRows
from nearkin.preprocessing.extreme_warnings import is_checked, warn_of_extremes

_MAX_SPARSE_COLUMNS = 16


def warn_of_extreme_values(
    estimator: Any,
    rows: Points,
    metric: Metric,
    weights: Floats | None,
    sentinels_only: bool = False,
) -> None:
    """Warn of extreme values and of codes for missing values, in the rows of weight above 0.

    With `sentinels_only`, only the usual codes for a missing value are reported.
    """
    if is_checked() or metric.input_kind is InputKind.DISTANCES:
        return
    names = list(getattr(estimator, "feature_names_in_", ()))
    if isinstance(rows, SparseRows):
        columns, rows = largest_columns(rows)
        names = [names[column] if names else column for column in columns.tolist()]
    skip, kinds = ([*book.categories], book.kinds) if (book := metric.codebook) else ([], ())
    warn_of_extremes(
        rows, names, sample_weight=weights, sentinels_only=sentinels_only, skip=skip, kinds=kinds
    )


def warn_of_extreme_targets(
    targets: Floats, weights: Floats | None, sentinels_only: bool = False
) -> None:
    """Warn of extreme values and of codes for missing values in `targets` (rows, outputs)."""
    for output in targets.T:
        warn_of_extremes(output, sample_weight=weights, sentinels_only=sentinels_only)


def largest_columns(rows: SparseRows) -> tuple[Positions, Floats]:
    """Return the few columns that hold the largest values, and a dense array of them."""
    stored = rows.matrix.tocoo()
    count = min(stored.nnz, _MAX_SPARSE_COLUMNS * len(rows))
    largest = np.argpartition(np.abs(stored.data), -count)[-count:] if count else stored.col
    ranked = stored.col[largest[np.argsort(-np.abs(stored.data[largest]), kind="stable")]]
    firsts = np.sort(np.unique(ranked, return_index=True)[1])
    columns = np.sort(ranked[firsts[:_MAX_SPARSE_COLUMNS]]).astype(np.int64)
    table, is_kept = np.zeros((len(rows), len(columns))), np.isin(stored.col, columns)
    table[stored.row[is_kept], np.searchsorted(columns, stored.col[is_kept])] = stored.data[is_kept]
    return columns, table
