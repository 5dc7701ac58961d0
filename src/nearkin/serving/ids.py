"""Checks ids. An array of them is of int64, or of Python's int and str if any is text."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from nearkin._typing import Array

MIN_ID, MAX_ID = -(2**63), 2**63 - 1


def is_id(value: Any) -> bool:
    is_integer = isinstance(value, int | np.integer) and not isinstance(
        value, bool | np.timedelta64
    )
    return is_integer or isinstance(value, str)


def ordered_ids(given: Any) -> tuple[Array, bool]:
    """As `checked_ids`, for ids that are matched with vectors by their position."""
    if isinstance(given, set | frozenset):
        raise ValueError(
            "ids must be in the order of the vectors, but a set has none. Give a list."
        )
    return checked_ids(given)


def checked_ids(given: Any, what: str = "ids") -> tuple[Array, bool]:
    """Return one id or a collection of them as an array, and whether it was one.

    The array may be the caller's own. Integers beyond int64 pass, as ids that no index has.
    """
    if type(given) is np.ndarray and given.dtype == np.int64 and given.ndim == 1:
        return given, False
    if hasattr(given, "__array__") and not isinstance(given, np.generic):
        array = np.asarray(given)
        is_missing = np.isnan(array) if array.dtype.kind == "f" else _mask_of(given)
        if np.any(is_missing):
            raise ValueError(f"{what} has a missing value at position {np.argmax(is_missing)}.")
        if array.ndim > 1:
            raise ValueError(f"{what} must be a flat list, not an array of shape {array.shape}.")
        is_single, array = array.ndim == 0, array.reshape(-1)
        if array.dtype.kind in "iu" and int(array.max(initial=0)) <= MAX_ID:
            return array.astype(np.int64), is_single
        values = array.tolist() if array.dtype.kind in "UTO" else list(array)
    else:
        is_single = isinstance(given, str | bytes | bytearray) or not isinstance(given, Iterable)
        values = [given] if is_single else list(given)

    if not (kinds := set(map(type, values))) <= {int, str}:
        values = [_plain(value, what) for value in values]
        kinds = set(map(type, values))
    if str not in kinds:
        try:
            return np.fromiter(values, np.int64, len(values)), is_single
        except OverflowError:
            pass
    return np.fromiter(values, object, len(values)), is_single


def _mask_of(given: Any) -> Any:
    is_masked = isinstance(given, np.ndarray) and hasattr(given, "mask")  # without importing np.ma
    return given.mask if is_masked else False


def _plain(value: Any, what: str) -> int | str:
    if not is_id(value):
        raise ValueError(
            f"{what} must be integers or text, but {value!r} is of type {type(value).__name__}."
        )
    return str.__str__(value) if isinstance(value, str) else int(value)


def check_new_ids(ids: Array, n_vectors: int) -> None:
    if len(ids) != n_vectors:
        raise ValueError(f"Give one id for each vector, not {len(ids):,} ids for {n_vectors:,}.")
    for value in ids.tolist() if ids.dtype == object else ():
        if type(value) is int and not MIN_ID <= value <= MAX_ID:
            raise ValueError(f"The id {value} does not fit in int64. Give such ids as text.")
    check_unique(ids)


def check_unique(ids: Array) -> None:
    if ids.dtype == object:
        is_unique = len(set(ids.tolist())) == len(ids)
    else:
        is_unique = _rises(ids) or _rises(np.sort(ids))
    if not is_unique:
        repeated, count = Counter(ids.tolist()).most_common(1)[0]
        raise ValueError(f"The id {repeated!r} is repeated, {count} times. Give each id only once.")


def _rises(ids: Array) -> bool:
    return len(ids) < 2 or bool((ids[1:] > ids[:-1]).all())


def is_consecutive(ids: Array) -> bool:
    """Whether these ids, of which there is at least one, count up in steps of 1."""
    return ids.dtype != object and int(ids[-1]) - int(ids[0]) == len(ids) - 1 and _rises(ids)


def integers_among(ids: Array) -> tuple[Array, Array]:
    """Where an array of objects has integers that fit in int64, and those integers."""
    fits = (type(value) is int and MIN_ID <= value <= MAX_ID for value in ids.tolist())
    is_integer = np.fromiter(fits, bool, len(ids))
    return is_integer, ids[is_integer].astype(np.int64)


def id_after(ids: Array, next_id: int) -> int:
    """The next default id, which is above every integer id so far."""
    integers = integers_among(ids)[1] if ids.dtype == object else ids
    return max(next_id, int(integers.max(initial=-1)) + 1)


def default_ids(next_id: int, count: int) -> Array:
    if next_id + count - 1 > MAX_ID:
        raise ValueError(
            f"Default ids count up from the largest id so far, {next_id - 1}, and would not fit in "
            "int64. Give these vectors ids."
        )
    return np.arange(count, dtype=np.int64) + min(next_id, MAX_ID)
