"""Writes amounts and cells for a reader, alike on a page, in a workbook and in a line of text."""

import math
import unicodedata
from collections.abc import Sequence
from datetime import datetime, time
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

MAX_EXACT_INTEGER = 2**53  # beyond it, float64 cannot hold every integer
SECONDS_PER_DAY = 86_400

_MAX_DECIMALS = 10
_MAX_PLAIN = 1e15  # from here on, a float's last digits mean nothing


class AmountStyle(NamedTuple):
    """How the amounts of one column are written."""

    unit: str = ""  # $, %, kg
    decimals: int | None = None  # None leaves each number the digits that it needs
    is_signed: bool = False  # whether a positive amount has a plus sign

    @classmethod
    def for_values(cls, values: ArrayLike, unit: str = "") -> Self:
        """Return the style that shows the usual spread of these values to three digits or more."""
        numbers = np.asarray(values, np.float64)
        low, high = np.quantile(numbers, [0.25, 0.75])
        spread = float(high - low or np.ptp(numbers) or abs(high) or 1)
        if not 10.0 ** (2 - _MAX_DECIMALS) <= spread < _MAX_PLAIN:
            return cls(unit)
        decimals = max(0, 2 - math.floor(math.log10(spread)))
        return cls(unit, 2 if decimals == 1 and cls(unit).is_currency else decimals)

    @property
    def is_currency(self) -> bool:
        """Whether the unit is a currency's sign, which goes before the digits."""
        return bool(self.unit) and unicodedata.category(self.unit[-1]) == "Sc"

    @property
    def affixes(self) -> tuple[str, str]:
        """The text before the digits, and the text after them."""
        if self.is_currency:
            return self.unit, ""
        return "", self.unit if self.unit in ("", "%") else f" {self.unit}"

    @property
    def signed(self) -> Self:
        return self._replace(is_signed=True)

    def rounded(self, value: float) -> float:
        return value if self.decimals is None else round(value, self.decimals)

    def text(self, value: float) -> str:
        """Return an amount as text, such as $140,000 or -3.5 kg."""
        value, (before, after) = self.rounded(value), self.affixes
        if self.decimals is None or abs(value) >= _MAX_PLAIN:
            digits = _digits(abs(value), "," if self.unit else "")
        else:
            digits = f"{abs(value):,.{self.decimals}f}"
        sign = "-" if value < 0 else "+" if value > 0 and self.is_signed else ""
        return f"{sign}{before}{digits}{after}"

    def rounded_steps(self, start: float, steps: Sequence[float]) -> list[float]:
        """Round the steps so that they lead exactly from the rounded start to the rounded end."""
        totals = [self.rounded(total) for total in np.cumsum([start, *steps]).tolist()]
        return list(steps) if self.decimals is None else np.diff(totals).tolist()


def cell_text(value: Any, unit: str = "") -> str:
    """Return a table's value as text. A bare number gets no commas, since it may be a year."""
    match value:
        case None | float() if value is None or value != value:
            return "missing"
        case bool():
            return "true" if value else "false"
        case int() if not unit:
            return str(value)
        case int() | float():
            return AmountStyle(unit).text(value)
        case datetime() if value.time() == time():
            return str(value.date())
        case list():
            return vector_text(value)
    return str(value)


def vector_text(parts: Any) -> str:
    """Return a vector as text. Of a long one, only the first parts are shown."""
    shown = [f"{part:.3g}" for part in parts[:3]] + ["..."] * (len(parts) > 3)
    return f"[{', '.join(shown)}]"


def _digits(size: float, separator: str) -> str:
    if 1e5 <= size < _MAX_PLAIN:
        return f"{size:{separator}.2f}".removesuffix(".00")
    return f"{size:{separator}.7g}"


def pluralize(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
