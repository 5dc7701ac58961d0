"""Detection of novel rows by a support vector machine that sees only one class."""

from __future__ import annotations  # keeps the signatures in help() short

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils._param_validation import Interval

from nearkin._jit.blas import with_limited_blas
from nearkin._jit.threads import thread_count
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._typing import Array, Floats
from nearkin.models.svm import inputs
from nearkin.models.svm.base import BaseSVM
from nearkin.models.svm.dual import one_class_problem
from nearkin.models.svm.model import SVMModel

_MIN_SIZE = 1e-100  # of a coefficient; the solver squares differences of that size


class OneClassSVM(OutlierMixin, BaseSVM):
    """A boundary around most of the training rows, with the arguments of scikit-learn's.

    A query outside the boundary is an outlier. The columns are not scaled, so scale them first.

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
        The largest violation of the optimality conditions that may remain. It shrinks in
        proportion if the mean weight, or ``nu`` times the total weight, is below 1.
    nu : float, default=0.5
        Above 0 and at most 1. At most this share of the training rows lies outside the boundary by
        more than ``tol``, and at least this share are support vectors.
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
    offset_ : ndarray of shape (1,)
        The value of ``score_samples`` on the boundary. It is ``-intercept_``.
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

    Examples
    --------
    >>> from nearkin import OneClassSVM
    >>> model = OneClassSVM(nu=0.1, gamma=0.1).fit([[0], [1], [2], [3]])
    >>> model.predict([[1.5], [9]])
    array([ 1, -1])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSVM._parameter_constraints,
        "nu": [Interval(Real, 0, 1, closed="right")],
    }

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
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
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @atomic_fit
    @with_limited_blas
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the support vectors and their coefficients.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows. With ``kernel="precomputed"``, their square kernel matrix.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many rows each row counts as. A row of weight 0 is left out.

        Returns
        -------
        self : OneClassSVM
            The fitted estimator.
        """
        rows = self._start_fit(X)
        weights = inputs.read_weights(sample_weight, len(rows))
        training, kept = self._training_set(rows, weights)
        problem = one_class_problem(weights[kept], float(self.nu))
        # Decision values shrink with the coefficients, and must not sink below the tolerance.
        size = float(np.clip(min(weights[kept].mean(), problem.total), _MIN_SIZE, 1))
        settings = self._settings()._replace(tolerance=size * float(self.tol))
        self._finish_fit(training.train(problem, settings), kept)
        return self

    @on_snapshot
    def predict(self, X: ArrayLike) -> Array:
        """Return 1 for each query inside the boundary, and -1 for each outlier.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The queries. With ``kernel="precomputed"``, their kernel values with the training rows.

        Returns
        -------
        y : ndarray of shape (n_queries,)
            1 where ``decision_function`` is above 0, and otherwise -1.
        """
        return np.where(self._decision_values(X) > 0, 1, -1)

    @on_snapshot
    def decision_function(self, X: ArrayLike) -> Floats:
        """Return how far inside the boundary each query lies.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The queries. With ``kernel="precomputed"``, their kernel values with the training rows.

        Returns
        -------
        values : ndarray of shape (n_queries,)
            Positive inside the boundary, and negative outside it.
        """
        return self._decision_values(X)

    @on_snapshot
    def score_samples(self, X: ArrayLike) -> Floats:
        """Return each query's weighted sum of kernel values with the support vectors.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The queries. With ``kernel="precomputed"``, their kernel values with the training rows.

        Returns
        -------
        scores : ndarray of shape (n_queries,)
            ``decision_function`` plus ``offset_``. A lower score is more unusual.
        """
        # Adding the offset back would round the tiny scores of all far queries to 0.
        queries = self._read_queries(X)
        return self._model.kernel_sums(queries, thread_count(self.n_jobs))[:, 0]

    def _set_fitted(self, model: SVMModel) -> None:
        super()._set_fitted(model)
        self.offset_ = -model.intercepts
