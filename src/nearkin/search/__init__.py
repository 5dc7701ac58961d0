"""Exact nearest-neighbour and radius search. Nothing here sees a label.

`searcher.Searcher` is the entry point. Its `index_store` holds the training rows, in an index that
the `planner` picks from `indexes`. `nearest` and `radius` run the two kinds of query on threads,
and an index reports what it finds to a `collector`.
"""

from nearkin.search.ragged import Ragged
from nearkin.search.searcher import Searcher

__all__ = ["Ragged", "Searcher"]
