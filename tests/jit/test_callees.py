from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core import event
from numba.core.codegen import JITCodeLibrary

from nearkin._jit.compile import dispatch_on_first_arg, inlined, routine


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


@dispatch_on_first_arg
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


@pytest.mark.parametrize("step", ["_optimize_final_module", "_finalize_final_module"])
def test_a_callee_skips_these_private_steps_of_numba(step, monkeypatch):
    """Were one renamed, all would still work, and only compile more slowly."""
    changed = f"Numba has changed JITCodeLibrary.{step}: adapt _LinkedOnly in _jit/callees.py"
    assert hasattr(JITCodeLibrary, step), changed
    original, names = getattr(JITCodeLibrary, step), []

    def noted(library):
        names.append(library.name.rpartition(".")[2])
        original(library)

    @routine
    def callee(value):
        return value + 1

    @numba.njit
    def caller(value):
        return callee(value)

    monkeypatch.setattr(JITCodeLibrary, step, noted)
    assert caller(1) == 2
    assert "caller" in names, changed
    assert "callee" not in names, changed
