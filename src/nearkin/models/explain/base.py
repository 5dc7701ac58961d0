"""The `explain` method, for any model whose score is a base plus a term for each training row."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import check_is_fitted

from nearkin._estimator import Estimator, ModelInfo
from nearkin._exceptions import warn
from nearkin._jit.blas import with_limited_blas
from nearkin._jit.threads import chunk_slices
from nearkin._snapshot import on_snapshot
from nearkin._state.errors import UnsavableModelError
from nearkin._state.fields import LABEL_KINDS, Fields, State, require
from nearkin._state.json_values import encode
from nearkin._typing import Array, Floats, Positions
from nearkin.models.common.row_labels import RowLabels
from nearkin.models.explain.differences import differences
from nearkin.models.explain.novelty import unusualness
from nearkin.models.explain.types import Attributions, Queries, ReferenceSet
from nearkin.search import Ragged
from nearkin.search.ragged import offsets_of
from nearkin.search.ties import tie_floor

_PAIRS_PER_BATCH = 1 << 22
_COLUMNS = (
    *("query", "output", "rank", "row", "distance", "target", "contribution", "base", "score"),
    *("covered", "unusualness", "differs_in"),
)


class ExplainingEstimator(Estimator):
    """An estimator with `explain`.

    A subclass sets `_score_scale`, and in `fit` sets ``self._row_labels = RowLabels.of(X)``. It
    implements `_reference_set`, `_explained_queries`, and `_influence` or `_attributions`.
    """

    _score_scale: Any  # a string, or a property that gives one
    _row_labels = RowLabels()
    n_jobs: int | None

    @on_snapshot
    @with_limited_blas
    def explain(self, X: Any, n: int | None = 5) -> Any:
        """List the training rows that most influence each prediction.

        A query's ``score`` is its ``base`` plus the contributions of all training rows. The score
        is the prediction or, for a classifier, the value of the predicted class on the scale that
        ``score_scale_`` names.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_queries, n_features)
            The queries, with the columns of the training rows. The kNN and radius models also take
            None, which explains each training row as predicted from the others.
        n : int or None, default=5
            The largest number of rows to list for a query. None lists all that contribute.

        Returns
        -------
        frame : data frame
            Of the same library as ``X``, or of Polars for an array. It has a line for each query
            and listed row, with these columns.

            - ``query``, ``row``: their index labels, or else their positions.
            - ``output``: which of several outputs; absent if there is one.
            - ``rank``: from 1, by the size of the contribution.
            - ``distance``, ``target``: the row's distance from the query, and its target.
            - ``contribution``, ``base``, ``score``: as described above.
            - ``covered``: the listed rows' share of all absolute contributions.
            - ``unusualness``: the share of training rows that lie nearer to their own neighbours
              than the query does to its neighbours.
            - ``differs_in``: up to three columns, as "name: the query's value vs the row's".

        Examples
        --------
        >>> from nearkin import KNeighborsRegressor
        >>> model = KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 60])
        >>> model.explain([[0]]).select("row", "contribution", "base", "score").rows()
        [(0, -10.0, 30.0, 15.0), (1, -5.0, 30.0, 15.0)]
        """
        check_is_fitted(self)
        if n is not None and (isinstance(n, bool) or not isinstance(n, Integral) or n < 1):
            raise ValueError(f"n must be a whole number of 1 or more, or None for all, not {n!r}.")
        reference = self._reference_set()
        queries = None if X is None else self._explained_queries(X)
        attributions = [each.strongest(n) for each in self._attributions(X, reference, queries, n)]
        result = _result_columns(attributions)
        query_positions, outputs, rows = result["query"], result["output"], result["row"]

        targets = reference.targets.reshape(len(reference.targets), -1)
        query_labels = self._row_labels if X is None else RowLabels.of(X)
        result["query"] = query_labels.labels_of(query_positions)
        result["target"] = targets[rows, outputs]
        positions = rows if reference.positions is None else reference.positions[rows]
        result["row"] = self._row_labels.labels_of(positions)
        result["unusualness"] = _unusualness(reference, queries, self.n_jobs)[query_positions]
        names = getattr(self, "feature_names_in_", None)
        result["differs_in"] = differences(reference, queries, names, query_positions, rows)
        shown = [name for name in _COLUMNS if name != "output" or targets.shape[1] > 1]
        return query_labels.frame({name: result[name] for name in shown})

    @property
    @on_snapshot
    def score_scale_(self) -> str:
        """The scale of the scores and contributions that `explain` gives."""
        check_is_fitted(self)
        return self._score_scale

    def _describe(self) -> ModelInfo:
        info, targets = super()._describe(), self._reference_set().targets
        return info._replace(n_rows=len(targets), n_outputs=targets[:1].size, holds_rows=True)

    def _get_row_labels_state(self) -> State:
        """Return the training rows' labels, for a subclass's `_get_state`."""
        labels, library = self._row_labels
        if library is None:
            return {}
        try:
            encode(labels, {}, "the row labels")
        except UnsavableModelError:  # such as periods or intervals; no prediction depends on them
            labels = np.array(list(map(str, np.asarray(labels))), dtype=object)
        return {"row_labels": labels, "frame_library": library}

    def _set_row_labels_state(self, state: Fields) -> None:
        """Restore the training rows' labels, as the last step of a subclass's `_set_state`."""
        labels = None
        if state.has("row_labels"):
            labels = state.array("row_labels", LABEL_KINDS, None, finite=False)
            reference = self._reference_set()
            if reference.positions is None:
                n_rows = len(reference.targets)
                require(len(labels) == n_rows, "the rows and their labels differ in number")
            else:
                require(len(labels) > reference.positions.max(), "a row has no label")
        self._row_labels = RowLabels(labels, state.get("frame_library", str | None))

    def _reference_set(self) -> ReferenceSet:
        """Return the training rows that can contribute to a score."""
        raise NotImplementedError

    def _explained_queries(self, X: Any) -> Queries:
        """Validate `X`, and return it both as the searcher reads it and as the user gave it."""
        raise NotImplementedError

    def _all_classes(self) -> list[Array]:
        """Return a classifier's sorted classes, as a list with an array for each output."""
        classes = self.classes_
        return classes if isinstance(classes, list) else [classes]

    def _influence(self, X: Any, columns: Positions) -> tuple[Floats, Floats]:
        """Return contributions (m, training rows) and bases (m,) of each query's score.

        Query i's score is the one in column ``columns[i]`` (see `_score_columns`).
        """
        raise NotImplementedError

    def _attributions(
        self, X: Any, reference: ReferenceSet, queries: Queries | None, n: int | None
    ) -> Iterator[Attributions]:
        """Yield the attributions in batches, from `_influence`.

        A model in which few rows contribute to a score overrides this, to avoid dense arrays.
        """
        if queries is None:
            raise ValueError(
                f"{type(self).__name__}.explain needs the queries in X. Only the kNN and radius "
                "models can explain each training row from the others."
            )
        all_columns, (X,) = _score_columns(self, X), indexable(X)
        kept = reference.positions
        n_rows = len(reference.targets) if kept is None else int(kept.max()) + 1
        for span in chunk_slices(len(all_columns), _PAIRS_PER_BATCH // n_rows):
            query_positions = np.arange(span.start, span.stop)
            if reference.searcher is None:
                distances = np.full((len(query_positions), len(reference.targets)), np.nan)
            else:
                distances = reference.searcher.distances(queries.points[span], self.n_jobs)
            for output, columns in enumerate(all_columns[span].T):
                parts, base = self._influence(_safe_indexing(X, query_positions), columns)
                parts = parts if kept is None else parts[:, kept]
                yield _dense_attributions(query_positions, output, distances, parts, base, n)


def _score_columns(model: Any, X: Any) -> Positions:
    """Return which score to explain for each query and output.

    For a regressor that is the output's position. For a classifier it is the position of the
    predicted class among the classes of all outputs, end to end.
    """
    predictions = np.asarray(model.predict(X))
    predictions = predictions.reshape(len(predictions), -1)
    if not is_classifier(model):
        return np.broadcast_to(np.arange(predictions.shape[1]), predictions.shape)
    all_classes = model._all_classes()
    starts = offsets_of(np.array(list(map(len, all_classes))))[:-1]
    return starts + np.column_stack(list(map(np.searchsorted, all_classes, predictions.T)))


def _dense_attributions(
    queries: Positions, output: int, distances: Floats, parts: Floats, base: Floats, n: int | None
) -> Attributions:
    """Return the attributions of the n largest contributions in `parts` (m, training rows)."""
    sizes = np.abs(parts)
    is_listed = sizes > 0
    if n is not None and n < sizes.shape[1]:
        is_listed &= sizes >= np.partition(sizes, -n)[:, [-n]]
    unlisted = np.flatnonzero(~is_listed.any(axis=1))
    is_listed[unlisted, distances[unlisted].argmin(axis=1)] = True
    query_ids, rows = np.nonzero(is_listed)
    rows = rows[np.lexsort((distances[query_ids, rows], query_ids))]
    listed = Ragged(offsets_of(is_listed.sum(axis=1)), distances[query_ids, rows], rows)
    total_abs, score = sizes.sum(axis=1), base + parts.sum(axis=1)
    return Attributions(queries, output, listed, parts[query_ids, rows], total_abs, base, score)


def _result_columns(attributions: list[Attributions]) -> dict[str, Array]:
    """Return the attributions as columns, sorted by query, output and rank.

    Queries and rows are still given by position.
    """
    parts = []
    for queries, output, listed, contributions, total_abs, base, score in attributions:
        query_ids = listed.query_ids()
        shown = np.bincount(query_ids, np.abs(contributions))
        is_partial = shown < tie_floor(total_abs)
        covered = np.divide(shown, total_abs, out=np.ones(len(shown)), where=is_partial)
        parts.append(
            {
                "query": queries[query_ids],
                "output": np.full(len(query_ids), output),
                "rank": 1 + np.arange(len(query_ids)) - listed.offsets[query_ids],
                "row": listed.rows,
                "distance": listed.distances,
                "contribution": contributions + 0.0,  # never -0
                "base": base[query_ids],
                "score": score[query_ids],
                "covered": covered[query_ids],
            }
        )
    result = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    order = np.lexsort((result["output"], result["query"]))
    return {name: values[order] for name, values in result.items()}


def _unusualness(reference: ReferenceSet, queries: Queries | None, n_jobs: int | None) -> Floats:
    if searcher := reference.typical or reference.searcher:
        return unusualness(searcher, queries.points if queries else None, n_jobs)
    assert queries is not None
    warn(
        "A precomputed kernel gives no distances, so distance and unusualness are NaN. Fit on the "
        "rows themselves to get them."
    )
    return np.full(len(queries.points), np.nan)
