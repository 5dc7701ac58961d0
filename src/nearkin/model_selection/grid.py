"""The grid of parameter values that tuning tries."""

from collections.abc import Callable, Iterable
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from nearkin.models.neighbors.voting.weights import WEIGHTINGS, Weighting

# Steps of about a third: the score changes ever more slowly as k grows.
DEFAULT_KS = (1, 2, 3, 4, 5, 7, 9, 11, 15, 19, 25, 31, 41, 51)


class Grid(NamedTuple):
    """The values of each parameter, in the order in which `GridSearchCV` nests them."""

    metric: list[Any]
    n_neighbors: list[int | str]
    scaling: list[str | None]
    weights: list[Weighting]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self))

    @property
    def distinct_ks(self) -> list[int]:
        """The numbers in `n_neighbors`, ascending, without repeats and without "all"."""
        return sorted({k for k in self.n_neighbors if isinstance(k, int)})

    def settings(self, resolve: Callable[[Any, int], str | None]) -> list[dict[str, Any]]:
        """Return every combination of the values, as a dict by parameter name.

        `resolve` takes a scaling and a metric's position, and returns the scaling that is used.
        """
        return [
            dict(zip(self._fields, (metric, k, resolve(scaling, at), weights), strict=True))
            for (at, metric), k, scaling, weights in product(enumerate(self.metric), *self[1:])
        ]


def make_grid(
    n_neighbors: Any, weights: Any, metric: Any, scaling: Any, min_train_rows: int
) -> Grid:
    """Check the user's values and return their grid.

    `min_train_rows` is the size of the smallest training set, which limits k.
    """
    if n_neighbors is None:
        n_neighbors = [k for k in DEFAULT_KS if k <= min_train_rows]
    grid = Grid(
        as_list("metric", metric),
        [_check_k(k, min_train_rows) for k in as_list("n_neighbors", n_neighbors)],
        as_list("scaling", scaling),
        as_list("weights", weights),
    )
    for weighting in grid.weights:
        if not (weighting is None or callable(weighting) or weighting in WEIGHTINGS):
            raise ValueError(
                f"weights holds {weighting!r}. Use a function or one of {', '.join(WEIGHTINGS)}."
            )
    return grid


def as_list(name: str, values: Any) -> list[Any]:
    """Return the parameter `name` as a non-empty list. One value becomes a list of one."""
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    listed = list(values)
    if not listed:
        raise ValueError(f"{name} is empty. Give at least one value to try.")
    return listed


def _check_k(k: Any, min_train_rows: int) -> int | str:
    if isinstance(k, str) and k == "all":
        return k
    if not isinstance(k, Integral) or int(k) < 1:
        raise ValueError(f"n_neighbors holds {k!r}. Use whole numbers from 1 up, or 'all'.")
    if int(k) > min_train_rows:
        raise ValueError(
            f"n_neighbors={k} is too large, as validation leaves only {min_train_rows} rows to "
            "train on. Remove the larger values, or give none for a list that fits."
        )
    return int(k)
