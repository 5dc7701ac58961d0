"""Nearest-neighbour and radius search, exact but for HNSW. Nothing here sees a label.

`searcher.Searcher` is the entry point. Its `index_store` holds the training rows, in an index that
the `planner` picks from `indexes`. `nearest` and `radius` run the two kinds of query on threads,
and an index reports what it finds to a `collector`. `counts` counts the rows within a radius. A
`row_filter` says which rows each query may return, and `narrowing` searches under one, as `plan`
decides.
"""

from nearkin.search.ragged import Ragged
from nearkin.search.searcher import Searcher

__all__ = ["Ragged", "Searcher"]
