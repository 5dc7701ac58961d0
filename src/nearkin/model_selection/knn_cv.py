"""kNN estimators that choose their own k, weighting, metric and scaling."""

from typing import Any

from sklearn.base import RegressorMixin

from nearkin._typing import Array, Floats
from nearkin.model_selection.base import BaseKNeighborsClassifierCV
from nearkin.model_selection.knn_cv_base import InMemoryKNeighborsCV
from nearkin.models.common import validation_y
from nearkin.models.neighbors.classification import KNeighborsClassifier
from nearkin.models.neighbors.regression import KNeighborsRegressor
from nearkin.models.neighbors.voting.targets import TrainingTargets


class KNeighborsClassifierCV(BaseKNeighborsClassifierCV, InMemoryKNeighborsCV):
    """A k-nearest-neighbours classifier for raw tables, tuned by cross-validation.

    It chooses k, the weighting, the distance and the scaling. One search for each distance, scaling
    and fold scores every k and weighting. The scores are those of a loop that fits a `TableEncoder`
    and a `KNeighborsClassifier` for each setting.

    Parameters
    ----------
    n_neighbors : int, "all" or a list of them, default=None
        The values of k to try. "all" lets every training row vote. None tries 14 values from 1 to
        51, leaving out those that exceed the training rows of a fold.
    weights : str, callable or a list of them, default=("uniform", "distance")
        The weightings to try: "uniform", "distance" (1/d), "distance_squared" (1/d²), or a kernel
        scaled by the first distance beyond the k-th: "gaussian", "tricube", "epanechnikov" or
        "triangular". A function takes ascending distances of shape (n_queries, k) and returns
        weights of that shape.
    metric : str, callable or a list of them, default=("euclidean", "manhattan")
        The distances to try: scikit-learn's names, "lp", "kl", "js", "jensenshannon", "gower",
        "geodesic", or a function of two rows. "precomputed" can only be given alone.
    scaling : str, None or a list of them, default="auto"
        The scalings of the columns to try: "standard", "minmax", "robust", or None for none.
        "auto" means "standard", but None for a distance that depends on the raw values, such as
        "haversine" or "kl", or that is given its own ``V`` or ``VI``. Sparse rows, precomputed
        distances and "gower" are never scaled.
    cv : int, splitter or iterable of (train, test), default=None
        How to split the rows. None is leave-one-out, scored on the pooled predictions, or up to ten
        folds of whole groups if `fit` is given ``groups``. A number gives that many shuffled,
        stratified folds, which also keep groups whole.
    scoring : str or callable, default=None
        Any scikit-learn scorer, or its name. None is accuracy.
    selection : {"best", "one_se"}, default="best"
        "best" picks the highest mean score. "one_se" is the one-standard-error rule [1]_: among the
        settings within one standard error of the best, it picks the largest k, and then the
        flattest weights.
    ties : {"share", "first"}, default="share"
        How to treat rows that are as far as the k-th nearest. "share" divides the remaining votes
        evenly among them, so that the order of the rows does not matter. "first" keeps those that
        come first in the training data. A tied vote goes to the class with the nearest row under
        "share", and to the first class under "first".
    class_weight : dict, list of dicts or "balanced", default=None
        A factor for the votes of each class, with one dict for each output if there are several.
        "balanced" gives every class the same total weight.
    p : float, default=2
        The power of the distances "minkowski" and "lp".
    metric_params : dict, default=None
        Further parameters of the distances, such as ``w``, ``V`` or ``VI``. Each distance gets
        those that it takes.
    n_jobs : int, default=None
        The number of threads. None uses all available cores.
    random_state : int, RandomState or None, default=0
        The seed for shuffling the rows when ``cv`` is a number.

    Attributes
    ----------
    best_params_ : dict
        The chosen ``metric``, ``n_neighbors``, ``scaling`` and ``weights``.
    best_score_ : float
        The mean validation score of that setting. It was picked for being high, so it is an
        optimistic estimate of the score on new rows.
    best_index_ : int
        The position of that setting in ``cv_results_``.
    cv_results_ : dict
        A table with an entry for each setting, laid out like that of ``GridSearchCV`` but without
        times. Under leave-one-out it has no ``split*`` keys.
    n_splits_ : int
        The number of folds, which under leave-one-out is the number of rows.
    encoder_ : TableEncoder or None
        The encoder, fitted on all rows with the chosen scaling. It is None for sparse rows, "gower"
        and "precomputed".
    model_ : KNeighborsClassifier
        The model, fitted on all encoded rows with the chosen setting.
    best_estimator_ : Pipeline
        A pipeline of ``encoder_`` and ``model_``.
    classes_ : ndarray of shape (n_classes,), or a list of them
        The sorted labels, with one array for each output if there are several.
    n_features_in_ : int
        The number of columns that `fit` was given.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they are all strings.
    score_scale_ : str
        The scale of the scores and contributions that ``explain`` gives.

    References
    ----------
    .. [1] T. Hastie, R. Tibshirani and J. Friedman, *The Elements of Statistical Learning*, 2nd
       edition, Springer, 2009, section 7.10.

    Examples
    --------
    >>> import polars as pl
    >>> from nearkin import KNeighborsClassifierCV
    >>> table = pl.DataFrame({"grams": [8, 9, None, 150, 170, 160], "skin": list("sssrrr")})
    >>> model = KNeighborsClassifierCV().fit(table, ["grape"] * 3 + ["orange"] * 3)
    >>> model.predict(pl.DataFrame({"grams": [140], "skin": ["r"]})).tolist()
    ['orange']
    """

    _model_class = KNeighborsClassifier
    _score_scale = KNeighborsClassifier._score_scale

    def _training_targets(
        self, y: Array, sample_weight: Floats | None
    ) -> tuple[Array, list[Array], list[TrainingTargets]]:
        y = validation_y.flatten_single_output(y)
        return y, *validation_y.class_targets(y, sample_weight, self.class_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsRegressorCV(RegressorMixin, InMemoryKNeighborsCV):
    """A k-nearest-neighbours regressor for raw tables, tuned by cross-validation.

    It chooses k, the weighting, the distance and the scaling. One search for each distance, scaling
    and fold scores every k and weighting. The scores are those of a loop that fits a `TableEncoder`
    and a `KNeighborsRegressor` for each setting.

    Parameters
    ----------
    n_neighbors : int, "all" or a list of them, default=None
        The values of k to try. "all" lets every training row vote. None tries 14 values from 1 to
        51, leaving out those that exceed the training rows of a fold.
    weights : str, callable or a list of them, default=("uniform", "distance")
        The weightings to try: "uniform", "distance" (1/d), "distance_squared" (1/d²), or a kernel
        scaled by the first distance beyond the k-th: "gaussian", "tricube", "epanechnikov" or
        "triangular". A function takes ascending distances of shape (n_queries, k) and returns
        weights of that shape.
    metric : str, callable or a list of them, default=("euclidean", "manhattan")
        The distances to try: scikit-learn's names, "lp", "kl", "js", "jensenshannon", "gower",
        "geodesic", or a function of two rows. "precomputed" can only be given alone.
    scaling : str, None or a list of them, default="auto"
        The scalings of the columns to try: "standard", "minmax", "robust", or None for none.
        "auto" means "standard", but None for a distance that depends on the raw values, such as
        "haversine" or "kl", or that is given its own ``V`` or ``VI``. Sparse rows, precomputed
        distances and "gower" are never scaled.
    cv : int, splitter or iterable of (train, test), default=None
        How to split the rows. None is leave-one-out, scored on the pooled predictions, or up to ten
        folds of whole groups if `fit` is given ``groups``. A number gives that many shuffled
        folds, which also keep groups whole.
    scoring : str or callable, default=None
        Any scikit-learn scorer, or its name. None is R².
    selection : {"best", "one_se"}, default="best"
        "best" picks the highest mean score. "one_se" is the one-standard-error rule [1]_: among the
        settings within one standard error of the best, it picks the largest k, and then the
        flattest weights.
    ties : {"share", "first"}, default="share"
        How to treat rows that are as far as the k-th nearest. "share" divides the remaining votes
        evenly among them, so that the order of the rows does not matter. "first" keeps those that
        come first in the training data.
    p : float, default=2
        The power of the distances "minkowski" and "lp".
    metric_params : dict, default=None
        Further parameters of the distances, such as ``w``, ``V`` or ``VI``. Each distance gets
        those that it takes.
    n_jobs : int, default=None
        The number of threads. None uses all available cores.
    random_state : int, RandomState or None, default=0
        The seed for shuffling the rows when ``cv`` is a number.

    Attributes
    ----------
    best_params_ : dict
        The chosen ``metric``, ``n_neighbors``, ``scaling`` and ``weights``.
    best_score_ : float
        The mean validation score of that setting. It was picked for being high, so it is an
        optimistic estimate of the score on new rows.
    best_index_ : int
        The position of that setting in ``cv_results_``.
    cv_results_ : dict
        A table with an entry for each setting, laid out like that of ``GridSearchCV`` but without
        times. Under leave-one-out it has no ``split*`` keys.
    n_splits_ : int
        The number of folds, which under leave-one-out is the number of rows.
    encoder_ : TableEncoder or None
        The encoder, fitted on all rows with the chosen scaling. It is None for sparse rows, "gower"
        and "precomputed".
    model_ : KNeighborsRegressor
        The model, fitted on all encoded rows with the chosen setting.
    best_estimator_ : Pipeline
        A pipeline of ``encoder_`` and ``model_``.
    n_features_in_ : int
        The number of columns that `fit` was given.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they are all strings.
    score_scale_ : str
        The scale of the scores and contributions that ``explain`` gives.

    References
    ----------
    .. [1] T. Hastie, R. Tibshirani and J. Friedman, *The Elements of Statistical Learning*, 2nd
       edition, Springer, 2009, section 7.10.

    Examples
    --------
    >>> from nearkin import KNeighborsRegressorCV
    >>> X, y = [[x] for x in range(20)], [3.0 * x for x in range(20)]
    >>> model = KNeighborsRegressorCV([2, 4, 8], weights="uniform").fit(X, y)
    >>> model.best_params_["n_neighbors"], model.predict([[4.5]])
    (2, array([13.5]))
    """

    _model_class = KNeighborsRegressor
    _score_scale = KNeighborsRegressor._score_scale

    def _training_targets(
        self, y: Array, sample_weight: Floats | None
    ) -> tuple[Array, list[Array], list[TrainingTargets]]:
        targets = validation_y.regression_targets(y, sample_weight)
        assert targets.targets is not None
        return targets.targets.reshape(y.shape), [], [targets]
