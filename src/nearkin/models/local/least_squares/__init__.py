"""The weighted least squares fit of a polynomial at each query, in compiled code.

``design_matrix`` lays out the polynomial's terms. ``moments`` sums their weighted products into the
normal equations, and ``moments_small`` does so faster for few terms. ``sweep`` solves the
equations, whatever their rank. ``fits`` is the entry point, which joins these in one kernel.
"""
