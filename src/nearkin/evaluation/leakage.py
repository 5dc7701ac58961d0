"""Signs that a table will flatter its model: identifiers, give-away columns and copied rows.

Each check sorts every column once, and fits nothing.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from nearkin._exceptions import LeakageWarning, warn
from nearkin._typing import Array, Floats, Positions
from nearkin.model_selection.folds import Fold
from nearkin.preprocessing import Kind, Table
from nearkin.preprocessing.table import name_text

_MIN_ROWS = 20  # below this, chance explains anything
_MAX_NAMED = 5
_IDENTIFIER_NAME = re.compile(
    r"\b(\w?id|uuid|guid|rowid|key|serial|unnamed)\b|\b(no|nr|num|number|code)$|^(index|idx|row|)$"
)
_TIME_NAME = re.compile(r"\b(t|time|year|month|week|day|hour|minute|second|step|age)s?\b")
# What a give-away column leaves unexplained, as a share of what a useless one leaves.
_LEFT_OF_CLASSES, _LEFT_OF_RANKS = 0.04, 0.005


class LeakageFindings(NamedTuple):
    """Columns are given by position."""

    identifiers: tuple[int, ...]  # safe to leave out
    counters: tuple[int, ...]  # they number the rows, but might be a measured grid
    target_leaks: tuple[int, ...]
    copied_rows: int  # tested rows with a copy among their fold's training rows


def warn_of_suspicions(
    table: Table,
    y: Array,
    is_classification: bool,
    groups: ArrayLike | None,
    folds: Iterable[Fold] | None,
) -> LeakageFindings:
    """Give one `NearkinWarning` for each kind of finding. `folds` of None is leave-one-out."""
    found = find_leakage(table, y, is_classification, groups, folds)
    for message in describe(found, table):
        warn(message, LeakageWarning)
    return found


def find_leakage(
    table: Table,
    y: Array,
    is_classification: bool,
    groups: ArrayLike | None,
    folds: Iterable[Fold] | None,
) -> LeakageFindings:
    """`y` is checked, of shape (n,) or (n, outputs)."""
    if len(table) < _MIN_ROWS:
        return LeakageFindings((), (), (), 0)
    columns, outputs = range(table.shape[1]), y.reshape(len(y), -1).T
    identifiers = tuple(column for column in columns if _is_identifier(table, column))
    others = [column for column in columns if column not in identifiers]
    counters = tuple(at for at in others if len(others) > 1 and _is_counter(table, at))
    # A copy may have been given a number of its own.
    telling = [table.values[:, column] for column in others if column not in counters]
    copies = _Copies([*telling, *outputs])

    # A row would vouch for its own copies, and for the rest of its group.
    rows = np.random.default_rng(0).permutation(copies.firsts if len(telling) > 1 else len(table))
    owners = rows if groups is None else _codes(np.asarray(groups))[rows]
    targets = [
        _codes(each[rows]) if is_classification else rankdata(each[rows]) for each in outputs
    ]
    target_leaks = tuple(
        column
        for column in (others if len(others) > 1 else ())
        if _gives_away(
            table.values[rows, column], table.kinds[column], targets, is_classification, owners
        )
    )
    return LeakageFindings(identifiers, counters, target_leaks, copies.across(folds))


def describe(found: LeakageFindings, table: Table) -> list[str]:
    """A sentence on what was found and one on what to do, for each kind of finding."""
    advice = (
        (
            found.identifiers,
            "{} looks like an identifier: nearly every row has a value of its own, which says "
            "nothing about a new row. Leave it out.",
        ),
        (
            found.counters,
            "{} looks like an identifier: it numbers the rows. Leave it out, unless it is a "
            "measurement or a time.",
        ),
        (
            found.target_leaks,
            "{} gives away the target: by itself it predicts it almost perfectly. Leave it out, "
            "unless it will be known at the time of a prediction.",
        ),
    )
    messages = [text.format(_titles(table, columns)) for columns, text in advice if columns]
    if found.copied_rows:
        messages.append(
            f"{found.copied_rows:,} of {len(table):,} rows have a duplicate in another fold, so "
            "the error will look lower than it is on new rows. Drop the duplicates, or give the "
            "copies of a row the same value in groups."
        )
    return messages


def _titles(table: Table, columns: tuple[int, ...]) -> str:
    titles = ", ".join(map(table.title, columns[:_MAX_NAMED]))
    if len(columns) > _MAX_NAMED:
        titles += f" and {len(columns) - _MAX_NAMED} more"
    return f"Each of {titles}" if len(columns) > 1 else titles[0].upper() + titles[1:]


def _words(table: Table, column: int) -> str:
    """A column's name in lower case, with spaces between its words."""
    name = name_text(table.names[column]) if table.names else "x"
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()


