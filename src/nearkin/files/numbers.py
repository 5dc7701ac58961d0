"""Numbers as people write them: 1,234.5 or 1.234,5 or 1 234,5; $12; 12%; 12 kg; (12) for -12."""

import polars as pl

_PLAIN = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
_UNIT = r"[%‰\p{Sc}]|[°\p{L}][\p{L}/²³]{0,9}\.?"
# A sign, a currency, the sign if it comes second, the digits, and a unit.
NUMBER = (
    rf"^(?<sign>[+-])? ?(?<before>{_CURRENCY})? ?(?<late_sign>-)?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,' \u2019]*[0-9])?\.?(?:[eE][+-]?[0-9]+)?)"
    rf" ?(?<after>{_UNIT})?$"
)
_MARKS = {"point": (".", ","), "comma": (",", ".")}


class Numbers:
    """Tidy cells, read with each decimal mark.

    `readings` maps "point" and "comma" to values, null where a cell cannot be read so. `units`
    holds what stands beside the digits, and is empty for a bare number.
    """

    def __init__(self, text: pl.Series) -> None:
        if text.str.contains(_PLAIN).all():
            values = text.cast(pl.Float64)
            has_point = text.str.contains(".", literal=True).any()
            self.units = pl.repeat("", len(text), eager=True)
            self.readings = {
                "point": _finite(values),
                "comma": _read(text, "comma") if has_point else _finite(values),
            }
            return
        signed = text.str.replace(rf"^({_CURRENCY})? ?\((.+)\)$", "-${1}${2}")
        parts = signed.str.extract_groups(NUMBER).struct.unnest().fill_null("")
        digits = parts["sign"] + parts["late_sign"] + parts["digits"]
        self.units = parts["before"] + parts["after"]
        self.readings = {mark: _read(digits, mark) for mark in _MARKS}

    @property
    def is_number(self) -> pl.Series:
        return self.readings["point"].is_not_null() | self.readings["comma"].is_not_null()

    @property
    def is_money(self) -> pl.Series:
        return self.units.str.contains(f"^({_CURRENCY})$")


def _read(digits: pl.Series, mark: str) -> pl.Series:
    decimal, thousands = _MARKS[mark]
    gap = rf"[{thousands}' \u2019]"
    in_threes = rf"[1-9][0-9]{{0,2}}({gap}[0-9]{{3}})+"
    in_lakhs = rf"[1-9][0-9]?({gap}[0-9]{{2}})+{gap}[0-9]{{3}}"
    whole = f"[0-9]*|{in_threes}|{in_lakhs}"
    fits = digits.str.contains(rf"^[+-]?({whole})([{decimal}][0-9]*)?([eE][+-]?[0-9]+)?$")
    plain = pl.select(pl.when(fits).then(digits)).to_series()
    plain = plain.str.replace_all(gap, "").str.replace(decimal, ".", literal=True)
    return _finite(plain.cast(pl.Float64, strict=False))


def _finite(values: pl.Series) -> pl.Series:
    return pl.select(pl.when(values.is_finite()).then(values)).to_series()
