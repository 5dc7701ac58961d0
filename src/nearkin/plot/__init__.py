"""Plots of tables, models and errors.

Each function draws on ``ax``, or else in a new figure, and returns the axes. None shows or saves
the figure. Tables may hold text, dates and missing values. The names in ``__all__`` are public.
"""

from nearkin.plot.boundaries import boundaries_by_k, decision_boundary
from nearkin.plot.distances import column_weights, unit_balls
from nearkin.plot.errors import bayes_error_bounds, error_by_k
from nearkin.plot.fits import local_fit
from nearkin.plot.influence import neighbors
from nearkin.plot.pairs import scatter_pairs

__all__ = [
    "bayes_error_bounds",
    "boundaries_by_k",
    "column_weights",
    "decision_boundary",
    "error_by_k",
    "local_fit",
    "neighbors",
    "scatter_pairs",
    "unit_balls",
]
