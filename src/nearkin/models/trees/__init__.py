"""scikit-learn's `KDTree` and `BallTree`, as two names for the one exact search.

``base``     the queries, which the two share
``classes``  the two classes, which differ only in the distances that they take
``inputs``   their distances and tables, from the forms that scikit-learn's trees accept
"""
