"""The dual problem of an SVM, in one form for classes, numbers and outliers.

Each row has one signed coefficient b, and K is the kernel matrix:

    maximise  linear'b - epsilon sum|b| - b'Kb / 2
    where     sum(b) = total  and  lower <= b <= upper.

LIBSVM gives a row of a regression two variables, alpha and alpha*, which share its kernel column.
They also share a gradient, but for 2 epsilon, and at most one of them need be above 0. So here they
are the two sides of b = alpha - alpha*, and a step visits half as many variables.
"""

from typing import NamedTuple

import numpy as np

from nearkin._typing import Floats


class DualProblem(NamedTuple):
    """A problem of the form above, in which all bounds include 0. A total is never below 0."""

    linear: Floats
    lower: Floats
    upper: Floats
    total: float = 0.0
    epsilon: float = 0.0
    unit: float = 1.0  # the size of a typical decision value, against which C is large or small

    @property
    def C_per_sample(self) -> Floats:
        """How far each coefficient can move from 0."""
        return np.maximum(self.upper, -self.lower)


def two_class_problem(signs: Floats, C_per_sample: Floats) -> DualProblem:
    """Return the soft-margin problem for the classes 1 and -1."""
    bounds = signs * C_per_sample
    return DualProblem(signs, np.minimum(bounds, 0), np.maximum(bounds, 0))


def regression_problem(targets: Floats, C_per_sample: Floats, epsilon: float) -> DualProblem:
    """Return the problem of a regression, on targets that are centred on their median."""
    sizes = np.abs(targets[targets != 0])
    unit = float(np.median(sizes)) if len(sizes) else 1.0
    return DualProblem(targets, -C_per_sample, C_per_sample, epsilon=epsilon, unit=unit)


def one_class_problem(weights: Floats, nu: float) -> DualProblem:
    """Return the problem whose coefficients add up to the share `nu` of the rows' weights."""
    zeros = np.zeros(len(weights))
    return DualProblem(zeros, zeros, weights, total=nu * float(weights.sum()))
