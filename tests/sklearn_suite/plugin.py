"""Puts nearkin's names in a peer's modules, and judges the cases that then reach nearkin."""

from functools import wraps

import pytest

from tests.sklearn_suite.verdict import Case, judge


class SuitePlugin:
    def __init__(self, suite):
        self.suite, self.patch, self.cases = suite, pytest.MonkeyPatch(), []
        self.reaches_us = False  # whether the running case has called nearkin

    def pytest_configure(self, config):
        config.add_cleanup(self.patch.undo)
        self.suite.install(self.patch, self._watch)

    def _watch(self, owner, *names):
        for name in names:
            self.patch.setattr(owner, name, self._watched(getattr(owner, name)))

    def _watched(self, method):
        @wraps(method)
        def watched(*args, **kwargs):
            self.reaches_us = True
            return method(*args, **kwargs)

        return watched

    def pytest_runtest_logstart(self):
        self.reaches_us = False

    def pytest_runtest_logreport(self, report):
        if report.failed or (report.when == "call" and report.passed):
            crash = getattr(report.longrepr, "reprcrash", None)
            failure = (crash.message if crash else str(report.longrepr)) if report.failed else None
            self.cases.append(Case(report.nodeid.partition("::")[2], self.reaches_us, failure))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session, exitstatus):
        yield
        is_good, lines = judge(self.cases, self.suite.DIFFERENCES, self.suite.MIN_PERCENT)
        session.config.get_terminal_writer().line("\n".join(["", *lines]))
        if exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            session.exitstatus = pytest.ExitCode.OK if is_good else pytest.ExitCode.TESTS_FAILED
