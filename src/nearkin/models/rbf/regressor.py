"""Regression and interpolation by an RBF network."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from nearkin._jit.blas import with_limited_blas
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._typing import Floats
from nearkin.models.common import validation_y
from nearkin.models.common.extreme_values import warn_of_far_targets
from nearkin.models.explain import ReferenceSet
from nearkin.models.rbf.base import RBFNetwork
from nearkin.models.rbf.stability import warn_of_swings


class RBFNetworkRegressor(RegressorMixin, RBFNetwork):
    """Predicts a bias plus a weighted sum of radial kernels, fitted by kernel ridge regression.

    Parameters
    ----------
    centers : {"auto", "all", "random", "kmeans", "grid"} or array-like, default="auto"
        Where the kernels sit. "auto" takes all rows up to 5,000, and 2,000 random ones beyond.
    n_centers : int, default=None
        How many centres "random" and "kmeans" place, and the most that "grid" and "auto" do.
    kernel : str, default="gaussian"
        With u = distance / width: "gaussian" is exp(-u²/2), "laplace" exp(-u), "multiquadric"
        -sqrt(1 + u²), "inverse_multiquadric" 1 / sqrt(1 + u²), and "thin_plate" u² log u, which
        comes with a linear term for each column.
    width : float, array-like of shape (n_centers,), "auto" or "local", default="auto"
        "auto" picks one width by leave-one-out error. "local" gives each centre a width in
        proportion to its distance from the nearest others, and picks the factor likewise.
    alpha : float or "auto", default="auto"
        The weight of the penalty. With a centre at each row, 0 interpolates.
    metric, p, metric_params, n_jobs
        As in `NearestNeighbors`. A distance that is not Euclidean needs ``kernel="laplace"``.
    random_state : int, RandomState or None, default=0
        Draws the centres, and the rows on which the search for the width and alpha begins.

    Attributes
    ----------
    centers_ : ndarray or sparse matrix of shape (n_centers, n_features)
    width_ : float or ndarray of shape (n_centers,)
    alpha_ : float
        As used: more than was asked for, if the system was singular in float64.
    coef_ : ndarray of shape (n_centers,) or (n_outputs, n_centers)
        The weight of each kernel.
    intercept_ : float or ndarray of shape (n_outputs,)
        The bias. For "thin_plate", the linear part at the mean of the rows.
    n_samples_fit_, n_features_in_ : int

    Examples
    --------
    >>> from nearkin import RBFNetworkRegressor
    >>> model = RBFNetworkRegressor(width=1, alpha=0).fit([[0], [1], [2]], [1, 5, 2])
    >>> model.predict([[0], [1], [2]]).round(9)
    array([1., 5., 2.])
    """

    _outputs_are_alike = False
    _score_scale = "prediction"

    def __init__(
        self,
        centers: Any = "auto",
        n_centers: int | None = None,
        *,
        kernel: str = "gaussian",
        width: Any = "auto",
        alpha: float | str = "auto",
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.centers = centers
        self.n_centers = n_centers
        self.kernel = kernel
        self.width = width
        self.alpha = alpha
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.random_state = random_state
        self.n_jobs = n_jobs

    @atomic_fit
    @with_limited_blas
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Place the centres, choose what is "auto", and solve for the weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Several outputs share the centres, the width and alpha.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's squared error.
        """
        rows = self._check_rows(X)
        numbers = self._read_targets(y, sample_weight, len(rows))
        warn_of_far_targets(numbers, self._sample_weight)
        fit = self._train(rows, numbers, self._sample_weight)
        self._keep(fit, self._targets.ndim == 1)
        warn_of_swings(fit)
        return self

    def _read_targets(self, y: ArrayLike, sample_weight: ArrayLike | None, n_rows: int) -> Floats:
        values = validation_y.check_targets(y, n_rows)
        self._sample_weight = validation_y.check_sample_weight(sample_weight, n_rows)
        numbers = validation_y.regression_targets(values, self._sample_weight).targets
        assert numbers is not None
        self._targets = numbers.reshape(values.shape)
        return numbers

    def _reference_set(self) -> ReferenceSet:
        return self._cases_with(self._targets)

    @on_snapshot
    def predict(self, X: ArrayLike | None) -> Floats:
        """The predictions, of shape (n_queries,) or (n_queries, n_outputs).

        With ``X=None``, each training row is predicted from the others, at the same settings.
        """
        return self._scores(X).reshape(-1, *self._targets.shape[1:])
