"""What `save` writes today, against the kept version 1 files and the page that specifies them."""

import re

import pytest

import nearkin
from nearkin.auto.members import MEMBER_SPECS
from nearkin.metric_learning.target_transform import FUNCTIONS, STORED_NAMES
from nearkin.preprocessing import Kind
from tests.storage.cases import FIXTURES
from tests.storage.tampering import read_manifest

KEPT = sorted(FIXTURES.parents[1].glob("*/version1/*.nearkin"))
PAGE = (FIXTURES.parents[2] / "docs/reference/model-file.md").read_text(encoding="utf-8")


def fields(node, place=()):
    """The path of each field. What scikit-learn or the user names has no fields of ours.

    An index's codes have a version of their own, and may differ from CPU to CPU.
    """
    if isinstance(node, list):
        for item in node:
            yield from fields(item, place)
    elif isinstance(node, dict) and "$" not in node:
        for name, item in node.items():
            yield (*place, name)
            if name not in ("arguments", "results", "codes"):
                yield from fields(item, (*place, name))


@pytest.mark.parametrize("kept", KEPT, ids=lambda path: path.stem)
def test_save_writes_the_fields_of_version_1_and_only_documented_ones(tmp_path, kept):
    nearkin.save(nearkin.load(kept), tmp_path / "today")
    then, today = (read_manifest(path)["model"] for path in (kept, tmp_path / "today"))
    assert set(fields(then)) - set(fields(today)) == set()
    names = {today["class"], *(path[-1] for path in fields(today))}
    assert names - set(re.findall(r"`(\w+)`", PAGE)) == set()


def test_the_names_that_files_hold_as_values_are_still_known():
    assert {name: spec.family for name, spec in MEMBER_SPECS.items()}.items() >= {
        "rbf_manhattan": "rbf",
        "rbf_euclidean": "rbf",
        "rbf_even": "rbf",
        "knn_manhattan": "knn",
        "local_euclidean": "local",
        "svm_even": "svm",
    }.items()
    assert STORED_NAMES.keys() >= {"linear", "sqrt", "log", "asinh"}
    assert set(STORED_NAMES.values()) == FUNCTIONS.keys()
    kinds = {"number", "category", "boolean", "date", "duration", "empty"}
    assert {kind.value for kind in Kind} >= kinds
