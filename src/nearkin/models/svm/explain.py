"""What `explain` needs from an SVM: its support vectors, and a sample of typical rows."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import make_metric
from nearkin.metrics.points import Points, SparseRows, flat
from nearkin.models.common import stored_rows
from nearkin.models.explain import ExplainingEstimator, Queries, ReferenceSet, RowLabels
from nearkin.models.svm.base import BaseSVM
from nearkin.models.svm.inputs import as_points
from nearkin.models.svm.kernels.functions import BuiltinKernel
from nearkin.models.svm.kernels.loops import AbsDiffTerms
from nearkin.models.svm.model import SVMModel
from nearkin.models.svm.training import TrainingSet
from nearkin.search import Searcher
from nearkin.search.sampling import repeatable_sample

_TYPICAL_ROWS = 500

# Kept from the first use, since unusualness measures each searcher's rows against each other.
_SEARCHERS: WeakKeyDictionary[SVMModel, list[Searcher | None]] = WeakKeyDictionary()


class ExplainingSVM(BaseSVM, ExplainingEstimator):
    """An SVM with `explain`.

    A subclass calls `_keep_for_explain` in `fit`, and implements `_support_targets`.
    """

    def _keep_for_explain(self, X: ArrayLike, training: TrainingSet) -> None:
        """Keep the labels of X, and a sample of the rows against which unusualness is measured.

        Support vectors are the rows that fit worst, so against them an ordinary row would look
        unusual.
        """
        self._row_labels = RowLabels.of(X)
        self._typical_rows = training.vectors(repeatable_sample(len(training.rows), _TYPICAL_ROWS))

    def _support_targets(self) -> Array:
        """Return the target of each support vector."""
        raise NotImplementedError

    def _reference_set(self) -> ReferenceSet:
        vectors, sample = _searchers(self._model, self._typical_rows)
        positions = self._model.support
        return ReferenceSet(vectors, self._support_targets(), positions=positions, typical=sample)

    def _explained_queries(self, X: Any) -> Queries:
        points = self._read_queries(X)
        return Queries(points, points)

    def _influence(self, X: ArrayLike, columns: Positions) -> tuple[Floats, Floats]:
        """Return each training row's contribution to a score, and the intercept."""
        queries = self._read_queries(X)
        parts, base = self._model.influence(queries, np.asarray(columns))
        contributions = np.zeros((len(queries), self.shape_fit_[0]))
        contributions[:, self._model.support] = parts
        return contributions, base

    def _get_state(self) -> State:
        typical = self._typical_rows
        return {
            **super()._get_state(),
            "typical": None if typical is None else stored_rows.store_points(typical),
            **self._get_row_labels_state(),
        }

    def _set_state(self, state: Fields) -> None:
        super()._set_state(state)
        self._typical_rows = None
        if state.has("typical") and self._model.vectors is not None:
            typical = as_points(stored_rows.restore_points(state.part("typical")), "typical rows")
            require(typical.shape[1] == self.n_features_in_, "the typical rows have other columns")
            self._typical_rows = typical
        self._set_row_labels_state(state)


def _is_measurable(rows: Any) -> bool:
    """Return whether these are rows of finite numbers, which a user's kernel does not require."""
    return isinstance(rows, np.ndarray | SparseRows) and bool(np.isfinite(flat(rows)[1]).all())


def _searchers(model: SVMModel, typical: Points | None) -> list[Searcher | None]:
    """Return searchers over the support vectors and the typical rows, where they have distances."""
    if model not in _SEARCHERS:
        kernel = model.kernel
        is_laplace = isinstance(kernel, BuiltinKernel) and isinstance(kernel.terms, AbsDiffTerms)
        metric = make_metric("manhattan" if is_laplace else "euclidean")
        _SEARCHERS[model] = [
            Searcher(rows, metric, "brute", n_jobs=1, copy=False) if _is_measurable(rows) else None
            for rows in (model.vectors, typical)
        ]
    return _SEARCHERS[model]
