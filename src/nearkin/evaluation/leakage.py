"""Signs of leakage, which makes a measured error too low.

The checks for identifiers, target leaks and duplicates sort every column once, and fit nothing.
That for rows which follow time is made only if a column looks like their time.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from nearkin._exceptions import LeakageWarning, warn
from nearkin._typing import Array, Floats, Positions
from nearkin.evaluation.drift import later_rows_are_harder
from nearkin.model_selection.folds import Fold
from nearkin.preprocessing import Kind, Table
from nearkin.preprocessing.extreme_warnings import is_in_fold
from nearkin.preprocessing.table import name_text
from nearkin.preprocessing.text_columns import find_text_columns

_MIN_ROWS = 20  # below this, chance explains anything
_MAX_NAMED = 5
_IDENTIFIER_NAME = re.compile(
    r"\b(\w?id|uuid|guid|rowid|key|serial|unnamed)\b|\b(no|nr|num|number|code)$|^(index|idx|row|)$"
)
_TIME_NAME = re.compile(r"\b(t|time|year|month|week|day|hour|minute|second|step|age)s?\b")
_CALENDAR_NAME = re.compile(r"\b(year|yr|date|datetime|timestamp|yyyy\w*)\b")
_PERIOD_NAME = re.compile(
    r"(t|time|trend|step|period|quarter|month|week|day|hour)( (id|index|no|nr|num|number))?"
)
# A table's only column is more likely a measured grid than a counter, unless it has such a name.
_COUNTER_NAME = re.compile(r"n|i|obs|observation|row|idx|index|(\w+ )?(id|no|nr|number)")
# These dates tell the age of what a row describes, and not when the row was recorded.
_ORIGIN_NAME = re.compile(r"\b(birth\w*|born|dob|built|blt|build|constr\w*|founded|remod\w*)\b")
MIN_TIMES = 4  # with fewer, there are no folds by time to advise
# The most that a leaking column leaves unexplained, as a share of what a useless one leaves.
_MAX_UNEXPLAINED_CLASSES, _MAX_UNEXPLAINED_RANKS = 0.04, 0.005

# The caller fills in {how}: the command line names its flags there.
IDENTIFIER = (
    "{columns} looks like an identifier: nearly every row has a value of its own, which says "
    "nothing about a new row. Leave it out{how}."
)
COUNTER = (
    "{columns} looks like an identifier: it numbers the rows. Unless it is a measurement or a "
    "time, leave it out{how}."
)
TARGET_LEAK = (
    "{columns} gives away the target: by itself it predicts it almost perfectly. That is leakage, "
    "unless it will be known at the time of a prediction. Leave it out{how}."
)
DUPLICATES = (
    "{count:,} of {n_rows:,} rows have a duplicate in another fold, so the error will look lower "
    "than it is on new rows. Drop the duplicates, or {how}."
)
DRIFT = (
    "The target changes over time, as given by {column}: the latest rows are clearly harder to "
    "predict from earlier ones alone. Random folds hide that, so the error will look lower than it "
    "is on later rows. If those are what you will predict, {how}."
)


class LeakageFindings(NamedTuple):
    """The signs of leakage in a table. Columns are given by position."""

    identifiers: tuple[int, ...] = ()  # safe to leave out
    counters: tuple[int, ...] = ()  # they number the rows, but might be a measured grid
    target_leaks: tuple[int, ...] = ()  # each predicts the target by itself
    copied_rows: int = 0  # test rows with a copy among their fold's training rows

    def column_messages(self) -> list[tuple[tuple[int, ...], str]]:
        """Return the columns of each kind that was found, with the template of its message."""
        kinds = zip(self[:3], (IDENTIFIER, COUNTER, TARGET_LEAK), strict=True)
        return [(columns, template) for columns, template in kinds if columns]


def warn_of_leakage(
    table: Table,
    y: Array,
    is_classification: bool,
    groups: ArrayLike | None,
    folds: Sequence[Fold] | None,
    drift_advice: str | None = "sort the rows by it and pass cv=TimeSeriesSplit()",
    text: Collection[int] | None = None,
) -> LeakageFindings:
    """Call `find_leakage` and `find_drift`, and give a `LeakageWarning` for each finding.

    `drift_advice` says how to hold out later rows. With None, drift is not looked for.
    `text` is as in `find_identifiers`, and is given by the models that read free text.
    """
    found = find_leakage(table, y, is_classification, groups, folds, text)
    for columns, template in found.column_messages():
        has_strings = template == IDENTIFIER and not table.labels.keys().isdisjoint(columns)
        how = ", or list it in the argument text if its words or spelling matter"
        how *= has_strings and text is not None
        warn(template.format(columns=_titles(table, columns), how=how), LeakageWarning)
    if found.copied_rows:
        how = "give the copies of a row the same value in groups"
        warn(DUPLICATES.format(count=found.copied_rows, n_rows=len(table), how=how), LeakageWarning)
    # Groups show that the caller has chosen what to hold out. So have the folds around this fit.
    if drift_advice and groups is None and not is_in_fold():
        column = find_drift(table, y, is_classification, folds, found)
        if column is not None:
            title = table.describe_column(column)
            warn(DRIFT.format(column=title, how=drift_advice), LeakageWarning)
    return found


def find_identifiers(table: Table, text: Collection[int] | None = None) -> LeakageFindings:
    """Find the columns that name or number the rows. This check needs no target.

    `text` holds the columns of free text, which are none of those. None finds them by their cells.
    """
    if len(table) < _MIN_ROWS:
        return LeakageFindings()
    text = find_text_columns(table) if text is None else text
    identifiers = tuple(
        at for at in range(table.shape[1]) if at not in text and is_identifier(table, at)
    )
    others = [at for at in range(table.shape[1]) if at not in identifiers]
    counters = tuple(at for at in others if len(others) > 1 and _is_counter(table, at))
    return LeakageFindings(identifiers, counters)


def find_leakage(
    table: Table,
    y: Array,
    is_classification: bool,
    groups: ArrayLike | None,
    folds: Iterable[Fold] | None,
    text: Collection[int] | None = None,
) -> LeakageFindings:
    """Check a table and its target for leakage.

    `y` is already validated, and has shape (n,) or (n, n_outputs). `folds` of None means
    leave-one-out. `text` is as in `find_identifiers`.
    """
    if len(table) < _MIN_ROWS:
        return LeakageFindings()
    found, outputs = find_identifiers(table, text), y.reshape(len(y), -1).T
    others = [at for at in range(table.shape[1]) if at not in found.identifiers]
    # Counters are not compared, since the copy of a row may have been given a new number.
    compared = [table.values[:, at] for at in others if at not in found.counters]
    duplicates = _Duplicates([*compared, *outputs])

    # Copies, and rows of one group, agree on the target under any column, so they are not paired.
    rows = np.random.default_rng(0).permutation(
        duplicates.first_rows if len(compared) > 1 else len(table)
    )
    group_ids = rows if groups is None else _codes(np.asarray(groups))[rows]
    targets = [
        _codes(each[rows]) if is_classification else rankdata(each[rows]) for each in outputs
    ]
    target_leaks = tuple(
        column
        for column in (others if len(others) > 1 else ())
        if _leaks_target(
            table.values[rows, column], table.kinds[column], targets, is_classification, group_ids
        )
    )
    found = found._replace(target_leaks=target_leaks, copied_rows=duplicates.count_across(folds))
    # An amount that follows the rows' date has a trend, and `find_drift` has the advice for that.
    at = _time_column(table, found) if target_leaks and not is_classification else None
    if at is not None and table.kinds[at] is Kind.DATE and not np.isnan(table.values[:, at]).any():
        return found._replace(target_leaks=tuple(each for each in target_leaks if each != at))
    return found


def find_drift(
    table: Table,
    y: Array,
    is_classification: bool,
    folds: Sequence[Fold] | None,
    found: LeakageFindings,
    n_features: int | None = None,
) -> int | None:
    """Return the column of the rows' time, if folds that ignore it flatter a model.

    `found` comes from `find_leakage`. The columns after the first `n_features` may give the time,
    but the model does not see them.
    """
    if len(table) < _MIN_ROWS or (column := _time_column(table, found)) is None:
        return None
    times = table.values[:, column]
    for order in (times, np.arange(len(times))):
        if folds is not None and all(order[a].max() <= order[b].min() for a, b in folds):
            return None
    others = [at for at in range(n_features or table.shape[1]) if at != column]
    X, first_output = table.values[:, others], y.reshape(len(y), -1)[:, 0]
    return column if later_rows_are_harder(times, X, first_output, is_classification) else None


def _time_column(table: Table, found: LeakageFindings) -> int | None:
    """Return the column that most likely says when each row was recorded, if there is one."""
    dates, years, periods, counters = [], [], [], []
    for column, kind in enumerate(table.kinds):
        name = _name_words(table, column)
        if kind is Kind.DATE:
            dates.append(column)
        elif kind is Kind.NUMBER and _CALENDAR_NAME.search(name):
            years.append(column)
        elif kind is Kind.NUMBER and _PERIOD_NAME.fullmatch(name) and _runs_on(table, column):
            periods.append(column)
        # A counter that gives away the target only shows that the rows were sorted by it.
        elif column not in found.target_leaks and (
            column in found.counters
            or (_COUNTER_NAME.fullmatch(name) and _is_counter(table, column))
        ):
            counters.append(column)
    for columns in (dates, years, periods, counters):
        usable = [
            column
            for column in columns
            if not _ORIGIN_NAME.search(_name_words(table, column))
            and len(_distinct(table, column)) >= MIN_TIMES
        ]
        if usable:  # a row is recorded after all the other events that it tells of
            return max(usable, key=lambda column: np.nanmedian(table.values[:, column]))
    return None


def _runs_on(table: Table, column: int) -> bool:
    """Return whether a column is in order, or counts on evenly beyond the days of a month.

    Otherwise it is more likely a duration, or a place in a cycle such as the hour of the day.
    """
    steps = np.diff(table.values[:, column])
    if (steps >= 0).all() or (steps <= 0).all():
        return True
    gaps = np.diff(_distinct(table, column))
    return len(gaps) > 31 and bool(np.mean(gaps == gaps.min()) > 0.9)


def _titles(table: Table, columns: tuple[int, ...]) -> str:
    titles = ", ".join(map(table.describe_column, columns[:_MAX_NAMED]))
    if len(columns) > _MAX_NAMED:
        titles += f" and {len(columns) - _MAX_NAMED} more"
    return f"Each of {titles}" if len(columns) > 1 else titles[0].upper() + titles[1:]


def _name_words(table: Table, column: int) -> str:
    """Return a column's name in lower case, with spaces between its words."""
    name = name_text(table.names[column]) if table.names else "x"
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()


