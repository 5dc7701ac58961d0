"""Rows in, neighbours out. Nothing here sees a label."""

from nearkin.search.ragged import Ragged
from nearkin.search.searcher import TIE_TOLERANCE, Searcher

__all__ = ["TIE_TOLERANCE", "Ragged", "Searcher"]
