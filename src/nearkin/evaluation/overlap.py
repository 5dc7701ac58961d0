"""Detects test rows that are also training rows, which make the measured error too low.

A table with few distinct rows shares some with any other by chance. So the overlap counts only if
it exceeds the share of training rows that duplicate each other. These checks are apart from
`leakage` because they hash rows with Polars, which the estimators do not import.
"""

from typing import Any

import numpy as np
import polars as pl

from nearkin._typing import Array
from nearkin.preprocessing import Table

_MIN_OVERLAP = 0.1


def count_shared_rows(X: pl.DataFrame, y: Array, X_test: pl.DataFrame, y_test: Array) -> int:
    """Count the test rows that equal a unique training row; 0 if they are few or due to chance."""
    known = X.hash_rows() ^ pl.Series(y).hash()
    tested = X_test.hash_rows() ^ pl.Series(y_test).hash()
    n_shared = int(tested.is_in(known.filter(known.is_unique()).implode()).sum())
    by_chance = known.is_duplicated().sum() / len(known)
    return n_shared if n_shared / len(tested) > max(_MIN_OVERLAP, by_chance) else 0


def share_of_training_rows(model: Any, X: Any) -> float:
    """Return the share of X that a fitted model was trained on; 0 unless that is most of X."""
    share, by_chance = _match_rates(model, X)
    return share if share >= (1 + by_chance) / 2 else 0.0


def _match_rates(model: Any, X: Any) -> tuple[float, float]:
    """Return the share of X that equals a training row, and the share of new rows that would."""
    if not model._describe().holds_rows:  # they are on the workers of a cluster
        return float(np.mean(model.model_.kneighbors(X, 1)[0] == 0)), 0.0
    reference = model._reference_set()
    if reference.searcher is None:
        return 0.0, 0.0
    queries = model._explained_queries(X)
    if not isinstance(reference.shown, Table):
        return float(np.mean(reference.searcher.nearest(queries.points, 1)[0] == 0)), 0.0
    # Distances would not do: target encoding gives a row other values in training than as a query.
    known, tested = _row_hashes(reference.shown), _row_hashes(queries.shown)
    is_known, is_duplicated = tested.is_in(known.implode()), known.is_duplicated()
    return float(is_known.to_numpy().mean()), float(is_duplicated.to_numpy().mean())


def _row_hashes(table: Table) -> pl.Series:
    """Hash each row. Categories are hashed by their text, since each table has its own codes."""
    columns = [pl.Series(values).fill_nan(None) for values in table.values.T]
    for at, labels in table.labels.items():
        columns[at] = pl.Series(labels.texts, dtype=pl.String).gather(columns[at].cast(pl.Int64))
    return pl.DataFrame({str(at): values for at, values in enumerate(columns)}).hash_rows()
