"""Kernel support vector machines, in the manner of LIBSVM.

``classifier``, ``regressor`` and ``one_class`` hold the estimators, and ``base`` what they share.
``inputs`` checks their rows, targets and weights. They use:

- ``kernels``: the kernel functions, and their matrices as columns on demand.
- ``dual``: the one form of problem that all three solve.
- ``smo``: the compiled steps of sequential minimal optimisation (SMO), over a cache of columns.
- ``interior_point``: a second method, for small problems on which SMO is too slow.
- ``solver``: one dual problem. It fills the cache, shrinks, and decides when to stop.
- ``training``: the rows as the solver reads them, and a model from one problem over them all.
- ``model``: the solution, which turns queries into decision values.
- ``one_vs_one``: a two-class problem for each pair of classes, solved on threads.
- ``one_vs_one_model``: their solutions, which also give votes and margins.
- ``probability``: the calibration of probabilities, by cross-validation.
- ``explain``: the support vectors as the rows that `explain` lists.
"""
