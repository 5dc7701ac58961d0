"""kNN estimators over shards that choose their own k, weighting, metric and scaling."""

from typing import Any, Self

from distributed import Client, Future
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from nearkin._snapshot import atomic_fit
from nearkin.distributed.data.block_reader import BlockReader, check_metric
from nearkin.distributed.data.blocks import Blocks
from nearkin.distributed.data.encoding import ANY_TABLE, EncoderCache, check_blocks
from nearkin.distributed.data.folds import ShardedFolds
from nearkin.distributed.data.targets import ShardedTargets, scatter_targets
from nearkin.distributed.knn_path import score_fold
from nearkin.distributed.predictors import (
    DaskScoreMixin,
    KNeighborsClassifier,
    KNeighborsRegressor,
    ShardedPredictor,
)
from nearkin.distributed.unsupervised import check_not_all_rows, training_blocks
from nearkin.metrics import Metric, make_metrics
from nearkin.model_selection.base import BaseKNeighborsClassifierCV, BaseKNeighborsCV
from nearkin.model_selection.grid import as_list
from nearkin.model_selection.vectorized_scores import Scores
from nearkin.preprocessing import TableEncoder


class ShardedKNeighborsCV(BaseKNeighborsCV):
    """Scores a grid on a Dask table, then indexes all rows with the best setting."""

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every setting by cross-validation, and fit the best one on all rows.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
            The training rows. They may hold numbers, text, booleans, dates and missing values.
        y : Dask collection or array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets. They are matched with the rows by position, whatever their blocks or index.
        sample_weight : Dask collection or array-like of shape (n_samples,), default=None
            A weight for each row, which multiplies its vote and its contribution to a score. Rows
            of weight 0 are ignored when scales and categories are learned and folds are drawn.
        groups : Dask collection or array-like of shape (n_samples,), default=None
            Group labels. Rows of one group are never split between training and validation.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._begin_fit()
        rows, y, sample_weight, groups = training_blocks(
            X, y=y, sample_weight=sample_weight, groups=groups
        )
        targets = scatter_targets(self, rows, y, sample_weight)
        encoders = EncoderCache(rows, check_blocks(rows), targets)
        targets.warn_of_extremes()
        self._tune(encoders, targets, None if groups is None else rows.align("groups", groups))
        return self

    @property
    def best_estimator_(self) -> ShardedPredictor:
        """The same object as ``model_``, which encodes raw tables itself."""
        return self.model_

    def _open_client(self) -> Client:
        check_is_fitted(self)
        return self.model_._open_client()

    def _begin_fit(self) -> None:
        """Also raise an error for the parameters that work only on one machine."""
        super()._begin_fit()
        for k in as_list("n_neighbors", self.n_neighbors):
            check_not_all_rows(k)
        if callable(self.scoring) and not hasattr(self.scoring, "_score_func"):
            raise ValueError(
                "scoring cannot be a function of (estimator, X, y) here, since X is never in one "
                "place. Give a name, or wrap a function of (y_true, y_pred) in make_scorer."
            )
        for metric in make_metrics(as_list("metric", self.metric), self.p, self.metric_params):
            check_metric(metric)

    def _tune(
        self, encoders: EncoderCache, targets: ShardedTargets, groups: Blocks | None
    ) -> Metric:
        """Pick the best setting for the rows of `encoders`, fit it, and return its distance."""
        rows, names = encoders.rows, as_list("metric", self.metric)
        folds = ShardedFolds(self.cv, targets, groups, self.random_state)
        path = self._make_path(
            names,
            make_metrics(names, self.p, self.metric_params),
            ANY_TABLE,
            n_rows=rows.n_rows,
            train_sizes=folds.train_sizes,
            classes=targets.summary.classes,
            is_weighted=targets.summary.is_weighted,
        )

        def score(train: Future, test: Future) -> Scores:
            train_targets = targets.take(train)
            cache = EncoderCache(rows.take(train), encoders.width, train_targets, is_fold=True)
            return score_fold(
                path, cache, train_targets, rows.take(test), targets.encoded.take(test)
            )

        if folds.train_sizes:
            by_fold = [score(train, test) for train, test in folds]
        else:
            by_fold = [score_fold(path, encoders, targets, None, targets.encoded)]
        best_metric = self._select_best(path, by_fold)
        self._refit(encoders.get(best_metric, self.best_params_["scaling"]), rows, targets)
        return best_metric

    def _refit(self, encoder: TableEncoder, rows: Blocks, targets: ShardedTargets) -> None:
        """Index `rows` with the best setting, under an encoder that is already fitted."""
        self.encoder_ = encoder
        model = self._new_best_model()
        model._build(rows, BlockReader(encoder, model._begin_fit()), targets)
        self.model_ = model


