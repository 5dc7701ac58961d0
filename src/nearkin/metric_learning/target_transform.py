"""The scale on which a numeric target is modelled: as it is, or with a long upper tail drawn in."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin._typing import Floats

_SKEWED = 1.0
_SMEARS = 32

# By name: there, and back.
SHAPES: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    "prediction": (lambda values: values, lambda values: values),
    "square root": (
        lambda values: np.sign(values) * np.sqrt(np.abs(values)),
        lambda values: values * np.abs(values),
    ),
    "logarithm": (np.log, np.exp),
    "asinh": (np.arcsinh, np.sinh),
}


class Scale(NamedTuple):
    """Members see (shape(y / unit) - centre) / spread."""

    shape: str
    unit: float
    center: float
    spread: float
    smears: Floats  # evenly spaced quantiles of the residuals
    is_signed: bool  # otherwise no training target is negative, and so no answer is
    ceiling: float  # on the scores behind a mean, where going back would magnify an extrapolation

    @classmethod
    def of(cls, shape: str, targets: Floats) -> "Scale":
        unit = float(np.median(np.abs(targets[targets != 0]))) if shape == "asinh" else 1.0
        shaped = SHAPES[shape][0](targets / unit)
        center = float(np.median(shaped))
        spread = float(np.hypot.reduce(shaped - center) / np.sqrt(len(shaped)))
        spread = spread or 1.0
        ceiling = np.inf if shape == "prediction" else (float(shaped.max()) - center) / spread + 1
        return cls(shape, unit, center, spread, np.zeros(1), bool(targets.min() < 0), ceiling)

    @property
    def title(self) -> str:
        if self.shape == "prediction":
            return self.shape
        return f"{self.shape} of the target" + f" / {self.unit!r}" * (self.unit != 1)

    def scores(self, targets: Floats) -> Floats:
        return (SHAPES[self.shape][0](targets / self.unit) - self.center) / self.spread

    def targets(self, scores: Floats) -> Floats:
        with np.errstate(over="ignore"):
            targets = SHAPES[self.shape][1](scores * self.spread + self.center) * self.unit
        return targets if self.is_signed else np.maximum(targets, 0)

    def smeared(self, residuals: Floats) -> "Scale":
        """Going back from a mean on a curved scale falls short of the mean. Duan's cure."""
        if self.shape == "prediction":
            return self
        levels = (np.arange(_SMEARS) + 0.5) / _SMEARS
        return self._replace(smears=np.quantile(residuals - residuals.mean(), levels))

    def means(self, scores: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self.targets(np.minimum(scores, self.ceiling)[:, None] + self.smears).mean(
                axis=1
            )


def candidate_scales(targets: Floats) -> list[Scale]:
    """The one on which the targets are least skewed comes first."""
    plain = Scale.of("prediction", targets)
    if _skew(plain.scores(targets)) < _SKEWED or len(np.unique(targets)) < 3:
        return [plain]
    shapes = "square root", "logarithm" if targets.min() > 0 else "asinh"
    scales = [plain, *(Scale.of(shape, targets) for shape in shapes)]
    return sorted(scales, key=lambda scale: abs(_skew(scale.scores(targets))))


def _skew(values: Floats) -> float:
    return float(np.mean((values - values.mean()) ** 3) / (values.std() ** 3 or 1.0))
