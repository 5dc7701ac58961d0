"""What each distance gets of the user's table: encoded and scaled, with its gaps, or as it is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin._exceptions import RowError
from nearkin._typing import Floats, Positions
from nearkin.metrics import InputKind, Metric, make_metric
from nearkin.metrics.base import checked_weights
from nearkin.metrics.points import Points, SparseRows
from nearkin.metrics.registry import params_taken_by
from nearkin.model_selection.folds import Fold
from nearkin.models.common.validation_x import read_queries, read_rows
from nearkin.models.neighbors.pairwise import ColumnRecorder
from nearkin.preprocessing import Table, TableEncoder, check_scaling, read_table
from nearkin.preprocessing.extremes import already_checked
from nearkin.preprocessing.table import name_place
from nearkin.search.validation import checked_points

Data = Table | Points

# Parameters that are in the units of the user's own columns.
_SPREADS = ("V", "VI")


def read_data(X: Any, metrics: Sequence[Metric]) -> Data:
    """A table, unless X is sparse or holds distances."""
    are_precomputed = [metric.input_kind is InputKind.DISTANCES for metric in metrics]
    if any(are_precomputed) and not all(are_precomputed):
        raise ValueError("metric='precomputed' cannot be tried beside other distances.")
    if not any(are_precomputed) and not sparse.issparse(X):
        return read_table(X)
    rows = read_rows(ColumnRecorder(), X, metrics[0])[0]
    if any(are_precomputed):
        metrics[0].fitted(rows)  # a matrix that is not square would be cut into folds unnoticed
    for metric in metrics:
        checked_points(rows, "training rows", metric, threads=1)
    return rows


def resolve_scaling(scaling: Any, metric: Metric, data: Data) -> str | None:
    """The scaling that this distance gets when `scaling` is asked for."""
    is_table = isinstance(data, Table)
    if scaling == "auto":
        wants_scales = metric.input_kind in (InputKind.SCALED, InputKind.SCALED_WITH_GAPS)
        has_scales = any(name in metric.params for name in _SPREADS)
        return "standard" if is_table and wants_scales and not has_scales else None
    if check_scaling(scaling) != "none" and not is_table:
        raise ValueError(
            f"scaling={scaling!r} cannot apply to sparse rows or to precomputed distances. "
            "Use scaling='auto'."
        )
    return None if metric.input_kind is InputKind.TABLE else scaling


def new_encoder(data: Data, metric: Metric, scaling: str | None) -> TableEncoder | None:
    if not isinstance(data, Table) or metric.input_kind is InputKind.TABLE:
        return None
    encoder = TableEncoder(scaling, keep_gaps=not metric.allows_imputation)
    return encoder.set_output(transform="default")  # whatever scikit-learn's config says


def fit_and_encode(encoder: TableEncoder, table: Table, sample_weight: Floats | None) -> Floats:
    """Encode all rows, by the scales and categories of those with a weight above 0."""
    with already_checked():
        if sample_weight is None or sample_weight.all():
            return encoder.fit_transform(table)
        return encoder.fit(table.take(np.flatnonzero(sample_weight))).transform(table)


def encoded_params(name: Any, params: dict[str, Any] | None, encoder: Any) -> dict[str, Any] | None:
    """The parameters of one distance. Those that speak of the user's table are encoded too."""
    taken = params_taken_by(name, params or {})
    if encoder is None or not isinstance(name, str):
        return taken or None
    if taken.get("unlabeled") is not None:
        taken["unlabeled"] = encoder.transform(taken["unlabeled"])
    if taken.get("w") is not None and name != "pyfunc":
        taken["w"] = _encoded_weights(taken["w"], encoder)
    widened = np.flatnonzero(encoder._encoding.widths > 1)
    for spread in _SPREADS:
        if taken.get(spread) is not None and name != "pyfunc" and len(widened):
            names = encoder._encoding.names
            raise ValueError(
                f"{spread} in metric_params needs columns of numbers without gaps, but column "
                f"{names[widened[0]] if names else int(widened[0])!r} has categories or gaps. "
                f"Leave {spread} out to have it fitted."
            )
    return taken or None


def _encoded_weights(given: Any, encoder: TableEncoder) -> Any:
    """A column's weight goes to all that it becomes, whose number may differ from fold to fold."""
    weights = checked_weights("w", given)
    if len(weights) != encoder.n_features_in_:
        raise ValueError(
            f"w in metric_params is for {len(weights)} columns, but the rows have "
            f"{encoder.n_features_in_}."
        )
    return weights[encoder.sources_]


@contextmanager
def placed_in_table(
    names: Sequence[Any] | None,
    positions: Positions | None = None,
    encoder: TableEncoder | None = None,
) -> Iterator[None]:
    """Name a faulty cell as the user's table has it: before a fold was cut, and it was encoded."""
    try:
        yield
    except RowError as error:
        row = int(error.row if positions is None else positions[error.row])
        column, complaint = error.column, error.complaint
        if encoder and column is not None:
            column = int(encoder.sources_[column])
        if encoder and "NaN" in complaint:
            complaint = "There is no value in {row}, and this distance needs one. Fill it in."
        elif encoder and check_scaling(encoder.scaling) != "none":
            complaint += f" That is after scaling={encoder.scaling!r}; try scaling='auto'."
        raise RowError(complaint, name_place(names, row, column), row, column) from None


class Split(NamedTuple):
    """A fold's training rows, and its queries, which are None under leave-one-out."""

    rows: Any
    queries: Any = None
    train: Positions | None = None
    test: Positions | None = None
    names: Sequence[Any] | None = None
    encoder: TableEncoder | None = None

    def encoded(self, encoder: TableEncoder | None, sample_weight: Floats | None) -> "Split":
        if encoder is None:
            return self
        with placed_in_table(self.names, self.train):
            rows = fit_and_encode(encoder, self.rows, sample_weight)
        with placed_in_table(self.names, self.test):
            queries = None if self.queries is None else encoder.transform(self.queries)
        return self._replace(rows=rows, queries=queries, encoder=encoder)

    def for_metric(self, name: Any, p: Any, params: Any) -> tuple[Points, Points | None, Metric]:
        metric = make_metric(name, p, encoded_params(name, params, self.encoder))
        rows, queries = self.rows, self.queries
        if isinstance(rows, Table):
            columns = ColumnRecorder()
            rows, metric = read_rows(columns, rows, metric)
            queries = queries and read_queries(columns, queries, metric)
        for points, positions in ((rows, self.train), (queries, self.test)):
            if points is not None:
                with placed_in_table(self.names, positions, self.encoder):
                    checked_points(points, "rows", metric, threads=1)
        return rows, queries, metric


def split(data: Data, fold: Fold | None, is_precomputed: bool) -> Split:
    """A fold of None is leave-one-out."""
    names = data.names if isinstance(data, Table) else None
    if fold is None:
        return Split(data, names=names)
    train, test = fold
    if isinstance(data, Table):
        return Split(data.take(train), data.take(test), train, test, names)
    if is_precomputed:
        data = (
            SparseRows.of(data.matrix[:, train]) if isinstance(data, SparseRows) else data[:, train]
        )
    return Split(data[train], data[test], train, test)