class KNeighborsClassifierCV(DaskScoreMixin, BaseKNeighborsClassifierCV, ShardedKNeighborsCV):
    """A k-nearest-neighbours classifier for a raw Dask table, tuned by cross-validation.

    It learns the same encoding as `nearkin.KNeighborsClassifierCV` does on one machine, and the
    same scores up to rounding. The rows stay on the cluster's workers. The work goes to the current
    Dask client; without one, a cluster starts on this machine.

    Parameters
    ----------
    n_neighbors : int or list of int, default=None
        The values of k to try. None tries 14 values from 1 to
        51, leaving out those that exceed the training rows of a fold.
    weights : str, callable or a list of them, default=("uniform", "distance")
        The weightings to try: "uniform", "distance" (1/d), "distance_squared" (1/d²), or a kernel
        scaled by the first distance beyond the k-th: "gaussian", "tricube", "epanechnikov" or
        "triangular". A function takes ascending distances of shape (n_queries, k) and returns
        weights of that shape.
    metric : str, callable or a list of them, default=("euclidean", "manhattan")
        The distances to try: scikit-learn's names, "lp", "kl", "js", "jensenshannon", or a function
        of two rows. "mahalanobis" and "seuclidean" need ``V`` in ``metric_params``. "gower",
        "geodesic" and "precomputed" are not supported.
    scaling : str, None or a list of them, default="auto"
        The scalings of the columns to try: "standard", "minmax", "robust", or None for none.
        "auto" means "standard", but None for a distance that depends on the raw values, such as
        "haversine" or "kl", or that is given its own ``V`` or ``VI``.
    cv : int, splitter or iterable of (train, test), default=None
        How to split the rows. None is leave-one-out, scored on the pooled predictions, or up to ten
        folds of whole groups if `fit` is given ``groups``. A number gives that many shuffled,
        stratified folds, which also keep groups whole.
    scoring : str or scorer, default=None
        The name of a scikit-learn scorer, or the result of ``make_scorer``. None is accuracy.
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
        Unused, since the cluster sets the number of threads.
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
    encoder_ : nearkin.TableEncoder
        The encoder, fitted on all rows with the chosen scaling.
    model_ : nearkin.distributed.KNeighborsClassifier
        The model, fitted on all rows with the chosen setting. It encodes raw tables itself.
    best_estimator_ : nearkin.distributed.KNeighborsClassifier
        The same object as ``model_``.
    classes_ : ndarray of shape (n_classes,), or a list of them
        The sorted labels, with one array for each output if there are several.
    n_features_in_ : int
        The number of columns that `fit` was given.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they are all strings.

    References
    ----------
    .. [1] T. Hastie, R. Tibshirani and J. Friedman, *The Elements of Statistical Learning*, 2nd
       edition, Springer, 2009, section 7.10.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import pandas as pd
    >>> from nearkin.distributed import KNeighborsClassifierCV
    >>> frame = pd.DataFrame({"grams": [8, 9, 7, 150, 170, 160], "skin": list("sssrrr")})
    >>> table = dd.from_pandas(frame, npartitions=2)
    >>> model = KNeighborsClassifierCV().fit(table, ["grape"] * 3 + ["orange"] * 3)
    >>> model.predict(pd.DataFrame({"grams": [140], "skin": ["r"]})).tolist()
    ['orange']
    """

    _model_class = KNeighborsClassifier


class KNeighborsRegressorCV(DaskScoreMixin, RegressorMixin, ShardedKNeighborsCV):
    """A k-nearest-neighbours regressor for a raw Dask table, tuned by cross-validation.

    It learns the same encoding as `nearkin.KNeighborsRegressorCV` does on one machine, and the
    same scores up to rounding. The rows stay on the cluster's workers. The work goes to the current
    Dask client; without one, a cluster starts on this machine.

    Parameters
    ----------
    n_neighbors : int or list of int, default=None
        The values of k to try. None tries 14 values from 1 to
        51, leaving out those that exceed the training rows of a fold.
    weights : str, callable or a list of them, default=("uniform", "distance")
        The weightings to try: "uniform", "distance" (1/d), "distance_squared" (1/d²), or a kernel
        scaled by the first distance beyond the k-th: "gaussian", "tricube", "epanechnikov" or
        "triangular". A function takes ascending distances of shape (n_queries, k) and returns
        weights of that shape.
    metric : str, callable or a list of them, default=("euclidean", "manhattan")
        The distances to try: scikit-learn's names, "lp", "kl", "js", "jensenshannon", or a function
        of two rows. "mahalanobis" and "seuclidean" need ``V`` in ``metric_params``. "gower",
        "geodesic" and "precomputed" are not supported.
    scaling : str, None or a list of them, default="auto"
        The scalings of the columns to try: "standard", "minmax", "robust", or None for none.
        "auto" means "standard", but None for a distance that depends on the raw values, such as
        "haversine" or "kl", or that is given its own ``V`` or ``VI``.
    cv : int, splitter or iterable of (train, test), default=None
        How to split the rows. None is leave-one-out, scored on the pooled predictions, or up to ten
        folds of whole groups if `fit` is given ``groups``. A number gives that many shuffled
        folds, which also keep groups whole.
    scoring : str or scorer, default=None
        The name of a scikit-learn scorer, or the result of ``make_scorer``. None is R².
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
        Unused, since the cluster sets the number of threads.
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
    encoder_ : nearkin.TableEncoder
        The encoder, fitted on all rows with the chosen scaling.
    model_ : nearkin.distributed.KNeighborsRegressor
        The model, fitted on all rows with the chosen setting. It encodes raw tables itself.
    best_estimator_ : nearkin.distributed.KNeighborsRegressor
        The same object as ``model_``.
    n_features_in_ : int
        The number of columns that `fit` was given.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they are all strings.

    References
    ----------
    .. [1] T. Hastie, R. Tibshirani and J. Friedman, *The Elements of Statistical Learning*, 2nd
       edition, Springer, 2009, section 7.10.

    Examples
    --------
    >>> import dask.array as da
    >>> from nearkin.distributed import KNeighborsRegressorCV
    >>> X = da.arange(20, chunks=10)[:, None]
    >>> model = KNeighborsRegressorCV([2, 4, 8], weights="uniform").fit(X, 3.0 * X[:, 0])
    >>> model.best_params_["n_neighbors"], model.predict([[4.5]])
    (2, array([13.5]))
    """

    _model_class = KNeighborsRegressor
