"""The columns that `predict` adds: predictions, their uncertainty, and their explanations."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from nearkin._typing import Array
from nearkin.cli.inputs.conditions import Conditions
from nearkin.cli.inputs.model_metadata import has_intervals
from nearkin.evaluation.decision import DecisionRule

_PER_TRAINING_ROW = ("row", "target", "distance", "contribution", "differs_in")
_PER_QUERY = ("base", "score", "covered", "unusualness")


@dataclass(frozen=True)
class PredictOptions:
    """The flags of `predict` that ask for more than predictions."""

    interval: float | None = None
    probabilities: bool = False
    explain: int | None = None
    per_class: bool = False
    comparables: int | None = None
    has_report: bool = False
    conditions: Conditions = field(default_factory=Conditions)

    @property
    def comparing_flag(self) -> str | None:
        """The flag for which comparables are needed, if there is one."""
        return "--comparables" if self.comparables else "--report" if self.has_report else None

    def check(self, model: Any) -> None:
        """Reject a flag that this model cannot serve, before any row is read."""
        name, info = type(model).__name__, model._describe()
        if self.interval and not has_intervals(model):
            raise ValueError(
                "--interval needs a model that keeps its held-out errors, which this one does "
                "not. Fit with --model auto, local, rbf or svm, and without -k or --metric."
            )
        if self.per_class and info.task != "classification":
            raise ValueError("--per-class is for classes, but this model predicts numbers.")
        if self.per_class and not has_intervals(model):
            raise ValueError(
                "--per-class needs a model with prediction sets, which this one lacks. Fit with "
                "--model auto, local, rbf or svm, and without -k or --metric."
            )
        if self.comparing_flag and not (hasattr(model, "comparables") and info.n_outputs == 1):
            raise ValueError(
                f"{self.comparing_flag} needs an automatic or tuned model with one output, as "
                "nearkin fit makes. With this one, try --explain."
            )
        if self.probabilities and info.task != "classification":
            raise ValueError(
                "--probabilities is for classes, but this model predicts numbers. Use --interval."
            )
        if self.probabilities and not hasattr(model, "predict_proba"):
            raise ValueError(f"This {name} has no probabilities. Fit it with probability=True.")
        if (self.probabilities or self.explain) and info.n_outputs > 1:
            raise ValueError(
                "--probabilities and --explain need a model with one output. For several, call "
                "predict_proba or explain from Python."
            )


def new_columns(
    model: Any, queries: Any, n_queries: int, request: PredictOptions, rule: DecisionRule | None
) -> list[pl.Series]:
    """Return the columns to add to the queries, comparables aside."""
    probabilities: Array = (
        model.predict_proba(queries) if rule or request.probabilities else np.empty(0)
    )
    predictions = rule.decide(probabilities, model.classes_) if rule else model.predict(queries)
    outputs = predictions.reshape(n_queries, -1).T
    names = [f"prediction_{number + 1}" for number in range(len(outputs))]
    added = list(map(_as_column, names if len(outputs) > 1 else ["prediction"], outputs))
    if request.interval:
        added += _interval_columns(model, queries, request.interval, request.per_class)
    if request.probabilities:
        names = [f"probability_{label}" for label in model.classes_.tolist()]
        added += map(_as_column, names, probabilities.T)
    if request.explain:
        if rule:  # what is explained is the likeliest class, which the rule may not have chosen
            added.append(_as_column("explanation_class", model.classes_[probabilities.argmax(1)]))
        lines = model.explain(queries, request.explain)
        added += _explanation_columns(lines, request.explain, n_queries)
    return added


def _interval_columns(model: Any, queries: Any, level: float, per_class: bool) -> list[pl.Series]:
    if hasattr(model, "predict_interval"):
        ends = model.predict_interval(queries, level).T
        return list(map(_as_column, ["prediction_low", "prediction_high"], ends))
    labels = model.classes_.astype(str)
    sets = model.predict_set(queries, level, per_class=per_class)
    return [pl.Series("prediction_set", ["; ".join(labels[is_in]) for is_in in sets])]


def _explanation_columns(
    lines: pl.DataFrame, n_explained: int, n_queries: int
) -> Iterator[pl.Series]:
    """Yield each query's explaining rows side by side, to keep one output row for each query."""
    yield from lines.filter(rank=1).select(pl.col(_PER_QUERY).name.prefix("explanation_"))
    queries = pl.DataFrame({"query": np.arange(n_queries)})
    for rank in range(1, n_explained + 1):
        ranked = queries.join(lines.filter(rank=rank), "query", how="left", maintain_order="left")
        yield from (ranked[name].alias(f"case_{rank}_{name}") for name in _PER_TRAINING_ROW)


def _as_column(name: str, values: Array) -> pl.Series:
    if values.dtype.kind in "biuf":
        return pl.Series(name, values)
    return pl.Series(name, list(map(str, values.tolist())), dtype=pl.String)
