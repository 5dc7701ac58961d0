"""``python -m tests.sklearn_suite [SUITE [pytest options]]``; by default it runs all suites."""

import os
import pkgutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

from tests.sklearn_suite import suites
from tests.sklearn_suite.plugin import SuitePlugin

# These tests were not written for our settings, which turn warnings into errors.
OPTIONS = ["-o", "addopts=", "-o", "filterwarnings=", "-p", "no:cacheprovider"]
OPTIONS += ["-q", "--tb=no", "-rN", "--disable-warnings"]


def run_one(name, *options):
    os.environ["SKLEARN_RUN_FLOAT32_TESTS"] = "1"
    suite = import_module(f"{suites.__name__}.{name}")
    chosen = ["-k", getattr(suite, "KEYWORDS", ""), *options, "--pyargs", *suite.MODULES]
    return pytest.main([*OPTIONS, *chosen], plugins=[SuitePlugin(suite)])


def run_all():
    """Each suite has a process of its own, since it replaces names in the peer's modules."""

    def run_apart(name):
        command = [sys.executable, "-m", __package__, name]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        print(f"== {name}\n{done.stdout}{done.stderr}", flush=True)  # noqa: T201
        return done.returncode != 0

    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    with ThreadPoolExecutor(2) as pool:
        return any(list(pool.map(run_apart, names)))


sys.exit(run_one(*sys.argv[1:]) if sys.argv[1:] else run_all())
