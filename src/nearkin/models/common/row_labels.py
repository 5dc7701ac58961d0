"""The index labels of a user's data frame, and results as a frame of the same library."""

from contextlib import suppress
from copy import copy
from importlib.util import find_spec
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from nearkin._typing import Array, Positions

_LIBRARIES = ("pandas", "polars", "pyarrow", "modin", "cudf")


class RowLabels(NamedTuple):
    """The index labels of a table's rows, and the data frame library that it came from."""

    labels: Array | None = None  # None if rows are known by their positions
    library: str | None = None

    @classmethod
    def of(cls, X: Any) -> "RowLabels":
        """Return the labels and the library of `X`. A default index counts as no labels."""
        if isinstance(getattr(X, "_row_labels", None), RowLabels):  # X is a fitted estimator
            return X._row_labels
        packages = (base.__module__.partition(".")[0] for base in type(X).__mro__)
        library, labels = next((name for name in packages if name in _LIBRARIES), None), None
        if nw.dependencies.is_pandas_like_dataframe(X):
            labels = np.array(X.index.to_numpy())
            if labels.dtype.kind == "i" and np.array_equal(labels, np.arange(len(labels))):
                labels = None
        return cls(labels, library)

    def followed_by(self, other: "RowLabels", n_rows: int, n_more: int) -> "RowLabels":
        """Return the labels of these rows and then the other's. Unlabelled rows get positions."""
        positions = np.arange(n_rows, n_rows + n_more)
        more = positions if other.labels is None else other.labels
        if self.labels is None and more.dtype.kind == "i" and np.array_equal(more, positions):
            return self
        parts = [np.arange(n_rows) if self.labels is None else self.labels, more]
        if parts[0].dtype.kind != more.dtype.kind:
            parts = [np.array(list(part), dtype=object) for part in parts]
        return RowLabels(np.concatenate(parts), self.library or other.library)

    def labels_of(self, rows: Positions) -> Array:
        """Return the labels of the rows at these positions."""
        return rows if self.labels is None else self.labels[rows]

    @property
    def backend(self) -> Any:
        """The library for results: this one, or Polars if there is none or it is missing."""
        library = self.library if self.library in _LIBRARIES else None
        return library if library and find_spec(library) else "polars"

    def frame(self, columns: dict[str, Any]) -> Any:
        """Return a data frame of `backend`, from arrays and from series of that library."""
        backend = self.backend
        if backend in ("pandas", "modin"):  # they hold any object; narwhals would drop a time zone
            return nw.Implementation(backend).to_native_namespace().DataFrame(columns)
        # Polars would read a wrapped series through PyArrow, which may not be installed.
        series = {
            name: _series(name, each, backend).to_native() if isinstance(each, np.ndarray) else each
            for name, each in columns.items()
        }
        return nw.from_dict(series, backend=backend).to_native()


def without_row_labels(model: Any) -> Any:
    """Return a copy of a fitted model that names its rows by position, since labels may repeat."""
    unlabeled = copy(model)
    unlabeled._row_labels = RowLabels()
    return unlabeled


def _series(name: str, values: Array, backend: Any) -> Any:
    """Return `values` as a series, converted to text if the library has no type for them."""
    if values.dtype.kind not in "OT":
        with suppress(ValueError, TypeError):  # such as a unit of time that the library lacks
            return nw.new_series(name, values, backend=backend)
    cells = values.tolist()
    if len(set(map(type, cells))) == 1 and not isinstance(cells[0], tuple):
        with suppress(ValueError, TypeError):
            series = nw.new_series(name, cells, backend=backend)
            if series.dtype != nw.Object:
                return series
    return nw.new_series(name, list(map(str, cells)), nw.String, backend=backend)
