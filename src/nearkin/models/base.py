"""What every estimator on a neighbour search shares: its parameters, its index and its queries."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin._base import Array
from nearkin.metrics import make_metric
from nearkin.search import Searcher


class NeighborsBase(MultiOutputMixin, BaseEstimator):
    """Builds a `Searcher` from the parameters that scikit-learn's neighbour estimators have."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "algorithm": [StrOptions({"auto", "kd_tree", "ball_tree", "scan", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "metric": [str, callable],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
        "copy": ["boolean"],
    }

    algorithm: str
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    copy: bool

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_searcher")

    def _check_rows(self, X: ArrayLike) -> Array:
        """Begin a fit. One that fails leaves no model, and so never half of an earlier one."""
        self._validate_params()
        self.__dict__.pop("_searcher", None)
        return validate_data(self, X, ensure_all_finite=False)

    def _index(self, rows: Array) -> None:
        """End a fit."""
        if self.p is not None and "p" in (self.metric_params or {}):
            warnings.warn(
                "Parameter p is found in metric_params, which overrides the argument p.",
                SyntaxWarning,
                stacklevel=3,
            )
        metric = make_metric(self.metric, p=self.p, params=self.metric_params)
        algorithm = "kd_tree" if self.algorithm == "ball_tree" else self.algorithm
        searcher = Searcher(rows, metric, algorithm=algorithm, n_jobs=self.n_jobs, copy=self.copy)
        self.algorithm_ = searcher.algorithm
        self.effective_metric_ = searcher.metric.name
        self.effective_metric_params_ = dict(searcher.metric.params)
        self.n_samples_fit_ = searcher.n_rows
        self._searcher = searcher

    def _check_queries(self, X: ArrayLike | None) -> Array | None:
        """`X` as an array. None, which stands for the training rows, stays None."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if X is None:
            return None
        # scikit-learn's checks take longer than a search for one query.
        if (
            type(X) is np.ndarray
            and X.dtype.kind in "fiu"
            and X.shape[1:] == (self.n_features_in_,)
            and len(X) > 0
            and not hasattr(self, "feature_names_in_")
        ):
            return X
        return validate_data(self, X, ensure_all_finite=False, reset=False)
