from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core import event

from nearkin._jit.compile import inlined, method_of_first, routine


@routine
def ratio(top, bottom):
    return top / bottom


@inlined
def inverse(value):
    return ratio(bottom=value, top=1.0)


class Inverted(NamedTuple):
    def apply(self, value):
        return inverse(value)


class Halved(NamedTuple):
    def apply(self, value):
        return ratio(value, 2.0)


@method_of_first
def apply(rule, value):
    return rule.apply(value)


@routine
def refuse(value):
    if value < 0:
        raise ValueError("negative")


def test_a_callee_is_lowered_once_whoever_calls_it():
    caller = numba.njit(lambda rule, value: apply(rule, value))
    with event.install_recorder("numba:run_pass") as passes:
        answers = [caller(Inverted(), 8.0), caller(Halved(), 8.0), caller(Inverted(), 0.0)]
    assert answers == [0.125, 4, np.inf]
    started = [each.data["name"] for _, each in passes.buffer if each.is_start]
    assert started.count("native_lowering [ratio]") == 1


def test_an_error_in_a_callee_reaches_python():
    caller = numba.njit(lambda value: refuse(value))
    assert caller(1) is None
    with pytest.raises(ValueError, match="negative"):
        caller(-1)
