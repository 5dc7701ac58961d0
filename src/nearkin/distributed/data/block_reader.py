"""Converts blocks of the user's table to the points that a search takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.distributed.data.blocks import RowIds, errors_in_table_rows, take_rows
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.geodesic import GeodesicMetric
from nearkin.metrics.points import Points
from nearkin.model_selection.metric_inputs import errors_in_table_cells
from nearkin.models.common.validation_x import read_queries, read_rows
from nearkin.preprocessing import TableEncoder
from nearkin.search.validation import checked_points


@dataclass(frozen=True)
class BlockReader:
    """Checks a table against the training columns and the distance, and encodes it if need be."""

    columns: Any  # a fitted encoder, or an estimator that has recorded the training columns
    metric: Metric

    @property
    def width(self) -> int:
        """The number of coordinates of a point."""
        is_encoded = isinstance(self.columns, TableEncoder)
        return len(self.columns.sources_) if is_encoded else self.columns.n_features_in_

    def points(self, table: Any, what: str) -> Points:
        """Return `table` as checked points. Errors call its rows `what`, such as "queries"."""
        if not isinstance(encoder := self.columns, TableEncoder):
            return checked_points(read_queries(encoder, table, self.metric), what, self.metric, 1)
        encoded = encoder.transform(table)
        with errors_in_table_cells(encoder._encoding.names, encoder=encoder):
            return checked_points(encoded, what, self.metric, 1)

    def block(self, block: Any, row_ids: RowIds, what: str) -> Points:
        """Return one block as checked points. Errors name its rows by their `row_ids`."""
        if not len(row_ids):
            return np.empty((0, self.width))
        with errors_in_table_rows(row_ids):
            return self.points(block, what)


def make_reader(block: Any, estimator: Any, metric: Metric) -> BlockReader:
    """Record the columns of `block` on the unfitted `estimator`, and return their reader."""
    try:
        read_rows(estimator, take_rows(block, slice(1)), metric)
    except ValueError as error:
        # The usual advice does not apply, since a TableEncoder cannot be fitted on a Dask table.
        problem, advice, _ = str(error).rpartition("Put a TableEncoder")
        if not advice:
            raise
        raise ValueError(
            f"{problem}Encode it as numbers, or use KNeighborsClassifierCV or "
            "KNeighborsRegressorCV, which take raw tables."
        ) from None
    return BlockReader(estimator, metric)


def check_metric(metric: Metric) -> Metric:
    """Return `metric`, or raise an error if it depends on all the rows.

    Each shard would otherwise learn a distance of its own.
    """
    if isinstance(metric, GeodesicMetric):
        advice = "Its paths run through all the rows. Use the distance of its steps."
    elif metric.input_kind is InputKind.DISTANCES:
        advice = "Pass the rows themselves, and name the distance between them."
    elif metric.input_kind is InputKind.TABLE:
        advice = (
            "It learns ranges from all the rows. For mixed columns, a tuned model comes close "
            "with metric='manhattan' and scaling='minmax'."
        )
    elif not metric.depends_on_rows:
        return metric
    else:
        spread = "covariance matrix" if metric.name == "mahalanobis" else "variances"
        advice = (
            f"Left to itself, it learns from all the rows. Pass the columns' {spread} as "
            "V in metric_params."
        )
    raise ValueError(f"metric={metric.name!r} cannot search rows that lie in shards. {advice}")
