"""Gives the features of `fit` the types that tell an automatic model more than their values do."""

from contextlib import suppress

import polars as pl

from nearkin.cli.inputs.training_table import TrainingTable
from nearkin.io.parsing.cells import trim
from nearkin.io.parsing.zones import likely_zone
from nearkin.io.raw_table import unnamed_columns


def with_declared_types(training: TrainingTable) -> pl.DataFrame:
    """Return X with the orders of its categories and the zones of its dates."""
    table, columns = training.table, {}
    features = zip(training.features, training.positions, unnamed_columns(training.X), strict=True)
    for column, position, values in features:
        declared = table.declared.get(table.headings[position])
        if column.kind == "category" and not column.is_text:
            values = _as_category(values, declared)
        elif column.kind == "date":
            named = getattr(declared, "time_zone", None)
            if zone := named or likely_zone(table.column(position), values):
                with suppress(pl.exceptions.ComputeError):  # a zone that Polars does not know
                    values = values.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        columns[column.name] = values
    return pl.DataFrame(columns)


def _as_category(values: pl.Series, declared: pl.DataType | None) -> pl.Series:
    if isinstance(declared, pl.Enum):
        levels = trim(declared.categories).unique(maintain_order=True)
        return values.cast(pl.Enum(levels)) if values.is_in(levels.to_list()).all() else values
    # As plain text, the model would read dates that --categorical names as dates after all.
    return values.cast(pl.Categorical) if values.str.contains(r"^\d{4}-\d\d").any() else values
