"""Finds the pairs of columns that hold a latitude and a longitude, in degrees."""

import re
from typing import NamedTuple

import numpy as np

from nearkin._typing import Floats
from nearkin.preprocessing.columns import Kind
from nearkin.preprocessing.table import Table

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_LONGITUDE = re.compile(r"long?|lng|.*longitud.*")
_LATITUDE = re.compile(r"lat|.*latitud.*")
_STEM = re.compile(r"^(lat|long?|lng)$|(lat|long)itud[a-z]*")
_HINT = re.compile(r"lat|lon|lng", re.IGNORECASE)
MIN_LONGITUDE, MAX_LONGITUDE = -180, 360


class Place(NamedTuple):
    """The positions of a place's two columns."""

    latitude: int
    longitude: int


def longitude_score(name: str) -> int:
    """Return 1 for the name of a longitude, -1 for that of a latitude, and otherwise 0."""
    words = _words(name)
    return any(map(_LONGITUDE.fullmatch, words)) - any(map(_LATITUDE.fullmatch, words))


def find_places(table: Table, min_share: float = 1.0) -> list[Place]:
    """Return the pairs whose names differ only in those two words, as pickup_lat and pickup_lng do.

    At least `min_share` of each column's values must lie in the range of such degrees.
    """
    named: dict[tuple[str, ...], dict[int, list[int]]] = {}
    for column, name in enumerate(table.text_names or ()):
        is_likely = table.kinds[column] is Kind.NUMBER and _HINT.search(name)
        if is_likely and (score := longitude_score(name)):
            rest = tuple(_STEM.sub("", word) for word in _words(name))
            named.setdefault(rest, {-1: [], 1: []})[score].append(column)

    def is_within(column: int, low: float, high: float) -> bool:
        values = table.values[:, column]
        count = np.count_nonzero((low <= values) & (values <= high))
        return bool(count > 0 and count >= min_share * np.count_nonzero(~np.isnan(values)))

    return [
        Place(*pair[-1], *pair[1])
        for pair in named.values()
        if len(pair[-1]) == len(pair[1]) == 1
        and is_within(pair[-1][0], -90, 90)
        and is_within(pair[1][0], MIN_LONGITUDE, MAX_LONGITUDE)
    ]


def central_meridian(longitudes: Floats) -> tuple[float, float]:
    """Return the middle of the shortest arc that holds all these longitudes, and its degrees.

    The middle is written as most of the longitudes are: from -180, or from 0.
    """
    around = np.unique(longitudes % 360)
    gaps = np.diff(around, append=around[0] + 360)
    widest = gaps.argmax()
    middle = around[widest] + gaps[widest] / 2 + 180
    return float(unwrapped(middle, np.median(longitudes))), float(360 - gaps[widest])


def unwrapped(longitudes: Floats, meridian: float | Floats) -> Floats:
    """Add or take whole turns, so that each longitude lies within 180 degrees of the meridian."""
    return longitudes - 360 * np.round((longitudes - meridian) / 360)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)]
