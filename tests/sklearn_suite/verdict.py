"""Whether a run is good enough: most cases pass, and each failure is a known difference."""

import re
from collections import defaultdict
from typing import NamedTuple


class Case(NamedTuple):
    name: str
    reaches_us: bool
    failure: str | None  # the error's message


def judge(cases, differences, min_percent):
    """Whether the run is good, and a report."""
    failed = defaultdict(list)
    for case in cases:
        if case.failure is not None:
            failed[_reason(case, differences)].append(case)
    unlisted, lines = failed.pop(None, []), []
    for reason, group in failed.items():
        lines += [f"{reason} ({len(group)})", *(f"    {case.name}" for case in group)]
    lines += [
        f"NOT LISTED: {case.name}: {' '.join(case.failure.split())[:300]}" for case in unlisted
    ]

    counted = [case for case in cases if case.reaches_us]
    passed = sum(case.failure is None for case in counted)
    percent = 100 * passed / max(1, len(counted))
    lines.append(
        f"{passed} of the {len(counted)} cases that reach nearkin pass: {percent:.1f}%, where "
        f"{min_percent}% must. {len(unlisted)} failures are not listed."
    )
    return percent >= min_percent and not unlisted, lines


def _reason(case, differences):
    for name, message, reason in differences:
        if re.match(name, case.name) and re.search(message, case.failure):
            return reason
    return None
