"""Condensing and editing as the documentation defines them. `matrix[i, j]` runs from i to j."""

import math
from collections import Counter

TOLERANCE = 1e-12


def condensed(matrix, y, order):
    kept, n_before = [], -1
    while len(kept) > n_before:
        n_before = len(kept)
        for row in order:
            if row in kept:
                continue
            distances = matrix[row, kept]
            nearest = distances <= distances.min(initial=math.inf) * (1 + TOLERANCE)
            if set(y[kept][nearest & (distances < math.inf)]) != {y[row]}:
                kept.append(row)
    return sorted(kept)


def _winners(distances, labels, k):
    edge = sorted(distances)[k - 1]
    reached = [pair for pair in zip(distances, labels, strict=True) if pair[0] < math.inf]
    votes = Counter(label for distance, label in reached if distance < edge * (1 - TOLERANCE))
    tied = [label for distance, label in reached if math.isclose(distance, edge, rel_tol=TOLERANCE)]
    places_left = k - votes.total()
    for label in tied:
        votes[label] += places_left / len(tied)
    leaders = {label for label in votes if votes[label] >= max(votes.values()) * (1 - TOLERANCE)}
    leading = [(distance, label) for distance, label in reached if label in leaders]
    nearest = min((distance for distance, _ in leading), default=0)
    return {label for distance, label in leading if distance <= nearest * (1 + TOLERANCE)}


def edited(matrix, y, k):
    kept = []
    for row in range(len(y)):
        others = [other for other in range(len(y)) if other != row]
        winners = _winners(matrix[row, others].tolist(), y[others].tolist(), k)
        if not winners or y[row] in winners:
            kept.append(row)
    lost = set(y) - set(y[kept])
    return [row for row in range(len(y)) if row in kept or y[row] in lost]
