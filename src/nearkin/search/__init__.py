"""Rows in, neighbours out. Nothing here sees a label."""

from nearkin.search.indexes.base import TIE_TOLERANCE
from nearkin.search.ragged import Ragged
from nearkin.search.searcher import Searcher

__all__ = ["TIE_TOLERANCE", "Ragged", "Searcher"]
