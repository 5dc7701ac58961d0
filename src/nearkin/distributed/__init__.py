"""Exact search and kNN over Dask arrays and data frames, with the answers of one machine.

Each block of rows becomes a *shard*: an index that stays on its worker, with its rows' targets
beside it. A batch of queries goes to every shard, and the lists of the nearest merge in a tree,
carrying their targets along. The merged list is the one that a single index would give, since a
pair's distance has the same bits everywhere and rows rank by (distance, position). The votes are
then counted by the code that counts them on one machine.

All of it is plain tasks that depend on the user's own graph, so Dask can redo whatever is lost.
"""

from nearkin._optional import require_extra

for _module in ("dask", "distributed", "pandas", "pyarrow"):
    require_extra(_module, "dask", "Work on a cluster")

# ruff: noqa: E402
from nearkin.distributed.knn_cv import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearkin.distributed.predictors import KNeighborsClassifier, KNeighborsRegressor
from nearkin.distributed.unsupervised import NearestNeighbors

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "NearestNeighbors",
]
