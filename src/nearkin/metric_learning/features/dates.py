"""A date's place in the day, the week and the year. Its trend is its standard coordinate.

Each cycle is a point on a circle, so that midnight is no seam. The week also says whether the day
is a Saturday or a Sunday. All of them follow the local clock, since people do.
"""

import datetime as dt
from dataclasses import dataclass
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np

from nearkin._state.errors import NewerFileError
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Floats
from nearkin.metric_learning.features.base import ColumnFeatures, FittedColumn
from nearkin.metric_learning.training_set import TrainingSet
from nearkin.preprocessing import Kind, Table
from nearkin.preprocessing.codebook import Codebook
from nearkin.preprocessing.state import finite_float

_DAY = 86_400.0
_YEAR = 365.2425 * _DAY
_SUFFIXES = {
    "day": ["day_cos", "day_sin"],
    "week": ["week_cos", "week_sin"],
    "weekend": ["weekend"],
    "year": ["year_cos", "year_sin"],
}
# The days that the rows must span. In less, a cycle would only repeat the trend.
_MIN_SPANS = {"day": 1.5, "week": 13, "weekend": 13, "year": 360}
_MIN_SPREAD = 0.03  # rows that lie closer on the circle, as yearly ones do, show no cycle
_SATURDAY = 2  # in days since 1970 began
_FIRST_SECOND, _LAST_SECOND = -6e10, 2.5e11  # within the years that Python knows


class LocalTime(NamedTuple):
    """How instants are turned into the time on the training rows' clocks."""

    zone: str | None = None  # if they had a named zone, every query is moved into it
    usual_offset: float | None = None  # else, if they had offsets: for a cell without its own
    keeps_utc: bool = False  # whether some were in UTC, so that an offset of 0 is a local one

    @classmethod
    def fit(cls, table: Table, column: int) -> Self:
        if (clock := table.clocks.get(column)) is None:
            return cls()
        if clock.zone and _is_known(clock.zone):
            return cls(clock.zone)
        offsets, counts = np.unique(clock.offsets[~np.isnan(clock.offsets)], return_counts=True)
        return cls(None, float(offsets[counts.argmax()]), 0 in offsets) if len(counts) else cls()

    def seconds(self, table: Table, column: int) -> Floats:
        """Return what the local clock shows for each cell, in seconds since 1970 began."""
        instants = table.values[:, column]
        if self.zone:
            return instants + _zone_offsets(np.nan_to_num(instants), ZoneInfo(self.zone))
        if self.usual_offset is None:
            return instants
        clock = table.clocks.get(column)
        own = clock.offsets if clock else np.full(len(table), np.nan)
        is_local = ~np.isnan(own) & ((own != 0) | self.keeps_utc)
        return instants + np.where(is_local, own, self.usual_offset)


@dataclass(frozen=True, eq=False)
class DateCycles(ColumnFeatures):
    """The cycles that the training dates can show. A missing date lies at their centres."""

    kind = "date"
    replaces_encoding = False

    cycles: list[str]
    local_time: LocalTime

    @property
    def suffixes(self) -> list[str]:
        return [suffix for cycle in self.cycles for suffix in _SUFFIXES[cycle]]

    def apply(self, table: Table, column: int) -> Floats:
        seconds = self.local_time.seconds(table, column)
        return np.nan_to_num(np.hstack([_coordinates(cycle, seconds) for cycle in self.cycles]))

    def store(self) -> State:
        return {"cycles": self.cycles, **self.local_time._asdict()}

    @classmethod
    def restore(cls, state: Fields, codebook: Codebook, column: int) -> Self:
        cycles, zone = state.items("cycles", str), state.get("zone", str | None)
        require(codebook.kinds[column] is Kind.DATE and cycles, "a column's cycles are invalid")
        if unknown := set(cycles) - set(_SUFFIXES):
            raise NewerFileError(f"dates with the cycle {min(unknown)!r}")
        require(zone is None or _is_known(zone), f"the time zone {zone!r} is unknown here")
        offset = finite_float(state, "usual_offset") if state.has("usual_offset") else None
        return cls(cycles, LocalTime(zone, offset, state.get("keeps_utc", bool)))


def fit_dates(
    training: TrainingSet, column: int, random: np.random.RandomState
) -> FittedColumn | None:
    """Fit the cycles of a column of dates, if it shows any."""
    table = training.table
    if table.kinds[column] is not Kind.DATE:
        return None
    local_time = LocalTime.fit(table, column)
    seconds = local_time.seconds(table, column)
    days = np.unique(seconds[~np.isnan(seconds)] // _DAY)
    if len(days) < 2:
        return None
    # The weekday of a monthly figure is an accident of the calendar.
    has_weekdays = np.diff(days).min() < 28
    blocks = {
        cycle: _coordinates(cycle, seconds)
        for cycle, min_span in _MIN_SPANS.items()
        if np.nanmax(seconds) - np.nanmin(seconds) >= min_span * _DAY
        and (has_weekdays or not cycle.startswith("week"))
    }
    cycles = [each for each in blocks if np.nanvar(blocks[each], axis=0).sum() > _MIN_SPREAD**2]
    if not cycles:
        return None
    rows = np.nan_to_num(np.hstack([blocks[cycle] for cycle in cycles]))
    return FittedColumn(DateCycles(cycles, local_time), rows)


def _coordinates(cycle: str, seconds: Floats) -> Floats:
    """Return the coordinates of local times in one cycle, with NaN for a missing time."""
    if cycle.startswith("week"):
        weekdays = (np.floor(seconds / _DAY) - _SATURDAY) % 7
        if cycle == "weekend":
            return np.sign(1.5 - weekdays)[:, None]
        turns = weekdays / 7
    else:
        turns = seconds / (_DAY if cycle == "day" else _YEAR) % 1
    return np.column_stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)])


def _is_known(zone: str) -> bool:
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError):  # such as "+01:00"
        return False
    return True


def _zone_offsets(instants: Floats, zone: ZoneInfo) -> Floats:
    """Return a zone's offset at each instant. Only on the day of a change is each one looked up."""

    def look_up(seconds: Floats) -> Floats:
        distinct, inverse = np.unique(seconds, return_inverse=True)
        times = (dt.datetime.fromtimestamp(each, zone) for each in distinct.tolist())
        return np.array([time.utcoffset().total_seconds() for time in times])[inverse]  # type: ignore[union-attr]

    instants = np.floor(np.clip(instants, _FIRST_SECOND, _LAST_SECOND))
    days, inverse = np.unique(instants // _DAY * _DAY, return_inverse=True)
    at_start, at_end = look_up(np.r_[days, days + _DAY]).reshape(2, -1)
    offsets, is_changing = at_start[inverse], (at_start != at_end)[inverse]
    offsets[is_changing] = look_up(instants[is_changing])
    return offsets
