"""The columns of ``neighbors --text``, which are compared by their spelling."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.cli.inputs.metric_flags import MetricFlags
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.metric_learning.text.spelling import SpellingVectorizer
from nearkin.preprocessing import Table
from nearkin.preprocessing.text_columns import find_text_columns

_MIN_TEXTS = 5  # with fewer, categories may well differ in every row


def distance_for_text(
    features: Sequence[ColumnSpec], distances: MetricFlags, scaling: str
) -> MetricFlags:
    """Return the distance for these columns: cosine for text alone, and otherwise Euclidean."""
    is_all_text = all(column.is_text for column in features)
    allowed = ["cosine", "euclidean"] if is_all_text else ["euclidean"]
    name = distances.names[0] if distances.names else allowed[0]
    if name not in allowed or distances.params:
        raise ValueError(
            f"--text {'' if is_all_text else 'beside other columns '}works only with --metric "
            f"{' or '.join(allowed)}, and without -p or --metric-param. Leave those out."
        )
    if is_all_text and scaling != "auto":
        raise ValueError("--scaling does not apply where all columns are --text. Leave it out.")
    return replace(distances, names=[name])


def unmatched_text(table: Table) -> list[int]:
    """Return the columns of free text, and those of several words that hardly ever repeat."""
    free_text = find_text_columns(table)
    return [
        column
        for column, labels in table.labels.items()
        if column in free_text
        or (
            len(texts := labels.texts) >= max(_MIN_TEXTS, 0.9 * len(table))
            and 2 * sum(" " in text for text in texts) > len(texts)
        )
    ]


class SpelledColumns:
    """Appends a vector of length 1 for each text to the encoding of a table's other columns.

    Unrelated texts are then about as far apart as two typical standardised numbers.
    """

    def __init__(self, X: pl.DataFrame, positions: list[int], metric: str) -> None:
        self.metric = metric
        self.vectorizers = {at: SpellingVectorizer() for at in positions}
        self.vectors = [each.fit_transform(_texts(X, at)) for at, each in self.vectorizers.items()]

    def blanked(self, X: pl.DataFrame) -> pl.DataFrame:
        """Return X with its texts missing, so that an encoder makes nothing of them."""
        names = [X.columns[at] for at in self.vectorizers]
        return X.with_columns(pl.Series(name, np.full(len(X), np.nan)) for name in names)

    def join(self, encoded: Any, queries: pl.DataFrame | None = None) -> Any:
        """Return the sparse rows of the queries, or else of the table itself."""
        vectors = self.vectors
        if queries is not None:
            vectors = [each.transform(_texts(queries, at)) for at, each in self.vectorizers.items()]
        if self.metric == "euclidean":
            # At the origin, a missing text would be nearer to any text than most others are.
            are_missing = [np.diff(each.indptr) == 0 for each in vectors]
            encoded = np.column_stack([encoded, *are_missing])
        return sparse.hstack([sparse.csr_array(encoded), *vectors], format="csr")


def _texts(X: pl.DataFrame, position: int) -> list[str]:
    return X.to_series(position).fill_null("").to_list()
