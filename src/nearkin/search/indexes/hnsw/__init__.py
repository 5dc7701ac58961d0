"""Approximate search, through faiss's HNSW graph (Malkov and Yashunin, 2018).

``graph``  the graph in faiss, and as plain arrays
``index``  the index: the graph proposes rows, and float64 measures them
``trial``  finds how broadly the graph must be searched for a recall
"""

from nearkin.search.indexes.hnsw.faiss_graph import Links
from nearkin.search.indexes.hnsw.index import Hnsw, HnswParams, HnswSpec
from nearkin.search.indexes.hnsw.tune_ef import build_hnsw

__all__ = ["Hnsw", "HnswParams", "HnswSpec", "Links", "build_hnsw"]
