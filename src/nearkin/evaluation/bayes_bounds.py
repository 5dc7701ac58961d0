"""How low any classifier's error could go, judging by the error of kNN.

With endless rows, the neighbours of a point share its class probabilities. For two classes, let r
be the smaller probability there, which is also the best possible error. A vote of k neighbours errs
with the probability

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
    """Asymptotic bounds on the lowest error that any classifier can have."""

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
    """The Cover-Hart bounds on the best possible misclassification rate for these columns.

    They are asymptotic. With few rows for the number of columns, kNN errs more than it would in
    the limit, and `low` is then too high.

    Parameters
    ----------
    knn_error : float
        The leave-one-out misclassification rate of kNN with uniform weights, from 0 to 1. One
        above that of a blind guess, ``1 - 1 / n_classes``, counts as that.
    n_classes : int
    n_neighbors : int, default=1
        The k that gave the error. Above 1 it must be odd, and there must be two classes.

    Returns
    -------
    low, high : float
        As a named tuple.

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
    def knn_error(rarer: float) -> float:
        return rarer + (1 - 2 * rarer) * stats.binom.sf(k // 2, k, rarer)

    # e is convex and then concave, so c is its tangent through the origin, and then e itself.
    # The tangent touches within a few standard deviations of a tied vote.
    start = max(1e-3, 0.5 - 2 / np.sqrt(k))
    touch = optimize.minimize_scalar(
        lambda rarer: -knn_error(rarer) / rarer, bounds=(start, 0.5), options={"xatol": 1e-12}
    ).x
    if error <= knn_error(touch):
        return float(error * touch / knn_error(touch))
    return float(optimize.brentq(lambda rarer: knn_error(rarer) - error, touch, 0.5))
