"""kNN estimators over shards that choose their own k, weighting, metric and scaling."""

import copy
from collections.abc import Iterator
from typing import Any, ClassVar, Self

from distributed import Client
from sklearn.base import (
    ClassifierMixin,
    MultiOutputMixin,
    RegressorMixin,
    is_classifier,
)
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from nearkin._estimator import Estimator, ModelInfo
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._typing import Array
from nearkin.distributed.data.block_reader import Reader, check_metric
from nearkin.distributed.data.blocks import Blocks
from nearkin.distributed.data.encoding import check_blocks
from nearkin.distributed.data.targets import ShardedTargets, scatter_targets
from nearkin.distributed.knn_path import (
    Encoders,
    Folds,
    ShardedKnnPath,
    resolve_scaling,
    warn_of_extreme_targets,
)
from nearkin.distributed.predictors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    ScoresOnTheClient,
    ShardedPredictor,
)
from nearkin.distributed.scoring import ShardTrial
from nearkin.distributed.unsupervised import refuse_all_rows, training_blocks
from nearkin.metrics import Metric, make_metrics
from nearkin.model_selection import knn_cv
from nearkin.model_selection.grid import as_list, make_grid
from nearkin.model_selection.metric_inputs import encoded_params
from nearkin.model_selection.scorers import Scorer
from nearkin.model_selection.selection import choose, summarize
from nearkin.models.common.validation_y import ClassWeight
from nearkin.preprocessing import TableEncoder


