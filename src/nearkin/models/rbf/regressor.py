"""Regression and interpolation by an RBF network."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from nearkin._jit.blas import with_limited_blas
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._state.fields import Fields, State
from nearkin._typing import Floats
from nearkin.models.common import validation_y
from nearkin.models.common.extreme_values import warn_of_extreme_targets
from nearkin.models.common.stored_targets import restore_sample_weight
from nearkin.models.explain import ReferenceSet
from nearkin.models.rbf.base import RBFNetwork
from nearkin.models.rbf.stability import warn_of_overshoot


class RBFNetworkRegressor(RegressorMixin, RBFNetwork):
    """Regression and interpolation by a radial basis function (RBF) network.

    The prediction is a constant plus a weighted sum of radial kernels, one at each centre. The
    weights are fitted by kernel ridge regression. The columns are not scaled, so scale them first
    if their units differ.

    Parameters
    ----------
    centers : {"auto", "all", "random", "kmeans", "grid"} or array-like, default="auto"
        Where the kernels sit: at all rows, at random rows, at the means of k-means clusters, on an
        even grid, or at the rows of an array. "auto" takes all rows if there are up to 5,000, and
        otherwise 2,000 random ones.
    n_centers : int, default=None
        The number of centres for "random" and "kmeans", and the largest number for "grid" and
        "auto". For the first three, None is half the rows, and at most 1,000.
    kernel : str, default="gaussian"
        The radial function of ``u = distance / width``:

        - "gaussian" is ``exp(-u**2 / 2)``.
        - "laplace" is ``exp(-u)``.
        - "multiquadric" is ``-sqrt(1 + u**2)``.
        - "inverse_multiquadric" is ``1 / sqrt(1 + u**2)``.
        - "thin_plate" is ``u**2 * log(u)``, and adds a linear term for each column.

    width : float, array-like of shape (n_centers,), "auto" or "local", default="auto"
        One width for all kernels, or one for each. "auto" chooses one width by leave-one-out
        cross-validation. "local" makes each centre's width proportional to its distance from the
        nearest other centres, and chooses the factor in the same way.
    alpha : float or "auto", default="auto"
        The ridge penalty. "auto" chooses it by leave-one-out cross-validation. With a centre at
        each row, 0 interpolates the targets.
    metric : str or callable, default="minkowski"
        The distance: a name such as "euclidean", "mahalanobis", "manhattan", "cosine" or "gower",
        or a function of two rows. With "precomputed", X holds distances to the training rows. A
        distance that is not Euclidean needs ``kernel="laplace"``, and one that is not of negative
        type, such as "chebyshev", is refused.
    p : float, default=2
        The power of the "minkowski" and "lp" distances.
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w``, ``V`` or ``VI``.
    random_state : int, RandomState or None, default=0
        Seeds the choice of centres, and of the rows on which the search for the width and alpha
        begins.
    n_jobs : int, default=None
        The number of threads. None uses all usable cores.

    Attributes
    ----------
    centers_ : ndarray or sparse matrix of shape (n_centers, n_features)
        The centres.
    width_ : float or ndarray of shape (n_centers,)
        The width in use, or that of each centre.
    alpha_ : float
        The ridge penalty in use. It is larger than ``alpha`` if the system was singular in float64.
    coef_ : ndarray of shape (n_centers,) or (n_outputs, n_centers)
        The weight of each kernel.
    intercept_ : float or ndarray of shape (n_outputs,)
        The constant term. For "thin_plate", it is the value of the linear part at the mean of the
        rows.
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. It is set only if they all have names that are strings.
    score_scale_ : str
        The scale of the scores and contributions that ``explain`` gives.

    References
    ----------
    - D. S. Broomhead and D. Lowe, "Multivariable functional interpolation and adaptive networks",
      Complex Systems 2, 1988.
    - S. Rippa, "An algorithm for selecting a good value for the parameter c in radial basis
      function interpolation", Advances in Computational Mathematics 11, 1999.

    Examples
    --------
    >>> from nearkin import RBFNetworkRegressor
    >>> model = RBFNetworkRegressor(width=1, alpha=0).fit([[0], [1], [2]], [1, 5, 2])
    >>> model.predict([[0], [1], [2]]).round(9)
    array([1., 5., 2.])
    """

    _outputs_have_common_scale = False
    _score_scale = "prediction"

    @atomic_fit
    @with_limited_blas
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Place the centres, choose the settings that are "auto", and solve for the weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets. Several outputs share the centres, the width and alpha.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's squared error. A row of weight 0 is left out.

        Returns
        -------
        self : RBFNetworkRegressor
            The fitted estimator.
        """
        rows = self._check_rows(X)
        numbers = self._read_targets(y, sample_weight, len(rows))
        warn_of_extreme_targets(numbers, self._sample_weight)
        fit = self._train(rows, numbers)
        self._set_fitted(fit, self._targets.ndim == 1)
        warn_of_overshoot(fit)
        return self

    def _read_targets(self, y: ArrayLike, sample_weight: ArrayLike | None, n_rows: int) -> Floats:
        """Check and keep the targets and weights. Returns the targets as (rows, outputs)."""
        values = validation_y.check_targets(y, n_rows)
        self._sample_weight = validation_y.check_sample_weight(sample_weight, n_rows)
        numbers = validation_y.regression_targets(values, self._sample_weight).targets
        assert numbers is not None
        self._targets = numbers.reshape(values.shape)
        return numbers

    def _reference_set(self) -> ReferenceSet:
        return self._reference_set_with(self._targets)

    @on_snapshot
    def predict(self, X: ArrayLike | None) -> Floats:
        """Return the network's value at each query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            The queries. With None, each training row is predicted from the others (leave-one-out),
            at the fitted width and alpha.

        Returns
        -------
        y : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The predictions.
        """
        return self._scores(X).reshape(-1, *self._targets.shape[1:])

    def _get_state(self) -> State:
        return {**super()._get_state(), "targets": self._targets}

    def _set_state(self, state: Fields) -> None:
        rows, y = self._restore_rows(state), state.get("targets", np.ndarray)
        numbers = self._read_targets(y, restore_sample_weight(state), len(rows))
        self._set_fitted(self._restore_fit(state, rows, numbers), self._targets.ndim == 1)
        self._set_row_labels_state(state)
