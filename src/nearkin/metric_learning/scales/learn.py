"""Learns a `ScaledKernel` by Adam, on the leave-one-out error of a new block in each step.

In a random block, rows lie far apart, which teaches a kernel for a small table. So after the first
steps a block is made around a random row. It takes that row's nearest rows, and ever fewer of the
farther ones, and only its innermost rows are scored. They are then predicted much as they would be
from the whole table. Rows with large errors are likelier centres, since they have most to teach.
Otherwise few blocks would hold any rows of a rare class.

The loss is the logarithm of the mean squared error, plus the prior over the number of rows. Where a
few rows make most of the error, as when classes nearly separate, only those few are evidence. So
the prior grows with the kurtosis of the residuals, which is 3 if they are normal.
"""

import math
import time

import numpy as np

from nearkin._jit.compile import read_only
from nearkin._jit.threads import checkpoint
from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.feature_transform import FeatureTransform
from nearkin.metric_learning.leave_one_out import (
    ERROR_FLOOR,
    residuals_and_gradient,
    ridge_factors,
    same_group_mask,
    scaled_targets,
)
from nearkin.metric_learning.scales import loops
from nearkin.metric_learning.scales.kernel import ScaledKernel, as_panels
from nearkin.metric_learning.scales.parameters import Parameters
from nearkin.metric_learning.training_set import TrainingSet

_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS, _BLOCKS_PER_TABLE = 160, 256, 8
_NEAREST_SHARE, _SCORED_SHARE = 0.5, 0.4
_MAX_ROWS = 1 << 15  # a sample of this many teaches as much as the steps can take in
_MIN_STEPS, _MAX_STEPS, _STEPS_PER_ROOT_OF_ROWS = 40, 400, 3.2
_STEPS_WHATEVER_THE_TIME = 15  # compiling on first use may take all of a budget
_RANDOM_SHARE = 0.2  # of the steps
_STEPS_PER_REFRESH = 40  # of the points among which a block's rows are chosen
_RATE, _MOMENTUM, _SECOND_MOMENTUM = 0.1, 0.8, 0.98
_MAX_KURTOSIS = 30
_EVEN_ODDS = 0.5  # times the mean error: what every row adds to its odds of being a centre
_FEW_ROWS = 600  # at this many, the prior for classes is twice as strong


def learn_kernel(
    transform: FeatureTransform,
    coordinates: Array,
    training: TrainingSet,
    power: int,
    seed: int,
    effort: float = 1.0,
    deadline: float = math.inf,
) -> ScaledKernel:
    """Return the kernel under which the training rows predict each other best.

    `effort` scales the number of steps. If they would not end before `time.monotonic` passes
    `deadline`, fewer are taken.
    """
    random, start = np.random.default_rng(seed), time.monotonic()
    sample = random.permutation(len(coordinates))[:_MAX_ROWS]
    blocks = _Blocks(coordinates[sample], training, sample, random)
    parameters = Parameters(transform, blocks.coordinates, power)
    n_steps = _STEPS_PER_ROOT_OF_ROWS * math.sqrt(len(sample))
    n_steps = round(effort * min(max(n_steps, _MIN_STEPS), _MAX_STEPS))

    vector = np.zeros(len(parameters.penalties))
    first_moment, second_moment, error_moments = vector.copy(), vector.copy(), np.zeros(3)
    for step in range(n_steps):
        checkpoint()
        time_used = (time.monotonic() - start) / max(deadline - start, 1e-9)
        done = max(step / n_steps, min(time_used, step / _STEPS_WHATEVER_THE_TIME))
        if done >= 1:
            break
        kernel = parameters.kernel(vector)
        rows, n_scored = blocks.draw(kernel, is_random=done < _RANDOM_SHARE)
        try:
            moments, gradient = blocks.error_and_gradient(parameters, kernel, rows, n_scored)
        except np.linalg.LinAlgError:
            vector[-1] += 0.5  # a larger alpha
            continue
        error_moments = 0.9 * error_moments + moments
        mean_error, mean_square = error_moments[1:] / error_moments[0]
        kurtosis = min(max(mean_square / (mean_error**2 + 1e-30), 1), _MAX_KURTOSIS)
        strength = _prior_strength(len(sample), kurtosis, training.is_classification)
        gradient /= mean_error + ERROR_FLOOR
        gradient += 2 * strength * parameters.penalties * vector

        first_moment += (1 - _MOMENTUM) * (gradient - first_moment)
        second_moment += (1 - _SECOND_MOMENTUM) * (gradient * gradient - second_moment)
        rate = _RATE * min(1, 2 * (1 - done)) / (1 - _MOMENTUM ** (step + 1))
        sizes = np.sqrt(second_moment / (1 - _SECOND_MOMENTUM ** (step + 1)))
        vector -= rate * first_moment / (sizes + 1e-5)
        parameters.clip(vector)
    return parameters.kernel(vector)


