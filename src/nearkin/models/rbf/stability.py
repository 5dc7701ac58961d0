"""Warns of a network that swings far from its targets between the training rows.

A fit that is forced through noise needs steep slopes between rows that lie close together, and a
smooth kernel carries those slopes far. So the network is probed along lines between rows. A swing
is a probe far beyond the targets around it. It could also be a true peak between exact values, so
it counts only if the rows' leave-one-out errors, magnified as the probe magnifies targets, can
account for it.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from nearkin._exceptions import warn
from nearkin._typing import Floats, Positions
from nearkin.metrics import InputKind
from nearkin.metrics.points import Points, SparseRows
from nearkin.models.rbf.network import Centers
from nearkin.models.rbf.training import Fit
from nearkin.preprocessing.extremes import is_checked
from nearkin.search import Searcher
from nearkin.search.sampling import fair_sample

_N_ENDS = 120  # of each kind: rows at random, and the centers with the largest weights
_FRACTIONS = np.array([0.08, 0.25, 0.5, 0.75, 0.92])
_N_NEIGHBORS = 6
_N_CONFIRMED = 16
_MIN_OVERSHOOT = 0.5  # in ranges of the target
_MAX_STANDARD_ERRORS = 4.0
_MIN_MAGNIFICATION = 2.0
_MIN_SAFE_ALPHA = 1 / (4 * _MIN_MAGNIFICATION**2)  # the most that ridge regression magnifies


def warn_of_swings(fit: Fit) -> None:
    """Warn if the network swings, unless it is part of a model that chose its settings."""
    sample, kernel = fit.sample, fit.sample.kernel
    is_damped = kernel.is_definite and fit.alpha / fit.units.weight >= _MIN_SAFE_ALPHA
    # The Laplace kernel has a corner at each center, so it carries no slope beyond a row.
    has_corners = kernel.name == "laplace" and fit.left_out is not None
    if is_damped or has_corners or len(sample) < 4 or is_checked():
        return
    overshoot = (
        _largest_swing(fit) if sample.metric.input_kind is InputKind.SCALED else _largest_miss(fit)
    )
    if overshoot > _MIN_OVERSHOOT:
        warn(
            f"Between the training rows, the network swings beyond the nearby targets by "
            f"{overshoot:.2g} times their whole range. At alpha={fit.alpha:.3g} it magnifies their "
            "noise, most where rows nearly coincide or leave a gap. Raise alpha (alpha='auto' "
            "suits noisy targets), or use kernel='laplace' with a centre at each row."
        )


def _largest_swing(fit: Fit) -> float:
    """The largest overshoot that noise accounts for, in ranges of the target."""
    sample, n_jobs = fit.sample, fit.sample.n_jobs
    ends = np.repeat(_lines(fit), len(_FRACTIONS), axis=0)
    probes = _points_between(sample.points(), ends)
    answers = (fit.network.answers(probes, n_jobs) - fit.units.mean) / fit.units.spread
    ranges = np.ptp(sample.targets, axis=0)
    ranges[ranges == 0] = np.inf

    def overshoots(answers: Floats, around: Positions) -> Floats:
        targets = sample.targets[around]
        return np.maximum(targets.min(axis=1) - answers, answers - targets.max(axis=1)) / ranges

    suspects = np.flatnonzero(overshoots(answers, ends).max(axis=1) > _MIN_OVERSHOOT)
    if len(suspects) == 0:
        return 0.0
    searcher = Searcher(sample.points(), sample.metric, n_jobs=n_jobs, copy=False)
    nearest = searcher.nearest(probes[suspects], min(_N_NEIGHBORS, len(sample)), n_jobs=n_jobs)[1]
    sizes = overshoots(answers[suspects], np.hstack([ends[suspects], nearest]))
    worst = np.argsort(-sizes.max(axis=1))[:_N_CONFIRMED]
    if sizes.max() <= _MIN_OVERSHOOT:
        return 0.0
    squares = np.square(fit.row_weights(probes[suspects[worst]], n_jobs))
    errors = np.sqrt(squares @ np.square(_left_out(fit) - sample.targets)) / ranges
    is_magnified = squares.sum(axis=1, keepdims=True) > _MIN_MAGNIFICATION**2
    is_noise = is_magnified & (sizes[worst] < _MAX_STANDARD_ERRORS * errors)
    return float(sizes[worst].max(where=is_noise, initial=0))


def _largest_miss(fit: Fit) -> float:
    """Where no point between two rows can be made, each row left out serves as a probe."""
    if fit.left_out is None:
        return 0.0
    answers, targets = _left_out(fit), fit.sample.targets
    ranges = np.ptp(targets, axis=0)
    overshoots = np.maximum(targets.min(axis=0) - answers, answers - targets.max(axis=0))
    return float((overshoots / np.where(ranges > 0, ranges, np.inf)).max())


def _left_out(fit: Fit) -> Floats:
    answers = fit.from_others(fit.sample.positions, fit.sample.n_jobs)
    return (answers - fit.units.mean) / fit.units.spread


def _lines(fit: Fit) -> Positions:
    """Pairs of the sample's rows: a spanning tree, which crosses every gap, and some at random."""
    sample, network = fit.sample, fit.network
    picks = fair_sample(len(sample), _N_ENDS)
    if network.centers.positions is not None:
        sizes = np.abs(network.weights / fit.units.spread[:, None]).max(axis=0)
        heaviest = network.centers.positions[np.argsort(-sizes, kind="stable")[:_N_ENDS]]
        picks = np.union1d(picks, np.searchsorted(sample.positions, heaviest))
    points = sample.points(picks)
    distances = Centers(points, sample.metric).distances(points, sample.n_jobs)
    tree = np.column_stack(minimum_spanning_tree(sparse.csr_array(distances)).nonzero())
    others = np.random.default_rng(0).integers(0, len(picks), (_N_ENDS, 2))
    return picks[np.vstack([tree, others])]


def _points_between(rows: Points, ends: Positions) -> Points:
    """A point for each pair of rows, at each of the fractions in turn."""
    fractions = np.resize(_FRACTIONS, len(ends))
    shares = np.column_stack([1 - fractions, fractions]).ravel()
    mixer = sparse.csr_array(
        (shares, ends.ravel(), 2 * np.arange(len(ends) + 1)), (len(ends), len(rows))
    )
    return SparseRows.of(mixer @ rows.matrix) if isinstance(rows, SparseRows) else mixer @ rows
