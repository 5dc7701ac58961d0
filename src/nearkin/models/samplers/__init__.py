"""Samplers, which choose the training rows that are worth keeping.

``estimators`` holds the public classes, and ``base`` their handling of the user's tables.
``condensing`` (Hart's rule) and ``editing`` (Wilson's rule) are the algorithms, on arrays.
"""
