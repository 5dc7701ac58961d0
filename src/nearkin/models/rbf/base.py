"""What the RBF regressor and classifier share: parameters, checks, fitting and stored state."""

from __future__ import annotations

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
from nearkin._state.errors import NewerFileError
from nearkin._state.estimators import require_unchanged
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import InputKind, Metric, make_metric
from nearkin.metrics.gower import GowerMetric
from nearkin.metrics.points import Points, SparseRows, dense
from nearkin.models.common import stored_rows
from nearkin.models.common.extreme_values import warn_of_extreme_values
from nearkin.models.common.validation_x import (
    METRIC_CONSTRAINTS,
    read_queries,
    read_rows,
    tag_inputs,
    with_metric_facts,
)
from nearkin.models.explain import ExplainingEstimator, Queries, ReferenceSet, RowLabels
from nearkin.models.rbf.centers import center_count, check_memory, place_centers
from nearkin.models.rbf.kernels import KERNELS, check_kernel_is_valid, observed_roundness
from nearkin.models.rbf.network import Centers, Network, PolynomialTail, stored_floats
from nearkin.models.rbf.selection import Hyperparameters
from nearkin.models.rbf.solvers.base import RBFProblem
from nearkin.models.rbf.solvers.full import FullSolver
from nearkin.models.rbf.training import FittedNetwork, TargetScaler, train
from nearkin.search import Searcher
from nearkin.search.validation import checked_points

_ROWS_FOR_ROUNDNESS = 200
_FULL_MATRICES, _REDUCED_MATRICES = 3, 7  # how many of size centres x centres each solver holds

# Only `explain` searches the rows, so the index is built on first use, and is never pickled.
_SEARCHERS: WeakKeyDictionary[FittedNetwork, Searcher] = WeakKeyDictionary()


def _weighted_rows(weights: Floats) -> Positions:
    """Return the positions of the rows whose weight is not 0 or negligible."""
    return np.flatnonzero(weights > 1e-200 * weights.max())


