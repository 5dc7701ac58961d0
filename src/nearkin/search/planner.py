"""Picks the index for a table and a distance."""

from nearkin._base import Array
from nearkin.metrics import Metric
from nearkin.search.brute import Brute
from nearkin.search.index import Index
from nearkin.search.kd_tree import KdTree
from nearkin.search.scan import MOST_COLUMNS, Scan

ALGORITHMS = ("auto", "kd_tree", "ball_tree", "scan", "brute")


def build_index(rows: Array, metric: Metric, algorithm: str, threads: int) -> Index:
    if algorithm not in ALGORITHMS:
        raise ValueError(f"algorithm must be one of {ALGORITHMS}, not {algorithm!r}.")
    if algorithm == "auto":
        algorithm = (
            "kd_tree" if rows.shape[1] <= 10 else "scan" if metric.allows_screen else "brute"
        )
    if algorithm == "brute":
        return Brute(rows, metric)
    if algorithm == "scan":
        return Scan(rows, metric.norm, threads)
    return KdTree(rows, metric.norm, threads)
