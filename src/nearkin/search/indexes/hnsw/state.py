"""The stored form of an HNSW graph, which is slow to build and would not come out the same."""

import numpy as np

from nearkin._state.fields import Fields, State, require
from nearkin.search import Searcher
from nearkin.search.indexes.hnsw import HnswParams, HnswSpec, Links


def store_graph(searcher: Searcher) -> State:
    approximation = searcher.approximation()
    if not approximation or not approximation.built:
        return {}
    setting, links = approximation.built
    trial = {"k": setting.k, "breadth": setting.breadth, "recall": setting.recall}
    nodes = {"order": setting.order, "levels": links.levels, "links": links.targets}
    return {"graph": {**trial, **nodes, "entry": links.entry}}


def restore_graph(state: Fields, n_rows: int) -> HnswSpec:
    order = state.array("order", "i", None)
    is_in_order = len(order) <= n_rows and np.array_equal(np.sort(order), np.arange(len(order)))
    require(is_in_order, "the graph's nodes are not its rows")
    k, breadth, recall = state.get("k", int), state.get("breadth", int), state.get("recall", float)
    require(1 <= k <= breadth <= len(order) and 0 < recall <= 1, "the graph's setting is wrong")
    levels, targets = state.array("levels", "i", len(order)), state.array("links", "i", None)
    links = Links(levels, targets, state.get("entry", int))
    links.check()
    return HnswSpec(k, recall, (HnswParams(k, breadth, recall, order), links))
