"""kNN estimators that choose their own k, weighting, metric and scaling."""

from typing import Any, ClassVar

from sklearn.base import ClassifierMixin, RegressorMixin

from nearkin._snapshot import on_snapshot
from nearkin._typing import Array, Floats
from nearkin.model_selection.knn_cv_base import TunedKNeighbors
from nearkin.models.common import validation_y
from nearkin.models.common.validation_y import ClassWeight
from nearkin.models.neighbors.classification import KNeighborsClassifier
from nearkin.models.neighbors.regression import KNeighborsRegressor
from nearkin.models.neighbors.voting.targets import TrainingTargets


class KNeighborsClassifierCV(ClassifierMixin, TunedKNeighbors):
    """A kNN classifier for raw tables, tuned by cross-validation.

    Every k and weighting is scored from one search for each metric, scaling and fold. The scores
    are those of a loop that fits a `TableEncoder` and a `KNeighborsClassifier` for each setting.

    Parameters
    ----------
    n_neighbors : list of int or "all", default=None
        The values of k to try. None is 14 values from 1 to 51, as far as the folds have rows.
        Here and in the next three, one value may stand for a list.
    weights : list of str or callable, default=("uniform", "distance")
        The weightings to try, as in `KNeighborsClassifier`.
    metric : list of str or callable, default=("euclidean", "manhattan")
        The distances to try.
    scaling : list of str or None, default="auto"
        The scalings to try, as in `TableEncoder`. "auto" is "standard", but None for sparse rows
        and for a distance to which the values themselves matter, such as "haversine" or "kl", or
        that is given its own ``V`` or ``VI``. "gower" is never scaled.
    cv : int, splitter or iterable of (train, test), default=None
        None is leave-one-out, scored on the pooled predictions; with `groups` it is up to ten folds
        of whole groups. A number gives shuffled, stratified folds, which keep `groups` whole.
    scoring : str or callable, default=None
        Any scikit-learn scorer. None is accuracy.
    selection : {"best", "one_se"}, default="best"
        "best" takes the best mean score. "one_se" takes the largest k, and then the flattest
        weights, among the settings within one standard error of it.
    ties : {"share", "first"}, default="share"
        As in `KNeighborsClassifier`.
    class_weight, p, metric_params, n_jobs
        As in `KNeighborsClassifier`.
    random_state : int, RandomState or None, default=0
        Shuffles the folds when `cv` is a number.

    Attributes
    ----------
    best_params_ : dict
        The chosen ``metric``, ``n_neighbors``, ``scaling`` and ``weights``.
    best_score_ : float
        Their mean score. Having won the choice, it is too hopeful as an estimate for new rows.
    best_index_ : int
        Their position in `cv_results_`.
    cv_results_ : dict
        As in `GridSearchCV`, without times. Leave-one-out has no ``split*`` keys.
    n_splits_ : int
        The number of folds.
    encoder_ : TableEncoder or None
        Fitted on all rows with the chosen scaling. None for sparse rows, "gower", "precomputed".
    model_ : KNeighborsClassifier
        Fitted on all encoded rows with the chosen setting.
    best_estimator_ : Pipeline
        Those two together.
    classes_, n_features_in_, feature_names_in_
        As in `KNeighborsClassifier`.

    Examples
    --------
    >>> import polars as pl
    >>> from nearkin import KNeighborsClassifierCV
    >>> table = pl.DataFrame({"grams": [8, 9, None, 150, 170, 160], "skin": list("sssrrr")})
    >>> model = KNeighborsClassifierCV().fit(table, ["grape"] * 3 + ["orange"] * 3)
    >>> model.predict(pl.DataFrame({"grams": [140], "skin": ["r"]})).tolist()
    ['orange']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **TunedKNeighbors._parameter_constraints,
        "class_weight": KNeighborsClassifier._parameter_constraints["class_weight"],
    }
    _default_scoring = "accuracy"
    _score_scale = KNeighborsClassifier._score_scale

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
    def predict_proba(self, X: Any) -> Floats | list[Floats]:
        """Each class's share of the vote, (n_queries, n_classes); a list for several outputs."""
        return self._answer("predict_proba", X)

    @property
    @on_snapshot
    def classes_(self) -> Any:
        return self.model_.classes_

    def _voters(
        self, y: Array, sample_weight: Floats | None
    ) -> tuple[Array, list[Array], list[TrainingTargets]]:
        y = validation_y.flatten_single_output(y)
        return y, *validation_y.class_targets(y, sample_weight, self.class_weight)

    def _new_model(self, **params: Any) -> KNeighborsClassifier:
        return KNeighborsClassifier(**params, class_weight=self.class_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsRegressorCV(RegressorMixin, TunedKNeighbors):
    """A kNN regressor for raw tables, tuned by cross-validation.

    Every k and weighting is scored from one search for each metric, scaling and fold. The scores
    are those of a loop that fits a `TableEncoder` and a `KNeighborsRegressor` for each setting.

    Parameters
    ----------
    n_neighbors, weights, metric, scaling, selection, ties, p, metric_params, n_jobs, random_state
        As in `KNeighborsClassifierCV`.
    cv : int, splitter or iterable of (train, test), default=None
        None is leave-one-out, scored on the pooled predictions; with `groups` it is up to ten folds
        of whole groups. A number gives shuffled folds, which keep `groups` whole.
    scoring : str or callable, default=None
        Any scikit-learn scorer. None is R².

    Attributes
    ----------
    best_params_, best_score_, best_index_, cv_results_, n_splits_, encoder_, best_estimator_
        As in `KNeighborsClassifierCV`.
    model_ : KNeighborsRegressor
        Fitted on all encoded rows with the chosen setting.
    n_features_in_, feature_names_in_
        As in `TableEncoder`.

    Examples
    --------
    >>> from nearkin import KNeighborsRegressorCV
    >>> X, y = [[x] for x in range(20)], [3.0 * x for x in range(20)]
    >>> model = KNeighborsRegressorCV([2, 4, 8], weights="uniform").fit(X, y)
    >>> model.best_params_["n_neighbors"], model.predict([[4.5]])
    (2, array([13.5]))
    """

    _default_scoring = "r2"
    _score_scale = KNeighborsRegressor._score_scale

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

    def _voters(
        self, y: Array, sample_weight: Floats | None
    ) -> tuple[Array, list[Array], list[TrainingTargets]]:
        voters = validation_y.regression_targets(y, sample_weight)
        assert voters.targets is not None
        return voters.targets.reshape(y.shape), [], [voters]

    def _new_model(self, **params: Any) -> KNeighborsRegressor:
        return KNeighborsRegressor(**params)
