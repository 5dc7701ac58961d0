"""``python -m tests.sklearn_suite [pytest's options]``"""

import os
import sys

import pytest

MODULES = ["test_neighbors", "test_graph", "test_neighbors_pipeline"]

os.environ["SKLEARN_RUN_FLOAT32_TESTS"] = "1"
# These tests were not written for our settings, which turn warnings into errors.
options = ["-o", "addopts=", "-o", "filterwarnings=", "-p", "no:cacheprovider"]
options += ["-p", "tests.sklearn_suite.plugin", "-q", "--tb=no", "-rN", "--disable-warnings"]
modules = [f"sklearn.neighbors.tests.{name}" for name in MODULES]
sys.exit(pytest.main([*options, *sys.argv[1:], "--pyargs", *modules]))
