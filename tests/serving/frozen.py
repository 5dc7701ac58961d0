"""The kept version 1 file of an `Index`. Run this module to write it, if it is absent."""

import numpy as np

import nearkin
from nearkin.storage import write_model
from tests.storage.cases import FIXTURES

PATH = FIXTURES / "Index.nearkin"

if __name__ == "__main__" and not PATH.exists():
    rows = np.random.default_rng(0).standard_normal((273, 64), np.float32)
    index = nearkin.Index("cosine")
    index.add(rows[:266])
    index.add(rows[266:270], ["a", "b", 7, -(2**63)])
    index.remove([0, 265])
    distances, ids = index.search(rows[270:], 300)
    write_model(index, PATH, {"queries": rows[270:], "distances": distances, "ids": ids})
