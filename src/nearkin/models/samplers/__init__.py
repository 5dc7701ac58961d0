"""Samplers, which choose the training rows worth keeping.

``condensing`` (Hart) and ``editing`` (Wilson) mark rows, on arrays. ``base`` reads a user's tables
and gives back the marked rows in the same form, for the classes in ``estimators``.
"""
