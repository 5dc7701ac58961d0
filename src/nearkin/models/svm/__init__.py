"""The kernel support vector classifier, in the manner of LIBSVM.

``classifier`` holds the estimator, and ``inputs`` checks its rows, labels and weights. It uses:

- ``kernels``: the kernel functions, and their matrices as columns on demand.
- ``smo``: the compiled steps of sequential minimal optimisation (SMO), over a cache of columns.
- ``interior_point``: a second method, for small problems on which SMO is too slow.
- ``solver``: one two-class problem. It fills the cache, shrinks, and decides when to stop.
- ``one_vs_one``: a two-class problem for each pair of classes, solved on threads.
- ``model``: the solution, which turns queries into decision values, votes and margins.
- ``probability``: the calibration of probabilities, by cross-validation.
- ``explain``: the support vectors as the rows that `explain` lists.
"""
