"""Parses dates as people write them: 2024-01-31, 31/01/2024, 1/31/24, 31 Jan 2024.

A time may follow, and a weekday before the date is ignored. A month (2024-01, Jan 2024) stands for
its first day.
"""

import polars as pl

FIRST_YEAR = 1930  # As in Excel, a two-digit year lies in the hundred years that start here.

PARTS = (
    r"(?i)^(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? )?(?<day>.+?)"
    r"(?:(?:T|,? )(?<time>\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?) ?(?<half>[AP]M)?"
    r" ?(?<zone>Z|UTC|GMT|[+-]\d\d:?(?:\d\d)?)?)?$"
)
# The shape of a date, and its format once all separators are spaces. A year of two digits needs
# a stricter shape, or version numbers such as 1.2.10 would pass.
_SHORT_YEAR = r"^(\d\d?/\d\d?/|\d\d[.-]\d\d[.-])\d\d$"
_LONG_YEAR = r"^\d\d?[/.-] ?\d\d?[/.-] ?\d{4}$"
_ORDERED = {
    "day-first": {_LONG_YEAR: "%d %m %Y", _SHORT_YEAR: "%d %m %y"},
    "month-first": {_LONG_YEAR: "%m %d %Y", _SHORT_YEAR: "%m %d %y"},
}
_UNAMBIGUOUS = {
    r"^\d{4}([/.-]\d\d?[/.-]\d\d?|年\d\d?月\d\d?日)$": "%Y %m %d",
    r"^\d\d?\.?[ -][A-Za-z]{3,9}\.?,?[ -]\d{4}$": "%d %B %Y",
    r"^\d\d?[ -][A-Za-z]{3,9}[ -]\d\d$": "%d %B %y",
    r"^[A-Za-z]{3,9}\.? \d\d?,? \d{4}$": "%B %d %Y",
    r"^\d{4}(-\d\d|年\d\d?月)$": "%Y %m",
    r"^[A-Za-z]{3,9}\.?,?[ -]\d{4}$": "%B %Y",
}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
NEARLY_A_DATE = (
    r"(?i)^(\d+:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?"  # a time of day, or a duration
    rf"|{_MONTH}[ -]\d\d?|\d\d?[ -]{_MONTH}"  # the number may be a day or a year
    r"|\d\d?\.?[ -](de )?\p{L}{3,10}\.?[ -](de )?(19|20)\d\d)$"  # a month in another language
)


def read_dates(text: pl.Series, first_year: int = FIRST_YEAR) -> dict[str, pl.Series]:
    """Parse normalised cells both "day-first" and "month-first", with null where one fails.

    A time with a zone is converted to UTC.
    """
    distinct = text.drop_nulls().unique().sort()
    parts = distinct.str.extract_groups(PARTS).struct.unnest()
    since_midnight = _time_of_day() - zone_offset()
    readings = parts.select(
        (_day({**_UNAMBIGUOUS, **formats}, first_year) + since_midnight).alias(order)
        for order, formats in _ORDERED.items()
    )
    positions = text.rank("dense") - 1
    return {values.name: values.gather(positions) for values in readings}


def is_date(text: pl.Series) -> pl.Series:
    """Return a mask of the normalised cells that are dates in either order."""
    day_first, month_first = read_dates(text).values()
    return day_first.is_not_null() | month_first.is_not_null()


def first_short_year(text: pl.Series) -> int | None:
    """Return the index of the first date with a two-digit year. All cells must be dates."""
    has_long_year = text.str.contains(r"^[^:]*\d{4}")  # digits after a colon are of the time
    return None if has_long_year.all() else int((~has_long_year).arg_true()[0])


def _day(formats: dict[str, str], first_year: int) -> pl.Expr:
    """Return an expression that parses the column "day" by the first format whose shape fits."""
    day = pl.col("day").str.replace(r"(\d)(st|nd|rd|th)\b", "${1}").str.replace(r"Sept\b", "Sep")
    words = day.str.replace_all(r"[ ,/.年月日-]+", " ").str.strip_chars()

    def read(shape: str, date_format: str) -> pl.Expr:
        date = pl.when(day.str.contains(shape)).then(words).str.to_date(date_format, strict=False)
        if "%y" not in date_format:
            return date
        year = first_year + (date.dt.year() - first_year) % 100
        return pl.date(year, date.dt.month(), date.dt.day())

    return pl.coalesce(read(*each) for each in formats.items()).cast(pl.Datetime("us"))


def _time_of_day() -> pl.Expr:
    time = pl.col("time").fill_null("0:00").str.replace(r"^(\d+:\d+)$", "${1}:00")
    twelve_hour = time + " " + pl.col("half").str.to_uppercase()
    return (
        pl.when(pl.col("half").is_null())
        .then(time.str.to_time("%H:%M:%S%.f", strict=False))
        .otherwise(twelve_hour.str.to_time("%I:%M:%S%.f %p", strict=False))
        .cast(pl.Duration("us"))
    )


def zone_offset() -> pl.Expr:
    """Return an expression for the time by which the column "zone" is ahead of UTC."""
    zone = pl.col("zone")
    hours = zone.str.extract(r"^.(\d\d)").cast(pl.Int64, strict=False).fill_null(0)
    minutes = zone.str.extract(r"^.\d\d:?(\d\d)").cast(pl.Int64, strict=False).fill_null(0)
    sign = pl.when(zone.str.starts_with("-")).then(-1).otherwise(1)
    return pl.duration(minutes=sign * (60 * hours + minutes), time_unit="us")
