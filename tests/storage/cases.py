"""One small model of each class and stored shape. Run as a module, it writes missing fixtures.

A fixture stands for the files that users have saved, so it is never rewritten. It carries the
answers that its model gave, as notes.
"""

import datetime as dt
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.model_selection import KFold

import nearkin
from nearkin.storage import write_model

FIXTURES = Path(__file__).parent / "version1"

TABLE = pl.DataFrame(
    {
        "size": [1.5, 2.0, None, 4.25, 5.0, 7.5, 8.0, 9.75, 3.0, 6.0],
        "town": ["Ayr", "Ely", "Ayr", None, "Rye", "Ely", "Rye", "Rye", "Ayr", "Ely"],
        "sold": [True, False, True, True, None, False, False, True, False, True],
        "day": [dt.date(2024, month, 1) for month in range(1, 11)],
        "wait": [dt.timedelta(hours=hours**2) for hours in range(10)],
        "blank": [None] * 10,
    }
)
NEW_TABLE = TABLE[[7, 2, 4]].with_columns(
    pl.col("size") + 0.4, town=pl.Series(["Ayr", "Hay", None])
)
ROWS = np.arange(30.0).reshape(10, 3) ** 2 % 11
NEW_ROWS = ROWS[:3] + np.array([0.3, -1.1, 2.6])
LABELS = np.array(list("aabacbccab"))
TARGETS = np.array([3.0, 1, 4, 1, 5, 9, 2, 6, 5, 3])
WEIGHTS = np.linspace(0.5, 2, 10)
# With a text column of many values, and a long-tailed target.
WIDE_TABLE = pl.DataFrame(
    {"age": np.arange(70) * 7 % 31, "shop": [f"s{at // 2}" for at in range(70)]}
)
WIDE_TARGETS = np.exp(WIDE_TABLE["age"].to_numpy() / 5 + np.sin(np.arange(70) // 2) / 3)

# A class's name: its arguments, what it is fitted on, the method that answers, and its queries.
# A sampler takes no queries: its answer is an attribute.
CASES = {
    "TableEncoder": ({"scaling": "robust"}, (TABLE,), "transform", NEW_TABLE),
    "NearestNeighbors": ({"n_neighbors": 3, "p": np.inf}, (ROWS,), "kneighbors", NEW_ROWS),
    "KNeighborsClassifier": (
        {"n_neighbors": 4, "weights": "distance", "class_weight": {"a": 2}, "ties": "share"},
        (ROWS.astype(np.float32), LABELS.astype(object), WEIGHTS),
        "predict_proba",
        NEW_ROWS,
    ),
    "KNeighborsRegressor": (
        {"n_neighbors": 3, "weights": "tricube", "metric": "manhattan"},
        (ROWS.astype(np.uint8), np.column_stack([TARGETS, -TARGETS]), WEIGHTS),
        "predict",
        NEW_ROWS,
    ),
    "RadiusNeighborsClassifier": (
        {"radius": 3.5, "weights": "triangular", "outlier_label": "most_frequent", "ties": "share"},
        (ROWS, LABELS, WEIGHTS),
        "predict_proba",
        np.vstack([NEW_ROWS, [99, 99, 99]]),
    ),
    "RadiusNeighborsRegressor": (
        {"radius": 9.0, "weights": "distance", "p": 1},
        (ROWS, TARGETS, WEIGHTS),
        "predict",
        NEW_ROWS,
    ),
    "RBFNetworkRegressor": (
        {"centers": NEW_ROWS[:, ::-1].tolist() + ROWS[:4].tolist(), "kernel": "thin_plate"},
        (ROWS, np.column_stack([TARGETS, TARGETS**2]), WEIGHTS),
        "predict",
        NEW_ROWS,
    ),
    "RBFNetworkClassifier": (
        {"kernel": "laplace", "width": "local", "alpha": 0.5, "metric": "gower"},
        (TABLE, LABELS, WEIGHTS),
        "predict_proba",
        NEW_TABLE,
    ),
    "LocalOutlierFactor": (
        {"n_neighbors": 3, "contamination": 0.2, "novelty": True},
        (ROWS[[*range(10), 0, 0, 0]],),
        "decision_function",
        NEW_ROWS,
    ),
    "KNeighborsTransformer": ({"n_neighbors": 2}, (ROWS,), "transform", NEW_ROWS),
    "RadiusNeighborsTransformer": (
        {"radius": 6.0, "mode": "connectivity"},
        (ROWS,),
        "transform",
        NEW_ROWS,
    ),
    "SVC": (
        {"C": 3.0, "probability": True, "class_weight": {"a": 2}},
        (ROWS, np.array(list("abc"))[np.digitize(ROWS[:, 0], [2, 4.5])], WEIGHTS),
        "predict_proba",
        NEW_ROWS,
    ),
    "KernelDensity": (
        {"bandwidth": "silverman", "kernel": "exponential", "metric": "mahalanobis"},
        (ROWS, None, WEIGHTS),
        "score_samples",
        NEW_ROWS,
    ),
    "SVR": ({"C": 3.0, "epsilon": 0.2}, (ROWS, ROWS[:, 0], WEIGHTS), "predict", NEW_ROWS),
    "OneClassSVM": ({"nu": 0.3}, (ROWS, None, WEIGHTS), "decision_function", NEW_ROWS),
    "LocalRegressor": (
        {"span": "auto", "alpha": "auto", "robust_iterations": 1, "scaling": "standard"},
        (ROWS, TARGETS, WEIGHTS),
        "predict",
        NEW_ROWS,
    ),
    "KNeighborsClassifierCV": (
        {"n_neighbors": range(2, 4), "metric": "euclidean", "cv": KFold(2)},
        (TABLE, LABELS),
        "predict_proba",
        NEW_TABLE,
    ),
    "KNNImputer": (
        {"missing_values": 4, "n_neighbors": 2, "weights": "distance", "add_indicator": True},
        (ROWS,),
        "transform",
        np.where(np.eye(3), 4, NEW_ROWS),
    ),
    "CondensedNeighbors": ({"p": 1, "random_state": 3}, (ROWS, LABELS), "sample_indices_", None),
    "EditedNeighbors": ({"n_neighbors": 1}, (ROWS, ROWS[:, 1] > 3), "sample_indices_", None),
    "FeatureWeighter": ({}, (WIDE_TABLE, WIDE_TARGETS), "transform", WIDE_TABLE[:3]),
    "AutoClassifier": ({"cv": 2}, (TABLE, LABELS), "predict_proba", NEW_TABLE),
    "AutoRegressor": ({"cv": 2}, (WIDE_TABLE, WIDE_TARGETS), "predict_interval", WIDE_TABLE[:3]),
    "KNeighborsRegressorCV": (
        {"n_neighbors": [2, "all"], "weights": "distance", "scaling": ["minmax", "robust"]},
        (TABLE, TARGETS),
        "predict",
        NEW_TABLE,
    ),
}

# The fields that only some distances and rows have: a regressor's distance, rows and queries.
SHAPES = {
    "sparse_rows": ("cosine", sparse.csr_array(ROWS), sparse.csr_array(NEW_ROWS)),
    "learned-whitening": ("mahalanobis", ROWS, NEW_ROWS),
    "learned-scales": ("seuclidean", ROWS, NEW_ROWS),
    "codebook": ("gower", TABLE, NEW_TABLE),
    "graph": ("euclidean", np.random.default_rng(0).random((130, 3)) * 11, NEW_ROWS),
}


def shape_answers(shape, model):
    return model.predict(SHAPES[shape][2])


def shape_model(shape):
    metric, rows, _ = SHAPES[shape]
    algorithm = "hnsw" if shape == "graph" else "auto"
    model = nearkin.KNeighborsRegressor(3, weights="distance", metric=metric, algorithm=algorithm)
    with mock.patch("nearkin.search.indexes.hnsw.tune_ef.MIN_ROWS", 100):
        return model.fit(rows, np.resize(TARGETS, rows.shape[0]))


def rich_table():
    """A table with each kind of column that only the automatic models understand, and a target."""
    random, count = np.random.default_rng(0), 40
    words = ["bright", "quiet", "corner", "garden", "school", "large", "porch", "view"]
    X = pl.DataFrame(
        {
            "size": np.where(random.random(count) < 0.1, np.nan, random.normal(size=count)),
            "kind": random.choice(["flat", "house", "barn"], count),
            "grade": pl.Series(random.choice(list("cba"), count), dtype=pl.Enum(list("cba"))),
            "sold": np.datetime64("2020-01-01", "ms") + random.integers(0, 10**11, count),
            "latitude": random.uniform(-20, -15, count),
            "longitude": (random.uniform(177, 183, count) + 180) % 360 - 180,
            "remarks": [" ".join(random.choice(words, 5)) for _ in range(count)],
            "photo": random.normal(size=(count, 3)),
        }
    )
    return X, np.minimum(np.nan_to_num(X["size"]) + random.normal(size=count), 0.5)


def fitted(name):
    arguments, data, _, _ = CASES[name]
    return getattr(nearkin, name)(**arguments).fit(*data)


def answers(model):
    _, _, method, queries = CASES[type(model).__name__]
    if isinstance(model, nearkin.AutoRegressor) and "remarks" in getattr(
        model, "feature_names_in_", ()
    ):
        queries = rich_table()[0][:4]
    answer = getattr(model, method) if queries is None else getattr(model, method)(queries)
    return answer.toarray() if sparse.issparse(answer) else np.array(answer)


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    for name in CASES:
        path = FIXTURES / f"{name}.nearkin"
        if not path.exists():
            model = fitted(name)
            write_model(model, path, {"answers": answers(model)})
    for shape in SHAPES:
        path = FIXTURES / f"{shape}.nearkin"
        if not path.exists():
            model = shape_model(shape)
            write_model(model, path, {"answers": shape_answers(shape, model)})
    if not (path := FIXTURES / "rich-table.nearkin").exists():
        model = nearkin.AutoRegressor(cv=2).fit(*rich_table())
        write_model(model, path, {"answers": answers(model)})
