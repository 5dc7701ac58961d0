"""Stores tables, codebooks and encodings as plain values for the model file, and restores them."""

import math
from dataclasses import replace

import numpy as np

from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array
from nearkin.preprocessing.categories import Categories
from nearkin.preprocessing.codebook import Codebook
from nearkin.preprocessing.columns import Clock, Kind
from nearkin.preprocessing.encoding import Encoding
from nearkin.preprocessing.scaling import Scaler
from nearkin.preprocessing.table import Table
from nearkin.preprocessing.vectors import Vectors

_SCALER_KEYS = ("factor", "center", "spread", "typical")  # in the order of `Scaler`'s fields


def finite_float(state: Fields, name: str, above: float = -math.inf) -> float:
    """Return a stored float, which must be finite and greater than `above`."""
    value = state.get(name, float)
    require(above < value < math.inf, f"{name!r} is out of range")
    return value


def output_container(transformer: object) -> str | None:
    """Return what was chosen with ``set_output``, for which scikit-learn has no getter."""
    return getattr(transformer, "_sklearn_output_config", {}).get("transform")


def store_encoding(encoding: Encoding) -> State:
    return {
        **store_codebook(encoding),
        **dict(zip(_SCALER_KEYS, vars(encoding.scaler).values(), strict=True)),
        "marks_gaps": encoding.has_missing_indicator,
        "mismatch": encoding.mismatch,
    }


def restore_encoding(state: Fields) -> Encoding:
    has_missing_indicator = state.array("marks_gaps", "b", None)
    width = len(has_missing_indicator)
    codebook = restore_codebook(state, width)
    scaler = Scaler(*(state.array(key, "f", width) for key in _SCALER_KEYS))
    mismatch = state.get("mismatch", float)
    require((scaler.spread > 0).all() and 0 < mismatch < np.inf, "a scale is not positive")
    fields = codebook.names, codebook.kinds, codebook.categories
    return Encoding(*fields, scaler, has_missing_indicator, mismatch)


def store_codebook(codebook: Codebook) -> State:
    return {
        "names": codebook.names and list(codebook.names),
        "kinds": [kind.value for kind in codebook.kinds],
        "categories": [
            {"texts": list(each.texts), "pooled": each.pooled, "text_only": each.text_only}
            for _, each in sorted(codebook.categories.items())
        ],
        **(
            {"lengths": [n for _, n in sorted(codebook.lengths.items())]}
            if codebook.lengths
            else {}
        ),
    }


def restore_codebook(state: Fields, width: int) -> Codebook:
    kinds = tuple(map(Kind, state.items("kinds", str, width)))
    names = tuple(state.items("names", str, width)) if state.has("names") else None
    require(names is None or len(set(names)) == width, "two columns have the same name")
    columns = [column for column, kind in enumerate(kinds) if kind is Kind.CATEGORY]
    stored = state.items("categories", dict, len(columns))
    categories = [_restore_categories(Fields(each)) for each in stored]
    of_vectors = [column for column, kind in enumerate(kinds) if kind is Kind.VECTOR]
    stored = state.items("lengths", int, len(of_vectors)) if of_vectors else []
    lengths = dict(zip(of_vectors, stored, strict=True))
    return Codebook(names, kinds, dict(zip(columns, categories, strict=True)), lengths=lengths)


def store_table(table: Table) -> State:
    optional = {
        "vectors": [vectors._asdict() for _, vectors in sorted(table.vectors.items())],
        "clocks": [{"column": at, **clock._asdict()} for at, clock in table.clocks.items()],
    }
    return {
        **store_codebook(Codebook.of(table)),
        "values": table.values,
        **{name: parts for name, parts in optional.items() if parts},
    }


def restore_table(state: Fields, n_rows: int, width: int) -> Table:
    values = state.array("values", "f", n_rows, width, finite=False)
    require(not np.isinf(values).any(), "a table holds infinity")
    table, clocks = table_from_codes(values, state), {}
    for part in map(Fields, state.items("clocks", dict) if state.has("clocks") else []):
        offsets = part.array("offsets", "f", n_rows, finite=False)
        require(not np.isinf(offsets).any(), "a table holds infinity")
        clocks[part.get("column", int)] = Clock(offsets, part.get("zone", str | None))
    return replace(table, clocks=clocks)


def table_from_codes(values: Array, state: Fields) -> Table:
    """Return `values` as a table. Their categories are codes into the codebook in `state`."""
    codebook = restore_codebook(state, values.shape[1])
    for column, categories in codebook.categories.items():
        codes = values[~np.isnan(values[:, column]), column]
        require(np.isin(codes, np.arange(len(categories.texts))).all(), "a category is unknown")
    stored = state.items("vectors", dict, len(codebook.lengths)) if codebook.lengths else []
    vectors = {
        column: _restore_vectors(Fields(part), length, values[:, column])
        for (column, length), part in zip(codebook.lengths.items(), stored, strict=True)
    }
    return replace(codebook.table(values.astype(np.float64)), vectors=vectors)


def _restore_vectors(state: Fields, length: int, used: Array) -> Vectors:
    keys = state.array("keys", "f", None)
    is_known = np.isin(used[~np.isnan(used)], keys).all()
    require(is_known and (np.diff(keys) > 0).all(), "a vector is unknown")
    return Vectors(keys, state.array("matrix", "f", len(keys), length))


def _restore_categories(state: Fields) -> Categories:
    categories = Categories(
        tuple(state.items("texts", str)), state.get("pooled", bool), state.get("text_only", bool)
    )
    require(categories.n_codes, "a column has no categories")
    require(len(set(categories.texts)) == len(categories.texts), "a category is listed twice")
    return categories
