"""Fits a network to checked rows, and keeps those for leave-one-out predictions and `explain`."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearkin._exceptions import warn
from nearkin._jit.blas import limit_blas
from nearkin._typing import Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.rbf.network import Centers, Network
from nearkin.models.rbf.selection import (
    Hyperparameters,
    make_full_solver,
    solve_full,
    solve_reduced,
)
from nearkin.models.rbf.solvers.base import TOLERANCE, RBFProblem, RBFSolution
from nearkin.models.rbf.solvers.full import FullSolver
from nearkin.models.rbf.solvers.reduced import ReducedSolver


class TargetScaler(NamedTuple):
    """Scales targets and sample weights to a size of about 1, so that no square overflows."""

    mean: Floats
    scale: Floats
    weight: float  # the mean sample weight, which divides the weights and alpha

    @classmethod
    def of(cls, targets: Floats, weights: Floats, have_common_scale: bool) -> "TargetScaler":
        """Fit the scaler.

        Unless the outputs `have_common_scale`, each is standardised, so that all count equally in
        tuning.
        """
        shares = weights / weights.sum()
        first = targets[shares.argmax()]
        mean = first + np.einsum("i,ij->j", shares, targets - first)
        if have_common_scale:
            return cls(mean, np.ones(len(mean)), float(weights.mean()))
        diffs = targets - mean
        largest = np.maximum(np.abs(diffs).max(axis=0), 1e-300)
        scale = largest * np.sqrt(np.einsum("i,ij->j", shares, np.square(diffs / largest)))
        return cls(mean, np.where(scale > 0, scale, 1.0), float(weights.mean()))

    def scaled(self, targets: Floats) -> Floats:
        return (targets - self.mean) / self.scale

    def transform(self, problem: RBFProblem) -> RBFProblem:
        targets = self.scaled(problem.targets)
        return replace(problem, targets=targets, weights=problem.weights / self.weight)

    def inverse_transform(self, predictions: Floats) -> Floats:
        return predictions * self.scale + self.mean


@dataclass(frozen=True, eq=False)
class FittedNetwork:
    """A network, together with the training problem that it solves."""

    network: Network
    alpha: float
    problem: RBFProblem  # scaled by `scaler`
    scaler: TargetScaler
    # The leave-one-out predictions of the problem's rows. None unless a `FullSolver` was used.
    left_out: Floats | None
    reduced_solver: ReducedSolver | None = None  # saves a pass over the rows, but can be rebuilt

    def predict_left_out(self, positions: Positions, n_jobs: int | None) -> Floats:
        """Return leave-one-out predictions for the training rows at these ascending positions."""
        problem, out = self.problem, np.empty((len(positions), len(self.scaler.mean)))
        has_weight = np.isin(positions, problem.positions)
        indices = np.searchsorted(problem.positions, positions[has_weight])
        if self.left_out is not None:
            out[has_weight] = self.left_out[indices]
        elif len(indices):
            with limit_blas(n_jobs):
                left_out = self._reduced_solver().left_out(self.alpha / self.scaler.weight, indices)
            out[has_weight] = self.scaler.inverse_transform(left_out)
        out[~has_weight] = self.network.predict(problem.rows[positions[~has_weight]], n_jobs)
        return out

    def hat_matrix(self, queries: Points, n_jobs: int | None) -> Floats:
        """Return the weight of each target in each query's prediction. They sum to 1 for a query.

        The shape is (queries, rows of the problem).
        """
        network, alpha = self.network, self.alpha / self.scaler.weight
        values = network.kernel.values(network.centers.distances(queries, n_jobs), network.widths)
        terms = network.tail.terms(queries)
        if self.left_out is None:
            return self._reduced_solver().hat_matrix(alpha, values, terms)
        width, factors = self._width_and_factors()
        if factors is not None:  # one for each row, but only those of the centres are read
            assert network.centers.positions is not None
            factors = np.interp(self.problem.positions, network.centers.positions, factors)
        solver = make_full_solver(self.problem, Hyperparameters(width, alpha, factors))
        return solver.hat_matrix(width, alpha, values, terms)

    def _reduced_solver(self) -> ReducedSolver:
        if self.reduced_solver is not None:
            return self.reduced_solver
        return ReducedSolver(self.problem, self.network.centers, *self._width_and_factors())

    def _width_and_factors(self) -> tuple[float, Floats | None]:
        widths = self.network.widths
        return (1.0, widths) if isinstance(widths, np.ndarray) else (widths, None)


def train(
    problem: RBFProblem,
    scaler: TargetScaler,
    centers: Centers | None,
    requested: Hyperparameters,
    random: np.random.RandomState,
) -> FittedNetwork:
    """Choose the hyperparameters that are not given, and solve for the weights.

    `problem` is scaled by `scaler`, and `requested` is in the user's units. If `centers` is None,
    there is a centre at each row.
    """
    asked_alpha = requested.alpha
    if asked_alpha is not None:
        requested = requested._replace(alpha=asked_alpha / scaler.weight)
    solver: FullSolver | ReducedSolver
    reduced_solver = None
    if centers is None:
        solver, solution = solve_full(problem, requested, random)
        if asked_alpha == 0 and solver.duplicate_conflict > TOLERANCE:
            warn(
                "Some repeated rows have different targets, so alpha=0 cannot fit them all. The "
                "network fits their mean. Use alpha='auto' for noisy targets."
            )
    else:
        reduced_solver, solution = solve_reduced(problem, centers, requested, random)
        solver = reduced_solver

    trial = solution.trial
    is_as_asked = asked_alpha is not None and trial.alpha == requested.alpha
    alpha = float(asked_alpha or 0) if is_as_asked else trial.alpha * scaler.weight
    if asked_alpha is not None and not trial.is_accurate:
        warn(
            f"The fit at alpha={asked_alpha:g} was not reached, because the system is "
            f"ill-conditioned. It was solved at alpha={alpha:.3g}, and is off by about "
            f"{trial.deviation:.1g} of the targets' spread. Raise alpha, or narrow the width."
        )
    widths = trial.width if solver.width_factors is None else trial.width * solver.width_factors
    weights = _unscaled_weights(solution, scaler)
    network = Network(solver.centers, problem.kernel, widths, problem.tail, *weights)
    left_out = None if solution.left_out is None else scaler.inverse_transform(solution.left_out)
    return FittedNetwork(network, alpha, problem, scaler, left_out, reduced_solver)


def _unscaled_weights(solution: RBFSolution, scaler: TargetScaler) -> tuple[Floats, Floats]:
    """Return the weights of the kernels and of the tail, in the units of the user's targets."""
    with np.errstate(over="ignore"):
        weights = np.ascontiguousarray((solution.weights * scaler.scale).T)
        tail = np.ascontiguousarray((solution.tail_weights * scaler.scale).T)
    if not (np.isfinite(weights).all() and np.isfinite(tail).all()):
        raise ValueError("y holds values too large for the weights. Divide it by a constant.")
    tail[:, 0] += scaler.mean
    return weights, tail
