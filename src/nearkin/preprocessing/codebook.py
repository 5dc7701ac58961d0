"""The schema of the training table, by which queries are read in the same way."""

import string
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nearkin._amounts import MAX_EXACT_INTEGER
from nearkin._exceptions import warn
from nearkin._typing import Floats
from nearkin.preprocessing.categories import Categories
from nearkin.preprocessing.columns import Kind, Labels
from nearkin.preprocessing.table import Table, read_table

_PLURALS = {
    Kind.NUMBER: "numbers",
    Kind.BOOLEAN: "booleans",
    Kind.DATE: "dates",
    Kind.DURATION: "durations",
    Kind.CATEGORY: "text or categories",
    Kind.VECTOR: "vectors",
}


@dataclass(frozen=True, eq=False)
class Codebook:
    """The name and kind of each column, and the categories of each category column."""

    names: tuple[str, ...] | None
    kinds: tuple[Kind, ...]
    categories: dict[int, Categories]
    lengths: dict[int, int] = field(default_factory=dict, kw_only=True)  # of the vector columns

    @staticmethod
    def of(table: Table) -> "Codebook":
        """Return the codebook of a table, with a code for every category, however rare."""
        categories = {
            column: Categories(labels.texts, False, labels.text_only)
            for column, labels in table.labels.items()
        }
        lengths = {column: vectors.length for column, vectors in table.vectors.items()}
        return Codebook(table.text_names, table.kinds, categories, lengths=lengths)

    def read(self, X: Any, estimator: Any) -> Table:
        """Read the columns of X that `estimator` was fitted on, in the order seen at fit."""
        table = read_table(X, self.names, coded=self.categories)
        if len(table.kinds) != len(self.kinds):
            raise ValueError(
                f"X has {len(table.kinds)} features, but {type(estimator).__name__} is expecting "
                f"{len(self.kinds)} features as input"
            )
        if table.names is None and hasattr(estimator, "feature_names_in_"):
            warn(
                "X does not have valid feature names, so its columns are taken in the order seen "
                "at fit; give a data frame to match them by name"
            )
        if self.names is None and table.text_names is not None:
            _warn_of_shuffled_positions(table.text_names)
        return table

    def codes(self, table: Table) -> Floats:
        """Return a table's values with each category as its code: -1 if unseen, NaN if missing."""
        self.check_kinds(table)
        values = np.array(table.values, order="C")
        for column, categories in self.categories.items():
            is_present = ~np.isnan(values[:, column])
            values[is_present, column] = categories.codes(table, column)[is_present]
        return values

    def table(self, codes: Floats) -> Table:
        """Return the table whose `codes` these are. No category may be pooled or unseen."""
        labels = {j: Labels(each.texts, each.text_only) for j, each in self.categories.items()}
        return Table(codes, self.kinds, labels, self.names)

    def check_kinds(self, table: Table) -> None:
        """Raise ValueError if a column cannot be read as the kind that it had at fit."""
        for column, (fitted, given) in enumerate(zip(self.kinds, table.kinds, strict=True)):
            if given is not fitted and not self._accepts(table, column):
                raise _wrong_kind_error(table, column, fitted)
        for column, vectors in table.vectors.items():
            if vectors.length != (length := self.lengths.get(column, vectors.length)):
                raise ValueError(
                    f"{table.describe_column(column)} held vectors of length {length} at fit but "
                    f"now holds vectors of length {vectors.length}; make them in the same way as "
                    "those of the training rows"
                )

    def _accepts(self, table: Table, column: int) -> bool:
        """Return whether a column whose kind differs from that at fit can be read unambiguously."""
        fitted, given, values = self.kinds[column], table.kinds[column], table.values[:, column]
        present = values[~np.isnan(values)]
        if fitted is Kind.EMPTY or not len(present):
            return True
        if fitted is Kind.CATEGORY:
            is_code = given in (Kind.NUMBER, Kind.BOOLEAN) and not self.categories[column].text_only
            return is_code and bool(np.abs(present).max() < MAX_EXACT_INTEGER)
        if fitted is Kind.BOOLEAN:
            return given is Kind.NUMBER and bool(np.isin(present, (0, 1)).all())
        return fitted is Kind.NUMBER and given is Kind.BOOLEAN


def _warn_of_shuffled_positions(names: tuple[str, ...]) -> None:
    """Warn if columns are named by their positions, as 0, 1 or x0, x1, but in another order."""
    prefix = names[0].rstrip(string.digits)
    in_order = tuple(f"{prefix}{position}" for position in range(len(names)))
    if names != in_order and set(names) == set(in_order):
        found, wanted = next((a, b) for a, b in zip(names, in_order, strict=True) if a != b)
        warn(
            f"The names of the columns of X suggest another order: {found!r} stands in the place "
            f"of {wanted!r}. The training rows had no names, so columns are matched by position. "
            "Put them in the order seen at fit."
        )


def set_feature_names(estimator: Any, table: Table) -> None:
    """Set scikit-learn's ``n_features_in_`` and ``feature_names_in_`` from the training table."""
    estimator.n_features_in_ = len(table.kinds)
    if table.names and all(isinstance(name, str) for name in table.names):
        estimator.feature_names_in_ = np.array(table.text_names, dtype=object)
    elif hasattr(estimator, "feature_names_in_"):
        del estimator.feature_names_in_


def input_feature_names(transformer: Any, codebook: Codebook, input_features: Any) -> list[str]:
    """Check the argument of ``get_feature_names_out``, and return the input columns' names."""
    names = list(codebook.names or (f"x{column}" for column in range(len(codebook.kinds))))
    given = names if input_features is None else list(map(str, input_features))
    if hasattr(transformer, "feature_names_in_") and given != names:
        raise ValueError("input_features is not equal to feature_names_in_")
    if len(given) != len(names):
        raise ValueError(
            f"input_features should have length equal to the {len(names)} columns seen at fit, "
            f"not {len(given)}"
        )
    return given


def _wrong_kind_error(table: Table, column: int, fitted: Kind) -> ValueError:
    given = _PLURALS[table.kinds[column]]
    if column in table.labels:
        row = table.first_non_numeral_row(column)
        given += f" ({table.text(row, column)!r} is in row {row}, counting from 0)"
    return ValueError(
        f"{table.describe_column(column)} held {_PLURALS[fitted]} at fit but now holds {given}; "
        f"convert it to {_PLURALS[fitted]}"
    )
