"""What every estimator on a neighbour search shares: its parameters, its index and its queries."""

from numbers import Integral
from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin._estimator import Estimator, ModelInfo
from nearkin._exceptions import warn
from nearkin._typing import Floats
from nearkin.metrics import make_metric
from nearkin.metrics.points import Points
from nearkin.models.common.extreme_values import warn_of_far_values
from nearkin.models.common.validation_x import (
    METRIC_CONSTRAINTS,
    read_queries,
    tag_inputs,
    with_metric_facts,
)
from nearkin.models.neighbors.algorithm_names import check_query_form, resolve_algorithm
from nearkin.models.neighbors.from_estimator import reader_of
from nearkin.search import Searcher
from nearkin.search.mapped import is_on_disk
from nearkin.search.planner import Algorithm


class NeighborsBase(MultiOutputMixin, Estimator):
    """Builds a `Searcher` from the parameters that scikit-learn's neighbour estimators have."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "algorithm": [StrOptions({"auto", "kd_tree", "ball_tree", "scan", "brute"})],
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
        """Where code written for scikit-learn looks for `algorithm_`."""
        return self.algorithm_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_searcher")

    def __sklearn_tags__(self) -> Any:
        return tag_inputs(super().__sklearn_tags__(), self.metric)

    def _describe(self) -> ModelInfo:
        return with_metric_facts(super()._describe(), self._metric)

    def _check_rows(self, X: ArrayLike) -> Points:
        """Begin a fit. One that fails leaves no model, and so never half of an earlier one."""
        self._validate_params()
        self.__dict__.pop("_searcher", None)
        if self.p is not None and "p" in (self.metric_params or {}):
            warn(
                "Parameter p is found in metric_params, which overrides the argument p.",
                SyntaxWarning,
            )
        self._asked_metric = make_metric(self.metric, self.p, self.metric_params)
        rows, self._metric = reader_of(X)(self, X, self._asked_metric)
        return rows

    def _resolve_algorithm(self) -> Algorithm:
        return resolve_algorithm(self.algorithm, self.metric, self._metric)

    def _index(self, rows: Points, sample_weight: Floats | None = None) -> None:
        """End a fit."""
        how = self._resolve_algorithm(), self.n_jobs, self.copy
        searcher = Searcher(rows, self._metric, *how, sample_weight)
        if self._metric.learns_scales and not is_on_disk(rows):
            warn_of_far_values(self, rows, self._metric, sample_weight)
        self._adopt(searcher)

    def _adopt(self, searcher: Searcher) -> None:
        self._metric, self.algorithm_ = searcher.metric, searcher.algorithm
        self.effective_metric_ = searcher.metric.name
        self.effective_metric_params_ = searcher.metric.params
        self.n_samples_fit_ = searcher.n_rows
        self._searcher = searcher

    def _check_queries(self, X: ArrayLike | None) -> Points | None:
        """`X` as search reads it. None, which stands for the training rows, stays None."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if X is None:
            return None
        queries = read_queries(self, X, self._metric)
        check_query_form(self.algorithm, self._searcher.is_sparse, queries)
        return queries
