"""Finds a time zone for timestamps that are written with offsets, such as +01:00."""

import datetime as dt
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

_OFFSET = r"\d:\d\d[\d:.]*(?: ?[AP]M)? ?(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?\s*$"
_SAMPLE_CELLS = 100


def likely_zone(cells: pl.Series, instants: pl.Series) -> str | None:
    """Return the zone that agrees with most of the cells' offsets, or None if they are all 0.

    `instants` holds the parsed cells, in UTC.
    """
    step = max(1, len(cells) // _SAMPLE_CELLS)
    parts = cells.gather_every(step).str.extract_groups(_OFFSET).to_list()
    offsets = {
        instant.replace(tzinfo=dt.UTC): int(f"{part['sign']}1")
        * dt.timedelta(hours=int(part["hours"]), minutes=int(part["minutes"] or 0))
        for instant, part in zip(instants.gather_every(step), parts, strict=True)
        if instant and part["sign"] and dt.MINYEAR < instant.year < dt.MAXYEAR
    }
    if not any(offsets.values()):
        return None

    def count_matches(name: str) -> int:
        zone = ZoneInfo(name)
        return sum(time.astimezone(zone).utcoffset() == each for time, each in offsets.items())

    # Fixed offsets come first, since nothing then shows when the clocks change.
    names = sorted(available_timezones(), key=lambda name: (not name.startswith("Etc/GMT"), name))
    return max((name for name in names if "/" in name), key=count_matches, default=None)