class ShardedTuning(MultiOutputMixin, Estimator):
    """Scores a grid, then indexes all rows with the chosen setting."""

    _default_scoring: ClassVar[str]
    _model_class: ClassVar[Any]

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

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every setting, choose one, and fit it on all rows.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
            With anything that `TableEncoder` takes: numbers, text, booleans, dates and gaps.
        y : Dask collection or array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : Dask collection or array-like of shape (n_samples,), default=None
            Multiplies each row's vote, and its part in a score.
        groups : Dask collection or array-like of shape (n_samples,), default=None
            Rows of one group stay in one fold.
        """
        self._begin_fit()
        rows, y, sample_weight, groups = training_blocks(
            X, y=y, sample_weight=sample_weight, groups=groups
        )
        class_weight = getattr(self, "class_weight", None)
        electorate, marks = scatter_targets(
            rows, y, sample_weight, is_classifier(self), class_weight
        )
        encoders = Encoders(rows, check_blocks(rows), marks if electorate.is_weighted else None)
        warn_of_extreme_targets(electorate, marks)
        self._choose(
            encoders, electorate, marks, None if groups is None else rows.beside("groups", groups)
        )
        self._refit(self._best_encoder(encoders), rows, electorate, marks)
        return self

    @on_snapshot
    def predict(self, X: Any) -> Any:
        """Predict for a table like the one at fit. A Dask table, or None, gives a lazy array."""
        check_is_fitted(self)
        return self.model_.predict(X)

    def _open_client(self) -> Client:
        check_is_fitted(self)
        return self.model_._open_client()

    def _begin_fit(self) -> None:
        self._validate_params()
        self.__dict__.pop("model_", None)
        for k in as_list("n_neighbors", self.n_neighbors):
            refuse_all_rows(k)
        if callable(self.scoring) and not hasattr(self.scoring, "_score_func"):
            raise ValueError(
                "scoring cannot be a function of (estimator, X, y) here, since X is never in one "
                "place. Give a name, or wrap a function of (y_true, y_pred) in make_scorer."
            )
        self._metrics()

    def _describe(self) -> ModelInfo:
        info = super()._describe()
        return info._replace(codebook=self.encoder_._encoding) if self.encoder_ else info

    def _metrics(self) -> list[Metric]:
        names = as_list("metric", self.metric)
        return list(map(check_metric, make_metrics(names, self.p, self.metric_params)))

    def _choose(
        self, encoders: Encoders, electorate: ShardedTargets, marks: Blocks, groups: Blocks | None
    ) -> None:
        metrics, rows = self._metrics(), encoders.rows
        folds = Folds.of(
            self._repeatable_cv(), electorate, marks, groups, _seeded(self.random_state)
        )
        names = as_list("metric", self.metric)
        grid = make_grid(self.n_neighbors, self.weights, names, self.scaling, folds.fewest_rows)
        settings = grid.settings(lambda scaling, at: resolve_scaling(scaling, metrics[at]))
        scoring = self._default_scoring if self.scoring is None else self.scoring
        scorer = Scorer(scoring, electorate.classes, electorate.is_weighted)
        path = ShardedKnnPath(grid, metrics, self.ties == "share", self.p, self.metric_params)
        wants_errors = folds.count == 1 and self.selection == "one_se"
        by_fold = [
            path.score(
                Encoders(
                    train,
                    encoders.width,
                    train_marks if electorate.is_weighted else None,
                    is_fold=True,
                ),
                electorate.of(train_marks),
                train_marks,
                ShardTrial(test, test_marks, scorer, wants_errors),
            )
            for train, train_marks, test, test_marks in folds.cut(rows, marks)
        ] or [path.score(encoders, electorate, marks, ShardTrial(None, marks, scorer, True))]

        self.cv_results_, errors = summarize(
            settings, by_fold, None if folds.count else rows.n_rows
        )
        self.n_splits_ = folds.count or rows.n_rows
        self.best_index_ = choose(self.cv_results_, errors, self.selection)
        self.best_params_ = dict(self.cv_results_["params"][self.best_index_])
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])

    def _best_encoder(self, encoders: Encoders) -> TableEncoder:
        metric = self._metrics()[as_list("metric", self.metric).index(self.best_params_["metric"])]
        return encoders.suiting(metric, self.best_params_["scaling"])

    def _refit(
        self, encoder: TableEncoder, rows: Blocks, electorate: ShardedTargets, marks: Blocks
    ) -> None:
        self.encoder_ = encoder
        params = {name: value for name, value in self.best_params_.items() if name != "scaling"}
        params["metric_params"] = encoded_params(
            params["metric"], self.metric_params, self.encoder_
        )
        if is_classifier(self):
            params["class_weight"] = self.class_weight
        model: ShardedPredictor = self._model_class(**params, ties=self.ties, p=self.p)
        model._electorate = electorate
        model._build(rows, Reader(self.encoder_, model._begin_fit()), marks)
        self.model_ = model

    def _repeatable_cv(self) -> Any:
        """Dask may run a task again, which must then cut the same folds."""
        if isinstance(self.cv, Iterator):
            return list(self.cv)
        cv = copy.copy(self.cv)
        if hasattr(cv, "random_state"):
            cv.random_state = _seeded(cv.random_state)
        return cv

    @property
    def best_estimator_(self) -> ShardedPredictor:
        return self.model_

    @property
    def n_features_in_(self) -> int:
        return self.model_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.model_.feature_names_in_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")


class KNeighborsClassifierCV(ScoresOnTheClient, ClassifierMixin, ShardedTuning):
    """A kNN classifier for a raw Dask table, tuned with the scores that one machine gets.

    Parameters
    ----------
    n_neighbors, weights, metric, scaling, cv, selection, ties, class_weight, p, metric_params
        As in `nearkin.KNeighborsClassifierCV`, within the limits of
        `nearkin.distributed.KNeighborsClassifier`.
    scoring : str or scorer, default=None
        A name, or the result of `make_scorer`. None is accuracy.
    n_jobs : int, default=None
        Unused, since the cluster sets the threads.
    random_state : int, RandomState or None, default=0
        Shuffles the folds when `cv` is a number.

    Attributes
    ----------
    best_params_, best_score_, best_index_, cv_results_, n_splits_, encoder_, classes_
        As in `nearkin.KNeighborsClassifierCV`.
    model_, best_estimator_ : nearkin.distributed.KNeighborsClassifier
        Fitted on all rows with the chosen setting. It takes raw tables, and encodes them itself.
    """

    _parameter_constraints = knn_cv.KNeighborsClassifierCV._parameter_constraints
    _default_scoring = knn_cv.KNeighborsClassifierCV._default_scoring
    _model_class = KNeighborsClassifier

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
        super().__init__(
            n_neighbors,
            weights=weights,
            metric=metric,
            scaling=scaling,
            cv=cv,
            scoring=scoring,
            selection=selection,
            ties=ties,
            p=p,
            metric_params=metric_params,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.class_weight = class_weight

    @on_snapshot
    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, (n_queries, n_classes); a list for several outputs."""
        check_is_fitted(self)
        return self.model_.predict_proba(X)

    @property
    def classes_(self) -> Any:
        return self.model_.classes_


class KNeighborsRegressorCV(ScoresOnTheClient, RegressorMixin, ShardedTuning):
    """A kNN regressor for a raw Dask table, tuned with the scores that one machine gets.

    Parameters
    ----------
    n_neighbors, weights, metric, scaling, cv, selection, ties, p, metric_params, n_jobs
        As in `nearkin.distributed.KNeighborsClassifierCV`.
    random_state : int, RandomState or None, default=0
        Shuffles the folds when `cv` is a number.
    scoring : str or scorer, default=None
        A name, or the result of `make_scorer`. None is R².

    Attributes
    ----------
    best_params_, best_score_, best_index_, cv_results_, n_splits_, encoder_
        As in `nearkin.KNeighborsRegressorCV`.
    model_, best_estimator_ : nearkin.distributed.KNeighborsRegressor
        Fitted on all rows with the chosen setting. It takes raw tables, and encodes them itself.
    """

    _parameter_constraints = knn_cv.KNeighborsRegressorCV._parameter_constraints
    _default_scoring = knn_cv.KNeighborsRegressorCV._default_scoring
    _model_class = KNeighborsRegressor


def _seeded(random_state: Any) -> Any:
    return int(check_random_state(None).randint(2**31)) if random_state is None else random_state
