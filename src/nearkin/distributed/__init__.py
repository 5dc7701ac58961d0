"""Exact search and kNN over Dask arrays and data frames, with the results of one machine.

Each block of rows becomes a *shard*: an index that stays on its worker, with the targets of its
rows. A batch of queries goes to every shard, and the shards' neighbour lists are merged in a tree,
together with the neighbours' targets. The merged list is the one that a single index would give,
because a pair's distance has the same bits everywhere and rows are ranked by (distance, position).
The votes are then counted by the code that counts them on one machine.

All the work is plain tasks that depend on the user's own graph, so Dask can redo whatever is lost.

Within the package, ``data`` turns Dask collections into checked blocks, and ``search`` indexes and
queries those. ``unsupervised``, ``predictors`` and ``knn_cv`` hold the estimators, ``knn_path``
scores a grid, and ``from_blocks`` fits models for the command line. ``cluster``, ``task_graph`` and
``worker_warnings`` deal with Dask's scheduler and workers.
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
