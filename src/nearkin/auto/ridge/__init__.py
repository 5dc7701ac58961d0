"""Kernel ridge regression with a centre at every training row, under a `ScaledKernel`.

``network``  the fitted model, its predictions and each row's contribution to them
``solvers``  solve the linear system, directly or by conjugate gradients
``cells``    splits rows into cells of nearby ones
"""
