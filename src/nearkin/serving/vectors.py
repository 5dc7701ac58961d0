"""Checks the vectors and queries that an `Index` is given, and picks the type to hold them in."""

from typing import Any

import numpy as np

from nearkin._typing import Array
from nearkin.metrics import Metric
from nearkin.metrics.hamming_bits import HammingBitsMetric
from nearkin.metrics.points import dense
from nearkin.search.mapped import COMPACT_TYPES
from nearkin.search.validation import checked_points

NUMBER_TYPES = (*COMPACT_TYPES, np.dtype(np.float32), np.dtype(np.float64))


def as_table(given: Any, what: str, template: Array | None) -> tuple[Array, bool]:
    """Return one vector or many as a table, and whether it was one.

    `template` has no rows, and the width and type of the index's first vectors.
    """
    if hasattr(given, "nnz"):
        raise ValueError(f"An Index does not take sparse {what}. Give a dense array: X.toarray().")
    if hasattr(given, "filled") and np.ma.is_masked(given):
        raise ValueError(f"Some values of the {what} are masked. Fill them, or drop those rows.")
    try:
        table = np.asarray(given)
    except ValueError:
        raise ValueError(f"The {what} must be rows of numbers, all of one width.") from None
    if table.shape == (0,):
        return np.empty((0, 1)) if template is None else template, False
    if is_single := table.ndim == 1:
        table = table[None]
    if table.ndim != 2 or table.shape[1] == 0 or table.dtype.kind not in "biuf":
        raise ValueError(
            f"The {what} must be one vector of real numbers or a table of them, not an array of "
            f"shape {np.shape(given)} and type {table.dtype}."
        )
    if template is not None and table.shape[1] != template.shape[1]:
        raise ValueError(
            f"The {what} have a width of {table.shape[1]} columns, but this index holds vectors of "
            f"{template.shape[1]}."
        )
    return table, is_single


def checked_vectors(given: Any, metric: Metric, template: Array | None, threads: int) -> Array:
    """Return a checked copy of new vectors, in the template's type if that loses nothing."""
    table = as_table(given, "vectors", template)[0]
    if not len(table):
        return table
    if isinstance(metric, HammingBitsMetric):
        return checked_bits(given, table, "vectors", template)
    table = table.astype(np.uint8 if table.dtype == bool else native(table.dtype), copy=False)
    vectors = dense(checked_points(table, "vectors", metric, threads, copy=True, compact=True))
    may_be_rounded = table.itemsize >= 8 and table.dtype != vectors.dtype
    if may_be_rounded and exactly_as(vectors, table.dtype, table) is None:
        raise ValueError(
            f"Some {table.dtype} values of the vectors do not fit in float64. To have them "
            "rounded, give vectors.astype(float)."
        )
    return vectors if template is None else narrowed(vectors, template.dtype)


def checked_bits(given: Any, table: Array, what: str, template: Array | None) -> Array:
    """Return a copy of packed bits, in the template's type."""
    # Python's integers have no size of their own, so they can only take that of the index.
    is_plain = template is not None and table.dtype.kind == "i" and isinstance(given, list | tuple)
    if table.dtype.kind != "u" and not is_plain:
        raise ValueError(
            f"metric='hamming_bits' takes bits packed in unsigned integers, but the {what} are of "
            f"type {table.dtype}. Pack them with np.packbits(bits, axis=-1), or view them as "
            "unsigned if they are packed already."
        )
    dtype = native(table.dtype) if template is None else template.dtype
    if table.dtype != dtype and (
        table.itemsize < dtype.itemsize
        or table.min(initial=0) < 0
        or int(table.max(initial=0)) > np.iinfo(dtype).max
    ):
        raise ValueError(
            f"This index holds bits packed in {dtype}, but the {what} are {table.dtype} values, "
            "which hold another number of bits."
        )
    return table.astype(dtype, order="C")


def native(dtype: np.dtype) -> np.dtype:
    return dtype.newbyteorder("=")


def narrowed(vectors: Array, dtype: np.dtype) -> Array:
    """The vectors in this type if that changes no value, and otherwise as they are."""
    converted = vectors if vectors.dtype == dtype else exactly_as(vectors, dtype, vectors)
    return vectors if converted is None else converted


def exactly_as(vectors: Array, dtype: np.dtype, expected: Array) -> Array | None:
    """The vectors in this type, or None if they then differ from `expected`."""
    with np.errstate(all="ignore"):
        converted = vectors.astype(dtype)
    return converted if np.array_equal(converted, expected, equal_nan=True) else None


def common_type(*dtypes: np.dtype) -> np.dtype:
    """The narrowest type of an index that holds all values of these."""
    dtype = np.result_type(*dtypes)
    return np.dtype(np.float16) if dtype == np.int16 else dtype  # from int8 with uint8
