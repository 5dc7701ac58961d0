"""What the regressor and the classifier share: their parameters, checks and fitted network."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin._estimator import ModelInfo
from nearkin._jit.threads import thread_count
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import InputKind, Metric, make_metric
from nearkin.metrics.points import Points, SparseRows, dense
from nearkin.models.common.extreme_values import warn_of_far_values
from nearkin.models.common.validation_x import (
    METRIC_CONSTRAINTS,
    read_queries,
    read_rows,
    tag_inputs,
    with_metric_facts,
)
from nearkin.models.explain import ExplainingEstimator, Queries, ReferenceSet, RowLabels
from nearkin.models.rbf.centers import center_count, place, require_room
from nearkin.models.rbf.kernels import KERNELS, observed_roundness, require_valid
from nearkin.models.rbf.network import Centers, Trend
from nearkin.models.rbf.selection import Hyperparameters
from nearkin.models.rbf.solvers.base import RBFProblem
from nearkin.models.rbf.solvers.full import FullSolver
from nearkin.models.rbf.training import Fit, Units, train
from nearkin.search import Searcher
from nearkin.search.validation import checked_points

_ROWS_TO_OBSERVE = 200
_DENSE_MATRICES, _SUBSET_MATRICES = 3, 7  # of centres x centres, at the peak

# Only `explain` searches the rows, so the index is built on first use, and is never pickled.
_SEARCHERS: WeakKeyDictionary[Fit, Searcher] = WeakKeyDictionary()


def _weighted_rows(weights: Floats) -> Positions:
    return np.flatnonzero(weights > 1e-200 * weights.max())


class RBFNetwork(MultiOutputMixin, ExplainingEstimator):
    """Fits a network to a table of numeric targets."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "centers": [
            StrOptions({"auto", "all", "grid", "random", "kmeans"}),
            "array-like",
            "sparse matrix",
        ],
        "n_centers": [Interval(Integral, 1, None, closed="left"), None],
        "kernel": [StrOptions(set(KERNELS))],
        "width": [
            StrOptions({"auto", "local"}),
            Interval(Real, 0, None, closed="neither"),
            "array-like",
        ],
        "alpha": [StrOptions({"auto"}), Interval(Real, 0, None, closed="left")],
        **METRIC_CONSTRAINTS,
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }
    _outputs_are_alike: ClassVar[bool]

    centers: Any
    n_centers: int | None
    kernel: str
    width: Any
    alpha: float | str
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    random_state: Any
    n_jobs: int | None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def _describe(self) -> ModelInfo:
        return with_metric_facts(super()._describe(), self._metric)

    def __sklearn_tags__(self) -> Any:
        tags = tag_inputs(super().__sklearn_tags__(), self.metric)
        tags.input_tags.sparse &= not tags.input_tags.pairwise and self.kernel != "thin_plate"
        tags.input_tags.sparse &= not (isinstance(self.centers, str) and self.centers == "grid")
        return tags

    def _check_rows(self, X: Any, metric: Metric | None = None, copy: bool = True) -> Points:
        """Begin a fit. One that fails leaves no model. `metric` has learned from these rows."""
        self._validate_params()
        self.__dict__.pop("_fit", None)
        self._asked_metric = make_metric(self.metric, self.p, self.metric_params)
        metric = metric or self._asked_metric
        if metric.roundness is not None:
            require_valid(KERNELS[self.kernel], metric, metric.roundness)
        self._row_labels = RowLabels.of(X)
        rows, metric = read_rows(self, X, metric)
        self._metric = metric
        return self._checked(rows, "training rows", metric, copy)

    def _fit_metric(self, rows: Points, weights: Floats | None) -> None:
        """Let the distance learn its scales, from the rows that have weight."""
        kept = np.arange(len(rows)) if weights is None else _weighted_rows(weights)
        self._skips_weight_zero = (
            len(kept) < len(rows) and self._metric.input_kind is not InputKind.DISTANCES
        )
        self._metric = self._metric.fitted(rows[kept] if self._skips_weight_zero else rows)

    def _checked(self, points: Points, what: str, metric: Metric, copy: bool = False) -> Points:
        if isinstance(points, SparseRows) and metric.input_kind is InputKind.DISTANCES:
            raise ValueError(
                "An RBF network needs the distance to every centre, so metric='precomputed' does "
                "not take a sparse matrix. Give a dense array."
            )
        return checked_points(points, what, metric, thread_count(self.n_jobs), copy)

    def _sample(
        self, rows: Points, targets: Floats, weights: Floats | None, trend: Trend | None = None
    ) -> tuple[RBFProblem, Units]:
        kernel, metric = KERNELS[self.kernel], self._metric
        weights = np.ones(len(rows)) if weights is None else weights
        positions = _weighted_rows(weights)
        if len(positions) < len(rows):
            targets, weights = targets[positions], weights[positions]
        if kernel.is_spline and isinstance(rows, SparseRows):
            raise ValueError(
                "kernel='thin_plate' has a linear term for each column, and does not take sparse "
                "rows. Give a dense array, X.toarray(), or use kernel='multiquadric'."
            )
        if trend is None:
            trend = Trend.linear(dense(rows[positions]), metric) if kernel.is_spline else Trend()
        units = Units.of(targets, weights, self._outputs_are_alike)
        sample = RBFProblem(rows, positions, targets, weights, metric, kernel, trend, self.n_jobs)
        return units.scaled(sample), units

    def _train(self, rows: Points, targets: Floats, weights: Floats | None) -> Fit:
        random = check_random_state(self.random_state)
        warn_of_far_values(self, rows, self._metric, weights)
        self._fit_metric(rows, weights)
        sample, units = self._sample(rows, targets, weights)
        if self._metric.roundness is None:
            picks = np.linspace(0, len(sample) - 1, _ROWS_TO_OBSERVE).astype(np.int64)
            some = sample.positions[np.unique(picks)]
            distances = Centers.at(rows, some, self._metric).distances(rows[some], self.n_jobs)
            require_valid(KERNELS[self.kernel], self._metric, observed_roundness(distances))
        centers = self._place(sample, random)
        wishes = self._wishes(len(rows) if centers is None else len(centers))
        if centers is None and wishes.stretch is not None:
            wishes = wishes._replace(stretch=wishes.stretch[sample.positions])
        return train(sample, units, centers, wishes, random)

    def _place(self, sample: RBFProblem, random: np.random.RandomState) -> Centers | None:
        """None is a centre at each row, to be solved as a square system."""
        if not isinstance(self.centers, str):
            return Centers(self._given_centers(), self._metric)
        # Uneven widths make K unsymmetric, and then alpha on its diagonal smooths noise badly.
        needs_least_squares = (
            isinstance(self.width, str) and self.width == "local" and self.alpha != 0
        )
        count = center_count(self.centers, self.n_centers, len(sample), needs_least_squares)
        if count is None and needs_least_squares:
            require_room(len(sample), _SUBSET_MATRICES)
            return FullSolver(sample).centers
        if count is None:
            require_room(len(sample), _DENSE_MATRICES)
            return None
        require_room(count, _SUBSET_MATRICES)
        return place(self.centers, count, sample, random)

    def _given_centers(self) -> Points:
        if self._metric.input_kind is InputKind.DISTANCES:
            raise ValueError(
                "With metric='precomputed', only training rows can be centres. Use centers='all' "
                "or 'random'."
            )
        shape = np.shape(self.centers)
        if len(shape) != 2 or shape[0] == 0 or shape[1] != self.n_features_in_:
            raise ValueError(
                f"centers has shape {shape}, but must have a row for each centre and the "
                f"{self.n_features_in_} columns of X."
            )
        if self.n_centers not in (None, shape[0]):
            raise ValueError(
                f"n_centers={self.n_centers}, but centers has {shape[0]} rows. Leave n_centers out."
            )
        require_room(shape[0], _SUBSET_MATRICES)
        with warnings.catch_warnings():  # an array of centres goes with named columns
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            points = read_queries(self, self.centers, self._metric)
        return self._checked(points, "centers", self._metric, copy=True)

    def _wishes(self, n_centers: int) -> Hyperparameters:
        alpha = None if isinstance(self.alpha, str) else float(self.alpha)
        if isinstance(self.width, Real):
            return Hyperparameters(float(self.width), alpha)
        if isinstance(self.width, str) and self.width == "auto":
            return Hyperparameters(None, alpha)
        if KERNELS[self.kernel].is_spline:
            raise ValueError(
                "kernel='thin_plate' has the same shape at every scale, and takes no width for "
                "each centre. Use width='auto', or kernel='multiquadric'."
            )
        if isinstance(self.width, str):
            return Hyperparameters(None, alpha, is_local=True)
        widths = np.asarray(self.width)
        if widths.shape != (n_centers,):
            raise ValueError(
                f"width has shape {widths.shape}, but there are {n_centers} centres. Give one "
                "number, or one for each centre."
            )
        if widths.dtype.kind not in "iuf" or not np.all((widths > 0) & (widths < np.inf)):
            raise ValueError("width must hold finite numbers above 0.")
        return Hyperparameters(1.0, alpha, widths.astype(np.float64))

    def _keep(self, fit: Fit, is_one_output: bool = False) -> None:
        """End a fit."""
        network, outputs = fit.network, 0 if is_one_output else slice(None)
        points = network.centers.points
        self.centers_ = (
            sparse.csr_array(points.matrix) if isinstance(points, SparseRows) else points
        )
        self.width_, self.alpha_ = network.widths, fit.alpha
        self.coef_, self.intercept_ = network.weights[outputs], network.trend_weights[outputs, 0]
        self.n_samples_fit_ = len(fit.sample.rows)
        self._fit = fit

    def _check_queries(self, X: ArrayLike) -> Points:
        return self._checked(read_queries(self, X, self._metric), "queries", self._metric)

    def _scores(self, X: ArrayLike | None) -> Floats:
        """The network's outputs, (queries, outputs). None is each training row from the others."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if X is not None:
            return self._fit.network.answers(self._check_queries(X), self.n_jobs)
        if len(self._fit.sample) < 2:
            raise ValueError("Leaving a row out needs at least 2 training rows that have weight.")
        return self._fit.from_others(np.arange(self.n_samples_fit_), self.n_jobs)

    def _cases_with(self, targets: Array) -> ReferenceSet:
        fit, rows, positions = self._fit, self._fit.sample.rows, self._fit.sample.positions
        is_whole = len(positions) == len(rows) or self._metric.input_kind is InputKind.DISTANCES
        if fit not in _SEARCHERS:
            rows = rows if is_whole else rows[positions]
            _SEARCHERS[fit] = Searcher(rows, self._metric, n_jobs=self.n_jobs, copy=False)
        if is_whole:
            return ReferenceSet(_SEARCHERS[fit], targets)
        return ReferenceSet(_SEARCHERS[fit], targets[positions], positions=positions)

    def _explained_queries(self, X: Any) -> Queries:
        return Queries.plain(self, X, self._check_queries(X), self._metric)

    def _influence(self, X: ArrayLike, columns: Positions) -> tuple[Floats, Floats]:
        """What each training row adds to the output ``columns[i]`` of query i, and the base."""
        check_is_fitted(self)
        fit, columns = self._fit, np.asarray(columns)
        weights = fit.row_weights(self._check_queries(X), self.n_jobs)
        gaps = fit.sample.targets[:, columns].T * fit.units.spread[columns, None]
        contributions = np.zeros((len(columns), self.n_samples_fit_))
        contributions[:, fit.sample.positions] = weights * gaps
        return contributions, fit.units.mean[columns]
