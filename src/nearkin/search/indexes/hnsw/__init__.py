"""Approximate search, through faiss's HNSW graph (Malkov and Yashunin, 2018).

``faiss_graph``  the graph in faiss, and as plain arrays
``index``        the index: the graph proposes candidates, which are reranked in float64
``tune_ef``      finds the efSearch that reaches a recall
``state``        the graph in the model file
"""

from nearkin.search.indexes.hnsw.faiss_graph import Links
from nearkin.search.indexes.hnsw.index import HnswIndex, HnswParams, HnswSpec
from nearkin.search.indexes.hnsw.tune_ef import build_hnsw

__all__ = ["HnswIndex", "HnswParams", "HnswSpec", "Links", "build_hnsw"]
