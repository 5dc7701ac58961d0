"""Learning how much each column should count in a distance.

``coordinates`` turns a table into numbers on even scales. ``loss`` is a smooth leave-one-out error
as a function of the column weights, on the kernels in ``gaps``, and ``learning`` descends it.
"""
