import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from nearkin import NearkinWarning
from nearkin.preprocessing.precision import warn_of_rounded_integers

CONTAINERS = {
    "int64": lambda n: np.array([[1, n]]),
    "uint64": lambda n: np.array([1, abs(n)], np.uint64),
    "objects": lambda n: np.array([["a", None], [0.5, n]], object),
    "list beside floats": lambda n: [[0.5, n]],
    "sparse": lambda n: sparse.lil_array(np.array([[0, n]])),
    "pandas": lambda n: pd.DataFrame({"size": [0.5, 1.5], "id": [1, n]}),
    "pandas nullable": lambda n: pd.Series([None, n], dtype="Int64"),
    "polars with a null": lambda n: pl.DataFrame({"size": [0.5, 1.5], "id": [None, n]}),
    "polars Int128": lambda n: pl.Series([1, n], dtype=pl.Int128),
}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("holding", CONTAINERS.values(), ids=CONTAINERS)
def test_only_an_integer_that_changes_is_warned_of(holding, sign):
    for exact in 2**53, 2**53 + 2, 1_700_000_000 * 10**9:
        warn_of_rounded_integers(holding(sign * exact), "X")
    with pytest.warns(NearkinWarning, match=f"{2**53 + 1}, which .* read as -?{2**53}"):
        warn_of_rounded_integers(holding(sign * (2**53 + 1)), "X")


def test_a_frames_column_is_named():
    with pytest.warns(NearkinWarning, match="column 'id' of X holds"):
        warn_of_rounded_integers(CONTAINERS["pandas"](2**62 + 1), "X")
