"""kNN as the documentation defines it, one query and one row at a time."""

import math

import numpy as np

TOLERANCE = 1e-12

SHAPES = {
    "gaussian": lambda u: math.exp(-(u**2) / 2),
    "epanechnikov": lambda u: 1 - u**2,
    "tricube": lambda u: (1 - u**3) ** 3,
    "triangular": lambda u: 1 - u,
}
WEIGHTINGS = ["uniform", "distance", "distance_squared", *SHAPES]


def row_weights(distances, own_weights, k, weights, ties):
    """The part that each training row has in one query's answer, before normalising."""
    order = sorted(range(len(distances)), key=lambda row: (distances[row], row))
    k = len(order) if k == "all" else k
    edge = distances[order[k - 1]]
    places = dict.fromkeys(order[:k], 1.0)
    if ties == "share":
        tied = [row for row in order if abs(distances[row] - edge) <= TOLERANCE * edge]
        nearer = [row for row in order[:k] if row not in tied]
        places = dict.fromkeys(nearer, 1.0) | dict.fromkeys(tied, (k - len(nearer)) / len(tied))

    parts = np.zeros(len(distances))
    for row, place in places.items():
        parts[row] = place * own_weights[row]
    if weights in SHAPES:
        width = distances[order[min(k, len(order) - 1)]]
        scaled = [d / width if d < width * (1 - TOLERANCE) else 1 for d in distances]
        shaped = parts * [SHAPES[weights](u) for u in scaled]
        return shaped if shaped.any() else parts
    if weights == "uniform":
        return parts
    if parts[distances == 0].any():
        return parts * (distances == 0)
    return parts / np.where(distances > 0, distances, 1) ** (1 if weights == "distance" else 2)


def _reference_set(X, queries):
    for position, query in enumerate(X if queries is None else queries):
        rows = np.arange(len(X))
        if queries is None:
            rows = np.delete(rows, position)
        yield rows, np.sqrt(((X[rows] - query) ** 2).sum(axis=1))


def means(X, y, queries, k, weights, ties, sample_weight=None):
    own = np.ones(len(X)) if sample_weight is None else sample_weight
    answers = []
    for rows, distances in _reference_set(X, queries):
        parts = row_weights(distances, own[rows], k, weights, ties)
        answers.append(np.average(y[rows], axis=0, weights=parts if parts.any() else own[rows]))
    return np.array(answers)


def votes(X, y, queries, k, weights, ties, sample_weight=None, class_weight=None):
    """Probabilities and predicted labels."""
    classes = np.unique(y)
    probabilities, labels = [], []
    for rows, distances in _reference_set(X, queries):
        own = np.ones(len(rows)) if sample_weight is None else sample_weight[rows]
        for name in classes:
            is_in = y[rows] == name
            if class_weight == "balanced":
                own[is_in] /= own[is_in].sum() or 1
            elif class_weight:
                own[is_in] *= class_weight.get(name, 1)
        parts = row_weights(distances, own, k, weights, ties)
        counted = parts if parts.any() else own
        shares = np.array([counted[y[rows] == name].sum() for name in classes]) / counted.sum()
        leaders = classes[shares >= shares.max() * (1 - TOLERANCE)]
        if ties == "share" and parts.any():
            nearest = np.array([distances[(y[rows] == name) & (own > 0)].min() for name in leaders])
            leaders = leaders[nearest <= nearest.min() * (1 + TOLERANCE)]
        probabilities.append(shares)
        labels.append(leaders[0])
    return np.array(probabilities), np.array(labels)


def parts_within(X, queries, radius, weights, own_weights):
    """Each training row's part in each query's answer. `own_weights` weighs a set of rows."""
    table = []
    for rows, distances in _reference_set(X, queries):
        parts = own_weights(rows) * (distances <= radius)
        if callable(weights):
            parts = parts * weights(distances)
        elif weights in SHAPES:
            scaled = [d / radius if d < radius * (1 - TOLERANCE) else 1 for d in distances]
            shaped = parts * [SHAPES[weights](u) for u in scaled]
            parts = shaped if shaped.any() else parts
        elif weights != "uniform" and parts[distances == 0].any():
            parts = parts * (distances == 0)
        elif weights != "uniform":
            power = 1 if weights == "distance" else 2
            parts = parts / np.where(distances > 0, distances, 1) ** power
        table.append(np.bincount(rows, parts, len(X)))
    return np.array(table)


def sample(kind, seed, n_rows=60):
    """Training rows and queries: without ties, with many, with near ties, or nearly all copies."""
    random = np.random.default_rng(seed)
    size = n_rows + 15
    points = {
        "smooth": lambda: random.normal(size=(size, 3)),
        "lattice": lambda: random.integers(0, 4, (size, 3)).astype(float),
        "rounded": lambda: random.integers(0, 4, (size, 3)) * 0.1 + 0.7,
        "copies": lambda: random.integers(0, 2, (size, 2)).astype(float),
    }[kind]()
    queries = points[n_rows:]
    if kind == "copies":
        queries[::2] = random.integers(0, 3, queries[::2].shape) / 2
    return points[:n_rows], queries


KINDS = ["smooth", "lattice", "rounded", "copies"]
