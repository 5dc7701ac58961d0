"""Bounds on the Bayes error, the lowest that any classifier can reach, from the error of kNN.

With infinitely many rows, the neighbours of a point share its class probabilities. For two classes,
let r be the smaller probability there, which is also the best possible error. A vote of k
neighbours errs with the probability

    e(r) = r + (1 - 2r) P(most of k draws are of the rarer class).

The Bayes error is the mean of r, and kNN's error the mean of e(r). By Jensen's inequality that is
at most c(Bayes error), where c is the least concave function above e. Inverting c gives the lower
bound. For k = 1 and M classes, c(r) = r (2 - M r / (M - 1)). Both are Cover and Hart's results.
"""

from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats
from sklearn.utils._param_validation import Interval, validate_params


class BayesErrorBounds(NamedTuple):
    """Asymptotic bounds on the Bayes error, the lowest error that any classifier can have.

    Attributes
    ----------
    low : float
        The lower bound, as a misclassification rate.
    high : float
        The upper bound, which is the error of kNN, or that of a blind guess if that is lower.
    """

    low: float
    high: float


@validate_params(
    {
        "knn_error": [Interval(Real, 0, 1, closed="both")],
        "n_classes": [Interval(Integral, 2, None, closed="left")],
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
    },
    prefer_skip_nested_validation=True,
)
def bayes_error_bounds(knn_error: float, n_classes: int, n_neighbors: int = 1) -> BayesErrorBounds:
    """Return the Cover-Hart bounds on the best possible misclassification rate.

    The bounds apply to any classifier that uses the same features. They are asymptotic. With few
    rows for the number of features, kNN errs more than it would in the limit, and ``low`` is then
    too high.

    Parameters
    ----------
    knn_error : float
        The leave-one-out misclassification rate of kNN with uniform weights, from 0 to 1. A rate
        above that of a blind guess, ``1 - 1 / n_classes``, is lowered to that.
    n_classes : int
        The number of classes, at least 2.
    n_neighbors : int, default=1
        The number of neighbours that gave ``knn_error``. Above 1 it must be odd, and there must
        be two classes.

    Returns
    -------
    bounds : named tuple of (float, float)
        The lower bound ``low`` and the upper bound ``high`` on the Bayes error.

    References
    ----------
    T. M. Cover and P. E. Hart, "Nearest neighbor pattern classification", IEEE Transactions on
    Information Theory 13(1), 21-27, 1967.

    Examples
    --------
    >>> from nearkin import bayes_error_bounds
    >>> low, high = bayes_error_bounds(0.18, n_classes=2)
    >>> round(low, 3), high
    (0.1, 0.18)
    """
    if n_neighbors > 1 and (n_classes > 2 or n_neighbors % 2 == 0):
        raise ValueError(
            f"There are no bounds for n_neighbors={n_neighbors} with n_classes={n_classes}. Give "
            "the error of 1-NN, or for two classes that of an odd n_neighbors."
        )
    guess = 1 - 1 / int(n_classes)
    error = min(float(knn_error), guess)
    if n_neighbors == 1:
        return BayesErrorBounds(error / (1 + (1 - error / guess) ** 0.5), error)
    return BayesErrorBounds(min(_least_bayes_error(error, int(n_neighbors)), error), error)


def _least_bayes_error(error: float, k: int) -> float:
    """Return the lower bound for two classes, by inverting the module docstring's c."""

    def knn_error(rarer: float) -> float:
        return rarer + (1 - 2 * rarer) * stats.binom.sf(k // 2, k, rarer)

    # e is convex and then concave, so c is its tangent through the origin, and then e itself.
    # The tangent touches within a few standard deviations of a tied vote.
    start = max(1e-3, 0.5 - 2 / np.sqrt(k))
    tangent_point = optimize.minimize_scalar(
        lambda rarer: -knn_error(rarer) / rarer, bounds=(start, 0.5), options={"xatol": 1e-12}
    ).x
    if error <= knn_error(tangent_point):
        return float(error * tangent_point / knn_error(tangent_point))
    return float(optimize.brentq(lambda rarer: knn_error(rarer) - error, tangent_point, 0.5))
