"""The interface of a distance: what search needs from it, and what it may offer beyond that."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearkin._jit.threads import thread_count
from nearkin._typing import Array, Floats
from nearkin.metrics.norms import Norm
from nearkin.metrics.points import Points
from nearkin.metrics.rerankers import NormReranker

if TYPE_CHECKING:
    from nearkin.preprocessing import Table
    from nearkin.preprocessing.codebook import Codebook


class InputKind(Enum):
    """How a raw table should be encoded for a distance."""

    SCALED = auto()  # numbers on comparable scales
    SCALED_WITH_NAN = auto()
    UNSCALED = auto()  # numbers whose zero, sign or unit has a meaning
    TABLE = auto()  # the table itself, with text and missing values
    DISTANCES = auto()  # a column for each training row


class InvalidRow(NamedTuple):
    """A row that a distance is not defined for."""

    row: int
    template: str  # holds "{row}" where the row is to be named
    column: int | None = None  # named with the row, if one value is at fault


class Metric(ABC):
    """A distance with its settings. It is immutable: `fitted` returns a new one."""

    codebook: "Codebook | None" = None  # how it reads a table, if it takes one: see `for_table`

    @property
    @abstractmethod
    def name(self) -> Any: ...

    @property
    def params(self) -> dict[str, Any]:
        """The settings that, with the name, make this distance again."""
        return {}

    @property
    def input_kind(self) -> InputKind:
        return InputKind.SCALED

    @property
    def allows_nan(self) -> bool:
        return self.input_kind in (InputKind.SCALED_WITH_NAN, InputKind.TABLE)

    @property
    def allows_imputation(self) -> bool:
        """Whether a column's typical value may stand in for a missing one."""
        return not self.allows_nan

    @property
    def allows_sparse(self) -> bool:
        return not self.allows_nan

    @property
    def is_symmetric(self) -> bool:
        return True

    @property
    def has_triangle_inequality(self) -> bool:
        return False

    @property
    def roundness(self) -> float | None:
        """A power up to which the distance is of negative type, or None if only the data can tell.

        exp(-d ** power) is then a positive definite kernel. It is 2 where the distance is Euclidean
        in some coordinates, and 1 where its root is.
        """
        return 0.0

    @property
    def is_thread_safe(self) -> bool:
        return True

    def thread_count(self, n_jobs: int | None) -> int:
        """The number of threads that may measure this distance."""
        return thread_count(n_jobs) if self.is_thread_safe else 1

    @property
    def norm(self) -> Norm | None:
        """The norm of the differences between columns that this distance is, if it is one."""
        return None

    @property
    def overlap(self) -> Any:
        """How an inverted index can search this distance, if it can: see `sparse_overlap`."""
        return None

    def reranker(self, rows: Any, threads: int) -> Any:
        """How a kernel measures these dense rows, if one can: see `rerankers`."""
        return None if self.norm is None else NormReranker(self.norm)

    def on_columns(self, columns: Array) -> "Metric | None":
        """This distance on a subset of the columns, or None if all of them matter.

        It exists if leaving out a column that is 0 in both rows changes nothing.
        """
        return None

    def weighted_diffs(self, diffs: Floats, columns: Array) -> Floats:
        """Scale absolute differences in these columns as the distance weighs them."""
        return diffs

    def for_table(self, table: "Table") -> "Metric":
        """This distance with a `codebook` for the training table, if it takes `InputKind.TABLE`."""
        return self

    def invalid_row(self, points: Points) -> InvalidRow | None:
        """The first of these finite points that the distance is not defined for, if any."""
        return None

    def fitted(self, rows: Points) -> "Metric":
        """Return this distance fitted to the training rows. A fitted one keeps its scales."""
        return self

    @property
    def fitted_arrays(self) -> dict[str, Array]:
        """The fitted arrays to save, since another CPU might not compute the same bits."""
        return {}

    @property
    def learns_scales(self) -> bool:
        """Whether it has scales that are still to be fitted."""
        return any(values.size == 0 for values in self.fitted_arrays.values())

    @property
    def depends_on_rows(self) -> bool:
        """Whether more training rows would change the distance between two points."""
        return self.learns_scales

    def with_fitted_arrays(self, fitted_arrays: dict[str, Array]) -> "Metric":
        """Return this distance with the `fitted_arrays` arrays of a saved one."""
        return self

    def pack(self, rows: Array) -> Array:
        """Dense rows in the form that `pairwise_into` reads and brute force keeps."""
        return rows

    def unpack(self, packed: Array) -> Array:
        """Rows that have the same distances as those that were packed."""
        return packed

    @abstractmethod
    def pairwise_into(self, queries: Floats, rows: Array, out: Floats) -> None:
        """Write the distance from each query to each packed row. All three are C-contiguous."""


def checked_numbers(name: str, values: Any, ndim: int) -> Floats:
    """Check an array in `metric_params`, and return a float64 copy."""
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim != ndim or not array.size or not np.isfinite(array).all():
        shape = "a list" if ndim == 1 else "a table"
        raise ValueError(f"{name} in metric_params must be {shape} of finite numbers.")
    return array


def checked_weights(name: str, values: Any) -> Floats:
    weights = checked_numbers(name, values, 1)
    if weights.min() < 0:
        raise ValueError(
            f"{name} in metric_params cannot contain negative values, but holds {weights.min():g}."
        )
    return weights


def check_width(name: str, width: int, n_columns: int) -> None:
    if width != n_columns:
        raise ValueError(
            f"{name} in metric_params is for {width} columns, but the rows have {n_columns}."
        )
