"""Puts nearkin's names in `sklearn.neighbors`, and judges the cases that then reach nearkin."""

from functools import wraps
from importlib import import_module

import pytest

import nearkin
from nearkin.models.neighbors.base import NeighborsBase
from nearkin.models.neighbors.queries import KNeighborsMixin
from tests.sklearn_suite.verdict import Case, judge

_reference_set = []
_calls = []  # into nearkin, by the running case


def pytest_configure(config):
    # Imported first, these keep scikit-learn's own search, and so stay an independent check.
    for user in ("sklearn.cluster", "sklearn.manifold"):
        import_module(user)
    neighbors, patch = import_module("sklearn.neighbors"), pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for name in set(nearkin.__all__) & set(neighbors.__all__):
        patch.setattr(neighbors, name, getattr(nearkin, name))
    patch.setattr(neighbors._base, "KNeighborsMixin", KNeighborsMixin)
    for door in ("_check_rows", "_check_queries"):  # every fit and every query begins with one
        patch.setattr(NeighborsBase, door, _counted(getattr(NeighborsBase, door)))


def _counted(method):
    @wraps(method)
    def counted(*args, **kwargs):
        _calls.append(method.__name__)
        return method(*args, **kwargs)

    return counted


def pytest_runtest_logstart():
    _calls.clear()


def pytest_runtest_logreport(report):
    if report.failed or (report.when == "call" and report.passed):
        crash = getattr(report.longrepr, "reprcrash", None)
        failure = (crash.message if crash else str(report.longrepr)) if report.failed else None
        _reference_set.append(Case(report.nodeid.rpartition("::")[2], bool(_calls), failure))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_sessionfinish(session, exitstatus):
    yield
    is_good, lines = judge(_reference_set)
    session.config.get_terminal_writer().line("\n".join(["", *lines]))
    if exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        session.exitstatus = pytest.ExitCode.OK if is_good else pytest.ExitCode.TESTS_FAILED
