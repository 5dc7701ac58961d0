"""The stored form of an HNSW graph, which is slow to build and would not come out the same."""

import numpy as np

from nearkin._state.fields import Fields, State, require
from nearkin.search import Searcher
from nearkin.search.indexes.hnsw import HnswParams, HnswSpec, Links


def store_graph(searcher: Searcher) -> State:
    spec = searcher.hnsw_spec()
    if not spec or not spec.built:
        return {}
    params, links = spec.built
    tuning = {"k": params.k, "breadth": params.ef_search, "recall": params.recall}
    nodes = {"order": params.order, "levels": links.levels, "links": links.targets}
    return {"graph": {**tuning, **nodes, "entry": links.entry}}


def restore_graph(state: Fields, n_rows: int) -> HnswSpec:
    order = state.array("order", "i", None)
    is_in_order = len(order) <= n_rows and np.array_equal(np.sort(order), np.arange(len(order)))
    require(is_in_order, "the graph's nodes are not its rows")
    k, ef_search, recall = (
        state.get("k", int),
        state.get("breadth", int),
        state.get("recall", float),
    )
    require(1 <= k <= ef_search <= len(order) and 0 < recall <= 1, "the graph's setting is wrong")
    levels, targets = state.array("levels", "i", len(order)), state.array("links", "i", None)
    links = Links(levels, targets, state.get("entry", int))
    links.check()
    return HnswSpec(k, recall, (HnswParams(k, ef_search, recall, order), links))
