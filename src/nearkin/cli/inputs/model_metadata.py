"""How to read the columns of a saved model from a new table, and what the model offers.

Names, kinds and categories come from the model itself, so a model saved from Python works too. The
*notes* add what only the command line knows, such as units and the decimal mark. They are part of
the model file, and so keep their meaning for good. The manual lists them with the command line.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from nearkin.io.parsing import older_models
from nearkin.io.parsing.convert import ParseOptions
from nearkin.io.parsing.dates import FIRST_YEAR
from nearkin.io.parsing.infer import ColumnSpec, Kind

if TYPE_CHECKING:
    from nearkin.evaluation.decision import DecisionRule
    from nearkin.evaluation.measures import HeldOutError

_KINDS: dict[str, Kind] = {
    "number": "number",
    "boolean": "boolean",
    "date": "date",
    "duration": "number",
    "vector": "vector",
}


def has_intervals(model: Any) -> bool:
    return hasattr(model, "predict_interval") or hasattr(model, "predict_set")


def model_notes(
    columns: list[ColumnSpec], parsing: ParseOptions, id_column: str | None, error: "HeldOutError"
) -> dict[str, Any]:
    """Return the notes that `fit` saves with a model. The first of the columns is the target."""
    notes = {"target": columns[0].name, "error": asdict(error)}
    if id_column:
        notes["id"] = id_column
    return notes | reading_notes(columns, parsing)


def reading_notes(columns: list[ColumnSpec], parsing: ParseOptions) -> dict[str, Any]:
    """Return the notes on how these columns were parsed. Empty ones are left out."""
    notes = {
        "decimal": parsing.decimal,
        "date_order": parsing.date_order,
        "first_year": any(column.kind == "date" for column in columns) and parsing.first_year,
        "missing": list(parsing.missing),
        "units": {column.name: column.unit for column in columns if column.unit},
        "verbatim": [column.name for column in columns if column.verbatim],
    }
    return {name: value for name, value in notes.items() if value}


def fitted_parse_options(notes: dict[str, Any]) -> ParseOptions:
    """Return how the training table wrote its values."""
    return ParseOptions(
        notes.get("decimal"),
        notes.get("date_order"),
        notes.get("missing", ()),
        notes.get("first_year", older_models.FIRST_YEAR if "target" in notes else FIRST_YEAR),
    )


def fitted_rule(notes: dict[str, Any]) -> "DecisionRule | None":
    """Return the rule of --threshold or --costs, if the model was fitted with one."""
    from nearkin.evaluation.decision import DecisionRule

    return DecisionRule.from_dict(notes["decision"]) if "decision" in notes else None


def fitted_target(model: Any, notes: dict[str, Any], name: str | None) -> ColumnSpec:
    """Return how to read the true values from the column `name`, by default the model's target."""
    fitted = notes.get("target")
    if not (name := name or fitted):
        raise ValueError("This model was saved without its target's name. Give it with --target.")
    if model._describe().task != "classification":
        return ColumnSpec(name, "number", notes.get("units", {}).get(fitted, ""))
    known = model.classes_.astype(str).tolist()
    return ColumnSpec(name, "category", verbatim=fitted in notes.get("verbatim", ()), known=known)


def fitted_columns(model: Any, notes: dict[str, Any]) -> list[ColumnSpec]:
    """Return the model's columns in its order. Those of an array are called x0, x1 and so on."""
    count = getattr(model, "n_features_in_", 0)
    names = getattr(model, "feature_names_in_", [f"x{position}" for position in range(count)])
    info = model._describe()
    if (codebook := info.codebook) is None:
        return [ColumnSpec(name, "number") for name in names]
    specs = _column_specs(names, codebook.kinds, codebook.categories, notes, info.text_columns)
    return [replace(each, length=codebook.lengths.get(at, 0)) for at, each in enumerate(specs)]


def kept_columns(model: Any, notes: dict[str, Any]) -> list[ColumnSpec]:
    """Return the columns that the model carries without using them, such as those of --keep."""
    if (carried := getattr(model, "_carried", None)) is None:
        return []
    return _column_specs(carried.names, carried.table.kinds, carried.table.labels, notes)


def _column_specs(
    names: Sequence[str],
    kinds: Sequence[str],
    categories: Mapping[int, Any],
    notes: dict[str, Any],
    text_columns: Sequence[int] = (),
) -> list[ColumnSpec]:
    return [
        ColumnSpec(
            name,
            _KINDS.get(kind, "category"),
            unit=notes.get("units", {}).get(name, ""),
            verbatim=name in notes.get("verbatim", ()),
            known=categories[position].texts if position in categories else (),
            is_text=position in text_columns,
        )
        for position, (name, kind) in enumerate(zip(names, kinds, strict=True))
    ]
