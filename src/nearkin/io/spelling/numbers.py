"""Spells a number like the others of its column.

A cell of about the same size is the template. It gives the sign, the unit and the spaces, and only
its digits are replaced. The column gives the decimals and the thousands separator.
"""

import re
from collections import Counter

import numpy as np
import polars as pl

# The point of "Rs.500" belongs to the currency.
_DIGITS = re.compile(
    r"(?:(?<![^\W\d])[.,])?[0-9](?:[0-9.,' \u2019]*[0-9])?(?P<exponent>[eE][+-]?[0-9]+)?"
)
_USUAL_SHARE = 0.9  # of the cells, whose decimals a new number gets


class NumberSpelling:
    """The way in which a column writes its numbers."""

    def __init__(self, cells: pl.Series, marks: pl.Series) -> None:
        """`cells` are normalised and not 0, and `marks` holds the decimal mark of each."""
        by_point, by_comma = (cells.str.extract(rf"(?:\d|^\W*)[{mark}](\d+)") for mark in ".,")
        fractions = by_point.zip_with(marks == ".", by_comma).fill_null("")
        typed = fractions.str.len_bytes().to_numpy()
        needed = fractions.str.strip_chars_end("0").str.len_bytes().to_numpy()
        has_exponent = cells.str.contains(r"\d[eE][+-]?\d").to_numpy()
        plain = ~has_exponent if not has_exponent.all() else has_exponent
        self._cells, self._marks, self._needed = cells, marks, needed
        self._usual = int(np.quantile(needed[plain], _USUAL_SHARE, method="lower"))
        self._padding = int(typed[plain].min())
        self._mantissa = int(typed[has_exponent].max(initial=0))
        # Among whole parts of four digits or more, what follows the first group.
        long = cells.str.extract(r"^\D*\d{1,3}([.,' \u2019]?)\d{3}")
        separators = long.filter((long != marks).fill_null(False))
        self._separator = max(counts := Counter(separators), key=counts.__getitem__, default="")

    def spell(self, value: float, template: int) -> tuple[float, str]:
        """Return the rounded value and its text. The template must have the value's sign."""
        cell, mark = self._cells[template], self._marks[template]
        found = _DIGITS.search(cell)
        assert found
        if exponent := found["exponent"]:
            plain = f"{abs(value):.{max(1, self._mantissa)}{exponent[0]}}"
            digits = plain.replace(".", mark)
        else:
            decimals = max(self._usual, int(self._needed[template]))
            plain = np.format_float_positional(float(f"{abs(value):.15g}"), decimals, trim="-")
            whole, _, fraction = plain.partition(".")
            separator = "" if self._separator == mark else self._separator
            fraction = fraction.ljust(self._padding, "0")
            digits = f"{int(whole):,}".replace(",", separator) + (fraction and mark + fraction)
        before, after = cell[: found.start()], cell[found.end() :]
        if not float(plain):  # zero has no sign
            return 0.0, re.sub(r"[-+(]", "", before) + digits + after.rstrip("-)")
        return float(np.copysign(float(plain), value)), before + digits + after
