import pytest

from tests.sklearn_suite.verdict import Case, judge

DIFFERENCES = [("test_order", "not equal", "We sort.")]
KNOWN = Case("test_order[brute]", True, "Arrays are not equal")


def passing(count, reaches_us=True):
    return [Case("test_fine", reaches_us, None)] * count


def test_listed_failures_are_reported_under_their_reason():
    is_good, lines = judge(passing(97) + [KNOWN] * 3, DIFFERENCES, 97)
    assert is_good
    assert lines[:2] == ["We sort. (3)", "    test_order[brute]"]
    assert lines[-1].startswith("97 of the 100 cases")


@pytest.mark.parametrize(
    "cases",
    [
        passing(96) + [KNOWN] * 4,
        passing(96) + [KNOWN] * 4 + passing(900, reaches_us=False),
        passing(100, reaches_us=False),
        [*passing(999), KNOWN._replace(name="test_other")],
        [*passing(999), KNOWN._replace(failure="IndexError")],
        [*passing(999), Case("test_other", False, "ImportError")],
    ],
    ids=["few", "padded", "none", "other test", "other error", "before reaching us"],
)
def test_too_few_passes_or_an_unlisted_failure_is_not_good(cases):
    assert not judge(cases, DIFFERENCES, 97)[0]
