"""The kernels of density estimates, as functions of u, the distance in bandwidths.

Each is 1 at u = 0. The Gaussian and the exponential kernel are exp(-decay), and are summed through
their decays, since far from the rows their values underflow. The other four are *compact*: they
are 0 from u = 1 on. All but the top hat are convex in u ** 2, which `traversal` relies on.
"""

import math
from typing import Any

from nearkin._jit.compile import inlined

KERNELS = ("gaussian", "exponential", "tophat", "epanechnikov", "linear", "cosine")
GAUSSIAN, EXPONENTIAL, TOPHAT, EPANECHNIKOV, LINEAR, COSINE = range(len(KERNELS))

# Rows whose terms add up to less than this share of a sum cannot change it in float64.
ROUNDING = 2.0**-54

_COSINE_TAYLOR = [(-(math.pi**2) / 4) ** power / math.factorial(2 * power) for power in range(16)]
# cos(pi u / 2) / (1 - u ** 2) in powers of u ** 2, highest first. The factor keeps the zero exact.
_COSINE_SERIES = tuple(-math.fsum(_COSINE_TAYLOR[power + 1 :]) for power in range(9, -1, -1))


@inlined
def is_compact(kind: int) -> bool:
    return kind >= TOPHAT


@inlined
def decay(kind: int, squares: Any) -> Any:
    """Minus the logarithm of a kernel that is not compact, for a vector of u ** 2."""
    return squares * 0.5 if kind == GAUSSIAN else math.sqrt(squares)


@inlined
def reach(kind: int, decays: Any) -> Any:
    """The u at which a kernel that is not compact has decayed by this much."""
    return (2 * decays) ** 0.5 if kind == GAUSSIAN else decays


@inlined
def height(kind: int, squares: Any) -> Any:
    """The value of a compact kernel, for a vector of u ** 2 from 0 to 1."""
    if kind == TOPHAT:
        return squares * 0.0 + 1.0
    if kind == LINEAR:
        return 1.0 - math.sqrt(squares)
    if kind == EPANECHNIKOV:
        return 1.0 - squares
    series = squares * 0.0
    for coefficient in _COSINE_SERIES:
        series = series * squares + coefficient
    return (1.0 - squares) * series


def log_volume(kind: int, bandwidth: float, n_columns: int) -> float:
    """The logarithm of a kernel's integral over Euclidean space."""
    log_scale = n_columns * math.log(bandwidth)
    if kind == GAUSSIAN:
        return log_scale + n_columns / 2 * math.log(2 * math.pi)
    log_ball = log_scale + n_columns / 2 * math.log(math.pi) - math.lgamma(n_columns / 2 + 1)
    if kind == EXPONENTIAL:
        return log_ball + math.lgamma(n_columns + 1)
    return log_ball + math.log(_mean_in_ball(kind, n_columns))


def _mean_in_ball(kind: int, n_columns: int) -> float:
    """The mean of a compact kernel over the unit ball."""
    if kind != COSINE:
        return {TOPHAT: 1, EPANECHNIKOV: 2 / (n_columns + 2), LINEAR: 1 / (n_columns + 1)}[kind]
    # The kernel is sin(pi s / 2) with s = 1 - u, and the mean of s ** k is k! d! / (d + k)!. These
    # terms shrink from the first on, where those of integration by parts grow and cancel.
    terms = [math.pi / 2 / (n_columns + 1)]
    for power in range(3, 33, 2):
        terms.append(-terms[-1] * math.pi**2 / 4 / (n_columns + power - 1) / (n_columns + power))
    return math.fsum(terms)
