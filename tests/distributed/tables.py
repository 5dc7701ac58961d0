"""Rows on which a sharded answer could go wrong, and uneven ways to cut them."""

import dask.array as da
import numpy as np
import pandas as pd


def rows_of_kind(kind, count, seed=0):
    random = np.random.default_rng(seed)
    if kind == "smooth":
        return random.normal(size=(count, 3)) + 1e6
    if kind == "ties":  # many equal distances, but too few copies for an index to collapse them
        return random.integers(0, 6, (count, 3)).astype(np.float64)
    assert kind == "copies"
    return random.integers(0, 2, (count, 3)).astype(np.float64)


def sharded(values, lengths=(2, 0, 120, 1, 37)):
    """With an empty block, and blocks smaller than k. The last takes the rest."""
    return da.from_array(values, ((*lengths, len(values) - sum(lengths)), *values.shape[1:]))


def mixed_frame(count, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": random.lognormal(size=count) * 1e3,
            "town": random.choice(["Ayr", "Ely", "Rye"], count),
            "age": random.integers(0, 9, count).astype(float),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 99, count), "D"),
            "is_new": random.random(count) < 0.5,
        }
    )
    frame.loc[count - 3 :, "town"] = "Wem"  # only the last block has it
    frame.loc[: count // 4 : 7, "age"] = np.nan  # only the first blocks have missing values
    amounts = np.log(frame["size"]) + (frame["town"] == "Ely") + random.normal(size=count) / 3
    return frame, amounts.rename("amount")


def assert_same(ours, theirs):
    """Bit for bit, in lists too."""
    if isinstance(theirs, list | tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    else:
        np.testing.assert_array_equal(np.asarray(ours), theirs, strict=True)
