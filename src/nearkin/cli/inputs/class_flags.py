"""The flags that say how much each class matters, and the classes that they name."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from nearkin.cli.inputs.training_table import TrainingTable
from nearkin.io.messages import format_list, quote
from nearkin.io.parsing.categories import match_known

if TYPE_CHECKING:
    from nearkin.evaluation.decision import DecisionRule


class ClassSettings(NamedTuple):
    """What the flags mean for one table. Classes are spelled as the model spells them."""

    class_weight: dict[str, float] | str | None = None
    positive: str | None = None  # the named class, or else the rarer of two
    rule: "DecisionRule | None" = None
    needs_probabilities: bool = False  # any of the flags was given


@dataclass(frozen=True)
class ClassOptions:
    """--class-weight, --positive, --threshold and --costs, with the classes as they were typed."""

    class_weight: list[tuple[str, float]] | str | None = None
    positive: str | None = None
    threshold: float | None = None
    costs: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise ValueError(
                f"--threshold must be a probability between 0 and 1, such as 0.2, not "
                f"{self.threshold:g}."
            )
        if self.costs and self.threshold:
            raise ValueError("--costs sets the threshold. Leave out --costs or --threshold.")
        if self.costs and self.class_weight:
            raise ValueError(
                "--costs needs true probabilities, and --class-weight shifts them, so a class "
                "would be favoured twice. Leave out --class-weight."
            )

    def for_table(self, training: TrainingTable) -> ClassSettings:
        """Find the named classes in the target, and make the decision rule."""
        from nearkin.evaluation.decision import DecisionRule
        from nearkin.evaluation.ranking import positive_class

        given = [name for name, value in vars(self).items() if value is not None]
        if not training.is_classification:
            if given:
                raise ValueError(
                    f"--{given[0].replace('_', '-')} is for classes, but the task is regression. "
                    "Leave it out, or use --task classification if the numbers stand for classes."
                )
            return ClassSettings()
        named = self.positive and _find_class(self.positive, training, "--positive")
        positive = positive_class(training.targets, training.classes, named)
        if positive is None and (self.threshold or self.costs):
            raise ValueError(
                f"{'--costs' if self.costs else '--threshold'} needs --positive, to say which "
                f"class it is for: {format_list(training.classes.tolist())}."
            )
        rule = None
        if self.costs:
            rule = DecisionRule.from_costs(positive, *self.costs)
        elif self.threshold:
            rule = DecisionRule(positive, self.threshold)
        return ClassSettings(self._weight_by_class(training), positive, rule, bool(given))

    def _weight_by_class(self, training: TrainingTable) -> dict[str, float] | str | None:
        if not isinstance(self.class_weight, list):
            return self.class_weight
        given: dict[str, float] = {}
        for name, weight in self.class_weight:
            if (label := _find_class(name, training, "--class-weight")) in given:
                raise ValueError(f"--class-weight names the class {quote(label)} twice.")
            given[label] = weight
        return given


def parse_class_weight(entries: Sequence[str]) -> list[tuple[str, float]] | str | None:
    """Return "balanced", or the pairs of a class and its weight, from the values of the flag."""
    if [entry.strip().lower() for entry in entries] == ["balanced"]:
        return "balanced"
    pairs = []
    for entry in entries:
        name, _, weight = entry.rpartition("=")  # a class may hold = itself, as in <=50K
        if not name or not _above_zero(weight):
            raise ValueError(
                "--class-weight takes balanced by itself, or CLASS=WEIGHT with a weight above 0, "
                f"such as yes=5, not {quote(entry)}."
            )
        pairs.append((name, float(weight)))
    return pairs or None


def parse_costs(text: str | None) -> tuple[float, float] | None:
    """Return the costs of a miss and of a false alarm, from the value of --costs."""
    if text is None:
        return None
    costs = list(map(_above_zero, text.split(":")))
    if len(costs) != 2 or not all(costs):
        raise ValueError(
            "--costs takes the cost of a miss and that of a false alarm, as two numbers above 0 "
            f"such as 10:1, not {quote(text)}."
        )
    if not 0 < costs[1] / sum(costs) < 1:
        raise ValueError(f"--costs {text}: the two are too far apart to give a threshold.")
    return costs[0], costs[1]


def _above_zero(text: str) -> float:
    """Return the finite number above 0 that this text holds, or else 0."""
    try:
        return float(text) if 0 < float(text) < math.inf else 0
    except ValueError:
        return 0


def _find_class(name: str, training: TrainingTable, flag: str) -> str:
    """Return the class that was meant: 1 is also 1.0, and true is also TRUE, as in a cell."""
    name, classes = name.strip(), training.classes.tolist()
    if (label := match_known(pl.Series([name]), classes).get(name, name)) not in classes:
        raise ValueError(
            f"{flag}: the target {quote(training.target.name)} has no class {quote(name)}. Its "
            f"classes are {format_list(classes, 12)}."
            + " Repeat the flag for each class."
            * ("=" in name and "," in name)
        )
    return label