def _distinct(table: Table, column: int) -> Floats:
    values = table.values[:, column]
    return np.unique(values[~np.isnan(values)])


def _is_identifier(table: Table, column: int) -> bool:
    kind, is_named = table.kinds[column], bool(_IDENTIFIER_NAME.search(_words(table, column)))
    if kind is not Kind.CATEGORY and not (kind is Kind.NUMBER and is_named):
        return False
    distinct = _distinct(table, column)
    return len(distinct) >= 0.9 * len(table) and not (distinct % 1).any()


def _is_counter(table: Table, column: int) -> bool:
    if table.kinds[column] is not Kind.NUMBER or _TIME_NAME.search(_words(table, column)):
        return False
    distinct = _distinct(table, column)
    is_whole = len(distinct) == len(table) and not (distinct % 1).any()
    return is_whole and distinct[-1] - 2 * len(table) < distinct[0]  # some may have been dropped


def _codes(values: Array) -> Positions:
    """Equal values, and so all gaps, get one code."""
    return np.unique(values, return_inverse=True)[1]


def _gives_away(
    values: Floats, kind: Kind, targets: list[Array], is_classification: bool, owners: Positions
) -> bool:
    """Whether rows that come side by side, when sorted by the column, agree on a target."""
    codes = _codes(values)
    order = np.argsort(codes, kind="stable")
    one, other = order[:-1], order[1:]
    is_pair, is_tied = owners[one] != owners[other], codes[one] == codes[other]
    if by_ties := kind is Kind.CATEGORY or is_tied.mean() >= 0.8:
        is_pair &= is_tied
    one, other = one[is_pair], other[is_pair]
    if len(one) < max(_MIN_ROWS, len(values) / 2):
        return False
    for target in targets:
        if is_classification:
            shares = np.bincount(target[one]) / len(one)
            by_chance = len(one) * (1 - shares @ shares)
            borders = 0 if by_ties else np.count_nonzero(shares) - 1
            left = np.count_nonzero(target[one] != target[other]) - borders
            if by_chance >= _MIN_ROWS / 2 + 2 * borders and left <= _LEFT_OF_CLASSES * by_chance:
                return True
        else:
            steps = np.square(target[one] - target[other])
            # Even an exact copy of the target steps from rank to rank.
            if steps.mean() - (not by_ties) < _LEFT_OF_RANKS * 2 * target[one].var() > 0:
                return True
    return False


class _Copies:
    """Rows that are equal in all these columns.

    Where columns have few values, rows repeat by chance, and then many also differ in one column
    only. A true copy has no such near misses. A row's hash is a sum over its columns, so one
    subtraction gives the hash without a column.
    """

    def __init__(self, columns: list[Array]) -> None:
        self._columns = columns
        hashes, self._chance = np.zeros(len(columns[0]), np.uint64), 1.0
        for position, column in enumerate(columns):
            codes = _codes(column)
            hashes += _hashed(codes, position)
            self._chance *= np.square(np.bincount(codes) / len(codes)).sum()
        self._hashes, self.firsts, self._kind_of, self._counts = np.unique(
            hashes, return_index=True, return_inverse=True, return_counts=True
        )

    def across(self, folds: Iterable[Fold] | None) -> int:
        """How many rows are tested against a copy; 0 if they are few, or chance explains them."""
        n_rows = len(self._kind_of)
        is_copied = self._counts[self._kind_of] > 1
        if folds is not None and is_copied.any():
            is_copied[:] = False
            for train, test in folds:
                is_copied[test] |= np.isin(self._kind_of[test], self._kind_of[train], kind="table")
        count = int(is_copied.sum())
        by_chance = n_rows * n_rows * self._chance  # if the columns were independent
        if count < max(0.02 * n_rows, 4, 10 * by_chance) or len(self.firsts) < _MIN_ROWS:
            return 0
        return count if self._has_near_miss()[self._kind_of[is_copied]].mean() < 0.25 else 0

    def _has_near_miss(self) -> Array:
        has_near_miss = np.zeros(len(self.firsts), dtype=bool)
        for position, column in enumerate(self._columns):
            rest = _codes(self._hashes - _hashed(_codes(column), position)[self.firsts])
            has_near_miss |= np.bincount(rest)[rest] > 1
        return has_near_miss


def _hashed(codes: Positions, column: int) -> Array:
    return np.random.default_rng(column).integers(2**64, size=codes.max() + 1, dtype=np.uint64)[
        codes
    ]
