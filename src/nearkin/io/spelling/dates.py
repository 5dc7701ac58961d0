"""Spells a date like the others of its column.

A cell near in time is the template. It keeps its punctuation and its zone, and only its fields are
replaced. The column says how fine a date is, and whether fields are padded or abbreviated.
"""

import re
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from nearkin._typing import Array, Floats
from nearkin.io.parsing.dates import PARTS, zone_offset

_UNITS = ("Y", "M", "D", "h", "m", "s", "ms", "us")
# In English, whatever the locale.
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_FIELD = re.compile(r"(?P<number>\d+)(?P<ordinal>st|nd|rd|th)?|[A-Za-z]+")
_ORDINALS = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}


def as_instants(seconds: Floats) -> Array:
    whole = np.floor(seconds)
    fractions = np.round((seconds - whole) * 1e6).astype(np.int64)
    return (whole.astype(np.int64) * 10**6 + fractions).astype("M8[us]")


class DateSpelling:
    """The way in which a column writes its dates."""

    def __init__(self, cells: pl.Series, seconds: Floats, order: str | None) -> None:
        """`cells` are normalised, and `seconds` holds their values, in UTC since 1970."""
        parts = cells.str.extract_groups(PARTS).struct.unnest()
        days, instants = parts["day"], as_instants(seconds)
        self._cells, self._is_month_first = cells, order == "month-first"
        self._offsets = parts.select(zone_offset()).to_series()
        self._unit = next(u for u in _UNITS if (instants.astype(f"M8[{u}]") == instants).all())
        self._pads_day = not days.str.contains(r"(^|\D)\d(\D|$)").any()
        self._pads_hour = not parts["time"].str.contains(r"^\d:").any()
        self._has_long_months = days.str.contains(r"(?i)[a-z]{5}|june|july").any()
        # A spreadsheet's midnight has no time, and so no room for another.
        has_time = parts["time"].is_not_null().to_numpy()
        self.is_template = has_time if has_time.any() else ~has_time

    def spell(self, seconds: float, template: int) -> tuple[float, str]:
        """Return the rounded value and its text."""
        exact = as_instants(np.array(seconds))
        start = exact.astype(f"M8[{self._unit}]")
        ends = np.array([start, start + 1]).astype("M8[us]")
        instant: datetime = ends[np.abs(ends - exact).argmin()].item()
        local, cell = instant + self._offsets[template], self._cells[template]
        parts = re.match(PARTS.replace("(?<", "(?P<"), cell)
        assert parts
        weekday = _WEEKDAYS.split()[local.weekday()]
        before, day = cell[: parts.start("day")], self._day(parts["day"], local)
        before = _FIELD.sub(lambda old: _named(weekday, old[0], "day" in old[0].lower()), before)
        after = cell[parts.end("day") :]
        if parts["time"]:
            after = after.replace(parts["time"], self._time(parts["time"], parts["half"], local), 1)
        if half := parts["half"]:
            after = after.replace(half, _named("AM" if local.hour < 12 else "PM", half, True), 1)
        return (instant - datetime(1970, 1, 1)) / timedelta(seconds=1), before + day + after

    def _day(self, template: str, date: datetime) -> str:
        fields = [each["number"] for each in _FIELD.finditer(template)]
        if None in fields:  # the month has a name
            roles = ["day", "year"][3 - len(fields) :]
        elif len(fields[0]) == 4:
            roles = ["year", "month", "day"]
        else:
            roles = ["month", "day", "year"] if self._is_month_first else ["day", "month", "year"]
        # A year of two digits is read after points or hyphens only if the other fields have two.
        pads = self._pads_day or bool(
            re.fullmatch(r"(\d\d[.-]){2}\d\d|\d{4}-\d\d(-\d\d)?", template)
        )

        def replace(old: re.Match[str]) -> str:
            if not old["number"]:
                return _named(_MONTHS.split()[date.month - 1], old[0], self._has_long_months)
            value = getattr(date, role := roles.pop(0))
            if role == "year":
                return f"{value:04}"[-len(old["number"]) :]
            if old["ordinal"]:
                return f"{value}{_ORDINALS.get(value, 'th')}"
            return f"{value:02}" if pads else str(value)

        return _FIELD.sub(replace, template)

    def _time(self, template: str, half: str | None, time: datetime) -> str:
        hour = (time.hour - 1) % 12 + 1 if half else time.hour
        rest = f":{time:%M:%S.%f}"
        # A cell may leave out seconds, or the end of their fraction, where they are 0.
        needed = len(rest.rstrip("0")) if time.microsecond else 6 if time.second else 3
        width = max(needed, len(template) - template.index(":"))
        return f"{hour:0{1 + self._pads_hour}}" + rest.ljust(width, "0")[:width]


def _named(name: str, template: str, is_long: bool) -> str:
    """Return a name, or its first three letters, in the template's case."""
    name = name if is_long else name[:3]
    return name.upper() if template.isupper() else name.lower() if template.islower() else name
