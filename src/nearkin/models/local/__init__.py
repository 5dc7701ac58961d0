"""Locally weighted regression: a polynomial, fitted anew around each query.

A prediction takes four steps, a tile of queries at a time:

``candidates``  finds rows that include each query's neighbourhood, without sorting them;
``window``      gives each of those rows a weight, from its distance;
``moments``     (or ``few_moments``) sums the weighted products of what ``terms`` lays out;
``sweep``       solves those normal equations, whatever their rank.

``fits`` joins the last two in one kernel, and ``smoother`` joins all four. ``residuals`` (robust
weights, standard errors) and ``selection`` (the span and the penalty) are passes of a smoother over
its own rows. ``stability`` warns of fits that have gone wild.
"""
