"""The `comparables` method: each query's nearest training rows, and how to adjust their targets."""

from numbers import Integral
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from nearkin._exceptions import RowWarning, warn
from nearkin._jit.blas import with_limited_blas
from nearkin._jit.threads import chunk_slices
from nearkin._snapshot import atomic_update, on_snapshot
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.models.common.row_labels import RowLabels
from nearkin.models.explain.base import ExplainingEstimator
from nearkin.models.explain.conditions import Conditions
from nearkin.models.explain.shapley import column_order, shapley_values
from nearkin.models.explain.types import ReferenceSet
from nearkin.models.neighbors.row_mask import check_where
from nearkin.preprocessing import Table
from nearkin.preprocessing.extreme_warnings import already_checked
from nearkin.preprocessing.table import name_text
from nearkin.preprocessing.typed_table import (
    ColumnTypes,
    TypedTable,
    column_types,
    restore_column_types,
)

_VALUES_PER_BATCH = 1 << 21


class _Pairs(NamedTuple):
    """Queries and their comparables, sorted by query and rank. Rows are the reference set's."""

    queries: Positions
    ranks: Positions
    rows: Positions
    distances: Floats


class ComparingEstimator(ExplainingEstimator):
    """An estimator of raw tables, with `comparables`.

    A subclass calls `_begin_comparables` in `fit`, and implements `_comparable_set`. For the
    adjustments of a regressor it implements `_encode`, `_encoded_sources` and `_predict_encoded`.
    """

    # A model file may have none of these.
    _column_types: ColumnTypes | None = None
    _n_given_rows: int | None = None  # the rows that `fit` was given, whether it used them or not
    _carried: TypedTable | None = None  # see `_carry`; it has the rows of the reference set

    @on_snapshot
    @with_limited_blas
    def comparables(
        self, X: Any, n: int = 5, *, same: Any = (), before: Any = None, where: Any = None
    ) -> Any:
        """List each query's nearest training rows, and adjust their targets to the query.

        The rows are the nearest under the model's own distance. For a numeric target, the
        difference between the predictions for the query and for the row is split among the columns
        in which the two differ, by their Shapley values. These are exact for up to eight such
        columns, and otherwise sampled with a fixed seed. Sampled values are rough for a kNN model,
        whose predictions move in jumps, but their total is always exact.

        Parameters
        ----------
        X : data frame or array-like of shape (n_queries, n_features)
            The queries, with the columns seen at fit. Those of a data frame are matched by name.
        n : int, default=5
            The number of rows to list for each query. A query with fewer in reach gets fewer lines,
            and there is a warning.
        same : column name or list of them, default=()
            Columns in which a row must equal the query. A missing value equals nothing. The columns
            of an array go by their positions.
        before : column name, default=None
            A column of dates or numbers in which a row must be below the query.
        where : array-like of bool of shape (n_samples,), default=None
            Which of the rows that ``fit`` was given may be listed. Rows of weight 0 never are.

        Returns
        -------
        frame : data frame
            Of the same library as ``X``, or of Polars for an array. It has a line for each query
            and listed row, with these columns.

            - ``query``, ``row``: their index labels, or else their positions.
            - ``output``: which of several outputs; absent if there is one.
            - ``rank``: from 1, the nearest first.
            - ``distance``, ``target``: the row's distance from the query, and its target.
            - The row's own columns. A name that is taken already gains a trailing underscore.
            - ``adjustment_COLUMN``: for a regressor, that column's part of the prediction for the
              query less that for the row, in the target's units. It is 0 where the two agree.
            - ``adjusted``: for a regressor, the target plus all adjustments.

        Examples
        --------
        >>> import polars as pl
        >>> from nearkin import KNeighborsRegressorCV
        >>> sales = pl.DataFrame({"area": [60, 80, 100, 120], "year": [2021, 2022, 2024, 2023]})
        >>> model = KNeighborsRegressorCV(2, weights="uniform").fit(sales, [110, 170, 200, 250])
        >>> query = pl.DataFrame({"area": [115], "year": [2024]})
        >>> found = model.comparables(query, n=2, before="year")
        >>> found.select("row", "area", "target", "adjusted").rows()
        [(3, 120, 250.0, 250.0), (1, 80, 170.0, 255.0)]
        """
        check_is_fitted(self)
        if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
            raise ValueError(f"n must be a whole number of 1 or more, not {n!r}.")
        if X is None:
            raise ValueError(f"{type(self).__name__}.comparables needs the queries in X.")
        reference, mask = self._comparable_set()
        assert reference.searcher is not None
        features = self._features(reference)
        conditions = Conditions(features, self._carried, same, before)
        if where is not None:
            mask = mask & self._given_rows(reference, where)
        queries = self._explained_queries(self._without_carried(X))
        n_queries, k = len(queries.points), min(int(n), reference.searcher.n_rows)
        row_filter = conditions.row_filter(X, queries.shown, mask, n_queries)
        distances, rows = reference.searcher.nearest(
            queries.points, k, None, self.n_jobs, row_filter
        )
        is_found = distances < np.inf  # neither the end of a short list, nor beyond measure
        _warn_of_short_lists(is_found.sum(axis=1), int(n))
        query_ids, places = np.nonzero(is_found)
        pairs = _Pairs(query_ids, places + 1, rows[is_found], distances[is_found])

        adjustments = None
        if features is not None and not is_classifier(self):
            assert isinstance(queries.shown, Table)
            with already_checked():
                adjustments = self._adjustments(features.table, queries.shown, reference, pairs)
        return self._comparables_frame(RowLabels.of(X), reference, pairs, adjustments)

    @atomic_update
    def _carry(self, frame: Any) -> None:
        """Keep columns that are no features, such as an address, until the next `fit`.

        `comparables` shows them, `same` and `before` can name them, and the model file holds them.
        The frame has a row for each that `fit` was given, in the same order.
        """
        check_is_fitted(self)
        reference, (table, types) = self._reference_set(), TypedTable.read(frame)
        if len(table) != (n_rows := self._count_given_rows(reference, len(table))):
            raise ValueError(f"The carried columns have {len(table)} rows, but fit had {n_rows}.")
        features = self._features(self._comparable_set()[0])
        if shared := set(table.text_names or ()).intersection(features.names if features else ()):
            raise ValueError(f"The column {min(shared)!r} is a feature, and so is kept already.")
        kept = table if reference.positions is None else table.take(reference.positions)
        self._carried = TypedTable(kept, types)

    def _comparable_set(self) -> tuple[ReferenceSet, Array]:
        """Return the training rows, encoded as queries are, and a mask of those that may be listed.

        `shown` is the raw table, unless the model has none.
        """
        raise NotImplementedError

    def _encode(self, table: Table) -> Array:
        """Return the coordinates of raw rows. Each must depend on only one cell of its row."""
        raise NotImplementedError

    def _encoded_sources(self) -> Positions:
        """Return the table's column behind each of those coordinates."""
        raise NotImplementedError

    def _predict_encoded(self, rows: Array) -> Floats:
        """Return the predictions at coordinates, of shape (rows, outputs)."""
        raise NotImplementedError

    def _begin_comparables(self, X: Any, n_rows: int) -> None:
        """Note what `fit` was given, and drop the columns that an earlier fit carried."""
        self._column_types, self._n_given_rows, self._carried = column_types(X), n_rows, None

    def _get_comparables_state(self) -> State:
        """Return the state that this class holds, for a subclass's `_get_state`."""
        return {
            **self._get_row_labels_state(),
            "column_types": self._column_types and list(self._column_types),
            "n_given_rows": self._n_given_rows,
            "carried": self._carried and self._carried.store(),
        }

    def _set_comparables_state(self, state: Fields) -> None:
        """Restore the state that this class holds, as the last step of `_set_state`."""
        self._set_row_labels_state(state)
        reference = self._reference_set()
        self._column_types = restore_column_types(state, self.n_features_in_)
        self._n_given_rows = n_given = state.get("n_given_rows", int | None)
        if n_given is not None and reference.positions is not None:
            require(n_given > reference.positions[-1], "'n_given_rows' is too small")
        self._carried = None
        if state.has("carried"):
            self._carried = TypedTable.restore(state.part("carried"), len(reference.targets))

    def _features(self, reference: ReferenceSet) -> TypedTable | None:
        shown = reference.shown
        return TypedTable(shown, self._column_types) if isinstance(shown, Table) else None

    def _count_given_rows(self, reference: ReferenceSet, claimed: int) -> int:
        """Return the number of rows that `fit` was given.

        An older model file does not say how many of the last were left out. Any number that is
        possible is then accepted as `claimed`.
        """
        if reference.positions is None:
            return len(reference.targets)
        if self._row_labels.labels is not None:
            return len(self._row_labels.labels)
        return self._n_given_rows or max(claimed, int(reference.positions[-1]) + 1)

    def _given_rows(self, reference: ReferenceSet, where: Any) -> Array:
        """Check a mask of the rows that `fit` was given, and return it for those that it used."""
        mask = check_where(where, self._count_given_rows(reference, np.size(where)))
        return mask if reference.positions is None else mask[reference.positions]

    def _without_carried(self, X: Any) -> Any:
        """Drop the carried columns, since a model of an array matches columns by position."""
        frame = nw.from_native(X, pass_through=True)
        if self._carried is None or not isinstance(frame, nw.DataFrame):
            return X
        carried = [name for name in frame.columns if name_text(name) in self._carried.names]
        return frame.drop(carried).to_native() if 0 < len(carried) < frame.shape[1] else X

    def _adjustments(
        self, table: Table, queries: Table, reference: ReferenceSet, pairs: _Pairs
    ) -> Floats:
        """Return the Shapley values from each row to its query, as (pairs, outputs, columns)."""

        def encode_and_predict(table: Table, rows: Positions) -> tuple[Array, Floats]:
            distinct, inverse = np.unique(rows, return_inverse=True)
            encoded = self._encode(table.take(distinct))
            return encoded[inverse], self._predict_encoded(encoded)[inverse]

        sources, order = self._encoded_sources(), column_order(table)
        values = np.empty((len(pairs.rows), reference.targets[0:1].size, len(order)))
        for span in chunk_slices(len(values), _VALUES_PER_BATCH // len(sources)):
            starts, at_starts = encode_and_predict(table, pairs.rows[span])
            ends, at_ends = encode_and_predict(queries, pairs.queries[span])
            values[span] = shapley_values(
                self._predict_encoded, starts, ends, at_starts, at_ends, sources, order
            )
        return values

    def _comparables_frame(
        self, labels: RowLabels, reference: ReferenceSet, pairs: _Pairs, adjustments: Floats | None
    ) -> Any:
        """Return a line for each pair and output, sorted by query, output and rank."""
        targets = reference.targets.reshape(len(reference.targets), -1)
        ids, outputs = np.indices((len(pairs.rows), targets.shape[1])).reshape(2, -1)
        order = np.lexsort((outputs, pairs.queries[ids]))
        ids, outputs = ids[order], outputs[order]
        rows = pairs.rows[ids]
        positions = rows if reference.positions is None else reference.positions[rows]
        first = {
            "query": labels.labels_of(pairs.queries[ids]),
            **({"output": outputs} if targets.shape[1] > 1 else {}),
            "rank": pairs.ranks[ids],
            "row": self._row_labels.labels_of(positions),
            "distance": pairs.distances[ids],
            "target": targets[rows, outputs],
        }
        features, last = self._features(reference), {}
        if features is not None and adjustments is not None:
            grid = np.ascontiguousarray(adjustments[ids, outputs].T)
            last = {
                f"adjustment_{name}": each for name, each in zip(features.names, grid, strict=True)
            }
            last["adjusted"] = first["target"] + sum(grid)

        owners = [each for each in (self._carried, features) if each is not None]
        own = {
            name: owner.series(column, rows, labels.backend)
            for owner in owners
            for column, name in enumerate(owner.names)
        }
        shown = shown_names(list(own), [*first, *last])
        return labels.frame({**first, **dict(zip(shown, own.values(), strict=True)), **last})


def shown_names(names: list[str], reserved: list[str]) -> list[str]:
    """Return the names of the user's columns, with underscores after any that is reserved."""
    taken, shown = {*names, *reserved}, []
    for name in names:
        if name in reserved:
            while name in taken:
                name += "_"
            taken.add(name)
        shown.append(name)
    return shown


def _warn_of_short_lists(counts: Positions, n: int) -> None:
    if len(short := np.flatnonzero(counts < n)):
        queries = f"in reach for {len(short):,} of {len(counts):,} queries, first for {{row}}"
        message = f"No comparable is {queries}. Loosen any conditions on the rows."
        if n > 1:
            message = (
                f"Fewer than {n:,} comparables are {queries}, which has "
                f"{counts[short[0]] or 'none'}. Ask for fewer, or loosen any conditions on the "
                "rows."
            )
        warn(RowWarning(message, int(short[0])))
