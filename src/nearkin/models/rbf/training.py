"""From checked rows to a network, and what only the training rows can say about one."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearkin._exceptions import warn
from nearkin._jit.blas import limit_blas
from nearkin._typing import Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.rbf.network import Centers, Network
from nearkin.models.rbf.selection import Hyperparameters, dense_system, solve_dense, solve_subset
from nearkin.models.rbf.solvers.base import TOLERANCE, RBFProblem, RBFSolution
from nearkin.models.rbf.solvers.reduced import ReducedSolver
from nearkin.models.rbf.solvers.variable_width import VariableWidthSolver


class Units(NamedTuple):
    """What makes targets and weights about 1 in size, so that no square of them overflows."""

    mean: Floats
    spread: Floats
    weight: float

    @classmethod
    def of(cls, targets: Floats, weights: Floats, are_alike: bool) -> "Units":
        """Unless the outputs `are_alike`, each has its own unit, and so an equal say in tuning."""
        shares = weights / weights.sum()
        first = targets[shares.argmax()]
        mean = first + np.einsum("i,ij->j", shares, targets - first)
        if are_alike:
            return cls(mean, np.ones(len(mean)), float(weights.mean()))
        gaps = targets - mean
        largest = np.maximum(np.abs(gaps).max(axis=0), 1e-300)
        spread = largest * np.sqrt(np.einsum("i,ij->j", shares, np.square(gaps / largest)))
        return cls(mean, np.where(spread > 0, spread, 1.0), float(weights.mean()))

    def scaled(self, sample: RBFProblem) -> RBFProblem:
        targets = (sample.targets - self.mean) / self.spread
        return replace(sample, targets=targets, weights=sample.weights / self.weight)

    def restored(self, predictions: Floats) -> Floats:
        return predictions * self.spread + self.mean


@dataclass(frozen=True, eq=False)
class Fit:
    """A network with the rows that it was fitted to."""

    network: Network
    alpha: float
    sample: RBFProblem  # in `units`
    units: Units
    # With a centre at each row, each row of the sample from the others. Otherwise None.
    left_out: Floats | None
    subset: ReducedSolver | None = None  # spares a pass over the rows, but can be built again

    def from_others(self, positions: Positions, n_jobs: int | None) -> Floats:
        """These ascending training rows, each as predicted without it."""
        sample, out = self.sample, np.empty((len(positions), len(self.units.mean)))
        has_weight = np.isin(positions, sample.positions)
        picks = np.searchsorted(sample.positions, positions[has_weight])
        if self.left_out is not None:
            out[has_weight] = self.left_out[picks]
        elif len(picks):
            with limit_blas(n_jobs):
                left_out = self._subset().left_out(self.alpha / self.units.weight, picks)
            out[has_weight] = self.units.restored(left_out)
        out[~has_weight] = self.network.answers(sample.rows[positions[~has_weight]], n_jobs)
        return out

    def row_weights(self, queries: Points, n_jobs: int | None) -> Floats:
        """(queries, rows of the sample): each answer is these times the targets. They sum to 1."""
        network, alpha = self.network, self.alpha / self.units.weight
        values = network.kernel.values(network.centers.distances(queries, n_jobs), network.widths)
        terms = network.trend.terms(queries)
        if self.left_out is None:
            return self._subset().row_weights(alpha, values, terms)
        width, stretch = self._width_and_stretch()
        if stretch is not None:  # only the entries of the rows that are centres are read
            assert network.centers.positions is not None
            stretch = np.interp(self.sample.positions, network.centers.positions, stretch)
        system = dense_system(self.sample, Hyperparameters(width, alpha, stretch))
        return system.row_weights(width, alpha, values, terms)

    def _subset(self) -> ReducedSolver:
        return self.subset or ReducedSolver(
            self.sample, self.network.centers, *self._width_and_stretch()
        )

    def _width_and_stretch(self) -> tuple[float, Floats | None]:
        widths = self.network.widths
        return (1.0, widths) if isinstance(widths, np.ndarray) else (widths, None)


def train(
    sample: RBFProblem,
    units: Units,
    centers: Centers | None,
    wishes: Hyperparameters,
    random: np.random.RandomState,
) -> Fit:
    """`sample` is in `units`, and `wishes` as the user gave them. None is a centre at each row."""
    asked_alpha = wishes.alpha
    if asked_alpha is not None:
        wishes = wishes._replace(alpha=asked_alpha / units.weight)
    subset = None
    if centers is None:
        system, solution = solve_dense(sample, wishes, random)
        centers, stretch = (
            system.centers,
            system.stretch if isinstance(system, VariableWidthSolver) else None,
        )
        if asked_alpha == 0 and system.clash > TOLERANCE:
            warn(
                "Some repeated rows have different targets, so alpha=0 cannot fit them all. The "
                "network fits their mean. Use alpha='auto' for noisy targets."
            )
    else:
        subset, solution, stretch = solve_subset(sample, centers, wishes, random)

    trial = solution.trial
    is_as_asked = asked_alpha is not None and trial.alpha == wishes.alpha
    alpha = float(asked_alpha or 0) if is_as_asked else trial.alpha * units.weight
    if asked_alpha is not None and not trial.is_reached:
        warn(
            f"The fit at alpha={asked_alpha:g} was not reached, because the system is "
            f"ill-conditioned. It was solved at alpha={alpha:.3g}, and is off by about "
            f"{trial.miss:.1g} of the targets' spread. Raise alpha, or narrow the width."
        )
    widths = trial.width if stretch is None else trial.width * stretch
    network = Network(centers, sample.kernel, widths, sample.trend, *_weights(solution, units))
    left_out = None if solution.left_out is None else units.restored(solution.left_out)
    return Fit(network, alpha, sample, units, left_out, subset)


def _weights(solution: RBFSolution, units: Units) -> tuple[Floats, Floats]:
    with np.errstate(over="ignore"):
        weights, trend = (
            np.ascontiguousarray((each * units.spread).T)
            for each in (solution.weights, solution.trend_weights)
        )
    if not (np.isfinite(weights).all() and np.isfinite(trend).all()):
        raise ValueError("y holds values too large for the weights. Divide it by a constant.")
    trend[:, 0] += units.mean
    return weights, trend
