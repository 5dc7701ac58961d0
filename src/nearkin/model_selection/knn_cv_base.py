"""What the tuned classifier and regressor share."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin._estimator import ModelInfo
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._typing import Array, Floats
from nearkin.metrics import make_metrics
from nearkin.model_selection.folds import make_folds
from nearkin.model_selection.grid import as_list, make_grid
from nearkin.model_selection.knn_path import KnnPath
from nearkin.model_selection.metric_inputs import (
    encoded_params,
    fit_and_encode,
    new_encoder,
    placed_in_table,
    read_data,
    resolve_scaling,
)
from nearkin.model_selection.scorers import Scorer, ValidationData
from nearkin.model_selection.selection import choose, summarize
from nearkin.models.common.column_order import warn_of_column_order
from nearkin.models.common.validation_y import check_sample_weight, check_targets
from nearkin.models.explain import (
    Attributions,
    ExplainingEstimator,
    Queries,
    ReferenceSet,
    RowLabels,
)
from nearkin.models.neighbors.base import NeighborsBase
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.preprocessing import Scaler, Table, TableEncoder
from nearkin.preprocessing.encoder import warn_of_extreme_cells
from nearkin.preprocessing.extremes import already_checked, warn_of_extremes


class TunedKNeighbors(MultiOutputMixin, ExplainingEstimator, metaclass=ABCMeta):
    """Scores a grid, then fits an encoder and a kNN model with the chosen setting."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{
            name: NeighborsBase._parameter_constraints[name]
            for name in ("p", "metric_params", "n_jobs")
        },
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
        "selection": [StrOptions({"best", "one_se"})],
        "ties": [StrOptions({"first", "share"})],
        "random_state": ["random_state"],
    }
    _default_scoring: ClassVar[str]
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    n_neighbors: Any
    weights: Any
    metric: Any
    scaling: Any
    cv: Any
    scoring: Any
    selection: str
    ties: str
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    random_state: Any

    @abstractmethod
    def _voters(
        self, y: Array, sample_weight: Floats | None
    ) -> tuple[Array, list[Array], list[TrainingTargets]]:
        """`y` in its final shape, each output's classes if it has any, and the voters."""

    @abstractmethod
    def _new_model(self, **params: Any) -> Any:
        """The kNN estimator to refit."""

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score every setting, choose one, and fit it on all rows.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
            Sparse rows, or anything that `TableEncoder` takes: numbers, text, booleans, dates and
            gaps. Under ``metric="precomputed"``, the square matrix of distances.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's vote, and its part in a score. A row of weight 0 has no part in
            scales, categories or the dealing of folds.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group stay in one fold.
        """
        self._validate_params()
        self.__dict__.pop("model_", None)
        names = as_list("metric", self.metric)
        # Unlabeled rows come as a table, and become numbers in each fold.
        params = {
            key: None if key == "unlabeled" else value
            for key, value in (self.metric_params or {}).items()
        }
        metrics = make_metrics(names, self.p, params)
        table = read_data(X, metrics)
        self._row_labels = RowLabels.of(X)
        (X,) = indexable(X)  # splitters and scorers get the user's own table
        targets = check_targets(y, len(table))
        weights = check_sample_weight(sample_weight, len(table))
        targets, classes, voters = self._voters(targets, weights)

        stratify = is_classifier(self) and targets.ndim == 1
        folds = make_folds(self.cv, X, targets, groups, stratify, self.random_state, weights)
        fewest_rows = len(targets) - 1 if folds is None else min(len(fold.train) for fold in folds)
        grid = make_grid(self.n_neighbors, self.weights, names, self.scaling, fewest_rows)
        settings = grid.settings(lambda scaling, at: resolve_scaling(scaling, metrics[at], table))
        scoring = self._default_scoring if self.scoring is None else self.scoring
        path = KnnPath(
            table,
            ValidationData(X, targets, weights),
            voters,
            grid,
            metrics,
            Scorer(scoring, classes, is_weighted=weights is not None),
            share_ties=self.ties == "share",
            p=self.p,
            metric_params=self.metric_params,
            n_jobs=self.n_jobs,
        )
        if folds is None:
            by_fold, pooled_rows = [path.score(None, wants_errors=True)], len(targets)
        else:
            wants_errors = len(folds) == 1 and self.selection == "one_se"
            by_fold, pooled_rows = path.score_folds(folds, wants_errors), None

        self.cv_results_, errors = summarize(settings, by_fold, pooled_rows)
        self.n_splits_ = len(targets) if folds is None else len(folds)
        self.best_index_ = choose(self.cv_results_, errors, self.selection)
        self.best_params_ = dict(self.cv_results_["params"][self.best_index_])
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        metric = metrics[np.unravel_index(self.best_index_, grid.shape)[0]]
        self.encoder_ = new_encoder(table, metric, self.best_params_["scaling"])
        with already_checked():
            self._refit(table if isinstance(table, Table) else X, targets, weights)
        if isinstance(table, Table):
            for tried in metrics:
                if tried is not metric:
                    warn_of_column_order(table, tried, None)
                elif self.encoder_:  # otherwise the model has seen the names itself
                    warn_of_column_order(table, metric, self.metric_params)
            warn_of_extreme_cells(table, weights, self._only_scaler(settings))
        if not classes:
            for output in targets.reshape(len(targets), -1).T:
                warn_of_extremes(output, sample_weight=weights)
        return self

    def _only_scaler(self, settings: list[dict[str, Any]]) -> Scaler | None:
        """The fitted scaler, unless others were tried, which an extreme value may have spoiled."""
        is_alone = len({setting["scaling"] for setting in settings}) == 1
        return self.encoder_._encoding.scaler if self.encoder_ and is_alone else None

    def _refit(self, X: Any, y: Array, sample_weight: Floats | None) -> None:
        params = dict(self.best_params_)
        del params["scaling"]
        # Encoding loses rare categories, and the values may be the caller's own array.
        self._table = replace(X, values=X.values.copy()) if self.encoder_ else None
        rows = fit_and_encode(self.encoder_, X, sample_weight) if self.encoder_ else X
        params["metric_params"] = encoded_params(
            params["metric"], self.metric_params, self.encoder_
        )
        model = self._new_model(**params, ties=self.ties, p=self.p, n_jobs=self.n_jobs)
        self.model_ = model.fit(rows, y, sample_weight)

    @on_snapshot
    def predict(self, X: Any) -> Array:
        """Predict for a table like the one at fit: (n_queries,) or (n_queries, n_outputs).

        With ``X=None``, each training row is predicted from the others.
        """
        return self._answer("predict", X)

    def _answer(self, method: str, X: Any) -> Any:
        check_is_fitted(self)
        ask = getattr(self.model_, method)
        if self.encoder_ is None or X is None:
            return ask(X)
        queries = self.encoder_.transform(X)
        with placed_in_table(self.encoder_._encoding.names, encoder=self.encoder_):
            return ask(queries)

    def _describe(self) -> ModelInfo:
        info = self.model_._describe()
        return info._replace(codebook=self.encoder_._encoding) if self.encoder_ else info

    def _reference_set(self) -> ReferenceSet:
        cases = self.model_._reference_set()
        if self.encoder_ is None:
            return cases
        assert self._table is not None
        return cases._replace(shown=self._table, sources=self.encoder_.sources_)

    def _explained_queries(self, X: Any) -> Queries:
        if (encoder := self.encoder_) is None:
            return self.model_._explained_queries(X)
        table = encoder._encoding.read(X, encoder)
        points = encoder._encoding.apply(table, encoder.keep_gaps)
        with placed_in_table(encoder._encoding.names, encoder=encoder):
            self.model_._searcher.checked(points)
        return Queries(points, table)

    def _attributions(
        self, X: Any, cases: ReferenceSet, queries: Queries | None, n: int | None
    ) -> Iterator[Attributions]:
        return self.model_._attributions(X, cases, queries, n)

    @property
    @on_snapshot
    def best_estimator_(self) -> Pipeline:
        return Pipeline([("encoder", self.encoder_ or "passthrough"), ("model", self.model_)])

    @property
    @on_snapshot
    def n_features_in_(self) -> int:
        return (self.encoder_ or self.model_).n_features_in_

    @property
    @on_snapshot
    def feature_names_in_(self) -> Array:
        return (self.encoder_ or self.model_).feature_names_in_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = TableEncoder().__sklearn_tags__().input_tags
        tags.input_tags.sparse = True
        listed = self.metric if isinstance(self.metric, list | tuple) else [self.metric]
        tags.input_tags.pairwise = "precomputed" in listed
        return tags
