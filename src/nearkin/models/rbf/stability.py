"""Warns of a network that overshoots its targets between the training rows.

A fit that is forced through noise needs steep slopes between rows that lie close together, and a
smooth kernel carries those slopes far. So the network is probed along segments between rows, for
values far beyond the targets around them. Such a value could also be a true peak between exact
targets. So it counts only if the rows' leave-one-out errors, magnified as the probe magnifies the
targets, can account for it. Their sizes are added, not their squares: rows that repeat, or nearly
do, share the error of their point, so their errors do not average out.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from nearkin._exceptions import warn
from nearkin._typing import Floats, Positions
from nearkin.metrics import InputKind
from nearkin.metrics.points import Points, SparseRows
from nearkin.models.rbf.network import Centers
from nearkin.models.rbf.training import FittedNetwork
from nearkin.preprocessing.extreme_warnings import is_checked
from nearkin.search import Searcher
from nearkin.search.sampling import repeatable_sample

_N_ENDS = 120  # this many random rows, and this many centres with the largest weights
_FRACTIONS = np.array([0.08, 0.15, 0.25, 0.5, 0.75, 0.85, 0.92])
_N_NEIGHBORS = 6
_N_CONFIRMED = 16
_MIN_OVERSHOOT = 0.5  # in ranges of the target
_MAX_ERRORS = 3.0  # the most magnified errors that noise accounts for
_MIN_MAGNIFICATION = 2.0


def warn_of_overshoot(fit: FittedNetwork) -> None:
    """Warn if the network overshoots, unless it is part of a model that chose its settings."""
    problem, kernel = fit.problem, fit.problem.kernel
    # The Laplace kernel has a corner at each centre, so it carries no slope beyond a row.
    has_corners = kernel.name == "laplace" and fit.left_out is not None
    if has_corners or len(problem) < 4 or is_checked():
        return
    can_probe = problem.metric.input_kind is InputKind.SCALED
    overshoot = _largest_probed_overshoot(fit) if can_probe else _largest_left_out_overshoot(fit)
    if overshoot > _MIN_OVERSHOOT:
        warn(
            f"Between the training rows, the network swings beyond the nearby targets by "
            f"{overshoot:.2g} times their whole range. At alpha={fit.alpha:.3g} it magnifies their "
            "noise, most where rows nearly coincide or are far apart. Raise alpha, or use "
            "kernel='laplace' with a centre at each row."
        )


def _largest_probed_overshoot(fit: FittedNetwork) -> float:
    """Return the largest overshoot that noise accounts for, in ranges of the target."""
    problem, n_jobs = fit.problem, fit.problem.n_jobs
    ends = np.repeat(_segments(fit), len(_FRACTIONS), axis=0)
    probes = _points_between(problem.points(), ends)
    predictions = fit.scaler.scaled(fit.network.predict(probes, n_jobs))
    ranges = np.ptp(problem.targets, axis=0)
    ranges[ranges == 0] = np.inf

    def overshoots(values: Floats, around: Positions) -> Floats:
        targets = problem.targets[around]
        return np.maximum(targets.min(axis=1) - values, values - targets.max(axis=1)) / ranges

    suspects = np.flatnonzero(overshoots(predictions, ends).max(axis=1) > _MIN_OVERSHOOT)
    if len(suspects) == 0:
        return 0.0
    searcher = Searcher(problem.points(), problem.metric, n_jobs=n_jobs, copy=False)
    nearest = searcher.nearest(probes[suspects], min(_N_NEIGHBORS, len(problem)), n_jobs=n_jobs)[1]
    sizes = overshoots(predictions[suspects], np.hstack([ends[suspects], nearest]))
    worst = np.argsort(-sizes.max(axis=1))[:_N_CONFIRMED]
    if sizes.max() <= _MIN_OVERSHOOT:
        return 0.0
    factors = np.abs(fit.hat_matrix(probes[suspects[worst]], n_jobs))
    errors = factors @ np.abs(_left_out(fit) - problem.targets) / ranges
    is_magnified = factors.sum(axis=1, keepdims=True) > _MIN_MAGNIFICATION
    is_noise = is_magnified & (sizes[worst] < _MAX_ERRORS * errors)
    return float(sizes[worst].max(where=is_noise, initial=0))


def _largest_left_out_overshoot(fit: FittedNetwork) -> float:
    """Return the largest overshoot of a leave-one-out prediction, in ranges of the target.

    This serves for a metric under which no point between two rows can be made.
    """
    if fit.left_out is None:
        return 0.0
    predictions, targets = _left_out(fit), fit.problem.targets
    ranges = np.ptp(targets, axis=0)
    overshoots = np.maximum(targets.min(axis=0) - predictions, predictions - targets.max(axis=0))
    return float((overshoots / np.where(ranges > 0, ranges, np.inf)).max())


def _left_out(fit: FittedNetwork) -> Floats:
    """Return the leave-one-out predictions of the problem's rows, scaled as its targets are."""
    return fit.scaler.scaled(fit.predict_left_out(fit.problem.positions, fit.problem.n_jobs))


def _segments(fit: FittedNetwork) -> Positions:
    """Return pairs of rows to probe between.

    They are the edges of a spanning tree, which crosses every empty region, and some random pairs.
    """
    problem, network = fit.problem, fit.network
    indices = repeatable_sample(len(problem), _N_ENDS)
    if network.centers.positions is not None:
        sizes = np.abs(network.weights / fit.scaler.scale[:, None]).max(axis=0)
        heaviest = network.centers.positions[np.argsort(-sizes, kind="stable")[:_N_ENDS]]
        indices = np.union1d(indices, np.searchsorted(problem.positions, heaviest))
    points = problem.points(indices)
    distances = Centers(points, problem.metric).distances(points, problem.n_jobs)
    tree = np.column_stack(minimum_spanning_tree(sparse.csr_array(distances)).nonzero())
    others = np.random.default_rng(0).integers(0, len(indices), (_N_ENDS, 2))
    return indices[np.vstack([tree, others])]


def _points_between(rows: Points, ends: Positions) -> Points:
    """Return a point between each pair of rows, at each of the fractions in turn."""
    fractions = np.resize(_FRACTIONS, len(ends))
    shares = np.column_stack([1 - fractions, fractions]).ravel()
    mixer = sparse.csr_array(
        (shares, ends.ravel(), 2 * np.arange(len(ends) + 1)), (len(ends), len(rows))
    )
    return SparseRows.of(mixer @ rows.matrix) if isinstance(rows, SparseRows) else mixer @ rows
