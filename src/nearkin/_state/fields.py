"""Checked access to the fields of a model file. None is trusted to have its type or shape."""

from types import UnionType
from typing import Any

import numpy as np

from nearkin._typing import Array

State = dict[str, Any]  # arrays and plain values, under the names that the model file gives them

LABEL_KINDS = "biufMmSUO"  # NumPy's letters for the types that a class or a row's label may have


class Fields:
    """A JSON object from a model file. A field that is absent or wrong raises ValueError."""

    def __init__(self, content: Any) -> None:
        require(isinstance(content, dict), "a list of fields is malformed")
        self._content = content

    def get(self, name: str, expected: type | UnionType) -> Any:
        """Return a field of the expected type. One that may be None may also be absent."""
        value = self._content.get(name)
        require(isinstance(value, expected), f"{name!r} is missing or of the wrong type")
        return value

    def has(self, name: str) -> bool:
        """Return whether a field is present and not None."""
        return self._content.get(name) is not None

    def part(self, name: str) -> "Fields":
        """Return a field that is itself a JSON object."""
        return Fields(self.get(name, dict))

    def items(self, name: str, expected: type | UnionType, length: int | None = None) -> list[Any]:
        """Return a list whose items have the expected type, and that has this length if given."""
        items = self.get(name, list)
        require(length in (None, len(items)), f"{name!r} has {len(items)} items, not {length}")
        require(all(isinstance(item, expected) for item in items), f"{name!r} has a wrong item")
        return items

    def array(
        self,
        name: str,
        kinds: str,
        *shape: int | None,
        finite: bool = True,
        may_be_empty: bool = False,
    ) -> Array:
        """Return an array with one of the dtype `kinds`. None in `shape` is any size."""
        array = self.get(name, np.ndarray)
        is_expected = type(array) is np.ndarray and array.dtype.kind in kinds
        require(is_expected, f"{name!r} holds values of the wrong type")
        fits = array.ndim == len(shape) and all(
            size > 0 or may_be_empty if wanted is None else size == wanted
            for size, wanted in zip(array.shape, shape, strict=True)
        )
        require(fits, f"{name!r} has the wrong shape, {array.shape}")
        if finite and array.dtype.kind == "f" and array.size:
            require(np.isfinite([array.min(), array.max()]).all(), f"{name!r} is not all finite")
        return array


def require(condition: Any, message: str) -> None:
    """Raise ValueError unless the condition holds. `read_model` reports the file as damaged."""
    if not condition:
        raise ValueError(message)
