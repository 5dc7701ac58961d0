"""The oracle for `Index`: a dictionary in the order of adding, and a plain loop over it."""

import math

import numpy as np
from numpy.testing import assert_allclose


def _cosine(query, row):
    return 1 - math.fsum(query * row) / math.sqrt(math.fsum(query**2) * math.fsum(row**2))


FORMULAS = {
    "euclidean": lambda query, row: math.sqrt(((query - row) ** 2).sum()),
    "manhattan": lambda query, row: np.abs(query - row).sum(),
    "cosine": _cosine,
    "inner_product": lambda query, row: -math.fsum(query * row),
    "hamming_bits": lambda query, row: (
        int.from_bytes(query.tobytes()) ^ int.from_bytes(row.tobytes())
    ).bit_count(),
}


class NaiveIndex:
    def __init__(self, metric):
        self.metric, self.vectors, self.next_id = metric, {}, 0

    def add(self, vectors, ids=None):
        ids = list(range(self.next_id, self.next_id + len(vectors))) if ids is None else ids
        for name, vector in zip(ids, vectors, strict=True):
            self.vectors.pop(name, None)
            self.vectors[name] = self._values(vector)
            if isinstance(name, int):
                self.next_id = max(self.next_id, name + 1)
        return ids

    def remove(self, ids):
        for name in ids:
            del self.vectors[name]

    def _values(self, vector):
        return np.array(vector, None if self.metric == "hamming_bits" else float)

    def distances(self, query, among=None):
        """Each allowed id's distance, in the order of adding. A product is negated."""
        query, allowed = self._values(query), self.vectors if among is None else set(among)
        formula = FORMULAS[self.metric]
        return {name: formula(query, row) for name, row in self.vectors.items() if name in allowed}

    def check(self, answer, true, count):
        """The answer holds the nearest `count` of `true`. Only rows that nearly tie may swap."""
        distances, ids = answer[0], answer[1].tolist()
        distances = -distances if self.metric == "inner_product" else distances
        nearest = sorted(true, key=true.get)[:count]
        assert len(ids) == len(set(ids)) == len(nearest)
        tolerance = {"rtol": 1e-12, "atol": 1e-12 if self.metric != "inner_product" else 1e-10}
        assert_allclose(distances, [true[name] for name in ids], **tolerance)
        assert_allclose(distances, [true[name] for name in nearest], **tolerance)
        places = {name: place for place, name in enumerate(true)}
        ranked = list(zip(distances, map(places.get, ids), strict=True))
        assert ranked == sorted(ranked)
        if ids:  # of the copies of the last vector, the earliest are returned
            last = self.vectors[ids[-1]]
            earlier = (name for name in true if places[name] < places[ids[-1]])
            tied = [name for name in earlier if true[name] == true[ids[-1]]]
            is_exact = self.metric == "hamming_bits"
            assert all(
                name in ids for name in tied if is_exact or (self.vectors[name] == last).all()
            )
