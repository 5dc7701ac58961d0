"""Parses numbers as people write them: 1,234.5, 1.234,5, 1 234,5, $12, 12%, 12 kg, (12) for -12."""

import re
from copy import copy

import polars as pl

from nearkin.io.parsing.cells import are_plain_numbers

# A quick test of one cell, for finding the layout of a table.
NUMERAL = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_CURRENCY = (
    r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SGD|HKD|KRW|BRL|MXN|ZAR|AED"
    r"|SEK|NOK|DKK|PLN|CZK|HUF|kr\.?|Rs\.?|Rp"
)
_UNIT = r"[%‰\p{Sc}]|[°\p{L}][\p{L}/²³]{0,9}\.?"
# A sign, a currency, the sign if it comes second, the digits, and a unit.
NUMBER = (
    rf"^(?<sign>[+-])? ?(?<before>{_CURRENCY})? ?(?<late_sign>-)?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,' \u2019]*[0-9])?\.?(?:[eE][+-]?[0-9]+)?)"
    rf" ?(?<after>{_UNIT})?$"
)
# A spreadsheet's Accounting format shows 0 as a dash beside the currency.
_ACCOUNTING_ZERO = rf"^({_CURRENCY}) ?-$|^- ?({_CURRENCY})$"
# Ledgers put the sign last. Without a fraction, 2- may be a school mark, and 12.- is twelve francs.
_SIGN_LAST = r"^([0-9][0-9.,' \u2019]*[.,][0-9]+)-$"
_DECIMAL_AND_THOUSANDS = {"point": (".", ","), "comma": (",", ".")}


class ParsedNumbers:
    """Normalised cells, parsed once with each decimal mark.

    `readings` maps "point" and "comma" to values, which are null where a cell does not parse with
    that mark. `units` holds the text beside the digits, and is empty for a bare number.
    """

    def __init__(self, text: pl.Series) -> None:
        if are_plain_numbers(text):
            self.units = pl.repeat("", len(text), eager=True)
            self.readings = _read_plain(text)
            return
        text = text.str.replace(_ACCOUNTING_ZERO, "${1}0${2}").str.replace(_SIGN_LAST, "-${1}")
        signed = text.str.replace(rf"^({_CURRENCY})? ?\((.+)\)$", "-${1}${2}")
        parts = signed.str.extract_groups(NUMBER).struct.unnest().fill_null("")
        digits = parts["sign"] + parts["late_sign"] + parts["digits"]
        self.units = parts["before"] + parts["after"]
        self.readings = {mark: _read(digits, mark) for mark in _DECIMAL_AND_THOUSANDS}

    def slice(self, start: int, length: int) -> "ParsedNumbers":
        part = copy(self)
        part.units = self.units.slice(start, length)
        part.readings = {mark: each.slice(start, length) for mark, each in self.readings.items()}
        return part

    @property
    def is_number(self) -> pl.Series:
        """A mask of the cells that parse with either mark."""
        return self.readings["point"].is_not_null() | self.readings["comma"].is_not_null()

    @property
    def is_amount(self) -> pl.Series:
        """A mask of bare numbers, percentages and money. With other units, 4WD may be a name."""
        return self.is_number & (self.units.is_in(["", "%"]) | self.is_money)

    @property
    def is_money(self) -> pl.Series:
        """A mask of the cells whose unit is a currency."""
        return self.units.str.contains(f"^({_CURRENCY})$")


def _read_plain(text: pl.Series) -> dict[str, pl.Series]:
    """Return what `_read` gives with each mark, more quickly, if all cells are plain numbers."""
    cell = pl.col("cell")
    frame = text.alias("cell").to_frame().with_columns(value=cell.cast(pl.Float64, strict=False))
    value = pl.when(pl.col("value").is_finite()).then("value")
    in_thousands = cell.str.contains(r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$")
    by_comma = pl.when(~cell.str.contains(".", literal=True)).then(value)
    by_comma_or_thousands = by_comma.when(in_thousands).then((value * 1000).round())
    return frame.select(point=value, comma=by_comma_or_thousands).to_dict()


def _read(digits: pl.Series, mark: str) -> pl.Series:
    """Parse signed digits with this decimal mark. Cells that are malformed or overflow are null."""
    decimal, thousands = _DECIMAL_AND_THOUSANDS[mark]
    separator = rf"[{thousands}' \u2019]"
    in_threes = rf"[1-9][0-9]{{0,2}}({separator}[0-9]{{3}})+"
    in_lakhs = rf"[1-9][0-9]?({separator}[0-9]{{2}})+{separator}[0-9]{{3}}"
    whole = f"[0-9]*|{in_threes}|{in_lakhs}"
    fits = digits.str.contains(rf"^[+-]?({whole})([{decimal}][0-9]*)?([eE][+-]?[0-9]+)?$")
    plain = pl.select(pl.when(fits).then(digits)).to_series()
    plain = plain.str.replace_all(separator, "").str.replace(decimal, ".", literal=True)
    values = plain.cast(pl.Float64, strict=False)
    return pl.select(pl.when(values.is_finite()).then(values)).to_series()
