"""How a model's columns are read from a new table.

Names, kinds and categories come from the model itself, so a model saved from Python works too. The
notes add what only the command line knows. They are part of the model file, and so keep their
meaning for good: docs/command-line.md lists them.
"""

from typing import Any

from nearkin.cli.training import Training
from nearkin.files.kinds import Column, Kind
from nearkin.files.values import Spelling
from nearkin.metrics import Metric, make_metric
from nearkin.tables.codebook import Codebook
from nearkin.tuning.auto.base import AutoModel

_KINDS: dict[str, Kind] = {
    "number": "number",
    "boolean": "boolean",
    "date": "date",
    "duration": "number",
}


def notes_for(training: Training) -> dict[str, Any]:
    spelling, columns = training.values.spelling, [training.target, *training.features]
    notes = {
        "target": training.target.name,
        "id": training.roles.id,
        "decimal": spelling.decimal,
        "date_order": spelling.date_order,
        "missing": list(spelling.missing),
        "units": {column.name: column.unit for column in columns if column.unit},
        "verbatim": [column.name for column in columns if column.verbatim],
    }
    return {name: value for name, value in notes.items() if value}


def fitted_spelling(notes: dict[str, Any]) -> Spelling:
    return Spelling(notes.get("decimal"), notes.get("date_order"), notes.get("missing", ()))


def fitted_metric(model: Any) -> Metric:
    searcher = model._cases().searcher
    metric: Metric = searcher.metric if searcher else make_metric("precomputed")
    return metric


def fitted_codebook(model: Any) -> Codebook | None:
    """What the model knows of its columns' kinds; None if it takes nothing but numbers."""
    if isinstance(model, AutoModel):
        return model._blend.coordinates.codebook
    if encoder := getattr(model, "encoder_", None):
        codebook: Codebook = encoder.encoding_
        return codebook
    return getattr(fitted_metric(model), "codebook", None)


def fitted_columns(model: Any, notes: dict[str, Any]) -> list[Column]:
    """The model's columns in its order. Those of an array are called x0, x1 and so on."""
    count = model.n_features_in_
    names = getattr(model, "feature_names_in_", [f"x{position}" for position in range(count)])
    if (codebook := fitted_codebook(model)) is None:
        return [Column(name, "number") for name in names]
    categories = codebook.categories
    return [
        Column(
            name,
            _KINDS.get(kind, "category"),
            unit=notes.get("units", {}).get(name, ""),
            verbatim=name in notes.get("verbatim", ()),
            known=categories[position].texts if position in categories else (),
        )
        for position, (name, kind) in enumerate(zip(names, codebook.kinds, strict=True))
    ]
