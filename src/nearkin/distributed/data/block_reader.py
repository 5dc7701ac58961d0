"""From a block of the user's table to the points that search reads."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.distributed.data.blocks import Origin, rows_named, rows_of
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.geodesic import GeodesicMetric
from nearkin.metrics.points import Points
from nearkin.model_selection.metric_inputs import placed_in_table
from nearkin.models.common.validation_x import read_queries, read_rows
from nearkin.preprocessing import TableEncoder
from nearkin.search.validation import checked_points


@dataclass(frozen=True)
class Reader:
    columns: Any  # a fitted encoder, or an estimator on which the training columns are noted
    metric: Metric

    @property
    def width(self) -> int:
        is_encoded = isinstance(self.columns, TableEncoder)
        return len(self.columns.sources_) if is_encoded else self.columns.n_features_in_

    def points(self, table: Any, what: str) -> Points:
        if not isinstance(encoder := self.columns, TableEncoder):
            return checked_points(read_queries(encoder, table, self.metric), what, self.metric, 1)
        encoded = encoder.transform(table)
        with placed_in_table(encoder._encoding.names, encoder=encoder):
            return checked_points(encoded, what, self.metric, 1)

    def block(self, block: Any, origin: Origin, what: str) -> Points:
        if not len(origin):
            return np.empty((0, self.width))
        with rows_named(origin):
            return self.points(block, what)


def note_columns(block: Any, estimator: Any, metric: Metric) -> Reader:
    try:
        read_rows(estimator, rows_of(block, slice(1)), metric)
    except ValueError as error:
        fault, advice, _ = str(error).rpartition("Put a TableEncoder")  # which reads no shards
        if not advice:
            raise
        raise ValueError(
            f"{fault}Encode it as numbers, or use KNeighborsClassifierCV or KNeighborsRegressorCV, "
            "which take raw tables."
        ) from None
    return Reader(estimator, metric)


def check_metric(metric: Metric) -> Metric:
    """Refuse a distance that depends on all the rows, since each shard would learn its own."""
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
