"""A user's own distance. Nothing is assumed of it, so every pair is measured."""

from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
from numba.extending import is_jitted
from numba.np.numpy_support import as_dtype

from nearkin import _sparse as sparse
from nearkin._jit.compile import users_kernel
from nearkin._jit.threads import checkpoint
from nearkin._typing import Array, Floats
from nearkin.metrics.base import Metric
from nearkin.metrics.points import SparseRows

_ROUNDED_ZERO = -1e-6  # a formula such as 1 - cos can end a little below 0, in float32 too


@dataclass(frozen=True, eq=False)
class _UsersMetric(Metric):
    """A user's distance. This base class calls the `pairwise` of a scikit-learn object."""

    function: Any
    arguments: dict[str, Any]

    is_symmetric = False
    roundness = None

    @property
    def name(self) -> Any:
        return self.function

    @property
    def params(self) -> dict[str, Any]:
        return dict(self.arguments)

    def pairwise_into(self, queries: Floats, rows: Array, out: Floats) -> None:
        self._call(queries, rows, out)
        _check(out)

    def _call(self, queries: Floats, rows: Array, out: Floats) -> None:
        out[:] = self.function.pairwise(queries.copy(), rows.astype(np.float64))


class PythonFunction(_UsersMetric):
    """A Python function of two rows.

    It gets copies, so it cannot harm the model, and is called from one thread at a time.
    """

    is_thread_safe = False

    def _call(self, queries: Floats, rows: Array, out: Floats) -> None:
        self._call_on_each(list(queries.copy()), list(rows.astype(np.float64)), out)

    def sparse_pairwise_into(self, queries: SparseRows, rows: SparseRows, out: Floats) -> None:
        """Call it on sparse matrices of one row, as scikit-learn does."""
        left, right = (list(sparse.csr_matrix(each.matrix)) for each in (queries, rows))
        self._call_on_each(left, right, out)
        _check(out)

    def _call_on_each(self, queries: list[Any], rows: list[Any], out: Floats) -> None:
        for at, query in enumerate(queries):
            checkpoint()
            distances = np.array([self.function(query, row, **self.arguments) for row in rows])
            if distances.size != len(rows) or distances.dtype.kind not in "biuf":
                raise TypeError(
                    "The metric function must take two rows and return one number, but it "
                    f"returned {distances[0]!r}."
                )
            out[at] = distances.ravel()


class _CompiledFunction(_UsersMetric):
    """A function of two rows that was compiled by Numba."""

    def _call(self, queries: Floats, rows: Array, out: Floats) -> None:
        call = signature(self.function.py_func).bind(None, None, **self.arguments)
        call.apply_defaults()
        _call_in_kernel(self.function, self._typed(queries), self._typed(rows), call.args[2:], out)

    def _typed(self, points: Array) -> Array:
        """Copy the points, in the widest type that the function was compiled for."""
        if self.function._can_compile:
            return points.astype(np.float64)
        offered = [as_dtype(types[0].dtype) for types in self.function.signatures]
        dtype = max(offered, key=lambda each: (each.kind == "f", each.itemsize))
        with np.errstate(invalid="ignore"):
            typed = points.astype(dtype)
        if dtype.kind != "f" and (is_changed := typed != points).any():
            raise ValueError(
                f"The metric function is compiled for rows of {dtype}, which cannot hold "
                f"{points[is_changed][0]:g}. Compile it for float64, or with no signature."
            )
        return typed


def from_function(function: Any, arguments: dict[str, Any]) -> Metric:
    """From a function of two rows, or from one of scikit-learn's `DistanceMetric` objects."""
    if is_jitted(function):
        return _CompiledFunction(function, arguments)
    if callable(function):
        return PythonFunction(function, arguments)
    if hasattr(function, "pairwise"):
        return _UsersMetric(function, {})
    raise ValueError(f"metric must be the name of a distance or a function, not {function!r}.")


@users_kernel
def _call_in_kernel(
    function: Any, queries: Array, rows: Array, arguments: tuple[Any, ...], out: Floats
) -> None:
    for query in range(len(queries)):
        point = queries[query]
        for row in range(len(rows)):
            out[query, row] = function(point, rows[row], *arguments)


def _check(distances: Floats) -> None:
    least = distances.min()
    if not least >= _ROUNDED_ZERO:
        raise ValueError(
            f"The metric function returned {least}. A distance must be 0 or more; return infinity "
            "for rows that cannot be compared."
        )
    if least < 0:
        np.maximum(distances, 0, out=distances)