def _distinct(table: Table, column: int) -> Floats:
    values = table.values[:, column]
    return np.unique(values[~np.isnan(values)])


def is_identifier(table: Table, column: int) -> bool:
    """Return whether a text column, or one of integers named like an id, is nearly unique."""
    kind, is_named = table.kinds[column], bool(_IDENTIFIER_NAME.search(_name_words(table, column)))
    if kind is not Kind.CATEGORY and not (kind is Kind.NUMBER and is_named):
        return False
    distinct = _distinct(table, column)
    return len(distinct) >= 0.9 * len(table) and not (distinct % 1).any()


def _is_counter(table: Table, column: int) -> bool:
    """Return whether a column numbers the rows, and is not named like a time."""
    if table.kinds[column] is not Kind.NUMBER or _TIME_NAME.search(_name_words(table, column)):
        return False
    distinct = _distinct(table, column)
    is_whole = len(distinct) == len(table) and not (distinct % 1).any()
    return is_whole and distinct[-1] - 2 * len(table) < distinct[0]  # rows may have been dropped


def _codes(values: Array) -> Positions:
    """Number the distinct values from 0. All missing values get one code."""
    return np.unique(values, return_inverse=True)[1]


def _leaks_target(
    values: Floats, kind: Kind, targets: list[Array], is_classification: bool, group_ids: Positions
) -> bool:
    """Return whether a column alone predicts one of the targets almost perfectly.

    The rows are sorted by the column, and each is compared with the next, unless both are of one
    group. If the column is categorical or mostly tied, only rows with equal values are compared.
    `targets` holds class codes or ranks.
    """
    codes = _codes(values)
    order = np.argsort(codes, kind="stable")
    one, other = order[:-1], order[1:]
    is_pair, is_tied = group_ids[one] != group_ids[other], codes[one] == codes[other]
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
            unexplained = np.count_nonzero(target[one] != target[other]) - borders
            has_evidence = by_chance >= _MIN_ROWS / 2 + 2 * borders
            if has_evidence and unexplained <= _MAX_UNEXPLAINED_CLASSES * by_chance:
                return True
        else:
            steps = np.square(target[one] - target[other])
            # Even an exact copy of the target steps from rank to rank.
            if steps.mean() - (not by_ties) < _MAX_UNEXPLAINED_RANKS * 2 * target[one].var() > 0:
                return True
    return False


