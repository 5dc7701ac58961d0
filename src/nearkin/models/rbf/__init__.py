"""RBF networks: a weighted sum of radial kernels, one at each centre, plus a polynomial tail.

``regressor`` and ``classifier`` hold the estimators, and ``base`` what they share. They use:

- ``kernels``: the radial functions, and the distances that each is valid for.
- ``network``: a network's centres, tail and weights, and its predictions.
- ``centers``: the ways to place the centres.
- ``solvers``: the linear systems for the weights, with their leave-one-out errors.
- ``selection``: the search for the width and the ridge penalty alpha, by those errors.
- ``training``: the fit as a whole, and the queries about it that need the training rows.
- ``probabilities``: the calibration of a classifier's scores.
- ``stability``: a warning for a network that magnifies noise between its rows.
"""