def _prior_strength(n_rows: int, kurtosis: float, is_classification: bool) -> float:
    """Return the prior's weight beside the logarithm of the error."""
    if is_classification:  # a class tells less of a row than a number does
        return (kurtosis / 3) ** 0.7 * (1 + _FEW_ROWS / n_rows) / n_rows
    return (kurtosis / 3) ** 0.3 / n_rows


class _Blocks:
    """The rows to learn from. It draws blocks of them, and differentiates a block's error."""

    def __init__(
        self,
        coordinates: Array,
        training: TrainingSet,
        sample: Positions,
        random: np.random.Generator,
    ) -> None:
        self.coordinates, self._random, self._n_drawn = coordinates, random, 0
        size = len(sample) // _BLOCKS_PER_TABLE // loops.LANES * loops.LANES
        self._size = min(max(size, _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS, len(sample))
        self._groups = None if training.groups is None else training.groups[sample]
        self._targets, self._weights = (
            each.astype(np.float32) for each in scaled_targets(training, sample)
        )
        # Each row's last weighted squared error, at first that of the mean target.
        self._errors = np.square(self._targets, dtype=np.float64).sum(axis=1) * self._weights

    def draw(self, kernel: ScaledKernel, is_random: bool) -> tuple[Positions, int]:
        """Return a block's rows, and how many of the first are scored."""
        n_rows, size, random = len(self.coordinates), self._size, self._random
        if is_random or n_rows <= 2 * size:
            return random.choice(n_rows, size, replace=False), size
        if self._n_drawn % _STEPS_PER_REFRESH == 0:
            self._kernel, self._points = kernel, kernel.points(self.coordinates)
            self._panels = as_panels(self._points)
        self._n_drawn += 1
        odds = np.cumsum(self._errors + _EVEN_ODDS * self._errors.mean())
        center = self._points[odds.searchsorted(random.random() * odds[-1]), None]
        by_distance = self._kernel.distances(center, self._panels)[0, :n_rows].argsort()
        n_nearest = int(_NEAREST_SHARE * size)
        steps = np.arange(n_others := size - n_nearest)
        growth = ((n_rows - n_others) / n_nearest) ** ((steps + random.random()) / n_others)
        ranks = np.r_[:n_nearest, steps + (n_nearest * growth).astype(int)]
        return by_distance[ranks], int(_SCORED_SHARE * size)

    def error_and_gradient(
        self, parameters: Parameters, kernel: ScaledKernel, rows: Positions, n_scored: int
    ) -> tuple[Floats, Floats]:
        """Return the weighted means of 1, of the squared error and of its square, and a gradient.

        The gradient is that of the second mean.
        """
        coordinates, weights, form = self.coordinates[rows], self._weights[rows], kernel.form
        points = kernel.points(coordinates)
        panels = as_panels(points)
        distances = kernel.distances(points, panels)
        matrix, ridges = np.empty_like(distances), ridge_factors(weights)
        loops.fill_values(form, distances, matrix)
        matrix += 1
        matrix.flat[:: matrix.shape[1] + 1] += kernel.alpha * ridges
        weights[n_scored:] = 0
        weights /= n_scored
        residuals, d_matrix = residuals_and_gradient(
            matrix, self._targets[rows], weights, same_group_mask(self._groups, rows)
        )
        errors = np.square(residuals, dtype=np.float64).sum(axis=1)
        self._errors[rows[:n_scored]] = (errors * weights)[:n_scored] * n_scored
        moments = np.array([weights.sum() + 1e-30, weights @ errors, weights @ errors**2])

        d_alpha, d_shares = d_matrix.diagonal() @ ridges, np.empty((loops.N_RATES, 8), np.float32)
        if d_matrix.shape != distances.shape:
            d_matrix = np.hstack([d_matrix, np.zeros_like(distances[:, len(rows) :])])
        loops.to_distance_gradient(form, distances, d_matrix, d_shares)
        d_points = np.empty((len(panels), form.n_numbers + form.n_codes, loops.LANES), np.float32)
        loops.fill_point_gradient(form, points, panels, d_matrix, d_points)
        scales = kernel.scales
        d_values, d_slopes = np.zeros((2, *scales.slopes.shape))
        d_scales = d_values, d_slopes, np.zeros(len(scales.category_weights))
        loops.add_scale_gradient(scales, read_only(coordinates), points, d_points, *d_scales)
        return moments, parameters.gradient(kernel, d_scales, d_shares.sum(axis=1), float(d_alpha))
