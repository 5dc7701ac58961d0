"""The base class of the neighbour estimators."""

from numbers import Integral, Real
from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.utils._param_validation import Hidden, Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin._estimator import Estimator, ModelInfo
from nearkin._exceptions import warn
from nearkin._state.fields import Fields, State
from nearkin._typing import Floats
from nearkin.metrics import make_metric
from nearkin.metrics.points import Points
from nearkin.models.common.extreme_values import warn_of_extreme_values
from nearkin.models.common.stored_rows import fit_on_stored_rows, store_rows
from nearkin.models.common.validation_x import (
    METRIC_CONSTRAINTS,
    read_queries,
    tag_inputs,
    with_metric_facts,
)
from nearkin.models.neighbors.algorithm_names import (
    check_sparse_queries,
    hnsw_spec,
    resolve_algorithm,
)
from nearkin.models.neighbors.from_estimator import read_training_rows
from nearkin.search import Searcher
from nearkin.search.indexes.hnsw import HnswSpec
from nearkin.search.mapped import is_on_disk
from nearkin.search.planner import Algorithm

_EXACT_ALGORITHMS = StrOptions({"auto", "kd_tree", "ball_tree", "scan", "brute"})

# Only the estimators that search for k neighbours can do so approximately.
HNSW_CONSTRAINTS: dict[str, Any] = {
    "algorithm": [_EXACT_ALGORITHMS, StrOptions({"hnsw"}), Hidden(HnswSpec)],
    "recall": [Interval(Real, 0, 1, closed="neither")],
}
RADIUS_CONSTRAINT = Interval(Real, 0, None, closed="both")


class NeighborsBase(MultiOutputMixin, Estimator):
    """An estimator that holds a `Searcher`, built from scikit-learn's usual parameters.

    A subclass's `fit` calls `_check_rows` and then `_build_index`. Each query method begins with
    `_check_queries`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "algorithm": [_EXACT_ALGORITHMS],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        **METRIC_CONSTRAINTS,
        "n_jobs": [Integral, None],
        "copy": ["boolean"],
    }

    algorithm: str
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    copy: bool

    @property
    def _fit_method(self) -> str:
        """The value of `algorithm_`, under the name that scikit-learn's own code reads."""
        return self.algorithm_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_searcher")

    def __sklearn_tags__(self) -> Any:
        return tag_inputs(super().__sklearn_tags__(), self.metric)

    def _describe(self) -> ModelInfo:
        return with_metric_facts(super()._describe(), self._metric)

    def _check_rows(self, X: ArrayLike) -> Points:
        """Validate the parameters and `X`, and return the training rows.

        The old index is dropped, so a fit that fails leaves no mixture of two models.
        """
        self._validate_params()
        self.__dict__.pop("_searcher", None)
        if self.p is not None and "p" in (self.metric_params or {}):
            warn(
                "Parameter p is found in metric_params, which overrides the argument p.",
                SyntaxWarning,
            )
        self._unfitted_metric = make_metric(self.metric, self.p, self.metric_params)
        rows, self._metric = read_training_rows(self, X, self._unfitted_metric)
        return rows

    def _resolve_algorithm(self) -> Algorithm:
        """Return the index to ask the search planner for."""
        if isinstance(self.algorithm, HnswSpec):  # a graph from a model file
            return self.algorithm
        if self.algorithm == "hnsw":
            return hnsw_spec(self.n_neighbors, self.recall)
        return resolve_algorithm(self.algorithm, self.metric, self._metric)

    def _build_index(self, rows: Points, sample_weight: Floats | None = None) -> None:
        """Index the validated rows, which makes the estimator fitted."""
        algorithm = self._resolve_algorithm()
        searcher = Searcher(rows, self._metric, algorithm, self.n_jobs, self.copy, sample_weight)
        if self._metric.learns_scales and not is_on_disk(rows):
            warn_of_extreme_values(self, rows, self._metric, sample_weight)
        self._set_searcher(searcher)

    def _extend_index(self, rows: Points, sample_weight: Floats | None = None) -> None:
        """Add validated rows to the index. `sample_weight` covers the old rows and the new."""
        metric, algorithm = self._unfitted_metric, self._resolve_algorithm()
        self._set_searcher(
            self._searcher.with_rows(rows, metric, algorithm, self.n_jobs, sample_weight)
        )

    def _set_searcher(self, searcher: Searcher) -> None:
        self._metric, self.algorithm_ = searcher.metric, searcher.algorithm
        self.effective_metric_ = searcher.metric.name
        self.effective_metric_params_ = searcher.metric.params
        self.n_samples_fit_ = searcher.n_rows
        if "recall" in self._parameter_constraints:
            self.recall_ = searcher.recall
        self._searcher = searcher

    def _check_queries(self, X: ArrayLike | None) -> Points | None:
        """Validate `X` and return the queries. None, which means the training rows, stays None."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if X is None:
            return None
        queries = read_queries(self, X, self._metric)
        check_sparse_queries(self.algorithm, self._searcher.is_sparse, queries)
        return queries

    def _n_queries(self, queries: Points | None) -> int:
        return self._searcher.n_rows if queries is None else len(queries)

    def _get_state(self) -> State:
        return store_rows(self, self._searcher.all_rows())

    def _set_state(self, state: Fields) -> None:
        fit_on_stored_rows(self, state, defers_checks=True)
