"""The estimators, one package or module for each method.

``neighbors``  k-nearest and radius neighbours: search, graphs, classification and regression
``local``      locally weighted regression
``rbf``        radial basis function networks
``svm``        support vector machines
``impute``     filling missing numbers from the nearest rows
``trees``      scikit-learn's `KDTree` and `BallTree`
``density``    kernel density estimation
``samplers``   choosing fewer training rows, by condensing or editing
``explain``    the training rows behind a prediction, for all of the above
``common``     input validation and other parts that several methods share
"""
