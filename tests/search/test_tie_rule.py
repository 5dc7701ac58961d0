"""The bounds within which two values tie."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from nearkin.search.ties import may_tie, tie_ceiling, tie_floor


def test_the_tolerance_is_relative():
    values = np.array([0, 1e-200, 1, 1e200, np.inf])
    assert_allclose(tie_floor(values), values * (1 - 1e-12), rtol=1e-15)
    assert_allclose(tie_ceiling(values), values * (1 + 1e-12), rtol=1e-15)


def test_every_tie_is_a_possible_tie():
    values = np.random.default_rng(0).lognormal(0, 30, 1000)
    assert may_tie(values, tie_ceiling(values)).all()
    assert may_tie(tie_floor(values), values).all()
    assert_array_equal(may_tie(values, values * (1 + 1e-11)), False)
