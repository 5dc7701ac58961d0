"""A reader sees a model before a change or after it, and writers take turns.

A trace function stands in for the other thread. It acts between each two lines of an estimator's
methods, so every order of steps is tried, and none depends on the clock.
"""

import copy
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import numpy as np
import polars.selectors as cs
import pytest
from sklearn.base import BaseEstimator

import nearkin
from tests.storage import cases

ROWS, MORE_ROWS = np.arange(8.0)[:, None], np.array([[20.0], [21], [22]])
QUERIES = np.array([[0.2], [21.2]])
# The new class sorts first, so every code changes its meaning.
GROWING = {
    "NearestNeighbors": (None, None, "kneighbors"),
    "KNeighborsClassifier": (["zebra"] * 8, ["ant"] * 3, "predict"),
    "KNeighborsRegressor": (np.arange(8.0), [50.0, 60, 70], "predict"),
}


@contextmanager
def between_lines(act, model_class=BaseEstimator):
    def trace(frame, event, _):
        if not isinstance(frame.f_locals.get("self"), model_class):
            return None
        if event == "line" and "nearkin" in frame.f_code.co_filename:
            act()
        return trace

    usual = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(usual)


def as_text(answer):
    return repr(answer.toarray() if hasattr(answer, "toarray") else answer)


def check_whole_states(new_model, change, ask):
    """Interleave a reader with a writer at each line of either."""
    before, after = as_text(ask(new_model())), as_text(ask(change(new_model())))
    assert before != after

    model, seen = new_model(), []
    with between_lines(lambda: seen.append(as_text(ask(model)))):
        change(model)
    assert set(seen) == {before}
    assert as_text(ask(model)) == after

    for moment in count():
        model, lines = new_model(), count()
        with between_lines(lambda: next(lines) == moment and change(model)):  # noqa: B023
            answer = ask(model)
        assert as_text(answer) in (before, after)
        if next(lines) <= moment:
            break
    assert moment > 1


@pytest.mark.parametrize("name", GROWING)
@pytest.mark.parametrize("change", ["partial_fit", "fit"])
def test_a_reader_sees_whole_states(name, change):
    y, more_y, method = GROWING[name]
    check_whole_states(
        lambda: getattr(nearkin, name)(n_neighbors=2).fit(ROWS, y),
        lambda model: getattr(model, change)(MORE_ROWS, more_y),
        lambda model: getattr(model, method)(QUERIES),
    )


@pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")  # the tables are tiny
@pytest.mark.parametrize(
    "name", [name for name, case in cases.CASES.items() if case[3] is not None]
)
def test_every_estimator_is_whole_during_a_new_fit(name):
    X, *rest = cases.CASES[name][1]
    other_X = (
        X[::-1] * 2 if isinstance(X, np.ndarray) else X.reverse().with_columns(cs.numeric() * 2)
    )
    first, second = cases.fitted(name), cases.fitted(name).fit(other_X, *rest)
    before, after = (as_text(cases.answers(model)) for model in (first, second))
    assert before != after

    model, seen = copy.copy(first), set()
    with between_lines(lambda: seen.add(as_text(cases.answers(model))), type(model)):
        model.fit(other_X, *rest)
    assert (seen, as_text(cases.answers(model))) == ({before}, after)

    # A new fit lands just as the reader begins.
    model, lines = copy.copy(first), count()
    with between_lines(lambda: next(lines) or model.fit(other_X, *rest), type(model)):
        assert as_text(cases.answers(model)) == before


def zebras():
    return nearkin.KNeighborsClassifier(2).fit(ROWS, ["zebra"] * 8)


@pytest.mark.parametrize("way", ["explain", "save", "pickle", "graph", "lend"])
def test_other_readers_see_whole_states(way, tmp_path):
    def ask(model):
        match way:
            case "explain":
                return model.explain(QUERIES).rows()
            case "save":
                nearkin.save(model, tmp_path / "model")
                return nearkin.load(tmp_path / "model").predict(QUERIES)
            case "pickle":
                return pickle.loads(pickle.dumps(model)).predict(QUERIES)
            case "graph":
                return nearkin.kneighbors_graph(model, 2, include_self=True)
        return nearkin.NearestNeighbors().fit(model).kneighbors(QUERIES)

    check_whole_states(zebras, lambda model: model.partial_fit(MORE_ROWS, ["ant"] * 3), ask)


def test_an_interrupted_writer_changes_nothing():
    def interrupt():
        if next(lines) == moment:
            raise KeyboardInterrupt

    model = zebras()
    for moment in count():  # noqa: B007
        lines = count()
        try:
            with between_lines(interrupt):
                model.partial_fit(MORE_ROWS, ["ant"] * 3)
        except KeyboardInterrupt:
            assert (model.n_samples_fit_, model.predict(QUERIES).tolist()) == (8, ["zebra"] * 2)
        else:
            break
    assert moment > 10
    assert model.n_samples_fit_ == 11


class SlowRows:
    """Rows that keep a writer waiting in the middle of its change."""

    def __init__(self):
        self.is_read, self.may_go_on = threading.Event(), threading.Event()

    def __array__(self, dtype=None, copy=None):
        self.is_read.set()
        assert self.may_go_on.wait(120)
        return MORE_ROWS


@contextmanager
def while_adding_rows(model):
    rows = SlowRows()
    with ThreadPoolExecutor(3) as pool:
        adding = pool.submit(model.partial_fit, rows)
        assert rows.is_read.wait(120)
        try:
            yield pool
        finally:
            rows.may_go_on.set()
    assert adding.result() is model


def test_writers_take_turns_and_a_reader_does_not_wait():
    model = nearkin.NearestNeighbors(n_neighbors=1).fit(ROWS)
    with while_adding_rows(model) as pool:
        pool.submit(model.partial_fit, [[99.0]])
        pool.submit(model.set_params, n_neighbors=2)
        assert model.kneighbors([[99.0]])[1].tolist() == [[7]]
    assert model.kneighbors([[99.0]])[1].tolist() == [[11, 10]]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_wait_for_its_parents_writer():
    model = nearkin.NearestNeighbors().fit(ROWS)
    with while_adding_rows(model):
        child = multiprocessing.get_context("fork").Process(target=model.partial_fit, args=[ROWS])
        child.start()
        child.join(120)
        child.kill()
    assert child.exitcode == 0
