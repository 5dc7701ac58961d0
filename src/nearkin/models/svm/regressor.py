"""Regression by a support vector machine."""

from __future__ import annotations  # keeps the signatures in help() short

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import Interval

from nearkin._jit.blas import with_limited_blas
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._state.fields import Fields, State
from nearkin._typing import Floats
from nearkin.models.svm import inputs
from nearkin.models.svm.dual import regression_problem
from nearkin.models.svm.explain import ExplainingSVM
from nearkin.models.svm.model import SVMModel


class SVR(RegressorMixin, ExplainingSVM):
    """Support vector regression, with the arguments of scikit-learn's.

    An error of up to ``epsilon`` costs nothing, and a larger one costs in proportion to the excess.
    Neither the columns nor the targets are scaled. ``C``, ``epsilon`` and ``tol`` are in the units
    of the targets, and their defaults suit targets that vary by about 1.

    Parameters
    ----------
    kernel : str or callable, default="rbf"
        "linear", "poly", "rbf", "laplace", "sigmoid", "precomputed" or a function, as for `SVC`.
    degree : int, default=3
        The power of the "poly" kernel.
    gamma : float, "scale" or "auto", default="scale"
        The factor on the kernel's dot product or distance. "scale" is ``1 / (n_features *
        X.var())``, and "auto" is ``1 / n_features``. Rows of weight 0 do not count in the variance.
    coef0 : float, default=0.0
        The constant in the "poly" and "sigmoid" kernels.
    tol : float, default=1e-3
        The largest violation of the optimality conditions that may remain.
    C : float, default=1.0
        The cost of each unit of error beyond ``epsilon``. A larger value fits the rows more
        closely.
    epsilon : float, default=0.1
        The largest error that costs nothing. Rows with a smaller error are not support vectors.
    shrinking : bool, default=True
        Whether the solver temporarily sets aside rows whose coefficients have settled at a bound.
        It affects only the time taken.
    cache_size : float, default=200
        The megabytes of kernel values to keep while fitting.
    verbose : bool, default=False
        Accepted for compatibility with scikit-learn. Nothing is printed; see ``n_iter_``.
    max_iter : int, default=-1
        The largest number of solver steps. With -1, the solver gives up only on a problem that is
        far slower than a well-scaled one. Either stop gives a warning.
    n_jobs : int, default=None
        The number of threads. None uses all usable cores.

    Attributes
    ----------
    support_ : ndarray of shape (n_support_vectors,)
        The positions of the support vectors among the training rows.
    support_vectors_ : ndarray or sparse matrix of shape (n_support_vectors, n_features)
        The support vectors. It is empty for a precomputed kernel.
    n_support_ : ndarray of shape (1,)
        The number of support vectors.
    dual_coef_ : ndarray or sparse matrix of shape (1, n_support_vectors)
        The factor on each support vector's kernel value.
    intercept_ : ndarray of shape (1,)
        The constant that is added to their sum.
    n_iter_ : int
        The number of solver steps.
    fit_status_ : int
        0 if the solver converged, and otherwise 1.
    shape_fit_ : tuple of int
        The shape of the training rows.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. It is set only if they all have names that are strings.
    coef_ : ndarray of shape (1, n_features)
        The weights of the columns. Only for the linear kernel.
    score_scale_ : str
        The scale of the scores and contributions that ``explain`` gives.

    Examples
    --------
    >>> from nearkin import SVR
    >>> model = SVR(kernel="linear", C=10, epsilon=1).fit([[0], [1], [2], [4]], [0, 3, 5, 10])
    >>> model.support_, model.predict([[3]])
    (array([0, 3], dtype=int32), array([7.]))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ExplainingSVM._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="right")],
        "epsilon": [Interval(Real, 0, None, closed="left")],
    }
    _score_scale = "prediction"

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @atomic_fit
    @with_limited_blas
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the support vectors and their coefficients.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows. With ``kernel="precomputed"``, their square kernel matrix.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's ``C``. A row of weight 0 is left out.

        Returns
        -------
        self : SVR
            The fitted estimator.
        """
        rows = self._start_fit(X)
        weights = inputs.read_weights(sample_weight, len(rows))
        targets = inputs.read_numbers(y, weights)
        C_per_sample = inputs.per_sample_C(float(self.C), weights)
        training, kept = self._training_set(rows, C_per_sample)

        # An offset in the targets only moves the intercept, and would cost the gradient its digits.
        targets, center = targets[kept], float(np.median(targets[kept]))
        problem = regression_problem(targets - center, C_per_sample[kept], float(self.epsilon))
        model = training.train(problem, self._settings()).shifted(center)
        self._targets = targets[model.support]
        self._keep_for_explain(X, training)
        self._finish_fit(model, kept)
        return self

    @on_snapshot
    def predict(self, X: ArrayLike) -> Floats:
        """Return the predicted target of each query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The queries. With ``kernel="precomputed"``, their kernel values with the training rows.

        Returns
        -------
        y : ndarray of shape (n_queries,)
            The predictions.
        """
        return self._decision_values(X)

    def _support_targets(self) -> Floats:
        return self._targets

    def _get_state(self) -> State:
        return {**super()._get_state(), "targets": self._targets}

    def _restore_model(self, state: Fields, n_rows: int) -> SVMModel:
        model = super()._restore_model(state, n_rows)
        self._targets = state.array("targets", "f", len(model.support))
        return model