class RBFNetwork(MultiOutputMixin, ExplainingEstimator):
    """The base of both RBF estimators. It fits a network to a table of numeric targets.

    A subclass's `fit` calls `_check_rows`, sets `_sample_weight`, and then calls `_train` and
    `_set_fitted`. Its `_set_state` does the same with `_restore_rows` and `_restore_fit`.
    """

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
    _outputs_have_common_scale: ClassVar[bool]
    _sample_weight: Floats | None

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
        """Validate the parameters and X, drop any earlier fit, and return the checked rows.

        `metric` is given only when a model is loaded, and has already learned from these rows.
        """
        self._validate_params()
        self.__dict__.pop("_fit", None)
        self._unfitted_metric = make_metric(self.metric, self.p, self.metric_params)
        metric = metric or self._unfitted_metric
        if metric.roundness is not None:
            check_kernel_is_valid(KERNELS[self.kernel], metric, metric.roundness)
        self._row_labels = RowLabels.of(X)
        rows, self._metric = read_rows(self, X, metric)
        return self._checked(rows, "training rows", copy)

    def _fit_metric(self, rows: Points, weights: Floats | None) -> None:
        """Let the distance learn its scales, from the rows that have weight."""
        kept = np.arange(len(rows)) if weights is None else _weighted_rows(weights)
        is_precomputed = self._metric.input_kind is InputKind.DISTANCES
        self._skips_weight_zero = len(kept) < len(rows) and not is_precomputed
        self._metric = self._metric.fitted(rows[kept] if self._skips_weight_zero else rows)

    def _checked(self, points: Points, what: str, copy: bool = False) -> Points:
        if isinstance(points, SparseRows) and self._metric.input_kind is InputKind.DISTANCES:
            raise ValueError(
                "An RBF network needs the distance to every centre, so metric='precomputed' does "
                "not take a sparse matrix. Give a dense array."
            )
        return checked_points(points, what, self._metric, thread_count(self.n_jobs), copy)

    def _make_problem(
        self, rows: Points, targets: Floats, tail: PolynomialTail | None = None
    ) -> tuple[RBFProblem, TargetScaler]:
        """Return the scaled problem on the rows that have weight, and its scaler."""
        kernel, metric = KERNELS[self.kernel], self._metric
        weights = np.ones(len(rows)) if self._sample_weight is None else self._sample_weight
        positions = _weighted_rows(weights)
        if len(positions) < len(rows):
            targets, weights = targets[positions], weights[positions]
        if kernel.is_spline and isinstance(rows, SparseRows):
            raise ValueError(
                "kernel='thin_plate' has a linear term for each column, and does not take sparse "
                "rows. Give a dense array, X.toarray(), or use kernel='multiquadric'."
            )
        if tail is None and kernel.is_spline:
            tail = PolynomialTail.linear(dense(rows[positions]), metric)
        tail = tail or PolynomialTail()
        scaler = TargetScaler.of(targets, weights, self._outputs_have_common_scale)
        problem = RBFProblem(rows, positions, targets, weights, metric, kernel, tail, self.n_jobs)
        return scaler.transform(problem), scaler

    def _train(self, rows: Points, targets: Floats) -> FittedNetwork:
        random = check_random_state(self.random_state)
        warn_of_extreme_values(self, rows, self._metric, self._sample_weight)
        self._fit_metric(rows, self._sample_weight)
        problem, scaler = self._make_problem(rows, targets)
        if self._metric.roundness is None:
            indices = np.linspace(0, len(problem) - 1, _ROWS_FOR_ROUNDNESS).astype(np.int64)
            some = problem.positions[np.unique(indices)]
            distances = Centers.at(rows, some, self._metric).distances(rows[some], self.n_jobs)
            check_kernel_is_valid(problem.kernel, self._metric, observed_roundness(distances))
        centers = self._choose_centers(problem, random)
        requested = self._requested_hyperparameters(len(rows) if centers is None else len(centers))
        if centers is None and requested.width_factors is not None:
            requested = requested._replace(width_factors=requested.width_factors[problem.positions])
        return train(problem, scaler, centers, requested, random)

    def _choose_centers(self, problem: RBFProblem, random: np.random.RandomState) -> Centers | None:
        """Return the centres, or None for one at each row that is solved as a square system."""
        if not isinstance(self.centers, str):
            return Centers(self._given_centers(), self._metric)
        # Uneven widths make K unsymmetric, and then alpha on its diagonal smooths noise badly.
        is_local = isinstance(self.width, str) and self.width == "local"
        needs_least_squares = is_local and self.alpha != 0
        count = center_count(self.centers, self.n_centers, len(problem), needs_least_squares)
        if count is None and needs_least_squares:
            check_memory(len(problem), _REDUCED_MATRICES)
            return FullSolver(problem).centers
        if count is None:
            check_memory(len(problem), _FULL_MATRICES)
            return None
        check_memory(count, _REDUCED_MATRICES)
        return place_centers(self.centers, count, problem, random)

    def _given_centers(self) -> Points:
        """Check and return the array that the user passed as `centers`."""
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
        check_memory(shape[0], _REDUCED_MATRICES)
        with warnings.catch_warnings():  # an array of centres goes with named columns
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            points = read_queries(self, self.centers, self._metric)
        return self._checked(points, "centers", copy=True)

    def _requested_hyperparameters(self, n_centers: int) -> Hyperparameters:
        """Check and return what the arguments `width` and `alpha` ask for."""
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

    def _set_fitted(self, fit: FittedNetwork, is_one_output: bool = False) -> None:
        """Set the fitted attributes."""
        network, outputs = fit.network, 0 if is_one_output else slice(None)
        points = network.centers.points
        self.centers_ = (
            sparse.csr_array(points.matrix) if isinstance(points, SparseRows) else points
        )
        self.width_, self.alpha_ = network.widths, fit.alpha
        self.coef_, self.intercept_ = network.weights[outputs], network.tail_weights[outputs, 0]
        self.n_samples_fit_ = len(fit.problem.rows)
        self._fit = fit

    def _check_queries(self, X: ArrayLike) -> Points:
        return self._checked(read_queries(self, X, self._metric), "queries")

    def _scores(self, X: ArrayLike | None) -> Floats:
        """Return the network's outputs, as (queries, outputs). None asks for leave-one-out."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if X is not None:
            return self._fit.network.predict(self._check_queries(X), self.n_jobs)
        if len(self._fit.problem) < 2:
            raise ValueError("Leaving a row out needs at least 2 training rows that have weight.")
        return self._fit.predict_left_out(np.arange(self.n_samples_fit_), self.n_jobs)

    def _reference_set_with(self, targets: Array) -> ReferenceSet:
        """Return the rows that `explain` can list, given the targets of all training rows."""
        fit, rows, positions = self._fit, self._fit.problem.rows, None
        if len(fit.problem) < len(rows) and self._metric.input_kind is not InputKind.DISTANCES:
            positions = fit.problem.positions
        if fit not in _SEARCHERS:
            rows = rows if positions is None else rows[positions]
            _SEARCHERS[fit] = Searcher(rows, self._metric, n_jobs=self.n_jobs, copy=False)
        targets = targets if positions is None else targets[positions]
        return ReferenceSet(_SEARCHERS[fit], targets, positions=positions)

    def _explained_queries(self, X: Any) -> Queries:
        return Queries.plain(self, X, self._check_queries(X), self._metric)

    def _influence(self, X: ArrayLike, columns: Positions) -> tuple[Floats, Floats]:
        """Return each training row's contribution to the output ``columns[i]`` of query i.

        The bases to which the contributions add are returned too.
        """
        check_is_fitted(self)
        fit, columns = self._fit, np.asarray(columns)
        weights = fit.hat_matrix(self._check_queries(X), self.n_jobs)
        diffs = fit.problem.targets[:, columns].T * fit.scaler.scale[columns, None]
        contributions = np.zeros((len(columns), self.n_samples_fit_))
        contributions[:, fit.problem.positions] = weights * diffs
        return contributions, fit.scaler.mean[columns]

    def _get_state(self) -> State:
        """Return the training rows and the solved network. A subclass adds its targets."""
        fit = self._fit
        stored_rows.require_same_distance(self)
        require_unchanged("kernel", self.kernel == fit.network.kernel.name)
        return {
            **stored_rows.store_points(fit.problem.rows),
            **stored_rows.store_names(self),
            **stored_rows.store_metric_state(self._metric),
            "sample_weight": self._sample_weight,
            **({"skips_weight_zero": True} if self._skips_weight_zero else {}),
            **fit.network.store(),
            "alpha": fit.alpha,
            "left_out": fit.left_out,
            **self._get_row_labels_state(),
        }

    def _restore_rows(self, state: Fields) -> Points:
        """Begin `_set_state`: return the stored rows, after the checks that a user's get."""
        if isinstance(self.kernel, str) and self.kernel not in KERNELS:
            raise NewerFileError(f"the kernel {self.kernel!r}")
        asked, rows = stored_rows.unfitted_metric(self), stored_rows.restore_points(state)
        if isinstance(asked, GowerMetric):
            rows = stored_rows.table_of_codes(rows, state.part("codebook"))
        rows = self._check_rows(rows, stored_rows.restore_metric_state(asked, state), copy=False)
        stored_rows.restore_names(self, state)
        return rows

    def _restore_fit(self, state: Fields, rows: Points, targets: Floats) -> FittedNetwork:
        """Return what `_train` did when the model was fitted, without solving anything."""
        # In a file of 0.1.0, the distance learned from the rows of weight 0 too.
        skips_weight_zero = state.get("skips_weight_zero", bool | None)
        self._fit_metric(rows, self._sample_weight if skips_weight_zero else None)
        centers = Centers.restore(state.part("centers"), rows, self._metric, self.n_jobs)
        network = Network.restore(state, centers, KERNELS[self.kernel], targets.shape[1])
        problem, scaler = self._make_problem(rows, targets, network.tail)
        alpha, left_out = state.get("alpha", float), None
        require(0 <= alpha < np.inf, "alpha is negative or not finite")
        if state.has("left_out"):
            require(centers.positions is not None, "the centres are not the rows")
            left_out = stored_floats(state, "left_out", *problem.targets.shape)
        return FittedNetwork(network, alpha, problem, scaler, left_out)
