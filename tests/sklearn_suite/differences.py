"""The cases that nearkin fails. Each is listed by patterns for its name and error, and a reason."""

DIFFERENCES = [
    (
        r"test_auto_algorithm\[",
        "assert 'brute' == '(kd|ball)_tree'",
        "Their choice of algorithm, in the private _fit_method: a tree for ten rows.",
    ),
    (
        r"test_k_and_radius_neighbors_(train_is_not_query|duplicates)\b",
        r"ACTUAL: array\(\[0\., 1\.\]\)\s+DESIRED: array\(\[1, 0\]\)",
        "Their algorithms' order: rows within a radius come unsorted. Ours come by distance.",
    ),
    (
        r"test_precomputed_sparse_invalid\[",
        "DID NOT RAISE ValueError",
        "Their algorithm needs k + 1 entries a row for X=None. We need only k other rows.",
    ),
    (
        r"test_neighbors_metrics\[.*-(haversine|mahalanobis|minkowski|seuclidean)\]",
        "DID NOT RAISE ValueError",
        "Their choice of algorithm: their kd-tree refuses these distances. Ours searches them.",
    ),
    (
        r"test_neighbors_validate_parameters\[",
        "^ValueError: Haversine distance only valid in 2 dimensions",
        "Their brute force refuses haversine on three columns at the first query. We do so at fit.",
    ),
    (
        r"test_(kneighbors|radius_neighbors)_brute_backend\[.*-mahalanobis\]",
        "VI in metric_params is not positive semi-definite",
        "The case's VI has negative eigenvalues, so it defines no distance. We refuse it.",
    ),
]
