"""A model seen along the one or two columns that a plot shows."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from nearkin._typing import Array, Floats
from nearkin.plot.column_choice import complete_rows
from nearkin.plot.data import PlotData
from nearkin.plot.target import Target
from nearkin.preprocessing import Kind, TableEncoder


def is_fitted(model: Any) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


class ModelSlice(NamedTuple):
    """A fitted model whose `shown` columns vary, while its others hold typical values."""

    model: Any
    data: PlotData
    inputs: list[int]  # the columns that the model takes
    shown: list[int]

    @classmethod
    def of(cls, model: Any, data: PlotData, target: Target, shown: list[int]) -> "ModelSlice":
        """Return the slice of a model. An unfitted one is cloned and fitted on `shown` alone."""
        if not is_fitted(model):
            return cls(_fitted_on(shown, model, data, target), data, shown, shown)
        return cls(model, data, _model_inputs(model, data), shown)

    def rows(self, *values: Floats) -> Any:
        """Return rows for the model, given an array of values for each shown column."""
        return self.data.synthetic_rows(self.inputs, dict(zip(self.shown, values, strict=True)))

    def predict(self, *values: Floats) -> Array:
        """Return the model's prediction for each of `rows(*values)`."""
        predictions = np.ravel(self.model.predict(self.rows(*values)))
        if len(predictions) != len(values[0]):
            raise ValueError("model predicts several outputs, but a picture shows one.")
        return predictions

    @property
    def subtitle(self) -> str:
        """A note that other columns are held fixed, or "" if there are none."""
        count = len(self.inputs) - len(self.shown)
        if count == 1:
            return "With the other column at its typical value"
        return f"With the other {count:,} columns at their typical values" if count else ""


def _fitted_on(columns: list[int], model: Any, data: PlotData, target: Target) -> Any:
    """Return a clone fitted on these columns, behind an encoder if it cannot read them."""
    rows = complete_rows(data, columns)
    X, y = data.subset(columns, rows), target.values[rows]
    try:
        return clone(model).fit(X, y)
    except (TypeError, ValueError):  # no tag says whether an estimator reads dates
        if all(data.table.kinds[at] is Kind.NUMBER for at in columns):
            raise
    steps = model.steps if isinstance(model, Pipeline) else [("model", model)]
    return clone(Pipeline([("nearkin_encoder", TableEncoder()), *steps])).fit(X, y)


def _model_inputs(model: Any, data: PlotData) -> list[int]:
    """Return the positions in the table of the columns that a model takes."""
    names, width = getattr(model, "feature_names_in_", None), data.table.shape[1]
    if names is None or data.table.names is None:
        return list(range(width))
    position_of = {data.column(at).name: at for at in range(width)}
    if absent := [name for name in names if name not in position_of]:
        raise ValueError(f"X lacks column {absent[0]!r}, on which the model was fitted.")
    return [position_of[name] for name in names]


def model_data(model: Any, X: Any) -> PlotData:
    """Return X without the columns that a fitted model ignores, such as the target itself."""
    data = PlotData(X)
    inputs = _model_inputs(model, data)
    if len(inputs) == data.table.shape[1]:
        return data
    return PlotData(data.subset(inputs, np.arange(len(data))))
