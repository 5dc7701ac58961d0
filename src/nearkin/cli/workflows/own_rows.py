"""Notices that a model is being judged on the rows that it was fitted on."""

from typing import Any

import numpy as np
import polars as pl

from nearkin._exceptions import warn
from nearkin.cli.workflows.prediction_columns import holds_its_rows
from nearkin.preprocessing import Table


def point_out_training_rows(model: Any, sample: Any, source: str) -> None:
    share, by_chance = _matches(model, sample)
    if share >= (1 + by_chance) / 2:
        warn(
            f"About {share:.0%} of the rows of {source} match a training row. If the "
            "model was fitted on them, this error is too low; fit reports an honest one."
        )


def _matches(model: Any, sample: Any) -> tuple[float, float]:
    """The share of rows that equal a training row, and the share of new rows that would."""
    if not holds_its_rows(model):
        return float(np.mean(model.model_.kneighbors(sample, 1)[0] == 0)), 0.0
    cases = model._reference_set()
    if cases.searcher is None:
        return 0.0, 0.0
    queries = model._explained_queries(sample)
    if not isinstance(cases.shown, Table):
        return float(np.mean(cases.searcher.nearest(queries.points, 1)[0] == 0)), 0.0
    # Not by distance: where text stands for a mean target, a training row's is not a query's.
    known, judged = _fingerprints(cases.shown), _fingerprints(queries.shown)
    is_known, has_a_twin = judged.is_in(known.implode()), known.is_duplicated()
    return float(is_known.to_numpy().mean()), float(has_a_twin.to_numpy().mean())


def _fingerprints(table: Table) -> pl.Series:
    """Categories count by their text, since each table has codes of its own."""
    columns = [pl.Series(values).fill_nan(None) for values in table.values.T]
    for at, labels in table.labels.items():
        columns[at] = pl.Series(labels.texts, dtype=pl.String).gather(columns[at].cast(pl.Int64))
    return pl.DataFrame({str(at): values for at, values in enumerate(columns)}).hash_rows()
