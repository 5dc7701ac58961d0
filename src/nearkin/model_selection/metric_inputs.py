"""Prepares the user's table for a distance.

Most distances get it encoded, scaled and imputed. Some keep its missing values, some are not
scaled, and "gower" reads the raw table.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin._exceptions import RowError
from nearkin._typing import Floats, Positions
from nearkin.metrics import InputKind, Metric, make_metric
from nearkin.metrics.base import check_width, checked_weights
from nearkin.metrics.points import Points, SparseRows
from nearkin.metrics.registry import params_taken_by
from nearkin.model_selection.folds import Fold
from nearkin.models.common.validation_x import read_queries, read_rows
from nearkin.models.neighbors.pairwise import ColumnRecorder
from nearkin.preprocessing import Table, TableEncoder, check_scaling, read_table
from nearkin.preprocessing.extreme_warnings import already_checked
from nearkin.preprocessing.table import describe_cell
from nearkin.search.validation import checked_points

Data = Table | Points  # a raw table, or else sparse rows or precomputed distances

# The parameters of a distance that are in the units of the user's own columns.
_SCALE_PARAMS = ("V", "VI")


def read_data(X: Any, metrics: Sequence[Metric]) -> Data:
    """Check `X` and return it as a raw table, or as points if it is sparse or holds distances."""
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
    """Return the scaling that `metric` gets when the user asks for `scaling`, such as "auto"."""
    is_table = isinstance(data, Table)
    if scaling == "auto":
        wants_scales = metric.input_kind in (InputKind.SCALED, InputKind.SCALED_WITH_NAN)
        has_scales = any(name in metric.params for name in _SCALE_PARAMS)
        return "standard" if is_table and wants_scales and not has_scales else None
    if check_scaling(scaling) != "none" and not is_table:
        raise ValueError(
            f"scaling={scaling!r} cannot apply to sparse rows or to precomputed distances. "
            "Use scaling='auto'."
        )
    return None if metric.input_kind is InputKind.TABLE else scaling


def new_encoder(
    data: Data, metric: Metric, scaling: str | None, make: type[TableEncoder] = TableEncoder
) -> TableEncoder | None:
    """Return an unfitted encoder that suits `metric`, or None if the data needs no encoding."""
    if not isinstance(data, Table) or metric.input_kind is InputKind.TABLE:
        return None
    encoder = make(scaling, keep_gaps=not metric.allows_imputation)
    return encoder.set_output(transform="default")  # whatever scikit-learn's config says


def fit_and_encode(encoder: TableEncoder, table: Table, sample_weight: Floats | None) -> Floats:
    """Fit `encoder` on the rows with a weight above 0, and return all rows encoded."""
    with already_checked():
        if sample_weight is None or sample_weight.all():
            return encoder.fit_transform(table)
        return encoder.fit(table.take(np.flatnonzero(sample_weight))).transform(table)


def encoded_params(name: Any, params: dict[str, Any] | None, encoder: Any) -> dict[str, Any] | None:
    """Return those of `params` that the distance `name` takes, or None if there are none.

    Parameters that refer to the user's columns are translated to the columns that `encoder` makes.
    """
    taken = params_taken_by(name, params or {})
    if encoder is None or not isinstance(name, str):
        return taken or None
    if taken.get("unlabeled") is not None:
        taken["unlabeled"] = encoder.transform(taken["unlabeled"])
    if taken.get("w") is not None and name != "pyfunc":
        taken["w"] = _encoded_weights(taken["w"], encoder)
    expanded = np.flatnonzero(encoder._encoding.widths > 1)
    for param in _SCALE_PARAMS:
        if taken.get(param) is not None and name != "pyfunc" and len(expanded):
            names = encoder._encoding.names
            raise ValueError(
                f"{param} in metric_params needs columns of numbers without missing values, but "
                f"column {names[expanded[0]] if names else int(expanded[0])!r} has categories or "
                f"missing values. Leave {param} out to have it fitted."
            )
    return taken or None


def _encoded_weights(given: Any, encoder: TableEncoder) -> Any:
    """Give each encoded column the weight of the user's column that it comes from.

    The number of encoded columns may differ from fold to fold.
    """
    weights = checked_weights("w", given)
    check_width("w", len(weights), encoder.n_features_in_)
    return weights[encoder.sources_]


@contextmanager
def errors_in_table_cells(
    names: Sequence[Any] | None,
    positions: Positions | None = None,
    encoder: TableEncoder | None = None,
) -> Iterator[None]:
    """Make a `RowError` name the row and column of the user's own table.

    `positions` holds each row's position in that table, if the rows are a part of it. `encoder` is
    the one that made the columns, if there is one.
    """
    try:
        yield
    except RowError as error:
        row = int(error.row if positions is None else positions[error.row])
        column, message = error.column, error.template
        if encoder and column is not None:
            column = int(encoder.sources_[column])
        if encoder and "NaN" in message:
            message = "There is no value in {row}, and this distance needs one. Fill it in."
        elif encoder and check_scaling(encoder.scaling) != "none":
            message += f" That is after scaling={encoder.scaling!r}; try scaling='auto'."
        raise RowError(message, describe_cell(names, row, column), row, column) from None


class Split(NamedTuple):
    """A fold's training rows and its queries, with what is needed to name a cell in an error.

    Under leave-one-out the queries are None.
    """

    rows: Any
    queries: Any = None
    train: Positions | None = None
    test: Positions | None = None
    names: Sequence[Any] | None = None
    encoder: TableEncoder | None = None

    @classmethod
    def of(cls, data: Data, fold: Fold | None, is_precomputed: bool) -> "Split":
        """Cut `data` into the two sides of a fold. A fold of None is leave-one-out."""
        if fold is None:
            return cls(data, names=data.names if isinstance(data, Table) else None)
        train, test = fold
        if isinstance(data, Table):
            return cls(data.take(train), data.take(test), train, test, data.names)
        if is_precomputed and isinstance(data, SparseRows):
            data = SparseRows.of(data.matrix[:, train])
        elif is_precomputed and isinstance(data, np.ndarray):
            data = data[:, train]
        return cls(data[train], data[test], train, test)

    def encoded(self, encoder: TableEncoder | None, sample_weight: Floats | None) -> "Split":
        """Fit `encoder` on the training rows, and return the split with both sides encoded."""
        if encoder is None:
            return self
        with errors_in_table_cells(self.names, self.train):
            rows = fit_and_encode(encoder, self.rows, sample_weight)
        with errors_in_table_cells(self.names, self.test):
            queries = None if self.queries is None else encoder.transform(self.queries)
        return self._replace(rows=rows, queries=queries, encoder=encoder)

    def for_metric(self, name: Any, p: Any, params: Any) -> tuple[Points, Points | None, Metric]:
        """Make the distance `name`, and return the rows and queries checked for it, and itself."""
        metric = make_metric(name, p, encoded_params(name, params, self.encoder))
        rows, queries = self.rows, self.queries
        if isinstance(rows, Table):
            columns = ColumnRecorder()
            rows, metric = read_rows(columns, rows, metric)
            queries = queries and read_queries(columns, queries, metric)
        for points, positions in ((rows, self.train), (queries, self.test)):
            if points is not None:
                with errors_in_table_cells(self.names, positions, self.encoder):
                    checked_points(points, "rows", metric, threads=1)
        return rows, queries, metric


def takes_p(name: Any, params: dict[str, Any]) -> bool:
    """Return whether the argument `p` affects this distance."""
    base_metric = params.get("step", "minkowski") if name == "geodesic" else name
    return bool(params_taken_by(base_metric, {"p": None}))
