"""The columns that `predict` adds: predictions, their uncertainty, and their explanations."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from nearkin._exceptions import warn
from nearkin._typing import Array
from nearkin.cli.inputs.model_metadata import has_intervals
from nearkin.io.messages import quote
from nearkin.io.raw_table import RawTable

_PER_TRAINING_ROW = ("row", "target", "distance", "contribution", "differs_in")
_PER_QUERY = ("base", "score", "covered", "unusualness")


@dataclass(frozen=True)
class PredictOptions:
    """The flags of `predict` that ask for more columns."""

    interval: float | None = None
    probabilities: bool = False
    explain: int | None = None

    def check(self, model: Any) -> None:
        """Reject a flag that this model cannot serve, before any row is read."""
        name, info = type(model).__name__, model._describe()
        if self.interval and not has_intervals(model):
            raise ValueError(
                "--interval needs a model that keeps its held-out errors, which this one does "
                "not. Fit with --model auto, local, rbf or svm, and without -k or --metric."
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
    model: Any, queries: Any, request: PredictOptions, table: RawTable
) -> list[pl.Series]:
    """Return the columns to add to `table`, under names that it does not use yet."""
    outputs = model.predict(queries).reshape(len(table.rows), -1).T
    names = [f"prediction_{number + 1}" for number in range(len(outputs))]
    added = list(map(_as_column, names if len(outputs) > 1 else ["prediction"], outputs))
    if request.interval:
        added += _interval_columns(model, queries, request.interval)
    if request.probabilities:
        names = [f"probability_{label}" for label in model.classes_.tolist()]
        added += map(_as_column, names, model.predict_proba(queries).T)
    if request.explain:
        added += _explanation_columns(
            model.explain(queries, request.explain), request.explain, len(table.rows)
        )
    return list(_with_free_names(added, table))


def _interval_columns(model: Any, queries: Any, level: float) -> list[pl.Series]:
    if hasattr(model, "predict_interval"):
        ends = model.predict_interval(queries, level).T
        return list(map(_as_column, ["prediction_low", "prediction_high"], ends))
    labels = model.classes_.astype(str)
    sets = ["; ".join(labels[is_in]) for is_in in model.predict_set(queries, level)]
    return [pl.Series("prediction_set", sets)]


def _explanation_columns(
    lines: pl.DataFrame, n_explained: int, n_queries: int
) -> Iterator[pl.Series]:
    """Yield each query's explaining rows side by side, to keep one output row for each query."""
    yield from lines.filter(rank=1).select(pl.col(_PER_QUERY).name.prefix("explanation_"))
    queries = pl.DataFrame({"query": np.arange(n_queries)})
    for rank in range(1, n_explained + 1):
        ranked = queries.join(lines.filter(rank=rank), "query", how="left", maintain_order="left")
        yield from (ranked[name].alias(f"case_{rank}_{name}") for name in _PER_TRAINING_ROW)


def _with_free_names(added: list[pl.Series], table: RawTable) -> Iterator[pl.Series]:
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
