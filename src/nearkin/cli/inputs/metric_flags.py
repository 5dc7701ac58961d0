"""Turns --metric, -p and --metric-param into a model's arguments."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from nearkin.io.messages import quote

_FUNCTION = "A distance function of your own can be used only from Python."
_NOT_AS_PARAMETERS = {
    "p": "Use -p.",
    "categorical": "Use --categorical.",
    "func": _FUNCTION,
    "unlabeled": "Unlabeled rows can be given only from Python.",
}
_ALWAYS_LISTS = ("w", "V")


@dataclass(frozen=True)
class MetricFlags:
    """The distances to try. If there are no names, the model's defaults are tried."""

    names: list[str]
    p: float | None
    params: dict[str, Any]

    @classmethod
    def from_flags(cls, names: list[str], p: float | None, entries: list[str]) -> Self:
        params: dict[str, Any] = {}
        for name, value in map(_read_parameter, entries):
            if name in params:
                raise ValueError(f"--metric-param {name} is given twice.")
            params[name] = value
        if p is not None:
            if not p >= 0:
                raise ValueError(f"-p must be above 0, or 0 for --metric lp, not {p:g}.")
            names = names or ["minkowski"]
        if params and not names:
            raise ValueError("--metric-param needs a --metric that takes it.")
        for name in [*names, str(params.get("step"))]:
            if name == "pyfunc" or set(name) & set(".:("):
                raise ValueError(f"{quote(name)} is not a built-in distance. {_FUNCTION}")
            if "," in name:
                raise ValueError(
                    f"{quote(name)} is not one distance. To have fit try several, repeat --metric."
                )
        return cls(list(dict.fromkeys(names)), p, params)

    @property
    def are_precomputed(self) -> bool:
        return "precomputed" in self.names

    @property
    def use_haversine(self) -> bool:
        return "haversine" in (*self.names, self.params.get("step"))

    def arguments(self) -> dict[str, Any]:
        """Return the estimator's arguments. None stands for an argument's default."""
        # Imported here, so that a bad flag or table is reported before Numba loads.
        from nearkin.model_selection.metric_inputs import takes_p

        if self.p is not None and not any(takes_p(name, self.params) for name in self.names):
            raise ValueError("-p has no effect without --metric minkowski or --metric lp.")
        return {"metric": self.names or None, "p": self.p, "metric_params": self.params or None}


def _read_parameter(entry: str) -> tuple[str, Any]:
    """Parse NAME=VALUE, where the value is a boolean, a number, a list or a matrix."""
    name, _, text = map(str.strip, entry.partition("="))
    if not name or not text:
        raise ValueError(f"--metric-param {quote(entry)} must be NAME=VALUE, as in degrees=true.")
    if name in _NOT_AS_PARAMETERS:
        raise ValueError(f"--metric-param does not take {name}. {_NOT_AS_PARAMETERS[name]}")
    if name == "step":
        return name, text
    if text.lower() in ("true", "false"):
        return name, text.lower() == "true"
    rows = [[_read_number(name, cell) for cell in row.split(",")] for row in text.split(";")]
    if len(rows) > 1:
        return name, rows
    return name, rows[0] if len(rows[0]) > 1 or name in _ALWAYS_LISTS else rows[0][0]


def _read_number(name: str, text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return int(number) if text.strip().isdigit() else number
    raise ValueError(
        f"--metric-param {name}: {quote(text)} is not a number. Give true, false, a number, a list "
        "(1,2,3) or a matrix (1,0;0,1)."
    )
