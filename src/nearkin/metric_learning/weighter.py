"""`FeatureWeighter`, the transformer that learns a weight for each column."""

from __future__ import annotations  # keeps the signatures in help() short

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin._jit.blas import with_limited_blas
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._state.fields import Fields, State
from nearkin._typing import Array, Floats
from nearkin.metric_learning.base import MetricLearner
from nearkin.metric_learning.feature_transform import fit_feature_transform
from nearkin.metric_learning.loss import LeaveOneOutLoss
from nearkin.metric_learning.optimize import learn_metric, sample_rows, select_columns
from nearkin.metric_learning.training_set import check_fit_input
from nearkin.models.common.target_type import holds_classes
from nearkin.models.common.validation_y import check_targets
from nearkin.preprocessing import read_table
from nearkin.preprocessing.codebook import input_feature_names
from nearkin.preprocessing.extreme_warnings import already_checked
from nearkin.preprocessing.state import output_container


class FeatureWeighter(TransformerMixin, MetricLearner):
    """Encode a raw table so that each column counts in distances as much as it predicts the target.

    Numbers are standardised, with their tails compressed by asinh. Text is one-hot encoded, or
    target encoded if it has more than 32 values. Missing numbers are imputed with the median, and a
    column that has missing values gets a missing indicator. Fill values, such as 1e20, are read as
    missing, with a warning.

    Each column is then multiplied by a weight. The weights minimise the leave-one-out error of a
    kernel ridge regression. They are learned for the Manhattan distance, and also work for the
    Euclidean distance.

    Parameters
    ----------
    select : {"forward", "backward"} or None, default=None
        Whether to drop columns as well, by greedy selection on a validation score. "forward" adds
        columns one at a time, and "backward" removes them. None keeps all columns.
    task : {"auto", "classification", "regression"}, default="auto"
        How the target is read. "auto" means classification for text, booleans and numbers that look
        like class codes: whole numbers between -999 and 999, with two distinct values, or with up
        to 12 that average five rows each. Other numbers mean regression.
    random_state : int, RandomState instance or None, default=0
        Controls which rows the weights are learned from, and how they are split into blocks and
        folds. An integer makes the fit repeatable.

    Attributes
    ----------
    weights_ : dict
        Each column's weight, under its name, or under its position if X was an array. The largest
        is 1, and a constant or dropped column has 0.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns seen at fit. Defined only if they are all strings.

    See Also
    --------
    TableEncoder : Encodes a table without a target, so that all columns count alike.
    AutoClassifier, AutoRegressor : Learn such weights and fit a blend of models with them.

    References
    ----------
    D. Micci-Barreca, "A preprocessing scheme for high-cardinality categorical attributes in
    classification and prediction problems", SIGKDD Explorations 3(1), 27-32, 2001.

    Examples
    --------
    Only the middle column affects the target.

    >>> import numpy as np
    >>> from nearkin import FeatureWeighter
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> weighter = FeatureWeighter(select="backward").fit(X, np.sin(2 * X[:, 1]))
    >>> weighter.weights_
    {0: 0.0, 1: 1.0, 2: 0.0}
    >>> weighter.transform(X).shape
    (200, 1)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "select": [StrOptions({"forward", "backward"}), None],
        "task": [StrOptions({"auto", "classification", "regression"})],
        "random_state": ["random_state"],
    }
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self, select: str | None = None, *, task: str = "auto", random_state: Any = 0
    ) -> None:
        self.select = select
        self.task = task
        self.random_state = random_state

    @atomic_fit
    @with_limited_blas
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the encoding and a weight for each column.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The training table. It may hold numbers, text, booleans, dates, durations and missing
            values.
        y : array-like of shape (n_samples,)
            The class label or numeric target of each row.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. Nothing is learned from a row of weight 0.
        groups : array-like of shape (n_samples,), default=None
            Group labels, such as the patient of each row. The leave-one-out error then leaves out
            whole groups, so that a column which only identifies the group gets no credit.

        Returns
        -------
        self : FeatureWeighter
            The fitted transformer.
        """
        self._fit(X, y, sample_weight, groups)
        return self

    @atomic_fit
    def fit_transform(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Floats:
        """Fit the transformer, and return the weighted coordinates of the training rows.

        Unlike ``fit(X, y).transform(X)``, this cross-fits the target-encoded columns, so that no
        row's own target leaks into its coordinates.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The training table. It may hold numbers, text, booleans, dates, durations and missing
            values.
        y : array-like of shape (n_samples,)
            The class label or numeric target of each row.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. Nothing is learned from a row of weight 0.
        groups : array-like of shape (n_samples,), default=None
            Group labels, such as the patient of each row. The leave-one-out error then leaves out
            whole groups, so that a column which only identifies the group gets no credit.

        Returns
        -------
        coordinates : ndarray of shape (n_samples, n_features_out)
            The weighted coordinates, without the columns of weight 0.
        """
        return self._weighted(self._fit(X, y, sample_weight, groups)).astype(np.float64)

    @on_snapshot
    def transform(self, X: Any) -> Floats:
        """Return the weighted coordinates of a table.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            A table with the columns seen at fit. Those of a data frame are matched by name.

        Returns
        -------
        coordinates : ndarray of shape (n_samples, n_features_out)
            The weighted coordinates, without the columns of weight 0.
        """
        return self._weighted(self._coordinates(self._read_queries(X))).astype(np.float64)

    @on_snapshot
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input columns. They must equal ``feature_names_in_`` if that is
            defined. None uses the names seen at fit, or ``x0``, ``x1`` and so on for an array.

        Returns
        -------
        names : ndarray of str of shape (n_features_out,)
            Names such as ``age``, ``age_missing``, ``town=Ely``, and ``town_mean0`` for a
            target-encoded column.
        """
        check_is_fitted(self)
        names = input_feature_names(self, self._feature_transform.codebook, input_features)
        all_names = np.array(self._feature_transform.output_names(names), dtype=object)
        return all_names[self._is_coordinate_kept()]

    def _fit(self, X: Any, y: ArrayLike, sample_weight: Any, groups: Any) -> Array:
        """Fit the transformer, and return the unweighted coordinates of all rows of X."""
        self._validate_params()
        self.__dict__.pop("_metric", None)
        table, random = read_table(X), check_random_state(self.random_state)
        is_classification = self.task == "classification" or (
            self.task == "auto" and holds_classes(check_targets(y, len(table)))
        )
        checked = check_fit_input(table, y, sample_weight, groups, is_classification, is_plain=True)
        training = checked.training.for_metric_learning()
        transform, rows = fit_feature_transform(training, random, is_plain=True)
        sample, is_selected = sample_rows(len(rows), random), None
        loss_on = partial(LeaveOneOutLoss, transform, rows, training, power=1)
        if self.select:
            is_selected = select_columns(loss_on, sample, training.groups, self.select == "forward")
        metric = learn_metric(loss_on(sample), is_selected=is_selected)

        self._set_columns(table, checked.ranges)
        self._feature_transform, self._metric = transform, metric.with_unit_max()
        if len(rows) == len(table):
            return rows
        with already_checked():  # the rows that were left out are transformed as queries are
            all_rows = self._coordinates(table)
        all_rows[checked.positions] = rows
        return all_rows

    def _get_state(self) -> State:
        return {**self._get_metric_state(), "output": output_container(self)}

    def _set_state(self, state: Fields) -> None:
        self._set_metric_state(state)
        self.set_output(transform=state.get("output", str | None))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_metric")
