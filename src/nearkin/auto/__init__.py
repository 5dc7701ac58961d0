"""The automatic models, which take a raw table and choose everything themselves.

``base``            the steps of a fit, which ``classifier`` and ``regressor`` complete
``budget``          keeps a fit within its time
``folds``           splits the rows
``learning``        learns the distances, and fits the ``members``, most of them by ``ridge``
``cross_fit``       gives out-of-fold scores, which alone decide the rest
``blending``        the members' shares
``conformal``       sets and intervals
``residual_scale``  an interval's width, from ``knn_distance`` and ``local_noise``
``fill``            fills a table's missing cells, with a small model for each column
"""
