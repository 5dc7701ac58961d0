"""`explain`, for any model whose score is a base plus one contribution from each training row."""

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

_PAIRS_PER_BATCH = 1 << 22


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
        """List the training rows that most influence each answer.

        A query's `score` is its `base` plus the contributions of all rows. It is the prediction, or
        for a classifier the predicted class's value, on the scale that `score_scale_` names.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_queries, n_features)
            As for `predict`. The kNN and radius models also take None, for each training row as
            predicted from the others.
        n : int or None, default=5
            The most rows to list for a query. None lists all that have a say.

        Returns
        -------
        frame : data frame of the same library as X, or of Polars for an array
            A line for each query and listed row, with these columns.

            - query, row: their index labels, or else their positions
            - output: which of several outputs; absent if there is one
            - rank: from 1, by the size of the contribution
            - distance, target: the row's
            - contribution, base, score
            - covered: the listed rows' share of all absolute contributions
            - unusualness: the share of training rows that lie nearer to their own neighbours
              than the query does
            - differs_in: up to three columns, as "name: the query's value vs the row's"
        """
        check_is_fitted(self)
        if n is not None and (isinstance(n, bool) or not isinstance(n, Integral) or n < 1):
            raise ValueError(f"n must be a whole number of 1 or more, or None for all, not {n!r}.")
        cases, queries = self._reference_set(), None if X is None else self._explained_queries(X)
        accounts = [each.strongest(n) for each in self._attributions(X, cases, queries, n)]
        lines = _lines(accounts)
        asked, outputs, rows = lines["query"], lines["output"], lines["row"]

        targets = cases.targets.reshape(len(cases.targets), -1)
        origin = self._row_labels if X is None else RowLabels.of(X)
        lines["query"], lines["target"] = origin.labels_of(asked), targets[rows, outputs]
        positions = rows if cases.positions is None else cases.positions[rows]
        lines["row"] = self._row_labels.labels_of(positions)
        lines["unusualness"] = _unusualness(cases, queries, self.n_jobs)[asked]
        names = getattr(self, "feature_names_in_", None)
        lines["differs_in"] = differences(cases, queries, names, asked, rows)
        shown = [name for name in _COLUMNS if name != "output" or targets.shape[1] > 1]
        return origin.frame({name: lines[name] for name in shown})

    @property
    @on_snapshot
    def score_scale_(self) -> str:
        """The scale of the scores and contributions that `explain` gives."""
        check_is_fitted(self)
        return self._score_scale

    def _describe(self) -> ModelInfo:
        targets = self._reference_set().targets
        n_outputs = targets.size // len(targets)
        return (
            super()._describe()._replace(n_rows=len(targets), n_outputs=n_outputs, holds_rows=True)
        )

    def _get_row_labels_state(self) -> State:
        """The training rows' labels, for a subclass's `_get_state`."""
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
        raise NotImplementedError

    def _explained_queries(self, X: Any) -> Queries:
        raise NotImplementedError

    def _all_classes(self) -> list[Array]:
        """A classifier's sorted classes, for each output."""
        classes = self.classes_
        return classes if isinstance(classes, list) else [classes]

    def _influence(self, X: Any, columns: Positions) -> tuple[Floats, Floats]:
        """Contributions (m, training rows) and bases (m,), to query i's score ``columns[i]``."""
        raise NotImplementedError

    def _attributions(
        self, X: Any, cases: ReferenceSet, queries: Queries | None, n: int | None
    ) -> Iterator[Attributions]:
        """From `_influence`, a batch at a time. A model with few voters has a better way."""
        if queries is None:
            raise ValueError(
                f"{type(self).__name__}.explain needs the queries in X. Only the kNN and radius "
                "models can explain each training row from the others."
            )
        all_columns, (X,) = _score_columns(self, X), indexable(X)
        n_rows = len(cases.targets) if cases.positions is None else int(cases.positions.max()) + 1
        for span in chunk_slices(len(all_columns), _PAIRS_PER_BATCH // n_rows):
            asked = np.arange(span.start, span.stop)
            if cases.searcher is None:
                distances = np.full((len(asked), len(cases.targets)), np.nan)
            else:
                distances = cases.searcher.distances(queries.points[span], self.n_jobs)
            for output, columns in enumerate(all_columns[span].T):
                parts, base = self._influence(_safe_indexing(X, asked), columns)
                parts = parts if cases.positions is None else parts[:, cases.positions]
                yield _dense_account(asked, output, distances, parts, base, n)


_COLUMNS = (
    *("query", "output", "rank", "row", "distance", "target", "contribution", "base", "score"),
    *("covered", "unusualness", "differs_in"),
)


def _score_columns(model: Any, X: Any) -> Positions:
    """(queries, outputs): the output itself, or its predicted class among all outputs' classes."""
    predictions = np.asarray(model.predict(X))
    predictions = predictions.reshape(len(predictions), -1)
    if not is_classifier(model):
        return np.broadcast_to(np.arange(predictions.shape[1]), predictions.shape)
    all_classes = model._all_classes()
    starts = offsets_of(np.array(list(map(len, all_classes))))[:-1]
    return starts + np.column_stack(list(map(np.searchsorted, all_classes, predictions.T)))


def _dense_account(
    asked: Positions, output: int, distances: Floats, parts: Floats, base: Floats, n: int | None
) -> Attributions:
    sizes = np.abs(parts)
    is_listed = sizes > 0
    if n is not None and n < sizes.shape[1]:
        is_listed &= sizes >= np.partition(sizes, -n)[:, [-n]]
    silent = np.flatnonzero(~is_listed.any(axis=1))
    is_listed[silent, distances[silent].argmin(axis=1)] = True
    owners, rows = np.nonzero(is_listed)
    rows = rows[np.lexsort((distances[owners, rows], owners))]
    listed = Ragged(offsets_of(is_listed.sum(axis=1)), distances[owners, rows], rows)
    mass, score = sizes.sum(axis=1), base + parts.sum(axis=1)
    return Attributions(asked, output, listed, parts[owners, rows], mass, base, score)


def _lines(accounts: list[Attributions]) -> dict[str, Array]:
    """The accounts end to end, by query, output and rank. Queries and rows are still positions."""
    parts = []
    for asked, output, listed, contributions, mass, base, score in accounts:
        owners = listed.query_ids()
        shown = np.bincount(owners, np.abs(contributions))
        covered = np.divide(shown, mass, out=np.ones(len(mass)), where=shown < mass * (1 - 1e-12))
        parts.append(
            {
                "query": asked[owners],
                "output": np.full(len(owners), output),
                "rank": 1 + np.arange(len(owners)) - listed.offsets[owners],
                "row": listed.rows,
                "distance": listed.distances,
                "contribution": contributions + 0.0,  # never -0
                "base": base[owners],
                "score": score[owners],
                "covered": covered[owners],
            }
        )
    lines = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    order = np.lexsort((lines["output"], lines["query"]))
    return {name: values[order] for name, values in lines.items()}


def _unusualness(cases: ReferenceSet, queries: Queries | None, n_jobs: int | None) -> Floats:
    if searcher := cases.typical or cases.searcher:
        return unusualness(searcher, queries.points if queries else None, n_jobs)
    assert queries is not None
    warn(
        "A precomputed kernel gives no distances, so distance and unusualness are NaN. Fit on the "
        "rows themselves to get them."
    )
    return np.full(len(queries.points), np.nan)
