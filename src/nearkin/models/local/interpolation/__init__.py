"""``surface="interpolate"``: exact fits at a few vertices, and a spline between them.

``smoother`` is the entry point. It asks ``surface`` for a grid that is refined until its error is
small, and ``spline`` joins the grid's values. The exact fits come from ``exact_fits``, which solves
the usual case from the sums of ``row_blocks``, and hands any other to the general smoother.
"""
