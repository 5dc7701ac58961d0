"""What each distance gets of the user's table: encoded and scaled, with its gaps, or as it is."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from scipy import sparse

from nearkin._base import Positions
from nearkin.metrics import Input, Metric, make_metric
from nearkin.metrics.points import Points, SparseRows
from nearkin.metrics.registry import params_taken_by
from nearkin.models.inputs import read_queries, read_rows
from nearkin.models.pairwise import Distance
from nearkin.tables import Table, TableEncoder, check_scaling, read_table

Data = Table | Points


def read_data(X: Any, metrics: Sequence[Metric]) -> Data:
    """A table, unless X is sparse or holds distances."""
    are_precomputed = [metric.takes is Input.DISTANCES for metric in metrics]
    if any(are_precomputed) and not all(are_precomputed):
        raise ValueError("metric='precomputed' cannot be tried beside other distances.")
    if not any(are_precomputed) and not sparse.issparse(X):
        return read_table(X)
    rows = read_rows(Distance(), X, metrics[0])[0]
    if any(are_precomputed):
        metrics[0].fitted(rows)  # a matrix that is not square would be cut into folds unnoticed
    return rows


def resolve_scaling(scaling: Any, metric: Metric, data: Data) -> str | None:
    """What "auto" means for this distance."""
    is_table = isinstance(data, Table)
    if scaling == "auto":
        wants_scales = metric.takes in (Input.SCALED, Input.SCALED_WITH_GAPS)
        return "standard" if is_table and wants_scales else None
    if check_scaling(scaling) != "none" and not is_table:
        raise ValueError(
            f"scaling={scaling!r} cannot apply to sparse rows or to precomputed distances. "
            "Use scaling='auto'."
        )
    return scaling


def new_encoder(data: Data, metric: Metric, scaling: str | None) -> TableEncoder | None:
    if not isinstance(data, Table) or metric.takes is Input.TABLE:
        return None
    return TableEncoder(scaling, keep_gaps=metric.allows_gaps)


def encoded_params(name: Any, params: dict[str, Any] | None, encoder: Any) -> dict[str, Any] | None:
    """The parameters of one distance. Those that are rows of the user's table are encoded too."""
    taken = params_taken_by(name, params or {})
    if encoder and taken.get("unlabeled") is not None:
        taken["unlabeled"] = encoder.transform(taken["unlabeled"])
    return taken or None


class Split(NamedTuple):
    """A fold's training rows, and its queries, which are None under leave-one-out."""

    rows: Any
    queries: Any
    encoder: TableEncoder | None = None

    def encoded(self, encoder: TableEncoder | None) -> "Split":
        if encoder is None:
            return self
        rows = encoder.fit_transform(self.rows)
        return Split(
            rows, None if self.queries is None else encoder.transform(self.queries), encoder
        )

    def for_metric(self, name: Any, p: Any, params: Any) -> tuple[Points, Points | None, Metric]:
        metric = make_metric(name, p, encoded_params(name, params, self.encoder))
        if not isinstance(self.rows, Table):
            return self.rows, self.queries, metric
        columns = Distance()
        rows, metric = read_rows(columns, self.rows, metric)
        return rows, self.queries and read_queries(columns, self.queries, metric), metric


def split(data: Data, train: Positions, test: Positions, is_precomputed: bool) -> Split:
    if isinstance(data, Table):
        return Split(data.take(train), data.take(test))
    if not is_precomputed:
        return Split(data[train], data[test])
    to_train = (
        SparseRows.of(data.matrix[:, train]) if isinstance(data, SparseRows) else data[:, train]
    )
    return Split(to_train[train], to_train[test])
