"""What the inverted index needs from a distance, to compare sparse rows by their common columns.

An *overlap* is a NamedTuple with the methods below. The index sums `shared` over the columns that a
query and a row both use, first to last. From that sum and a size for each of the two,
`lower_bounds` gives a lower bound for all rows at once. `measure` then gives the distances of those
within the `limit`, with the same bits as for dense rows.
"""

from typing import Any

from nearkin._jit.compile import dispatch_on_first_arg, inlined
from nearkin._typing import Array, Floats

Entries = tuple[Array, Floats]  # a row's columns and values


@dispatch_on_first_arg
def prepare(overlap: Any, values: Floats) -> float:
    """Turn a row's values, in place, into those that `shared` takes, and return its size."""
    return overlap.prepare(values)


@dispatch_on_first_arg
def shared(overlap: Any, query_value: float, row_value: float) -> float:
    return overlap.shared(query_value, row_value)


@dispatch_on_first_arg
def lower_bounds(overlap: Any, query_size: float, row_sizes: Any, sums: Any) -> Any:
    return overlap.lower_bounds(query_size, row_sizes, sums)


@dispatch_on_first_arg
def limit(overlap: Any, distance: float) -> float:
    """A lower bound above this proves that a pair is farther apart than `distance`."""
    return overlap.limit(distance)


@dispatch_on_first_arg
def measure(overlap: Any, query: Entries, row: Entries, total: float, lower_bound: float) -> float:
    """The distance from a prepared query to a row as it was given."""
    return overlap.measure(query, row, total, lower_bound)


@inlined
def next_column(query: Entries, row: Entries, at: tuple[int, int]) -> tuple[float, float, Any]:
    """Both values in the next column that either row uses, and the entries after it."""
    in_query, in_row = at
    query_column = query[0][in_query] if in_query < len(query[0]) else 1 << 31
    row_column = row[0][in_row] if in_row < len(row[0]) else 1 << 31
    query_has, row_has = query_column <= row_column, row_column <= query_column
    return (
        query[1][in_query] if query_has else 0.0,
        row[1][in_row] if row_has else 0.0,
        (in_query + query_has, in_row + row_has),
    )


@inlined
def has_more(query: Entries, row: Entries, at: tuple[int, int]) -> bool:
    return at[0] < len(query[0]) or at[1] < len(row[0])