class _Duplicates:
    """The sets of rows that are equal in all these columns.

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
        self._hashes, self.first_rows, self._set_of, self._counts = np.unique(
            hashes, return_index=True, return_inverse=True, return_counts=True
        )

    def count_across(self, folds: Iterable[Fold] | None) -> int:
        """Count the test rows with a copy in training; 0 if they are few or due to chance."""
        n_rows = len(self._set_of)
        is_copied = self._counts[self._set_of] > 1
        if folds is not None and is_copied.any():
            is_copied[:] = False
            for train, test in folds:
                is_copied[test] |= np.isin(self._set_of[test], self._set_of[train], kind="table")
        count = int(is_copied.sum())
        by_chance = n_rows * n_rows * self._chance  # if the columns were independent
        if count < max(0.02 * n_rows, 4, 10 * by_chance) or len(self.first_rows) < _MIN_ROWS:
            return 0
        return count if self._has_near_miss()[self._set_of[is_copied]].mean() < 0.25 else 0

    def _has_near_miss(self) -> Array:
        has_near_miss = np.zeros(len(self.first_rows), dtype=bool)
        for position, column in enumerate(self._columns):
            rest = _codes(self._hashes - _hashed(_codes(column), position)[self.first_rows])
            has_near_miss |= np.bincount(rest)[rest] > 1
        return has_near_miss


def _hashed(codes: Positions, column: int) -> Array:
    """Map each code to a random 64-bit number, differently for each column."""
    hashes = np.random.default_rng(column).integers(2**64, size=codes.max() + 1, dtype=np.uint64)
    return hashes[codes]
