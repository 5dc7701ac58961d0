"""Transforms of a numeric target: standardised as it is, or with a long upper tail compressed."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from nearkin._state.errors import NewerFileError
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats
from nearkin.preprocessing.state import finite_float

_MIN_SKEWNESS = 1.0  # a target with less is not transformed
_N_SMEARING_RESIDUALS = 32
# A target piles up at its largest or smallest value if that holds this share of the rows, or if it
# is this many times as common as the values next to it. Each rule needs a least number of rows.
_PILE_SHARE, _MIN_ROWS_BY_SHARE = 0.15, 3
_PILE_RATIO, _MIN_ROWS_BY_RATIO, _N_NEXT_VALUES = 2, 5, 5
_IDENTITY = "prediction"

# Each function and its inverse, under the name that `score_scale_` shows.
FUNCTIONS: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    _IDENTITY: (lambda values: values, lambda values: values),
    "square root": (
        lambda values: np.sign(values) * np.sqrt(np.abs(values)),
        lambda values: values * np.abs(values),
    ),
    "logarithm": (np.log, np.exp),
    "asinh": (np.arcsinh, np.sinh),
}
# The model file's names for those functions. They are kept for good; the shown ones may change.
STORED_NAMES = {"linear": _IDENTITY, "sqrt": "square root", "log": "logarithm", "asinh": "asinh"}


class TargetTransform(NamedTuple):
    """The map from a target to the score that models fit: ``(f(y / unit) - center) / spread``."""

    function: str  # the name of f
    unit: float
    center: float
    spread: float
    smearing_residuals: Floats  # evenly spaced quantiles of the residuals of the scores
    is_signed: bool  # otherwise no training target is negative, and so no prediction is
    max_score: float  # for a prediction, since the inverse of f would magnify an extrapolation
    lowest: float = -np.inf  # the limits at which the training targets pile up
    highest: float = np.inf

    @classmethod
    def fit(cls, function: str, y: Floats) -> Self:
        """Return the transform that standardises these targets after the named function."""
        unit = float(np.median(np.abs(y[y != 0]))) if function == "asinh" else 1.0
        values = FUNCTIONS[function][0](y / unit)
        center = float(np.median(values))
        spread = float(np.hypot.reduce(values - center) / np.sqrt(len(values))) or 1.0
        max_score = np.inf if function == _IDENTITY else (float(values.max()) - center) / spread + 1
        is_signed = bool(y.min() < 0)
        return cls(function, unit, center, spread, np.zeros(1), is_signed, max_score, *_limits(y))

    @property
    def title(self) -> str:
        """The words for ``f(y / unit)`` that `score_scale_` shows."""
        if self.function == _IDENTITY:
            return self.function
        return f"{self.function} of the target" + f" / {self.unit!r}" * (self.unit != 1)

    def apply(self, y: Floats) -> Floats:
        """Return the scores of these targets."""
        return (FUNCTIONS[self.function][0](y / self.unit) - self.center) / self.spread

    def invert(self, scores: Floats) -> Floats:
        """Return the targets that have these scores."""
        with np.errstate(over="ignore"):
            y = FUNCTIONS[self.function][1](scores * self.spread + self.center) * self.unit
        return self._within_limits(y)

    def _within_limits(self, y: Floats) -> Floats:
        return np.clip(y, self.lowest if self.is_signed else max(self.lowest, 0), self.highest)

    def with_smearing(self, residuals: Floats) -> Self:
        """Return the transform with the residuals that `expected_targets` averages over."""
        if self.function == _IDENTITY:
            return self
        levels = (np.arange(_N_SMEARING_RESIDUALS) + 0.5) / _N_SMEARING_RESIDUALS
        return self._replace(smearing_residuals=np.quantile(residuals - residuals.mean(), levels))

    def expected_targets(self, scores: Floats) -> Floats:
        """Return the mean target for each predicted score, by Duan's smearing estimate.

        Inverting the mean of a logarithm or a square root would fall short of the mean itself.
        """
        with np.errstate(over="ignore"):
            smeared = np.minimum(scores, self.max_score)[:, None] + self.smearing_residuals
            return self._within_limits(self.invert(smeared).mean(axis=1))  # a mean may round up

    def store(self) -> State:
        limits = {"lowest": self.lowest, "highest": self.highest}
        return {
            "shape": next(name for name, shown in STORED_NAMES.items() if shown == self.function),
            "unit": self.unit,
            "center": self.center,
            "spread": self.spread,
            "smears": self.smearing_residuals,
            "is_signed": self.is_signed,
            "ceiling": self.max_score,
            **{name: limit for name, limit in limits.items() if np.isfinite(limit)},
        }

    @classmethod
    def restore(cls, state: Fields) -> Self:
        if (name := state.get("shape", str)) not in STORED_NAMES:
            raise NewerFileError(f"a target on the scale {name!r}")
        require(state.get("ceiling", float) > 0, "'ceiling' is out of range")
        lowest = finite_float(state, "lowest") if state.has("lowest") else -np.inf
        highest = finite_float(state, "highest", lowest) if state.has("highest") else np.inf
        return cls(
            STORED_NAMES[name],
            finite_float(state, "unit", above=0),
            finite_float(state, "center"),
            finite_float(state, "spread", above=0),
            state.array("smears", "f", None),
            state.get("is_signed", bool),
            state.get("ceiling", float),
            lowest,
            highest,
        )


def candidate_transforms(y: Floats) -> list[TargetTransform]:
    """Return the transforms that are worth trying, from the least skewed result to the most."""
    identity = TargetTransform.fit(_IDENTITY, y)
    if _skewness(identity.apply(y)) < _MIN_SKEWNESS or len(np.unique(y)) < 3:
        return [identity]
    functions = "square root", "logarithm" if y.min() > 0 else "asinh"
    transforms = [identity, *(TargetTransform.fit(function, y) for function in functions)]
    return sorted(transforms, key=lambda transform: abs(_skewness(transform.apply(y))))


def _limits(y: Floats) -> tuple[float, float]:
    """Return the lowest and the highest target where the rows pile up there, or else infinity."""
    values, counts = np.unique(y, return_counts=True)

    def piles_up(counts: Array) -> bool:
        if len(counts) < 2:
            return False
        by_share = max(_PILE_SHARE * len(y), _MIN_ROWS_BY_SHARE)
        by_ratio = _PILE_RATIO * float(np.median(counts[1 : 1 + _N_NEXT_VALUES]))
        return counts[0] >= min(by_share, max(by_ratio, _MIN_ROWS_BY_RATIO))

    lowest = float(values[0]) if piles_up(counts) else -np.inf
    return lowest, float(values[-1]) if piles_up(counts[::-1]) else np.inf


def _skewness(values: Floats) -> float:
    return float(np.mean((values - values.mean()) ** 3) / (values.std() ** 3 or 1.0))
