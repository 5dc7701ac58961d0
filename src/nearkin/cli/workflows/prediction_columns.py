"""The columns that `predict` adds: predictions, how sure they are, and the cases behind them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from nearkin._exceptions import warn
from nearkin._typing import Array
from nearkin.io.messages import quote
from nearkin.io.raw_table import RawTable

_OF_A_CASE = ("row", "target", "distance", "contribution", "differs_in")
_OF_A_QUERY = ("base", "score", "covered", "unusualness")


@dataclass(frozen=True)
class PredictOptions:
    interval: float | None = None
    probabilities: bool = False
    explain: int | None = None

    def check(self, model: Any) -> None:
        """Refuse what this model cannot give, before any row is read."""
        name = type(model).__name__
        if self.interval and not has_intervals(model):
            raise ValueError(
                "--interval needs a model that keeps its held-out errors, which this one does "
                "not. Fit with --model auto, local, rbf or svm, and without -k or --metric."
            )
        if self.probabilities and not is_classifier(model):
            raise ValueError(
                "--probabilities is for classes, but this model predicts numbers. Use --interval."
            )
        if self.probabilities and not hasattr(model, "predict_proba"):
            raise ValueError(f"This {name} has no probabilities. Fit it with probability=True.")
        if (self.probabilities or self.explain) and has_several_outputs(model):
            raise ValueError(
                "--probabilities and --explain need a model with one output. For several, call "
                "predict_proba or explain from Python."
            )


def has_intervals(model: Any) -> bool:
    return hasattr(model, "predict_interval") or hasattr(model, "predict_set")


def holds_its_rows(model: Any) -> bool:
    """True of any predictor but a folder's, whose rows are on a cluster's workers."""
    return hasattr(model, "_reference_set")


def has_several_outputs(model: Any) -> bool:
    if not holds_its_rows(model):
        return False
    targets = model._reference_set().targets
    return bool(targets.size > len(targets))


def new_columns(
    model: Any, queries: Any, wanted: PredictOptions, table: RawTable
) -> list[pl.Series]:
    outputs = model.predict(queries).reshape(len(table.rows), -1).T
    names = [f"prediction_{number + 1}" for number in range(len(outputs))]
    added = list(map(_as_column, names if len(outputs) > 1 else ["prediction"], outputs))
    if wanted.interval:
        added += _bounds(model, queries, wanted.interval)
    if wanted.probabilities:
        names = [f"probability_{label}" for label in model.classes_.tolist()]
        added += map(_as_column, names, model.predict_proba(queries).T)
    if wanted.explain:
        added += _reference_set(
            model.explain(queries, wanted.explain), wanted.explain, len(table.rows)
        )
    return list(_under_free_names(added, table))


def _bounds(model: Any, queries: Any, level: float) -> list[pl.Series]:
    if not is_classifier(model):
        ends = model.predict_interval(queries, level).T
        return list(map(_as_column, ["prediction_low", "prediction_high"], ends))
    labels = model.classes_.astype(str)
    sets = ["; ".join(labels[is_in]) for is_in in model.predict_set(queries, level)]
    return [pl.Series("prediction_set", sets)]


def _reference_set(lines: pl.DataFrame, n_cases: int, n_queries: int) -> Iterator[pl.Series]:
    """A query's lines side by side, so that the output keeps one row for each of the user's."""
    yield from lines.filter(rank=1).select(pl.col(_OF_A_QUERY).name.prefix("explanation_"))
    queries = pl.DataFrame({"query": np.arange(n_queries)})
    for rank in range(1, n_cases + 1):
        ranked = queries.join(lines.filter(rank=rank), "query", how="left", maintain_order="left")
        yield from (ranked[name].alias(f"case_{rank}_{name}") for name in _OF_A_CASE)


def _under_free_names(added: list[pl.Series], table: RawTable) -> Iterator[pl.Series]:
    taken, clashes = {*table.names, *(column.name for column in added)}, []
    for column in added:
        name = column.name
        if name in table.names:
            name = next(free for n in count(2) if (free := f"{column.name}_{n}") not in taken)
            taken.add(name)
            clashes.append((column.name, name))
        yield column.alias(name)
    if clashes:
        old, new = map(quote, clashes[0])
        others = f", and likewise for {len(clashes) - 1} more" if clashes[1:] else ""
        warn(f"{table.source} has a column {old} already; the new one is {new}{others}.")


def _as_column(name: str, values: Array) -> pl.Series:
    if values.dtype.kind in "biuf":
        return pl.Series(name, values)
    return pl.Series(name, list(map(str, values.tolist())), dtype=pl.String)
