"""Approximate search, through faiss's HNSW graph (Malkov and Yashunin, 2018).

``graph``  the graph in faiss, and as plain arrays
``index``  the index: the graph proposes rows, and float64 measures them
``trial``  finds how broadly the graph must be searched for a recall
"""

from nearkin.search.hnsw.graph import Links
from nearkin.search.hnsw.index import Approximation, Hnsw, Setting
from nearkin.search.hnsw.trial import build_hnsw

__all__ = ["Approximation", "Hnsw", "Links", "Setting", "build_hnsw"]
