"""The tie rule: when two distances or two votes count as equal, and what follows from it.

Values that are equal on paper differ by rounding, so two values *tie* if they lie within a relative
`TIE_TOLERANCE` of each other. A model's `ties` argument then chooses between two rules.

``ties="first"``
    Of the rows that are as far as the k-th neighbour, those that come first in the training data
    are taken. A tied vote goes to the first class.

``ties="share"``
    All rows that tie with the k-th neighbour form its *tie group*. The ranks up to k that the group
    occupies have a total weight, which is split evenly among all rows of the group. A tied vote
    goes to the class with the nearest row, and if those tie too, to the first of their classes. Row
    order then moves no probability beyond rounding.

Classes with tied votes get the same probability. If nearness chose the winner, its probability is
raised by one ulp, so that `predict` is always the argmax of `predict_proba`.

The bounds below take numbers or arrays, and kernels can call them too.
"""

from typing import Any

from nearkin._jit.compile import inlined
from nearkin._typing import Array, Floats

TIE_TOLERANCE = 1e-12


@inlined
def _shifted(value: Any, tolerances: int) -> Any:
    """Return `value` raised by so many tolerances, or lowered if their number is negative.

    Only this line assumes that values are not negative. To allow those that are, multiply
    `tolerances` by the sign of `value`.
    """
    return value * (1 + tolerances * TIE_TOLERANCE)


@inlined
def tie_floor(value: Any) -> Any:
    """Return the smallest number that ties with `value`."""
    return _shifted(value, -1)


@inlined
def tie_ceiling(value: Any) -> Any:
    """Return the largest number that ties with `value`."""
    return _shifted(value, 1)


def may_tie(nearer: Floats, farther: Floats) -> Array:
    """Return a mask of the pairs that may tie. The tolerance is doubled, so rounding hides none."""
    return _shifted(farther, -2) <= nearer
