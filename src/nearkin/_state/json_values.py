"""Converts Python values to JSON and back.

None, booleans, integers, finite floats, strings, lists and dicts with string keys are written as
themselves. Anything else is ``{"$": tag, "value": ...}``, with a tag from the fixed list in
`decode`. A file therefore never names a Python class or module.
"""

import datetime as dt
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NoReturn
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from nearkin._state.errors import NewerFileError, UnsavableModelError
from nearkin._typing import Array


@dataclass(frozen=True, repr=False)
class Description:
    """The placeholder that a loaded model has for a splitter, scorer or random generator.

    Predictions need none of them. It has the methods of a splitter and a scorer, so that fitting
    the model again raises an error with advice.
    """

    argument: str
    text: str

    def __repr__(self) -> str:
        return f"<description of {self.text}>"

    def _raise(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            f"A model file keeps only a description of {self.argument}={self.text}; "
            f"call set_params({self.argument}=...) before fitting a loaded model again"
        )

    __call__ = split = get_n_splits = _raise


def is_plain(dtype: np.dtype) -> bool:
    """Return whether the bytes of an array of this type mean the same on every machine."""
    return dtype.kind in "biuMmSU" or (dtype.kind == "f" and dtype.itemsize <= 8)


def describe(argument: str, value: Any) -> Description:
    """Return a one-line placeholder for a value, without the address that a default repr has."""
    if hasattr(value, "__name__"):
        return Description(argument, value.__name__)
    text = " ".join(repr(value).split())
    return Description(argument, type(value).__name__ if " at 0x" in text else text)


def encode(value: Any, arrays: dict[str, Array], where: str) -> Any:
    """Return the JSON for a value, and add its arrays to `arrays`. `where` names it in errors."""

    def tagged(tag: str, content: Any) -> dict[str, Any]:
        return {"$": tag, "value": encode(content, arrays, where)}

    match value:
        case np.datetime64() | np.timedelta64():
            return tagged("scalar", np.array(value))
        case np.floating():
            return encode(float(value), arrays, where)
        case np.bool_() | np.integer() | np.str_():
            return value.item()
        case float() if not math.isfinite(value):
            return tagged("float", str(value))
        case None | int() | float() | str():
            return value
        case list():
            return [encode(item, arrays, where) for item in value]
        case dict() if all(isinstance(key, str) and key != "$" for key in value):
            return {key: encode(item, arrays, where) for key, item in value.items()}
        case dict():
            return tagged("dict", [list(pair) for pair in value.items()])
        case tuple():
            return tagged("tuple", list(value))
        case range():
            return tagged("range", [value.start, value.stop, value.step])
        case np.ma.MaskedArray():
            return tagged("masked", [value.data, np.ma.getmaskarray(value)])
        case np.ndarray() if is_plain(value.dtype):
            name = f"arrays/{len(arrays)}.npy"
            arrays[name] = value
            return tagged("array", name)
        case np.ndarray() if value.dtype.kind in "OT":
            return tagged("objects", [list(value.shape), value.ravel().tolist()])
        case bytes():
            return tagged("bytes", value.hex())
        case Decimal():
            return tagged("decimal", str(value))
        case dt.datetime() if not getattr(value, "nanosecond", 0):
            return tagged("datetime", [value.isoformat(), getattr(value.tzinfo, "key", None)])
        case dt.date() if not isinstance(value, dt.datetime):
            return tagged("date", value.isoformat())
        case dt.time():
            return tagged("time", value.isoformat())
        case dt.timedelta() if not getattr(value, "nanoseconds", 0):
            return tagged("timedelta", [value.days, value.seconds, value.microseconds])
        case Description():
            return tagged("description", [value.argument, value.text])
        case _ if hasattr(value, "to_numpy") and hasattr(value, "__len__"):  # a frame or a column
            return encode(np.asarray(value), arrays, where)
    if callable(value):
        raise UnsavableModelError(
            f"Cannot save {where}: it holds a function, and a model file holds only data; "
            "use one of the built-in choices, or keep this model with pickle"
        )
    raise UnsavableModelError(
        f"Cannot save {where}: a model file has no form for a {type(value).__name__}; "
        "use numbers, text, dates, or lists or arrays of them"
    )


def decode(node: Any, read_array: Callable[[str], Array]) -> Any:
    """Return the value that `encode` wrote as `node`."""
    if isinstance(node, list):
        return [decode(item, read_array) for item in node]
    if not isinstance(node, dict):
        return node
    if "$" not in node:
        return {key: decode(item, read_array) for key, item in node.items()}

    match node["$"], decode(node.get("value"), read_array):
        case "array", str(name):
            return read_array(name)
        case "scalar", np.ndarray(ndim=0) as array:
            return array[()]
        case "masked", [np.ndarray() as data, np.ndarray() as mask]:
            return np.ma.MaskedArray(data, mask)
        case "objects", [list(shape), list(items)]:
            return np.fromiter(items, object, len(items)).reshape(shape)
        case "float", str(text):
            return float(text)
        case "dict", list(pairs):
            return dict(pairs)
        case "tuple", list(items):
            return tuple(items)
        case "range", [int(start), int(stop), int(step)]:
            return range(start, stop, step)
        case "bytes", str(text):
            return bytes.fromhex(text)
        case "decimal", str(text):
            return Decimal(text)
        case "datetime", [str(text), str() | None as zone]:
            return _in_zone(dt.datetime.fromisoformat(text), zone)
        case "date", str(text):
            return dt.date.fromisoformat(text)
        case "time", str(text):
            return dt.time.fromisoformat(text)
        case "timedelta", [int(days), int(seconds), int(microseconds)]:
            return dt.timedelta(days, seconds, microseconds)
        case "description", [str(argument), str(text)]:
            return Description(argument, text)
    raise NewerFileError(f"a value of the form {node['$']!r}")


def _in_zone(moment: dt.datetime, zone: str | None) -> dt.datetime:
    """Return a time in the named zone, if this machine knows that zone."""
    with suppress(ZoneInfoNotFoundError):  # the stored offset still gives the right instant
        return moment.astimezone(ZoneInfo(zone)) if zone else moment
    return moment
