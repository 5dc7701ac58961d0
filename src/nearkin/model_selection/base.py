"""What the tuned kNN estimators share, whether they run on one machine or on a Dask cluster.

A subclass's `fit` calls `_begin_fit`, makes its folds, scores the `KnnPath` from `_make_path` on
each, hands the scores to `_select_best`, and fits `encoder_` and the model from `_new_best_model`.
"""

from __future__ import annotations  # keeps the signatures in help() short

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, is_classifier
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin._estimator import Estimator, ModelInfo
from nearkin._snapshot import on_snapshot
from nearkin._typing import Array
from nearkin.metrics import Metric
from nearkin.model_selection.grid import make_grid
from nearkin.model_selection.knn_path import KnnPath
from nearkin.model_selection.metric_inputs import Data, encoded_params, resolve_scaling
from nearkin.model_selection.scorers import Scorer
from nearkin.model_selection.selection import choose, summarize
from nearkin.model_selection.vectorized_scores import Scores
from nearkin.models.common.validation_y import ClassWeight
from nearkin.models.neighbors.classification import KNeighborsClassifier
from nearkin.preprocessing import TableEncoder

_KNN_CONSTRAINTS = KNeighborsClassifier._parameter_constraints


class BaseKNeighborsCV(MultiOutputMixin, Estimator):
    """The parameters, the grid and the results of a tuned kNN model, and its predictions."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{name: _KNN_CONSTRAINTS[name] for name in ("ties", "p", "metric_params", "n_jobs")},
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
        "selection": [StrOptions({"best", "one_se"})],
        "random_state": ["random_state"],
    }
    _model_class: ClassVar[Any]  # the kNN estimator that is fitted with the best setting

    encoder_: TableEncoder | None
    model_: Any

    def __init__(
        self,
        n_neighbors: Any = None,
        *,
        weights: Any = ("uniform", "distance"),
        metric: Any = ("euclidean", "manhattan"),
        scaling: Any = "auto",
        cv: Any = None,
        scoring: Any = None,
        selection: str = "best",
        ties: str = "share",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.scaling = scaling
        self.cv = cv
        self.scoring = scoring
        self.selection = selection
        self.ties = ties
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.random_state = random_state

    @on_snapshot
    def predict(self, X: Any) -> Any:
        """Predict the target of each query, with the best setting.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_queries, n_features), or None
            The queries, with the columns that `fit` was given. With None, each training row is
            predicted from the other rows.

        Returns
        -------
        y : array of shape (n_queries,) or (n_queries, n_outputs)
            The predictions. An estimator of ``nearkin.distributed`` returns a lazy Dask array if
            ``X`` is a Dask collection or None.
        """
        check_is_fitted(self)
        return self._call_model("predict", X)

    @property
    @on_snapshot
    def n_features_in_(self) -> int:
        """The number of columns that `fit` was given."""
        return (self.encoder_ or self.model_).n_features_in_

    @property
    @on_snapshot
    def feature_names_in_(self) -> Array:
        """The names of the columns that `fit` was given, if they are all strings."""
        return (self.encoder_ or self.model_).feature_names_in_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def _scoring(self) -> Any:
        if self.scoring is not None:
            return self.scoring
        return "accuracy" if is_classifier(self) else "r2"

    def _call_model(self, method: str, X: Any) -> Any:
        """Call a method of `model_` on queries in the form that the user gave them."""
        return getattr(self.model_, method)(X)

    def _begin_fit(self) -> None:
        """Check the parameters and drop the earlier model, so that a failed fit leaves none."""
        self._validate_params()
        self.__dict__.pop("model_", None)

    def _make_path(
        self,
        names: list[Any],
        metrics: list[Metric],
        data: Data,
        *,
        n_rows: int,
        train_sizes: list[int],
        classes: list[Array],
        is_weighted: bool,
    ) -> KnnPath:
        """Check the grid, and return what is to be scored on each fold.

        `names` lists the distances as the user gave them, and `metrics` as they were made from
        that. `train_sizes` has each fold's number of training rows, and is empty for leave-one-out.
        """
        min_train_rows = min(train_sizes, default=n_rows - 1)
        grid = make_grid(self.n_neighbors, self.weights, names, self.scaling, min_train_rows)
        return KnnPath(
            grid,
            grid.settings(lambda scaling, at: resolve_scaling(scaling, metrics[at], data)),
            metrics,
            Scorer(self._scoring, classes, is_weighted),
            share_ties=self.ties == "share",
            p=self.p,
            metric_params=self.metric_params,
            pooled_rows=None if train_sizes else n_rows,
            # With two folds or more, the spread among them gives the standard error.
            wants_errors=not train_sizes or (len(train_sizes) == 1 and self.selection == "one_se"),
        )

    def _select_best(self, path: KnnPath, by_fold: list[Scores]) -> Metric:
        """Record the scores and the best setting, and return that setting's distance."""
        results, errors = summarize(path.settings, by_fold, path.pooled_rows)
        best = choose(results, errors, self.selection)
        self._set_results(results, best, path.pooled_rows or len(by_fold))
        return path.metrics[np.unravel_index(best, path.grid.shape)[0]]

    def _set_results(self, results: dict[str, Any], best: int, n_splits: int) -> None:
        self.cv_results_, self.best_index_, self.n_splits_ = results, best, n_splits
        self.best_params_ = dict(results["params"][best])
        self.best_score_ = float(results["mean_test_score"][best])

    def _new_best_model(self) -> Any:
        """Return an unfitted kNN estimator with the best setting, for the rows of `encoder_`."""
        params = {name: value for name, value in self.best_params_.items() if name != "scaling"}
        if is_classifier(self):
            params["class_weight"] = self.class_weight
        metric_params = encoded_params(params["metric"], self.metric_params, self.encoder_)
        return self._model_class(
            **params, metric_params=metric_params, ties=self.ties, p=self.p, n_jobs=self.n_jobs
        )

    def _describe(self) -> ModelInfo:
        info = self.model_._describe()
        return info._replace(codebook=self.encoder_._encoding) if self.encoder_ else info


class BaseKNeighborsClassifierCV(ClassifierMixin, BaseKNeighborsCV):
    """What a tuned classifier adds: class weights, labels and probabilities."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseKNeighborsCV._parameter_constraints,
        "class_weight": _KNN_CONSTRAINTS["class_weight"],
    }

    def __init__(
        self,
        n_neighbors: Any = None,
        *,
        weights: Any = ("uniform", "distance"),
        metric: Any = ("euclidean", "manhattan"),
        scaling: Any = "auto",
        cv: Any = None,
        scoring: Any = None,
        selection: str = "best",
        ties: str = "share",
        class_weight: ClassWeight = None,
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.scaling = scaling
        self.cv = cv
        self.scoring = scoring
        self.selection = selection
        self.ties = ties
        self.class_weight = class_weight
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.random_state = random_state

    @on_snapshot
    def predict_proba(self, X: Any) -> Any:
        """Estimate the probability of each class, as its share of the neighbours' votes.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_queries, n_features), or None
            The queries, with the columns that `fit` was given. With None, each training row is
            predicted from the other rows.

        Returns
        -------
        probabilities : array of shape (n_queries, n_classes), or a list of them
            The columns follow ``classes_``. With several outputs there is an array for each. An
            estimator of ``nearkin.distributed`` returns lazy Dask arrays if ``X`` is a Dask
            collection or None.
        """
        check_is_fitted(self)
        return self._call_model("predict_proba", X)

    @property
    @on_snapshot
    def classes_(self) -> Any:
        """The sorted labels, or a list of them for several outputs."""
        return self.model_.classes_
